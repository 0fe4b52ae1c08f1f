/* Starts Lua and hands the command line to lua/ws/shell/main.lua. */
#include <lualib.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bind/bind.h"
#include "core/limits.h"
#include "shell/embedded.h"
#include "shell/guard.h"
#include "shell/line.h"

static int run_shell(lua_State *L) {
    char **argv = lua_touserdata(L, 1);
    luaL_openlibs(L);
    ws_bind_preload(L);
    ws_embedded_install(L);
    ws_guard_install(L);
    ws_line_install(L);

    lua_getglobal(L, "require");
    lua_pushliteral(L, "ws.shell.main");
    lua_call(L, 1, 1);
    lua_newtable(L);
    for (int i = 0; argv[i]; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, -2, i);
    }
    lua_call(L, 1, 1);
    return 1;
}

static bool set_spin_count;

/* By default an idle OpenMP thread spins for milliseconds. That starves the threads that read for a GPU, and
 * on shared cores the team itself. The runtime is linked in, so that this runs before it reads its settings.
 */
__attribute__((constructor(101))) static void spin_briefly(void) {
    set_spin_count = !getenv("OMP_WAIT_POLICY") && !getenv("GOMP_SPINCOUNT");
    if (set_spin_count) setenv("GOMP_SPINCOUNT", "3000", true);
}

int main(int argc, char **argv) {
    if (set_spin_count) unsetenv("GOMP_SPINCOUNT"); /* it is not for the programs that a script runs */
    ws_spare_address_space();
    lua_State *L = luaL_newstate();
    if (!L) return 1;
    lua_pushcfunction(L, run_shell);
    lua_pushlightuserdata(L, argv);
    int status = 1;
    if (lua_pcall(L, 1, 1, 0) == LUA_OK)
        status = (int)lua_tointeger(L, -1);
    else
        fprintf(stderr, "whistler: %s\n", lua_tostring(L, -1));

    if (fflush(NULL) != 0 || ferror(stdout)) {
        perror("whistler: cannot write the output");
        status = 1;
    }
#ifdef __SANITIZE_ADDRESS__
    lua_close(L);
    return status;
#else
    /* The kernel frees memory and a GPU's context faster than the libraries' exit handlers do. */
    _exit(status);
#endif
}
