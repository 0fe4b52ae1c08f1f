/* Arrays as Lua values, for other bindings. Every function here may raise, and Lua owns what it returns. */
#pragma once
#include "backend/array.h"
#include "bind/bind.h"

/* Pushes a packed array on the host, for the caller to fill through its `data`. */
ws_array *ws_push_array(lua_State *L, ws_type type, int ndim, const int64_t *shape);

/* Pushes a zeroed array, to be the `out` of a function that makes one. */
ws_array *ws_push_result(lua_State *L);

ws_array *ws_test_array(lua_State *L, int index); /* NULL if the value is not one */
ws_array *ws_check_array(lua_State *L, int index);

/* Replaces the array or nested list at `index` with an array that is packed, on the host and of this type. */
const ws_array *ws_check_packed(lua_State *L, int index, ws_type type);

/* Pushes an array made from the nested lists at `index`. WS_TYPES takes the type that their values need. */
ws_array *ws_push_from_lists(lua_State *L, int index, ws_type type);

/* Reads a number, a boolean or {re =, im =}, and returns its type: WS_TYPES for anything else. */
ws_type ws_to_element(lua_State *L, int index, ws_complex *value);

/* Replaces an array of no axes, on top of the stack, with its one element. Returns 1. */
int ws_return_array(lua_State *L);

/* The axis that the user's number at `index` names, from 0. Negative numbers count from the end. */
int ws_check_axis(lua_State *L, int index, const ws_array *array);

ws_heap *ws_host_heap(lua_State *L);
ws_heap *ws_device_heap(lua_State *L, ws_device *device);
