/* Joins libFuzzer to tests/fuzz/init.lua, in a Lua that has all of whistler's library. */
#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "bind/bind.h"
#include "shell/embedded.h"

/* Of CPU time, so that a busy machine is no finding. */
#define HANG_S 5

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static lua_State *fuzzer;
static size_t usual_bytes; /* longer inputs are tried for hangs, but are too slow to build on */

/* Lua's coverage, which libFuzzer reads as it does C's: a counter for each step from one line to another. */
__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t steps[1 << 15];

__attribute__((no_sanitize("coverage", "address", "undefined"))) static void count_step(lua_State *L,
                                                                                        lua_Debug *where) {
    static unsigned previous;
    uint8_t *count = &steps[(previous * 521 + (unsigned)where->currentline) % sizeof steps];
    *count += *count < 4; /* higher counts would keep long inputs, which are slow */
    previous = (unsigned)where->currentline;
}

static void report_hang(int number) {
    static const char message[] = "FOUND a hang\n";
    write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

static void limit_cpu_time(int seconds) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

/* Calls a function of init.lua's table, which stays at the bottom of the stack, and leaves its result. */
static void call(const char *name, const uint8_t *data, size_t size) {
    lua_settop(fuzzer, 1);
    lua_getfield(fuzzer, 1, name);
    lua_pushlstring(fuzzer, (const char *)data, size);
    lua_call(fuzzer, 1, 1);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    fuzzer = luaL_newstate();
    luaL_openlibs(fuzzer);
    ws_bind_preload(fuzzer);
    ws_embedded_install(fuzzer);
    if (luaL_dofile(fuzzer, "tests/fuzz/init.lua")) lua_error(fuzzer);
    lua_settop(fuzzer, 1);
    lua_getfield(fuzzer, 1, "usual_bytes");
    usual_bytes = (size_t)lua_tointeger(fuzzer, -1);
    signal(SIGPROF, report_hang);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    limit_cpu_time(HANG_S);
    if (size <= usual_bytes) lua_sethook(fuzzer, count_step, LUA_MASKLINE, 0);
    call("try", data, size);
    lua_sethook(fuzzer, NULL, 0, 0);
    limit_cpu_time(0);
    if (lua_toboolean(fuzzer, -1)) raise(SIGUSR1); /* libFuzzer stops and prints its counts */
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    call("mutate", data, size);
    size_t length = 0;
    const char *changed = lua_tolstring(fuzzer, -1, &length);
    if (!changed || length == 0 || length > max_size) {
        if (max_size > usual_bytes) max_size = usual_bytes;
        return LLVMFuzzerMutate(data, size < max_size ? size : max_size, max_size);
    }
    memcpy(data, changed, length);
    return length;
}
