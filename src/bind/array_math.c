/* Arithmetic, reductions and FFTs of arrays. */
#include "backend/array_math.h"

#include "backend/array_fft.h"
#include "backend/array_reduce.h"
#include "bind/array.h"

#define OP_KEY(constant, ...) #constant,
static const char *const op_keys[] = {WS_OPS(OP_KEY) NULL};

/* A list becomes an array in its place on the stack. */
static ws_operand check_operand(lua_State *L, int index, const char *user) {
    ws_operand operand = {.array = ws_test_array(L, index)};
    if (operand.array) return operand;
    operand.constant_type = ws_to_element(L, index, &operand.constant);
    if (operand.constant_type != WS_TYPES) return operand;
    if (!lua_istable(L, index))
        ws_raisef(L, "'%s' needs arrays, lists or numbers, but got a %s value", user,
                  luaL_typename(L, index));
    operand.array = ws_push_from_lists(L, index, WS_TYPES);
    lua_replace(L, index);
    return operand;
}

static int apply(lua_State *L) {
    ws_error err;
    ws_op op = (ws_op)lua_tointeger(L, lua_upvalueindex(1));
    ws_operand operands[WS_MAX_OPERANDS];
    lua_settop(L, ws_op_operands(op));
    for (int k = 0; k < ws_op_operands(op); k++)
        operands[k] = check_operand(L, k + 1, ws_op_name(op));
    ws_heap *host = ws_host_heap(L);
    return ws_array_map(ws_push_result(L), op, operands, host, &err) ? ws_return_array(L) : ws_raise(L, &err);
}

/* operation(key): the function that applies one of WS_OPS to its arguments */
static int operation(lua_State *L) {
    lua_pushinteger(L, luaL_checkoption(L, 1, NULL, op_keys));
    lua_pushcclosure(L, apply, 1);
    return 1;
}

/* assign(array, value): the array */
static int assign(lua_State *L) {
    ws_error err;
    const ws_array *array = ws_check_array(L, 1);
    ws_operand value = check_operand(L, 2, "=");
    ws_device_heap(L, array->heap->device);
    ws_array_version_of(array)->writes++;
    if (!ws_array_assign(array, &value, &err)) return ws_raise(L, &err);
    lua_settop(L, 1);
    return 1;
}

/* reduce(array, name, axis or nil, {keepdims, skip_nan, ddof}) */
static int reduce(lua_State *L) {
    ws_error err;
    const ws_array *array = ws_check_array(L, 1);
    ws_reduction reduction = luaL_checkoption(L, 2, NULL, ws_reduction_names);
    ws_reduce_options options = {
        .axis = lua_isnil(L, 3) ? WS_ALL_AXES : ws_check_axis(L, 3, array),
        .keep_axis = ws_get_boolean(L, 4, "keepdims"),
        .skip_nan = ws_get_boolean(L, 4, "skip_nan"),
        WS_GET(4, ddof, 0),
    };
    return ws_array_reduce(ws_push_result(L), array, reduction, &options, &err) ? ws_return_array(L)
                                                                                : ws_raise(L, &err);
}

/* fft(array, name, axis, length or 0, norm) */
static int fft(lua_State *L) {
    static const char *const kinds[] = {"fft", "ifft", "rfft", "irfft", NULL};
    static const char *const norms[] = {"backward", "ortho", "forward", NULL};
    ws_error err;
    const ws_array *array = ws_check_array(L, 1);
    ws_fft_options options = {
        .kind = luaL_checkoption(L, 2, NULL, kinds),
        .axis = ws_check_axis(L, 3, array),
        .length = luaL_checkinteger(L, 4),
        .norm = luaL_checkoption(L, 5, NULL, norms),
    };
    return ws_array_fft(ws_push_result(L), array, &options, &err) ? 1 : ws_raise(L, &err);
}

int ws_bind_array_math(lua_State *L) {
    return WS_LIBRARY(L, {"operation", operation}, {"assign", assign}, {"reduce", reduce}, {"fft", fft});
}
