/* The two processes of a Jupyter kernel. The server answers Jupyter whatever happens; its child, the
 * evaluator, runs the cells. They talk over a link, and the server reads what the evaluator prints. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bind/bind.h"
#include "bind/report.h"

#define PIPE_BYTES (1 << 16)

static int link_fd = -1;
static pid_t evaluator;

static void become_evaluator(pid_t server, int out, int errors) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != server) raise(SIGKILL); /* it died before that took hold */
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    setvbuf(stdout, NULL, _IOLBF, 0);
    ws_report_in_notebook();
}

/* Call it before any thread starts. The server gets {link, stdout, stderr} to poll, and the evaluator
 * nothing. */
static int split(lua_State *L) {
    int link[2], out[2], errors[2];
    /* Jupyter's interruptions are wanted even if it was started in the background, with them ignored. */
    struct sigaction action;
    sigaction(SIGTERM, NULL, &action);
    sigaction(SIGINT, &action, NULL);
    const pid_t server = getpid();
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) || pipe2(out, O_CLOEXEC) ||
        pipe2(errors, O_CLOEXEC) || (evaluator = fork()) < 0)
        return ws_raisef(L, "cannot start the kernel: %s", strerror(errno));
    /* In a group of its own, the evaluator gets each signal once: from the server. */
    setpgid(evaluator, evaluator);
    if (!evaluator) become_evaluator(server, out[1], errors[1]);
    link_fd = link[!evaluator];
    close(link[evaluator != 0]);
    close(out[1]);
    close(errors[1]);
    if (!evaluator) {
        close(out[0]);
        close(errors[0]);
        return 0;
    }
    fcntl(out[0], F_SETFL, O_NONBLOCK);
    fcntl(errors[0], F_SETFL, O_NONBLOCK);
    lua_newtable(L);
    ws_set_integer(L, "link", link_fd);
    ws_set_integer(L, "stdout", out[0]);
    ws_set_integer(L, "stderr", errors[0]);
    return 1;
}

/* A signal must not leave half a message on the link. */
static bool transfer(void *data, size_t bytes, bool sending) {
    for (char *at = data; bytes;) {
        const ssize_t moved = sending ? send(link_fd, at, bytes, MSG_NOSIGNAL) : recv(link_fd, at, bytes, 0);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) return false;
        at += moved;
        bytes -= (size_t)moved;
    }
    return true;
}

static int send_text(lua_State *L) {
    size_t bytes;
    const char *text = luaL_checklstring(L, 1, &bytes);
    if (transfer(&bytes, sizeof bytes, true)) transfer((void *)text, bytes, true);
    return 0;
}

/* Waits for the other process's next text. Nothing if it has gone. */
static int receive_text(lua_State *L) {
    size_t bytes;
    luaL_Buffer buffer;
    if (!transfer(&bytes, sizeof bytes, false) ||
        !transfer(luaL_buffinitsize(L, &buffer, bytes), bytes, false))
        return 0;
    luaL_pushresultsize(&buffer, bytes);
    return 1;
}

/* Both in one call, since an interruption may stop Lua between any two. */
static int exchange(lua_State *L) {
    fflush(stdout);
    send_text(L);
    return receive_text(L);
}

/* read(fd): all that the pipe holds now. Nothing once it has no writer. */
static int read_pipe(lua_State *L) {
    char text[PIPE_BYTES];
    const ssize_t bytes = read((int)luaL_checkinteger(L, 1), text, sizeof text);
    lua_pushlstring(L, text, bytes > 0 ? (size_t)bytes : 0);
    return bytes != 0;
}

/* signal(name): to the evaluator, its workers, and the programs that it runs */
static int send_signal(lua_State *L) {
    const int which = luaL_checkoption(L, 1, NULL, (const char *[]){"INT", "TERM", "KILL", NULL});
    if (evaluator > 0) kill(-evaluator, (int[]){SIGINT, SIGTERM, SIGKILL}[which]);
    return 0;
}

/* An idle evaluator then leaves. */
static int hang_up(lua_State *L) {
    shutdown(link_fd, SHUT_WR);
    return 0;
}

/* How the evaluator ended, as a shell would give it, or nothing if it has not. */
static int exit_status(lua_State *L) {
    int status;
    if (waitpid(evaluator, &status, WNOHANG) != evaluator) return 0;
    evaluator = 0;
    lua_pushinteger(L, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    return 1;
}

int ws_bind_jupyter(lua_State *L) {
    return WS_LIBRARY(L, {"split", split}, {"send", send_text}, {"receive", receive_text},
                      {"exchange", exchange}, {"read", read_pipe}, {"signal", send_signal},
                      {"hang_up", hang_up}, {"exit_status", exit_status});
}
