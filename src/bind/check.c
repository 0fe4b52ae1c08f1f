/* Whether values fit declared parameters, whose types lua/ws/declare.lua lists. Every call of the library
 * comes through here. lua/ws/check.lua adds to this table the functions that word and raise each fault. */
#include <math.h>
#include <string.h>

#include "bind/bind.h"

/* Calls one of check.lua's functions on the values at these indices, which end with 0. Pushes its result. */
static void call_lua(lua_State *L, const char *name, const int *indices) {
    int count = 0;
    lua_getfield(L, lua_upvalueindex(1), name);
    for (; indices[count]; count++)
        lua_pushvalue(L, indices[count]);
    lua_call(L, count, 1);
}

#define CALL_LUA(L, name, ...) call_lua(L, name, (const int[]){__VA_ARGS__, 0})

/* ---- Types. Indices are absolute. ---- */

static bool has_class(lua_State *L, int value) {
    if (luaL_getmetafield(L, value, "__class") == LUA_TNIL) return false;
    lua_pop(L, 1);
    return true;
}

static bool is_record(lua_State *L, int value) {
    return lua_istable(L, value) && !has_class(L, value);
}

/* Pushes a table in which lua_next finds what `pairs` finds in this one. */
static void push_entries(lua_State *L, int table) {
    if (luaL_getmetafield(L, table, "__pairs") == LUA_TNIL) {
        lua_pushvalue(L, table);
        return;
    }
    lua_pop(L, 1);
    CALL_LUA(L, "entries", table);
}

static bool is_list(lua_State *L, int value) {
    if (!is_record(L, value)) return false;
    lua_Unsigned count = 0;
    push_entries(L, value);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        count++;
    lua_pop(L, 1);
    return count == lua_rawlen(L, value);
}

