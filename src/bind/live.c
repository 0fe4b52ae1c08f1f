/* What a live search needs of the system: signals that end its data, a clock to wait by, and a second process
 * that it never waits for. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <poll.h>
#include <spawn.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bind/bind.h"
#include "bind/session.h"
#include "core/place.h"

#define CHILD "ws.child"
#define LIVE "ws.live"
#define MOST_WORDS 16

typedef struct {
    pid_t pid;
    int socket;
    bool gone; /* by itself */
} child;

/* catch_signals(): until the result is closed, the first signal ends the data, and only the next interrupts
 */
static int catch_signals(lua_State *L) {
    ws_new_object(L, LIVE, 1);
    ws_session_ending = 0, ws_session_live = 1;
    return 1;
}

static int release_signals(lua_State *L) {
    bool *released = luaL_checkudata(L, 1, LIVE);
    if (!*released) ws_session_live = 0;
    *released = true;
    return 0;
}

/* sleep(seconds), unless a signal comes */
static int sleep_for(lua_State *L) {
    const double seconds = fmin(fmax(luaL_checknumber(L, 1), 0), 1e6);
    nanosleep(&(struct timespec){(time_t)seconds, (long)(1e9 * fmod(seconds, 1))}, NULL);
    return 0;
}

/* copy(from, to, at, count): between Lua's files, within the system. Returns how many bytes went. */
static int copy(lua_State *L) {
    FILE *from = ((luaL_Stream *)luaL_checkudata(L, 1, LUA_FILEHANDLE))->f;
    FILE *to = ((luaL_Stream *)luaL_checkudata(L, 2, LUA_FILEHANDLE))->f;
    off_t at = luaL_checkinteger(L, 3);
    const ssize_t sent = sendfile(fileno(to), fileno(from), &at, luaL_checkinteger(L, 4));
    if (sent < 0) return luaL_fileresult(L, 0, NULL);
    lua_pushinteger(L, sent);
    return 1;
}

/* One that is stuck takes with it what it was waiting for, which would hold the search's output open. */
static void kill_child(child *self) {
    if (!self->pid) return;
    kill(self->gone ? self->pid : -self->pid, SIGKILL);
    while (waitpid(self->pid, NULL, 0) < 0 && errno == EINTR) {
    }
    close(self->socket);
    *self = (child){.socket = -1};
}

/* spawn(words, child): this program again, with a socket for its standard input, and in place of `child` if
 * that is given. It prints to standard error, away from the table, and has a process group of its own, so
 * that Ctrl-C lets it finish. */
static int spawn(lua_State *L) {
    if (ws_sandboxed()) return ws_raisef(L, "the sandbox cannot start another process");
    if (lua_isnoneornil(L, 2)) lua_settop(L, 1), ws_new_object(L, CHILD, sizeof(child));
    child *self = luaL_checkudata(L, 2, CHILD);
    kill_child(self);
    int count, ends[2];
    const char *const *given = ws_check_strings(L, 1, &count);
    char *words[MOST_WORDS + 2] = {"whistler"};
    for (int i = 0; i < count && i < MOST_WORDS; i++)
        words[i + 1] = (char *)given[i];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return luaL_fileresult(L, 0, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t pid;
    const int fault = posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(ends[1]);
    if (fault) return close(ends[0]), errno = fault, luaL_fileresult(L, 0, NULL);
    *self = (child){.pid = pid, .socket = ends[0]};
    lua_pushvalue(L, 2);
    return 1;
}

/* parent(): in the child, the other end. It leaves standard input, which a program such as ssh would drain.
 */
static int parent(lua_State *L) {
    child *self = ws_new_object(L, CHILD, sizeof *self);
    *self = (child){.socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)};
    return self->socket >= 0 && freopen("/dev/null", "r", stdin) ? 1 : luaL_fileresult(L, 0, NULL);
}

static child *child_at(lua_State *L) {
    return luaL_checkudata(L, 1, CHILD);
}

/* send(child, text): how many bytes it had room for */
static int send_text(lua_State *L) {
    size_t bytes;
    const char *text = luaL_checklstring(L, 2, &bytes);
    const ssize_t sent = send(child_at(L)->socket, text, bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
    lua_pushinteger(L, sent > 0 ? sent : 0);
    return 1;
}

/* receive(child, seconds): what it has sent by then, or nothing if it has gone */
static int receive_text(lua_State *L) {
    char text[4096];
    child *self = child_at(L);
    struct pollfd input = {self->socket, .events = POLLIN};
    const int wait_ms = (int)(1000 * luaL_checknumber(L, 2));
    while (poll(&input, 1, wait_ms) < 0 && errno == EINTR && !ws_session_interrupted) {
    }
    const ssize_t got = recv(self->socket, text, sizeof text, MSG_DONTWAIT);
    self->gone = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    if (self->gone) return 0;
    lua_pushlstring(L, text, got > 0 ? (size_t)got : 0);
    return 1;
}

/* dismiss(child): tells it that no more will come */
static int dismiss(lua_State *L) {
    shutdown(child_at(L)->socket, SHUT_WR);
    return 0;
}

/* stop(child), which also removes the files that match its user value. It is in C since no Lua runs after an
 * interruption. */
static int stop(lua_State *L) {
    glob_t found;
    kill_child(child_at(L));
    if (lua_getiuservalue(L, 1, 1) == LUA_TSTRING && glob(lua_tostring(L, -1), 0, NULL, &found) == 0) {
        for (char **path = found.gl_pathv; *path; path++)
            unlink(*path);
        globfree(&found);
    }
    lua_pushnil(L), lua_setiuservalue(L, 1, 1);
    return 0;
}

int ws_bind_live(lua_State *L) {
    ws_define_type(L, CHILD, stop, WS_WHEN_COLLECTED | WS_AT_SCOPE_END);
    ws_define_type(L, LIVE, release_signals, WS_WHEN_COLLECTED | WS_AT_SCOPE_END);
    return WS_LIBRARY(L, {"catch_signals", catch_signals}, {"release_signals", release_signals},
                      {"sleep", sleep_for}, {"copy", copy}, {"spawn", spawn}, {"parent", parent},
                      {"send", send_text}, {"receive", receive_text}, {"dismiss", dismiss}, {"stop", stop});
}
