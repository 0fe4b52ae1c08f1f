/* The process's settings and open devices, from which every piece of work gets its ws_run. */
#include "bind/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/devices.h"
#include "bind/bind.h"
#include "bind/report.h"
#include "core/list.h"

#define MAX_DEVICES 64
#define MAX_WARNINGS 100
#define NAME_BYTES 32

volatile sig_atomic_t ws_session_interrupted, ws_session_live, ws_session_ending;

static void on_progress(void *user, const char *task, double done_s, double total_s);
static void on_warning(void *user, const char *message);

static struct {
    ws_run host_run, device_run;
    char device_name[NAME_BYTES];
    struct {
        char name[NAME_BYTES];
        ws_device *device;
    } opened[MAX_DEVICES];
    int nopened;
    char *warnings[MAX_WARNINGS]; /* a ring of the latest */
    lua_Integer nwarnings;
    int holders; /* while there are any, warnings go to `held` alone */
    WS_LIST(char *) held;
    lua_State *wording; /* a Lua thread that holds the function which rewords warnings, or nothing */
} session = {
    .host_run = {.threads = 1,
                 .interrupted = &ws_session_interrupted,
                 .progress = on_progress,
                 .warn = on_warning,
                 .ending = &ws_session_ending},
    .device_name = "auto",
};

static void on_progress(void *user, const char *task, double done_s, double total_s) {
    ws_report_progress(task, done_s, total_s);
}

static bool hold(const char *message) {
    char *copy = strdup(message);
    if (copy && WS_APPEND(&session.held, copy)) return true;
    free(copy);
    return false;
}

static void show_warning(const char *message) {
    lua_State *L = session.wording;
    if (!L || lua_gettop(L) != 1) {
        ws_report_warning(message);
        return;
    }
    lua_pushvalue(L, 1);
    lua_pushstring(L, message);
    ws_report_warning(lua_pcall(L, 1, 1, 0) == LUA_OK ? lua_tostring(L, -1) : message);
    lua_settop(L, 1);
}

static void on_warning(void *user, const char *message) {
    if (session.holders && hold(message)) return;
    show_warning(message);
    char **slot = &session.warnings[session.nwarnings++ % MAX_WARNINGS];
    free(*slot);
    *slot = strdup(message);
}

static void name_device(const ws_device *device, char name[NAME_BYTES]) {
    if (device->backend->host_memory)
        snprintf(name, NAME_BYTES, "%s", device->backend->name);
    else
        snprintf(name, NAME_BYTES, "%s:%d", device->backend->name, device->index);
}

/* Several names lead to one device, and memory is only valid on the handle that gave it. */
static ws_device *first_opened(ws_device *device) {
    for (int i = 0; i < session.nopened; i++) {
        ws_device *earlier = session.opened[i].device;
        if (earlier->backend == device->backend && earlier->index == device->index) {
            ws_device_close(device);
            return earlier;
        }
    }
    return device;
}

static void announce(const ws_device *device) {
    char name[NAME_BYTES], note[NAME_BYTES + 32];
    name_device(device, name);
    if (device->backend->host_memory)
        snprintf(note, sizeof note, "device: %s, %d thread%s", name, device->threads,
                 device->threads == 1 ? "" : "s");
    else
        snprintf(note, sizeof note, "device: %s", name);
    ws_report_note(note);
}

ws_device *ws_session_device(lua_State *L, const char *name) {
    for (int i = 0; i < session.nopened; i++)
        if (strcmp(session.opened[i].name, name) == 0) return session.opened[i].device;
    if (session.nopened == MAX_DEVICES) ws_raisef(L, "more than %d devices", MAX_DEVICES);
    ws_error err;
    ws_device *device = ws_device_open(name, session.host_run.threads, &err);
    if (!device) {
        ws_raise(L, &err);
        return NULL;
    }
    device = first_opened(device);
    snprintf(session.opened[session.nopened].name, NAME_BYTES, "%s", name);
    session.opened[session.nopened++].device = device;
    if (strcmp(name, "auto") == 0) announce(device);
    return device;
}

const ws_run *ws_session_host_run(void) {
    return &session.host_run;
}

const ws_run *ws_session_run(lua_State *L) {
    ws_device *device = ws_session_device(L, session.device_name);
    session.device_run = session.host_run;
    session.device_run.device = device;
    return &session.device_run;
}

/* configure(device, threads, memory_bytes, quiet) */
static int configure(lua_State *L) {
    snprintf(session.device_name, NAME_BYTES, "%s", luaL_checkstring(L, 1));
    session.host_run.threads = (int)luaL_checkinteger(L, 2);
    session.host_run.memory = (size_t)luaL_checkinteger(L, 3);
    ws_report_quiet(lua_toboolean(L, 4));
    for (int i = 0; i < session.nopened; i++)
        session.opened[i].device->threads = session.host_run.threads;
    return 0;
}

/* Starts the user's device, or the one named, and returns its full name. */
static int open_device(lua_State *L) {
    char name[NAME_BYTES];
    name_device(ws_session_device(L, luaL_optstring(L, 1, session.device_name)), name);
    lua_pushstring(L, name);
    return 1;
}

