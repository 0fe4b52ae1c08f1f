/* Worker processes, the channels to them, and what this node has for them. */
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bind/report.h"
#include "bind/serialised.h"
#include "core/limits.h"
#include "sched/process.h"

#define TYPE "ws.channel"

typedef struct {
    ws_channel channel;
    pid_t worker;
} worker_link;

static ws_channel *check_channel(lua_State *L, int index) {
    worker_link *end = luaL_checkudata(L, index, TYPE);
    luaL_argcheck(L, end->channel.queues, index, "closed");
    return &end->channel;
}

static int start(lua_State *L) {
    ws_error err;
    worker_link *end = ws_new_object(L, TYPE, sizeof *end);
    end->worker = ws_worker_start(&end->channel, &err);
    return end->worker > 0 ? 1 : ws_raise(L, &err);
}

/* attach(parent) */
static int attach(lua_State *L) {
    ws_error err;
    const pid_t parent = (pid_t)luaL_checkinteger(L, 1);
    worker_link *end = ws_new_object(L, TYPE, sizeof *end);
    if (!ws_worker_attach(&end->channel, parent, &err)) return ws_raise(L, &err);
    ws_report_mute();
    return 1;
}

/* write(channel, part, offset): the new offset, or nothing once the whole part has gone */
static int write_part(lua_State *L) {
    size_t bytes, offset = (size_t)luaL_checkinteger(L, 3);
    const char *data = ws_check_part(L, 2, &bytes);
    luaL_argcheck(L, offset <= bytes, 3, "past the end");
    /* The reader rings only if it finds the queue full, so stop only on having seen that too. */
    for (size_t moved = 1; moved && offset < bytes; offset += moved)
        moved = ws_channel_write(check_channel(L, 1), data + offset, bytes - offset);
    lua_pushinteger(L, (lua_Integer)offset);
    return offset < bytes;
}

/* fill(channel, array, offset): likewise */
static int fill_part(lua_State *L) {
    size_t bytes, offset = (size_t)luaL_checkinteger(L, 3);
    char *data = ws_check_empty_part(L, 2, &bytes);
    luaL_argcheck(L, offset <= bytes, 3, "past the end");
    if (bytes) offset += ws_channel_read(check_channel(L, 1), data + offset, bytes - offset);
    lua_pushinteger(L, (lua_Integer)offset);
    return offset < bytes;
}

/* read(channel, least, most): a string, or nothing if fewer than `least` bytes have come */
static int read_text(lua_State *L) {
    ws_channel *channel = check_channel(L, 1);
    const size_t most = (size_t)luaL_checkinteger(L, 3), readable = ws_channel_readable(channel);
    if (readable < (size_t)luaL_checkinteger(L, 2)) return 0;
    const size_t bytes = readable < most ? readable : most;
    luaL_Buffer buffer;
    ws_channel_read(channel, luaL_buffinitsize(L, &buffer, bytes), bytes);
    luaL_pushresultsize(&buffer, bytes);
    return 1;
}

static int ring(lua_State *L) {
    ws_channel_ring(check_channel(L, 1));
    return 0;
}

/* wait(channels, seconds): for each that has news, its position: true, or false if its other end has gone */
static int wait_for_news(lua_State *L) {
    const double seconds = fmax(0, luaL_checknumber(L, 2));
    const int count = (int)luaL_len(L, 1);
    struct pollfd *bells = lua_newuserdatauv(L, (size_t)count * sizeof *bells, 0);
    for (int i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_geti(L, 1, i + 1);
        bells[i] = (struct pollfd){.fd = check_channel(L, -1)->bell, .events = POLLIN};
    }
    ppoll(bells, (nfds_t)count, &(struct timespec){(time_t)seconds, (long)(1e9 * fmod(seconds, 1))}, NULL);
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        if (!bells[i].revents) continue;
        lua_geti(L, 1, i + 1);
        lua_pushboolean(L, ws_channel_answer(check_channel(L, -1)));
        lua_rawseti(L, -3, i + 1);
        lua_pop(L, 1);
    }
    return 1;
}

static int dismiss(lua_State *L) {
    ws_worker_dismiss(((worker_link *)luaL_checkudata(L, 1, TYPE))->worker);
    return 0;
}

static int close_channel(lua_State *L) {
    ws_channel_close(&((worker_link *)luaL_checkudata(L, 1, TYPE))->channel);
    return 0;
}

/* reap(channel): closes it, and says how its worker ended */
static int reap(lua_State *L) {
    worker_link *end = luaL_checkudata(L, 1, TYPE);
    const int status = ws_worker_reap(end->worker);
    ws_channel_close(&end->channel);
    if (WIFSIGNALED(status))
        lua_pushfstring(L, "signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    else
        lua_pushfstring(L, "exit status %d", WEXITSTATUS(status));
    return 1;
}

static int stop_all(lua_State *L) {
    ws_workers_stop();
    return 0;
}

/* The __close of a table: clears its `open`, and stops all workers if it has `workers`. After Ctrl-C no
 * handler in Lua could run. */
static int close_scope(lua_State *L) {
    if (ws_get_boolean(L, 1, "workers")) ws_workers_stop();
    lua_pushnil(L);
    lua_setfield(L, 1, "open");
    return 0;
}

/* Makes this process, and threads that it starts later, give way to all others. */
static int lower_priority(lua_State *L) {
    setpriority(PRIO_PROCESS, 0, PRIO_MAX);
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}); /* which others pre-empt at once */
    return 0;
}

/* {name, cpus (equal for equal sets), memory_bytes (free)} */
static int describe_node(lua_State *L) {
    char name[HOST_NAME_MAX + 1] = "";
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    gethostname(name, HOST_NAME_MAX);
    sched_getaffinity(0, sizeof cpus, &cpus);
    lua_newtable(L);
    ws_set_string(L, "name", name);
    ws_set_integer(L, "memory_bytes", (lua_Integer)ws_host_memory_available());
    lua_pushlstring(L, (const char *)&cpus, sizeof cpus);
    lua_setfield(L, -2, "cpus");
    return 1;
}

/* folder([path]): the working folder, after moving to `path` if that exists here */
static int folder(lua_State *L) {
    char path[PATH_MAX];
    if (lua_isstring(L, 1) && chdir(lua_tostring(L, 1)) != 0) return 0;
    lua_pushstring(L, getcwd(path, sizeof path));
    return 1;
}

static int set_variable(lua_State *L) {
    setenv(luaL_checkstring(L, 1), luaL_checkstring(L, 2), true);
    return 0;
}

/* status(text): the progress line; "" removes it. Returns whether there is a terminal for it. */
static int status_line(lua_State *L) {
    lua_pushboolean(L, ws_report_status(luaL_checkstring(L, 1)));
    return 1;
}

int ws_bind_workers(lua_State *L) {
    ws_define_type(L, TYPE, close_channel, WS_WHEN_COLLECTED);
    WS_LIBRARY(L, {"start", start}, {"attach", attach}, {"write", write_part}, {"fill", fill_part},
               {"read", read_text}, {"ring", ring}, {"wait", wait_for_news}, {"dismiss", dismiss},
               {"reap", reap}, {"stop_all", stop_all}, {"close_scope", close_scope},
               {"lower_priority", lower_priority}, {"node", describe_node}, {"folder", folder},
               {"set_variable", set_variable}, {"status", status_line});
    ws_set_string(L, "FLAG", WS_WORKER_FLAG);
    return 1;
}
