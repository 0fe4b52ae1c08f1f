#include "shell/embedded.h"

#include <lauxlib.h>

/* On first use, so that start-up pays only for what it needs. */
static int run_file(lua_State *L) {
    const ws_embedded_file *file = &ws_embedded_files[lua_tointeger(L, lua_upvalueindex(1))];
    if (luaL_loadbufferx(L, file->text, file->bytes, file->path, "b") != LUA_OK) return lua_error(L);
    lua_call(L, 0, 1);
    return 1;
}

static int open_texts(lua_State *L) {
    lua_newtable(L);
    for (const ws_embedded_file *file = ws_embedded_files; file->path; file++) {
        if (ws_is_module(file->path)) continue;
        lua_pushlstring(L, file->text, file->bytes);
        lua_setfield(L, -2, file->path);
    }
    return 1;
}

/* "ws/plot/init.lua" is the module "ws.plot". */
static void push_module_name(lua_State *L, const char *path) {
    const char *init = strstr(path, "/init.lua");
    const char *stem = lua_pushlstring(L, path, (size_t)((init ? init : strrchr(path, '.')) - path));
    luaL_gsub(L, stem, "/", ".");
    lua_remove(L, -2);
}

void ws_embedded_install(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    for (int i = 0; ws_embedded_files[i].path; i++) {
        const char *path = ws_embedded_files[i].path;
        if (!ws_is_module(path)) continue;
        push_module_name(L, path);
        lua_pushinteger(L, i);
        lua_pushcclosure(L, run_file, 1);
        lua_settable(L, -3);
    }
    lua_pushcfunction(L, open_texts);
    lua_setfield(L, -2, "ws.c.embedded");
    lua_pop(L, 1);
}
