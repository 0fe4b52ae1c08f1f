/* What every binding shares.
 *
 * A binding is one file, src/bind/NAME.c, that defines `int ws_bind_NAME(lua_State *L)` to return a table of
 * functions, and has one line in WS_BINDINGS. Lua gets the table from `require "ws.c.NAME"`. Users never call
 * it: a declaration in lua/ws (see declare.lua) checks their arguments first.
 *
 * A type of our own is a userdata whose metatable comes from ws_define_type(L, "ws.TYPE", ...).
 * Lua's `declare.class{name = "TYPE"}` finds the same metatable and adds the rest. Create the userdata
 * before acquiring what it owns, because any Lua call may longjmp. */
#pragma once
#include <lauxlib.h>
#include <lua.h>

#include "core/digest.h"
#include "core/run.h"

/* clang-format off */
#define WS_BINDINGS(X) \
    X(archive) X(check) X(column) X(csv) X(npy_table) \
    X(array) X(array_files) X(array_math) X(array_values) X(burst) X(canvas) X(coherent) X(dynspec) \
    X(fits_table) X(fold) X(folders) X(hdf5) X(inject) X(io_log) X(journal) X(kernel) X(live) X(mpi) \
    X(partial_output) X(peers) X(periodic) X(polarisation) X(random) X(rfi) X(sandbox) X(search) X(segy) \
    X(serialised) X(session) X(stream) X(summary) X(system) X(workers) \
    X(jupyter) X(zeromq)
/* clang-format on */

#define WS_DECLARE_BINDING(name) int ws_bind_##name(lua_State *L);
WS_BINDINGS(WS_DECLARE_BINDING)

/* Pushes a binding's table of functions, each given as {"name", function}. Its value is 1. */
#define WS_LIBRARY(L, ...) ws_push_library(L, (const luaL_Reg[]){__VA_ARGS__, {NULL, NULL}})
int ws_push_library(lua_State *L, const luaL_Reg *functions);

/* Makes every binding available to `require`. */
void ws_bind_preload(lua_State *L);

/* The user's threads and memory cap, the Ctrl-C flag, the progress bar and warnings. `device` is NULL. */
const ws_run *ws_session_host_run(void);
/* The same with the user's device, opened on first use. Raises if there is no such device. */
const ws_run *ws_session_run(lua_State *L);
/* A device by name ("cpu", "gpu", "gpu:N", "auto"). Each is opened once and lives as long as the process. */
ws_device *ws_session_device(lua_State *L, const char *name);
/* Frees the arrays that nobody can reach, for work that sizes itself by the memory that is free. */
void ws_collect_arrays(lua_State *L);

/* Raises the message as a Lua error, for `return ws_raise(L, &err)`. The shell adds the user's line. */
int ws_raise(lua_State *L, const ws_error *err);
/* The same with lua_pushfstring's formats. luaL_error would blame the line of our own Lua that called. */
int ws_raisef(lua_State *L, const char *format, ...);

typedef enum { WS_WHEN_COLLECTED = 1, WS_AT_SCOPE_END = 2 } ws_release_time;
/* Makes the metatable `type`, with `release` as its __gc, its __close, or both. */
void ws_define_type(lua_State *L, const char *type, lua_CFunction release, int when);
/* A zeroed userdata with the metatable `type`, such as "ws.stream", and one user value. */
void *ws_new_object(lua_State *L, const char *type, size_t bytes);
/* Has the collector work as if Lua had allocated this much, for an object that holds more than Lua sees. */
void ws_hasten_collector(lua_State *L, int kib);

/* The list of strings at `index`. Pushes the memory that holds the pointers. */
const char *const *ws_check_strings(lua_State *L, int index, int *count);

/* Fields of the table at `index`. A missing field gives `fallback`. */
double ws_get_number(lua_State *L, int index, const char *key, double fallback);
bool ws_get_boolean(lua_State *L, int index, const char *key);
/* In a struct's initialiser: the member that has the field's name. */
#define WS_GET(index, name, fallback) .name = ws_get_number(L, index, #name, fallback)

void ws_push_hash(lua_State *L, ws_hash hash); /* as text */

/* Set fields of the table on top of the stack. */
void ws_set_number(lua_State *L, const char *key, double value);
void ws_set_integer(lua_State *L, const char *key, lua_Integer value);
void ws_set_boolean(lua_State *L, const char *key, bool value);
void ws_set_string(lua_State *L, const char *key, const char *value);
void ws_set_numbers(lua_State *L, const char *key, const double *values, int count);
/* The field that has the name and the type of a struct's member: a bool, a double or an integer. */
#define WS_SET(from, name) WS_SETTER((from)->name)(L, #name, (from)->name)
#define WS_SETTER(value)                                                                                     \
    _Generic(value, bool : ws_set_boolean, double : ws_set_number, default : ws_set_integer)
