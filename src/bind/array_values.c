/* Elements on their way between Lua's values and arrays. */
#include <limits.h>

#include "bind/array.h"
#include "common/array_ops.h"
#include "core/cloned.h"

#define LUA_SLOT_BYTES 16
#define LUA_TABLE_BYTES 128

static bool get_part(lua_State *L, int index, const char *key, double *part) {
    lua_pushstring(L, key);
    bool found = lua_rawget(L, index) == LUA_TNUMBER;
    *part = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return found;
}

ws_type ws_to_element(lua_State *L, int index, ws_complex *value) {
    *value = (ws_complex){0};
    index = lua_absindex(L, index);
    switch (lua_type(L, index)) {
    case LUA_TNUMBER: value->re = lua_tonumber(L, index); return WS_FLOAT64;
    case LUA_TBOOLEAN: value->re = lua_toboolean(L, index); return WS_BOOL;
    case LUA_TTABLE:
        return get_part(L, index, "re", &value->re) && get_part(L, index, "im", &value->im) ? WS_COMPLEX128
                                                                                            : WS_TYPES;
    default: return WS_TYPES;
    }
}

static void push_element(lua_State *L, const ws_array *array, int64_t at) {
    double re = ws_load(array->data, array->type, at);
    if (array->type == WS_BOOL) {
        lua_pushboolean(L, re != 0);
    } else if (array->type == WS_INT64) {
        lua_pushinteger(L, ((const int64_t *)array->data)[at]);
    } else if (ws_type_is_complex(array->type)) {
        lua_createtable(L, 0, 2);
        ws_set_number(L, "re", re);
        ws_set_number(L, "im", ws_load_imaginary(array->data, array->type, at));
    } else {
        lua_pushnumber(L, re);
    }
}

int ws_return_array(lua_State *L) {
    const ws_array *array = ws_check_array(L, -1);
    if (array->ndim > 0) return 1;
    if (!ws_array_on_host(array)) array = ws_check_packed(L, -1, array->type);
    push_element(L, array, 0);
    return 1;
}

typedef struct {
    ws_array *array;
    int64_t filled;
    int64_t position[WS_MAX_DIMS];
    ws_type widest;
} filling;

static void fail_at(lua_State *L, const filling *f, int depth, const char *fault) {
    ws_raisef(L, "cannot make an array of shape %s: item %s %s",
              ws_shape_format(f->array->ndim, f->array->shape).text, ws_shape_format(depth, f->position).text,
              fault);
}

static void take_element(lua_State *L, filling *f) {
    ws_complex value;
    ws_type type = ws_to_element(L, -1, &value);
    if (type == WS_TYPES)
        fail_at(L, f, f->array->ndim, lua_pushfstring(L, "is a %s, not a number", luaL_typename(L, -1)));
    if (type > f->widest) f->widest = type;
    if (f->array->type == WS_INT64 && lua_isinteger(L, -1))
        ((int64_t *)f->array->data)[f->filled++] = lua_tointeger(L, -1);
    else
        ws_store(f->array->data, f->array->type, f->filled++, value.re, value.im);
}

/* A table's column may be an empty list until it is asked for its values. */
static lua_Integer filled_length(lua_State *L) {
    if (luaL_callmeta(L, -1, "__plain")) lua_pop(L, 1);
    return (lua_Integer)lua_rawlen(L, -1);
}

/* Takes the value on top of the stack, which lies `axis` lists deep. */
static void take(lua_State *L, filling *f, int axis) { // NOLINT(misc-no-recursion): at most WS_MAX_DIMS deep
    if (axis == f->array->ndim) {
        take_element(L, f);
        return;
    }
    lua_Integer length = f->array->shape[axis];
    if (!lua_istable(L, -1) || filled_length(L) != length)
        fail_at(L, f, axis, lua_pushfstring(L, "is not a list of %I", length));
    for (f->position[axis] = 1; f->position[axis] <= length; f->position[axis]++) {
        lua_rawgeti(L, -1, f->position[axis]);
        take(L, f, axis + 1);
        lua_pop(L, 1);
    }
}

