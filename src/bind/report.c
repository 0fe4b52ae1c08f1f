#include "bind/report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/run.h"

#define FIRST_DRAW_S 0.25
#define REDRAW_S 0.1
#define BAR_CELLS 24

static struct {
    bool quiet, mute, drawn, in_notebook;
    char task[32]; /* empty between tasks */
    double started, next_draw, first_s, last_s;
} bar;

void ws_report_quiet(bool quiet) {
    bar.quiet = quiet;
}

void ws_report_mute(void) {
    bar.mute = true;
}

void ws_report_in_notebook(void) {
    bar.in_notebook = true;
}

static bool can_draw(void) {
    return bar.in_notebook || isatty(STDERR_FILENO);
}

static void erase(void) {
    if (bar.drawn) fputs("\r\033[K", stderr);
    bar.drawn = false;
}

void ws_report_clear(void) {
    erase();
    bar.task[0] = '\0';
}

/* A line that wraps could not be erased. */
static void show(const char *line) {
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, line);
    bar.drawn = true;
}

bool ws_report_status(const char *text) {
    if (!can_draw()) return false;
    erase();
    if (text[0] && !bar.quiet) show(text);
    return true;
}

static void draw(double done_s, double total_s, double rate) {
    char cells[BAR_CELLS + 1] = "", line[160];
    for (int i = 0; i < BAR_CELLS; i++)
        cells[i] = i < BAR_CELLS * done_s / total_s ? '#' : '.';
    long left = isinf(total_s) ? 0 : (long)((total_s - done_s) / rate + 0.5);
    snprintf(line, sizeof line, "%s [%s] %3.0f%%  %.*fx real time  %ld:%02ld left", bar.task, cells,
             100 * done_s / total_s, rate < 10 ? 2 : 0, rate, left / 60, left % 60);
    if (isinf(total_s)) snprintf(line, sizeof line, "%s %.0f s  %.2fx real time", bar.task, done_s, rate);
    show(line);
}

void ws_report_progress(const char *task, double done_s, double total_s) {
    if (bar.quiet || bar.mute) return;
    if (done_s >= total_s) {
        ws_report_clear();
        return;
    }
    double now = ws_now_s();
    if (strncmp(task, bar.task, sizeof bar.task - 1) != 0 || done_s < bar.last_s) {
        snprintf(bar.task, sizeof bar.task, "%s", task);
        bar.started = now;
        bar.next_draw = now + FIRST_DRAW_S;
        bar.first_s = done_s;
    }
    bar.last_s = done_s;
    if (now < bar.next_draw || done_s <= bar.first_s) return;
    bar.next_draw = now + REDRAW_S;
    if (can_draw()) draw(done_s, total_s, (done_s - bar.first_s) / (now - bar.started));
}

static void say(FILE *to, const char *prefix, const char *message) {
    if (bar.mute) return;
    erase();
    fflush(stdout);
    fprintf(to, "%s%s\n", prefix, message);
}

void ws_report_note(const char *message) {
    if (!bar.quiet) say(bar.in_notebook ? stdout : stderr, "", message);
}

void ws_report_warning(const char *message) {
    say(stderr, "warning: ", message);
}