static bool is_of_class(lua_State *L, int value, const char *name, size_t length) {
    const int top = lua_gettop(L);
    bool found = false;
    for (int type = luaL_getmetafield(L, value, "__class"); type == LUA_TTABLE;
         type = lua_getfield(L, -2, "parent")) {
        lua_getfield(L, -1, "name");
        found = lua_rawlen(L, -1) == length && memcmp(lua_tostring(L, -1), name, length) == 0;
        if (found) break;
    }
    lua_settop(L, top);
    return found;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the type has brackets */
static bool is_named(lua_State *L, int value, const char *name, size_t length) {
#define NAMED(word) (length == sizeof word - 1 && memcmp(name, word, sizeof word - 1) == 0)
    const int type = lua_type(L, value);
    int is_whole = false;
    if (NAMED("any")) return type > LUA_TNIL;
    if (NAMED("number")) return type == LUA_TNUMBER && isfinite(lua_tonumber(L, value));
    if (NAMED("integer")) return type == LUA_TNUMBER && (lua_tointegerx(L, value, &is_whole), is_whole);
    if (NAMED("string")) return type == LUA_TSTRING;
    if (NAMED("boolean")) return type == LUA_TBOOLEAN;
    if (NAMED("function")) return type == LUA_TFUNCTION;
    if (NAMED("list")) return is_list(L, value);
    if (NAMED("record")) return is_record(L, value);
    if (NAMED("path"))
        return type == LUA_TSTRING && lua_rawlen(L, value) > 0 &&
               strlen(lua_tostring(L, value)) == lua_rawlen(L, value);
    if (length < 2 || name[length - 1] != ']') return is_of_class(L, value, name, length);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    bool matches = is_list(L, value);
    for (lua_Integer i = matches ? luaL_len(L, value) : 0; matches && i > 0; i--) {
        lua_geti(L, value, i);
        matches = is_named(L, lua_gettop(L), name, length - 2);
        lua_pop(L, 1);
    }
    return matches;
}

/* `kind` is a type, such as "plan|number[]", or a list of words. */
static bool is_kind(lua_State *L, int value, int kind) {
    const char *name = lua_tostring(L, kind);
    for (const char *end; name; name = end + 1) {
        end = strchrnul(name, '|');
        if (is_named(L, value, name, (size_t)(end - name))) return true;
        if (!*end) return false;
    }
    bool found = false;
    for (lua_Integer i = 1; !found && i <= luaL_len(L, kind); i++) {
        lua_geti(L, kind, i);
        found = lua_rawequal(L, -1, value);
        lua_pop(L, 1);
    }
    return found;
}

/* is(value, kind) */
static int is(lua_State *L) {
    lua_settop(L, 2);
    lua_pushboolean(L, is_kind(L, 1, 2));
    return 1;
}

/* ---- Parameters ---- */

/* The name of the first limit that a number breaks, or NULL. */
static const char *broken_limit(lua_State *L, int parameter, int value) {
    static const char *const names[] = {"min", "max", "above", "below"};
    for (int i = 0; i < 4; i++) {
        const bool is_upper = i % 2;
        const bool broken =
            lua_getfield(L, parameter, names[i]) != LUA_TNIL &&
            lua_compare(L, is_upper ? -1 : value, is_upper ? value : -1, i < 2 ? LUA_OPLT : LUA_OPLE);
        lua_pop(L, 1);
        if (broken) return names[i];
    }
    return NULL;
}

/* limit_broken_by(parameter, number) */
static int limit_broken_by(lua_State *L) {
    lua_pushstring(L, broken_limit(L, 1, 2));
    return 1;
}

typedef enum { FITS, WRONG_TYPE, WRONG_VALUE } verdict;

/* Judges a value that is not nil, and puts in its place what the function should get. */
static verdict settle(lua_State *L, int parameter, int value) {
    const int kind = lua_gettop(L) + 1, type = lua_type(L, value);
    lua_geti(L, parameter, 2);
    verdict result = is_kind(L, value, kind) ? FITS : WRONG_TYPE;
    if (result == FITS && type == LUA_TNUMBER) {
        if (broken_limit(L, parameter, value)) {
            result = WRONG_VALUE;
        } else if (!lua_isinteger(L, value) && lua_isstring(L, kind) &&
                   !strcmp(lua_tostring(L, kind), "integer")) {
            lua_pushinteger(L, lua_tointeger(L, value));
            lua_replace(L, value);
        }
    } else if (result == FITS && (type == LUA_TSTRING || type == LUA_TTABLE)) {
        if (lua_getfield(L, parameter, "among") != LUA_TNIL) {
            CALL_LUA(L, "fault", parameter, value);
            if (lua_toboolean(L, -1)) result = WRONG_VALUE;
        }
        if (result == FITS && type == LUA_TSTRING && !strncmp(lua_tostring(L, value), "~/", 2)) {
            CALL_LUA(L, "at_home", kind, value);
            lua_replace(L, value);
        }
    }
    lua_settop(L, kind - 1);
    return result;
}

/* value(owner, parameter, value, required) */
static int checked_value(lua_State *L) {
    lua_settop(L, 4);
    if (lua_isnil(L, 3) ? lua_toboolean(L, 4) : settle(L, 2, 3) != FITS) CALL_LUA(L, "refuse_value", 1, 2, 3);
    if (lua_isnil(L, 3))
        lua_getfield(L, 2, "default");
    else
        lua_pop(L, 1);
    return 1;
}

/* Replaces the given options, or nil, with a new table that also has the defaults. */
static void settle_options(lua_State *L, int owner, int declared, int given) {
    const int options = lua_gettop(L) + 1, entries = options + 1, parameter = options + 2,
              value = options + 4;
    const int count = (int)luaL_len(L, declared);
    const bool any = is_record(L, given);
    bool ok = any || lua_isnil(L, given);
    lua_createtable(L, 0, count);
    any ? push_entries(L, given) : lua_pushnil(L);
    for (int i = 1; ok && i <= count; i++) {
        lua_geti(L, declared, i);
        lua_geti(L, parameter, 1);
        lua_pushvalue(L, -1);
        if (any && lua_rawget(L, entries) != LUA_TNIL) {
            ok = settle(L, parameter, value) == FITS;
        } else {
            lua_pop(L, 1);
            ok = !ws_get_boolean(L, parameter, "required");
            lua_getfield(L, parameter, "default");
        }
        lua_rawset(L, options);
        lua_pop(L, 1);
    }
    for (lua_pushnil(L); ok && any && lua_next(L, entries); lua_pop(L, 1)) {
        lua_copy(L, -2, -1);
        ok = lua_rawget(L, options) != LUA_TNIL;
    }
    if (!ok) CALL_LUA(L, "refuse_options", owner, declared, given);
    lua_copy(L, options, given);
    lua_settop(L, options - 1);
}

/* options(owner, declared, given) */
static int checked_options(lua_State *L) {
    lua_settop(L, 3);
    settle_options(L, 1, 2, 3);
    return 1;
}

/* ---- Calls ---- */

/* The upvalues of a checker, after the first. */
#define DECLARATION lua_upvalueindex(2)
#define TITLE lua_upvalueindex(3)
#define CLASS lua_upvalueindex(4)
#define ARGS lua_upvalueindex(5)
#define OPTIONS lua_upvalueindex(6)
#define VARIADIC lua_upvalueindex(7)

static void settle_argument(lua_State *L, lua_Integer number, int at) {
    if (lua_gettop(L) < at) lua_settop(L, at);
    lua_geti(L, ARGS, number);
    const int parameter = lua_gettop(L);
    const bool absent = lua_isnil(L, at);
    const verdict result = absent ? WRONG_TYPE : settle(L, parameter, at);
    if (result == FITS) {
        lua_pop(L, 1);
        return;
    }
    const bool optional =
        lua_getfield(L, parameter, "default") != LUA_TNIL || ws_get_boolean(L, parameter, "optional");
    if (result == WRONG_VALUE || (absent && !optional)) CALL_LUA(L, "refuse_value", TITLE, parameter, at);
    if (!absent && !(optional && lua_toboolean(L, OPTIONS) && is_record(L, at)))
        CALL_LUA(L, "refuse_type", DECLARATION, parameter, at);
    lua_remove(L, parameter);
    if (absent)
        lua_replace(L, at);
    else
        lua_insert(L, at); /* it was left out, and these are the options */
}

static int checked_arguments(lua_State *L) {
    const int nargs = (int)lua_rawlen(L, ARGS);
    int at = 1;
    if (nargs > 1) luaL_checkstack(L, nargs + LUA_MINSTACK, NULL);
    if (lua_toboolean(L, CLASS)) {
        size_t length;
        const char *name = lua_tolstring(L, CLASS, &length);
        if (lua_isnone(L, at) || !is_of_class(L, at, name, length)) CALL_LUA(L, "refuse_self", TITLE);
        at++;
    }
    for (int i = 1; i <= nargs; i++)
        settle_argument(L, i, at++);
    if (lua_toboolean(L, OPTIONS)) {
        if (lua_gettop(L) < at) lua_settop(L, at);
        settle_options(L, TITLE, OPTIONS, at++);
    }
    if (lua_gettop(L) < at || lua_toboolean(L, VARIADIC)) return lua_gettop(L);
    if (!lua_isnil(L, at)) CALL_LUA(L, "refuse_surplus", TITLE, at);
    lua_settop(L, at - 1);
    return at - 1;
}

/* checker(declaration, title, class's name, args, options, variadic): a function that gives its arguments
 * back as `run` takes them */
static int checker(lua_State *L) {
    lua_settop(L, 6);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_pushcclosure(L, checked_arguments, 7);
    return 1;
}

int ws_bind_check(lua_State *L) {
    static const luaL_Reg functions[] = {{"is", is},
                                         {"limit_broken_by", limit_broken_by},
                                         {"value", checked_value},
                                         {"options", checked_options},
                                         {"checker", checker},
                                         {NULL, NULL}};
    lua_newtable(L);
    lua_pushvalue(L, -1);
    luaL_setfuncs(L, functions, 1);
    return 1;
}