/* drop_context(full name): whether this process is now without one on that GPU */
static int drop_context(lua_State *L) {
    bool dropped = true;
    for (int i = 0; i < session.nopened; i++) {
        ws_device *device = session.opened[i].device;
        char name[NAME_BYTES];
        name_device(device, name);
        if (device->backend->drop_context && strcmp(name, luaL_checkstring(L, 1)) == 0)
            dropped = device->backend->drop_context(device);
    }
    lua_pushboolean(L, dropped);
    return 1;
}

static int append_devices(lua_State *L, const ws_backend *backend) {
    ws_error err;
    for (int i = 0, count = backend->count(&err); i < count; i++) {
        ws_device_info info = {0};
        if (!backend->describe(i, &info, &err)) return ws_raise(L, &err);
        char name[NAME_BYTES];
        name_device(&(ws_device){.backend = backend, .index = i}, name);
        lua_newtable(L);
        ws_set_string(L, "device", name);
        ws_set_string(L, "name", info.name);
        ws_set_integer(L, "memory_bytes", (lua_Integer)info.memory);
        ws_set_string(L, "uuid", info.uuid);
        WS_SET(&info, exclusive);
        lua_rawseti(L, -2, luaL_len(L, -2) + 1);
    }
    return 0;
}

/* Returns a list of devices, and the reason if no GPU is among them. */
static int list_devices(lua_State *L) {
    lua_newtable(L);
    append_devices(L, ws_cpu_backend());
    ws_error why_not;
    const ws_backend *gpu = ws_gpu_backend(&why_not);
    if (gpu) append_devices(L, gpu);
    lua_pushstring(L, gpu ? NULL : why_not.message);
    return 2;
}

/* opened_device(n): {device, name} of the nth that was opened, or nothing. */
static int opened_device(lua_State *L) {
    lua_Integer n = luaL_checkinteger(L, 1);
    if (n < 1 || n > session.nopened) return 0;
    const ws_device *device = session.opened[n - 1].device;
    ws_device_info info;
    ws_error err;
    bool known = device->backend->describe(device->index, &info, &err);
    char name[NAME_BYTES];
    name_device(device, name);
    lua_newtable(L);
    ws_set_string(L, "device", name);
    ws_set_string(L, "name", known ? info.name : "unknown");
    return 1;
}

static int note(lua_State *L) {
    ws_report_note(luaL_checkstring(L, 1));
    return 0;
}

static int warn(lua_State *L) {
    on_warning(NULL, luaL_checkstring(L, 1));
    return 0;
}

/* Warnings are shown as the function returns them, but kept as they were given. */
static int reword_warnings(lua_State *L) {
    session.wording = NULL;
    if (!lua_isfunction(L, 1)) return 0;
    lua_State *thread = lua_newthread(L);
    lua_sethook(thread, NULL, 0, 0); /* so that an interruption is not spent here */
    lua_setfield(L, LUA_REGISTRYINDEX, "ws.wording");
    lua_settop(L, 1);
    lua_xmove(L, thread, 1);
    session.wording = thread;
    return 0;
}

/* Returns a mark for release_warnings, which returns the warnings since. */
static int hold_warnings(lua_State *L) {
    session.holders++;
    lua_pushinteger(L, (lua_Integer)session.held.count);
    return 1;
}

static int release_warnings(lua_State *L) {
    const size_t mark = (size_t)luaL_checkinteger(L, 1);
    session.holders--;
    lua_newtable(L);
    while (session.held.count > mark) {
        lua_pushstring(L, session.held.items[session.held.count - 1]);
        lua_rawseti(L, -2, (lua_Integer)(session.held.count - mark));
        free(session.held.items[--session.held.count]);
    }
    return 1;
}

static int count_warnings(lua_State *L) {
    lua_pushinteger(L, session.nwarnings);
    return 1;
}

/* The warnings given since count_warnings() was `mark`, as far as they are still kept. */
static int warnings_since(lua_State *L) {
    lua_Integer first = luaL_checkinteger(L, 1);
    if (first < session.nwarnings - MAX_WARNINGS) first = session.nwarnings - MAX_WARNINGS;
    lua_newtable(L);
    for (lua_Integer i = first; i < session.nwarnings; i++) {
        lua_pushstring(L, session.warnings[i % MAX_WARNINGS]);
        lua_rawseti(L, -2, i - first + 1);
    }
    return 1;
}

int ws_bind_session(lua_State *L) {
    return WS_LIBRARY(L, {"configure", configure}, {"open_device", open_device},
                      {"drop_context", drop_context}, {"list_devices", list_devices},
                      {"opened_device", opened_device}, {"note", note}, {"warn", warn},
                      {"hold_warnings", hold_warnings}, {"release_warnings", release_warnings},
                      {"count_warnings", count_warnings}, {"warnings_since", warnings_since},
                      {"reword_warnings", reword_warnings});
}
