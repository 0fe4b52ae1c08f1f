#include "bind/serialised.h"

#include <stdio.h>
#include <xxhash.h>

#include "bind/array.h"

char *ws_check_empty_part(lua_State *L, int index, size_t *bytes) {
    const ws_array *array = ws_check_array(L, index);
    luaL_argcheck(L, ws_array_on_host(array) && ws_array_is_packed(array), index, "not packed on the host");
    *bytes = (size_t)ws_array_size(array) * ws_type_bytes(array->type);
    return array->data;
}

const char *ws_check_part(lua_State *L, int index, size_t *bytes) {
    return lua_isstring(L, index) ? lua_tolstring(L, index, bytes) : ws_check_empty_part(L, index, bytes);
}

/* packed(array): itself if it can be a part, or else a copy */
static int packed(lua_State *L) {
    ws_check_packed(L, 1, ws_check_array(L, 1)->type);
    lua_settop(L, 1);
    return 1;
}

/* empty(dtype, length...): a part to be filled. It was sent, so it must be taken in even past --memory. */
static int empty(lua_State *L) {
    const ws_type type = luaL_checkoption(L, 1, NULL, ws_type_names);
    const int ndim = lua_gettop(L) - 1;
    int64_t shape[WS_MAX_DIMS];
    luaL_argcheck(L, ndim <= WS_MAX_DIMS, 2, "too many axes");
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] = luaL_checkinteger(L, axis + 2);
    ws_array *array = ws_push_result(L);
    ws_heap *heap = ws_host_heap(L);
    ws_error err;
    heap->limit = 0; /* until the next array is made */
    return ws_array_new(array, heap, type, ndim, shape, &err) ? 1 : ws_raise(L, &err);
}

static int size(lua_State *L) {
    size_t bytes;
    ws_check_part(L, 1, &bytes);
    lua_pushinteger(L, (lua_Integer)bytes);
    return 1;
}

/* hash(parts): 16 hexadecimal digits */
static int hash(lua_State *L) {
    XXH64_hash_t value = 0;
    for (lua_Integer i = 1; lua_geti(L, 1, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
        size_t bytes;
        const char *data = ws_check_part(L, -1, &bytes);
        value = XXH3_64bits_withSeed(data, bytes, value);
    }
    char text[17];
    snprintf(text, sizeof text, "%016llx", (unsigned long long)value);
    lua_pushstring(L, text);
    return 1;
}

int ws_bind_serialised(lua_State *L) {
    return WS_LIBRARY(L, {"packed", packed}, {"empty", empty}, {"size", size}, {"hash", hash});
}
