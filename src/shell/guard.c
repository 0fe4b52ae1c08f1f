#include "shell/guard.h"

#include <lauxlib.h>
#include <string.h>
#include <time.h>

#include "bind/bind.h"
#include "bind/report.h"
#include "bind/session.h"
#include "shell/embedded.h"

#define COROUTINE_CHECK_INSTRUCTIONS 1000
#define MAX_FRAMES 8
#define MAX_LEVELS 200
#define SIGNALS_BEFORE_KILL 3
#define SAME_REQUEST_MS 200

static lua_State *main_thread;
static volatile sig_atomic_t guarding, unanswered_signals;

/* Raises again at every instruction until the flag is cleared, so pcall cannot swallow the interruption. */
static void stop_if_interrupted(lua_State *L, lua_Debug *where) {
    if (!ws_session_interrupted || !guarding) return;
    lua_sethook(L, stop_if_interrupted, LUA_MASKCOUNT, 1);
    lua_pushliteral(L, "interrupted");
    lua_error(L);
}

/* timeout(1) and schedulers signal a process and then its group, which is one request. */
static bool ends_live_data(int number) {
    static _Atomic int64_t first_ms;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t now_ms = 1000LL * now.tv_sec + now.tv_nsec / 1000000;
    if (!ws_session_ending) first_ms = now_ms;
    ws_session_ending = number;
    return now_ms - first_ms < SAME_REQUEST_MS;
}

static void on_signal(int number) {
    if (ws_session_live && ends_live_data(number)) return;
    /* Code that never looks at the flag, such as a pattern match, must not hold the terminal for ever. */
    if (++unanswered_signals == SIGNALS_BEFORE_KILL) {
        signal(number, SIG_DFL);
        raise(number);
    }
    ws_session_interrupted = number;
    /* NOLINTNEXTLINE(bugprone-signal-handler): Lua documents this call as safe in a handler. */
    lua_sethook(main_thread, stop_if_interrupted, LUA_MASKCOUNT, 1);
}

/* Past `ulimit -f`, a write then fails as on a full disk. Unlike SIG_IGN, children do not inherit this. */
static void on_file_too_large(int number) {}

int ws_guard_take_signal(void) {
    int number = ws_session_interrupted;
    if (number) {
        lua_sethook(main_thread, NULL, 0, 0);
        clearerr(stdout); /* a write that the signal cut short is no failure to report at exit */
    }
    ws_session_interrupted = 0;
    unanswered_signals = 0;
    return number;
}

/* A hook belongs to one coroutine and the handler cannot know which is running, so each one polls. */
static int create_polling(lua_State *L) {
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    if (!lua_isthread(L, -1))
        lua_getupvalue(L, -1, 1); /* coroutine.wrap's */
    else
        lua_pushvalue(L, -1);
    lua_sethook(lua_tothread(L, -1), stop_if_interrupted, LUA_MASKCOUNT, COROUTINE_CHECK_INSTRUCTIONS);
    lua_pop(L, 1);
    return 1;
}

/* system() ignores SIGINT while it waits, so a loop of commands could never be stopped. Do as shells do. */
static int execute_interruptibly(lua_State *L) {
    const int results = lua_tocfunction(L, lua_upvalueindex(1))(L);
    if (results == 3 && strcmp(lua_tostring(L, -2), "signal") == 0 && lua_tointeger(L, -1) == SIGINT)
        raise(SIGINT);
    return results;
}

static void wrap(lua_State *L, const char *library, const char *name, lua_CFunction wrapper) {
    lua_getglobal(L, library);
    lua_getfield(L, -1, name);
    lua_pushcclosure(L, wrapper, 1);
    lua_setfield(L, -2, name);
    lua_pop(L, 1);
}

/* Turns an error into {value, {file, short, line}...} with the user's frames, innermost first. */
static int describe_failure(lua_State *L) {
    lua_newtable(L);
    lua_pushvalue(L, 1);
    lua_setfield(L, -2, "value");
    lua_Debug frame;
    for (int level = 1, n = 0; n < MAX_FRAMES && level < MAX_LEVELS && lua_getstack(L, level, &frame);
         level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline < 0 || strstr(frame.source, WS_EMBEDDED_CHUNK) == frame.source) continue;
        lua_newtable(L);
        ws_set_string(L, "file", frame.source[0] == '@' ? frame.source + 1 : frame.short_src);
        ws_set_string(L, "short", frame.short_src);
        ws_set_integer(L, "line", frame.currentline);
        lua_rawseti(L, -2, ++n);
    }
    return 1;
}

/* Like pcall, but a failure is describe_failure's table, with `signal` set if one stopped the work. */
static int guarded_call(lua_State *L) {
    lua_pushcfunction(L, describe_failure);
    lua_insert(L, 1);
    guarding++;
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 1);
    guarding--;
    ws_report_clear();
    int stopped_by = guarding ? 0 : ws_guard_take_signal();
    luaL_checkstack(L, LUA_MINSTACK, "too many results");
    if (status != LUA_ERRRUN && (status != LUA_OK || stopped_by)) {
        lua_copy(L, -1, 1);
        lua_settop(L, 1);
        describe_failure(L);
    }
    if (stopped_by) ws_set_integer(L, "signal", stopped_by);
    lua_pushboolean(L, status == LUA_OK && !stopped_by);
    lua_replace(L, 1);
    return lua_gettop(L);
}

static int open_guard(lua_State *L) {
    WS_LIBRARY(L, {"call", guarded_call});
    ws_set_integer(L, "SIGINT", SIGINT);
    return 1;
}

void ws_guard_install(lua_State *L) {
    main_thread = L;
    wrap(L, "coroutine", "create", create_polling);
    wrap(L, "coroutine", "wrap", create_polling);
    wrap(L, "os", "execute", execute_interruptibly);
    luaL_requiref(L, "ws.c.guard", open_guard, false);
    lua_pop(L, 1);

    signal(SIGXFSZ, on_file_too_large);
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction before, action = {.sa_handler = on_signal};
        sigaction(signals[i], NULL, &before);
        if (before.sa_handler != SIG_IGN) sigaction(signals[i], &action, NULL); /* nohup stays nohup */
    }
}