/* The shape that the first item at each depth implies, and the type of the first element. */
static int first_shape(lua_State *L, int index, int64_t *shape, ws_type *type) {
    ws_complex value;
    int ndim = 0;
    lua_pushvalue(L, index);
    for (; (*type = ws_to_element(L, -1, &value)) == WS_TYPES && lua_istable(L, -1); ndim++) {
        if (ndim == WS_MAX_DIMS) ws_raisef(L, "an array has at most %d axes", WS_MAX_DIMS);
        shape[ndim] = filled_length(L);
        lua_pushnil(L);
        if (lua_next(L, -2) && (lua_pop(L, 2), shape[ndim] == 0))
            ws_raisef(L, "an array is made from a list such as {1, 2, 3}, not from named values");
        lua_rawgeti(L, -1, 1);
        lua_remove(L, -2);
    }
    lua_pop(L, 1);
    if (ndim == 0) ws_raisef(L, "an array is made from a list such as {1, 2, 3}");
    if (*type == WS_TYPES) *type = WS_FLOAT64;
    return ndim;
}

static filling push_filled(lua_State *L, int index, ws_type type, int ndim, const int64_t *shape) {
    filling f = {.array = ws_push_array(L, type, ndim, shape), .widest = WS_BOOL};
    lua_pushvalue(L, index);
    take(L, &f, 0);
    lua_pop(L, 1);
    return f;
}

ws_array *ws_push_from_lists(lua_State *L, int index, ws_type type) {
    luaL_checkstack(L, 2 * WS_MAX_DIMS, NULL);
    index = lua_absindex(L, index);
    int64_t shape[WS_MAX_DIMS];
    ws_type first;
    int ndim = first_shape(L, index, shape, &first);
    filling f = push_filled(L, index, type == WS_TYPES ? first : type, ndim, shape);
    if (type == WS_TYPES && f.widest > first) {
        lua_pop(L, 1);
        f = push_filled(L, index, f.widest, ndim, shape);
    }
    if (ws_type_is_complex(f.widest) && !ws_type_is_complex(f.array->type))
        ws_raisef(L, "complex values do not fit in %s", ws_type_names[type]);
    return f.array;
}

/* from_lists(lists, dtype or nil) */
static int from_lists(lua_State *L) {
    ws_push_from_lists(L, 1, lua_isnoneornil(L, 2) ? WS_TYPES : luaL_checkoption(L, 2, NULL, ws_type_names));
    return 1;
}

static void push_lists(lua_State *L, const ws_array *array, int axis,
                       int64_t at) { // NOLINT(misc-no-recursion)
    if (axis == array->ndim) {
        push_element(L, array, at);
        return;
    }
    lua_createtable(L, (int)array->shape[axis], 0);
    for (int64_t i = 0; i < array->shape[axis]; i++) {
        push_lists(L, array, axis + 1, at + i * array->stride[axis]);
        lua_rawseti(L, -2, i + 1);
    }
}

static bool fits_in_lists(const ws_array *array) {
    double items = 1, bytes = 0;
    for (int axis = 0; axis < array->ndim; axis++) {
        bytes += items * (LUA_TABLE_BYTES + (double)array->shape[axis] * LUA_SLOT_BYTES);
        items *= (double)array->shape[axis];
        if (items > INT_MAX) return false;
    }
    if (ws_type_is_complex(array->type)) bytes += items * LUA_TABLE_BYTES;
    return bytes < 1 << 20 || bytes < (double)ws_run_host_memory(ws_session_host_run());
}

static int to_lists(lua_State *L) {
    const ws_array *array = ws_check_array(L, 1);
    if (!fits_in_lists(array))
        return ws_raisef(L, "out of memory for Lua lists of shape %s",
                         ws_shape_format(array->ndim, array->shape).text);
    luaL_checkstack(L, 2 * WS_MAX_DIMS, NULL);
    push_lists(L, ws_check_packed(L, 1, array->type), 0, 0);
    return 1;
}

/* In runs, since only a 32-bit count vectorises. */
WS_CLONED static void fill_steps(double *values, int64_t length, double first, double step) {
    for (int64_t done = 0; done < length; done += INT_MAX) {
        const int run = (int)WS_MIN(length - done, INT_MAX);
#pragma omp simd
        for (int i = 0; i < run; i++)
            values[done + i] = first + ((double)done + i) * step;
    }
}

/* count(first, step, length): float64 */
static int count(lua_State *L) {
    double first = luaL_checknumber(L, 1), step = luaL_checknumber(L, 2);
    int64_t length = luaL_checkinteger(L, 3);
    fill_steps(ws_push_array(L, WS_FLOAT64, 1, &length)->data, length, first, step);
    return 1;
}

int ws_bind_array_values(lua_State *L) {
    return WS_LIBRARY(L, {"from_lists", from_lists}, {"to_lists", to_lists}, {"count", count});
}
