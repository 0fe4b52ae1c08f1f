#include "plot/terminal.h"

#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "core/run.h"

#define PATIENCE_S 1.0 /* a round trip to a telescope over a satellite link */

static bool input_within(double seconds) {
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, (int)(1000 * seconds)) > 0;
}

/* The attributes come as ESC [ ? numbers c. */
static bool ends_with_attributes(const char *answers, size_t bytes) {
    const char *start = memrchr(answers, '\033', bytes);
    return start && answers + bytes - start > 3 && start[2] == '?' && answers[bytes - 1] == 'c';
}

static long collect(char *answers, size_t room) {
    double deadline = ws_now_s() + PATIENCE_S;
    size_t bytes = 0;
    while (bytes < room && !ends_with_attributes(answers, bytes)) {
        double left = deadline - ws_now_s();
        if (left <= 0 || !input_within(left) || read(STDIN_FILENO, answers + bytes, 1) != 1) break;
        bytes++;
    }
    return (long)bytes;
}

long ws_terminal_ask(const char *questions, char *answers, size_t room) {
    struct termios before;
    if (tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetpgrp(STDOUT_FILENO) != getpgrp() ||
        tcgetattr(STDIN_FILENO, &before) != 0)
        return -1;
    struct termios quiet = before;
    quiet.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    quiet.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &quiet);
    long bytes = -1;
    if (!input_within(0)) {
        printf("%s\033[c", questions);
        fflush(stdout);
        bytes = collect(answers, room);
    }
    tcsetattr(STDIN_FILENO, TCSANOW, &before);
    return bytes;
}
