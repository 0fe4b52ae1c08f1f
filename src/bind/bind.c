#include "bind/bind.h"

#include <string.h>

#include "bind/report.h"

void ws_bind_preload(lua_State *L) {
#define ENTRY(name) {"ws.c." #name, ws_bind_##name},
    static const luaL_Reg bindings[] = {WS_BINDINGS(ENTRY){NULL, NULL}};
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    luaL_setfuncs(L, bindings, 0);
    lua_pop(L, 1);
}

int ws_push_library(lua_State *L, const luaL_Reg *functions) {
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    return 1;
}

int ws_raise(lua_State *L, const ws_error *err) {
    ws_report_clear();
    lua_pushstring(L, err->message);
    return lua_error(L);
}

int ws_raisef(lua_State *L, const char *format, ...) {
    va_list args;
    va_start(args, format);
    lua_pushvfstring(L, format, args);
    va_end(args);
    return lua_error(L);
}

void ws_define_type(lua_State *L, const char *type, lua_CFunction release, int when) {
    luaL_newmetatable(L, type);
    if (when & WS_WHEN_COLLECTED) luaL_setfuncs(L, (luaL_Reg[]){{"__gc", release}, {NULL, NULL}}, 0);
    if (when & WS_AT_SCOPE_END) luaL_setfuncs(L, (luaL_Reg[]){{"__close", release}, {NULL, NULL}}, 0);
    lua_pop(L, 1);
}

void *ws_new_object(lua_State *L, const char *type, size_t bytes) {
    void *object = memset(lua_newuserdatauv(L, bytes, 1), 0, bytes);
    luaL_setmetatable(L, type);
    return object;
}

void ws_hasten_collector(lua_State *L, int kib) {
    lua_gc(L, LUA_GCINC, 0, 0, 0); /* arrays make it generational, and its steps then pass over old objects */
    lua_gc(L, LUA_GCSTEP, kib);
}

const char *const *ws_check_strings(lua_State *L, int index, int *count) {
    luaL_checktype(L, index, LUA_TTABLE);
    *count = (int)lua_rawlen(L, index);
    const char **strings = lua_newuserdatauv(L, (size_t)*count * sizeof *strings, 0);
    for (int i = 0; i < *count; i++) {
        luaL_argexpected(L, lua_rawgeti(L, index, i + 1) == LUA_TSTRING, index, "list of strings");
        strings[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    return strings;
}

double ws_get_number(lua_State *L, int index, const char *key, double fallback) {
    double value = lua_getfield(L, index, key) == LUA_TNIL ? fallback : luaL_checknumber(L, -1);
    lua_pop(L, 1);
    return value;
}

bool ws_get_boolean(lua_State *L, int index, const char *key) {
    lua_getfield(L, index, key);
    bool value = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}

void ws_set_number(lua_State *L, const char *key, double value) {
    lua_pushnumber(L, value);
    lua_setfield(L, -2, key);
}

void ws_set_integer(lua_State *L, const char *key, lua_Integer value) {
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

void ws_set_boolean(lua_State *L, const char *key, bool value) {
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}

void ws_set_string(lua_State *L, const char *key, const char *value) {
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

void ws_set_numbers(lua_State *L, const char *key, const double *values, int count) {
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_pushnumber(L, values[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, key);
}
