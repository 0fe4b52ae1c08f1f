/* Array objects: their memory, their views, and moving them between devices. */
#include "bind/array.h"

#include <math.h>

#include "backend/array_math.h"

#define TYPE "ws.array"
#define MAX_HEAPS 64
#define WORTH_COLLECTING_BYTES (1 << 20)
#define LEAST_YOUNG_BYTES (1 << 18)
#define FIRST_YOUNG_BYTES (1 << 24) /* so that a script with few arrays never changes the collector */
#define YOUNG_BYTES_PER_S 2e10      /* of new arrays, for each second that the last collection took */
#define GPU_SPEED 16                /* at filling memory, over the host's */

/* One heap for each of the session's devices, which live as long as the process. */
static ws_heap heaps[MAX_HEAPS];

/* The arrays' metatable. Finding it by name would take as long as a small sum. */
static const void *metatable;
static int metatable_reference;

static void collect(void *L) {
    lua_gc(L, LUA_GCCOLLECT);
}

/* The running coroutine and the user's cap may both have changed since the last call. */
static void refresh_heaps(lua_State *L) {
    for (ws_heap *heap = heaps; heap < heaps + MAX_HEAPS && heap->device; heap++) {
        heap->user = L;
        heap->limit = ws_session_host_run()->memory;
    }
}

/* Most arrays are temporaries. Collecting only young objects takes microseconds, where a full collection
 * takes milliseconds, and can be done so often that results reuse memory that is still in the cache. When it
 * proves slow, as it does while a long list grows, it is done less often. */
static void collect_temporaries(lua_State *L) {
    static double allowed = FIRST_YOUNG_BYTES, last_s = INFINITY;
    double made = 0;
    for (const ws_heap *heap = heaps; heap < heaps + MAX_HEAPS && heap->device; heap++)
        made += (double)heap->recent / (heap->device->backend->host_memory ? 1 : GPU_SPEED);
    if (made < allowed) return;
    for (ws_heap *heap = heaps; heap < heaps + MAX_HEAPS && heap->device; heap++)
        heap->recent = 0;
    const double started = ws_now_s();
    lua_gc(L, LUA_GCGEN, 0, 0);
    /* A step that is in debt also takes old objects, once they have doubled. */
    lua_gc(L, LUA_GCSTEP, lua_gc(L, LUA_GCCOUNT));
    const double seconds = ws_now_s() - started;
    allowed = fmax(fmin(seconds, last_s) * YOUNG_BYTES_PER_S, LEAST_YOUNG_BYTES); /* one slow one is chance */
    last_s = seconds;
}

ws_heap *ws_device_heap(lua_State *L, ws_device *device) {
    ws_heap *heap = heaps;
    while (heap->device && heap->device != device)
        if (++heap == heaps + MAX_HEAPS) ws_raisef(L, "more than %d devices", MAX_HEAPS);
    heap->device = device;
    heap->collect = collect;
    refresh_heaps(L);
    return heap;
}

void ws_collect_arrays(lua_State *L) {
    size_t used = 0;
    for (const ws_heap *heap = heaps; heap < heaps + MAX_HEAPS && heap->device; heap++)
        used += heap->used;
    if (used >= WORTH_COLLECTING_BYTES) collect(L);
    for (ws_heap *heap = heaps; heap < heaps + MAX_HEAPS && heap->device; heap++)
        ws_heap_trim(heap);
}

ws_heap *ws_host_heap(lua_State *L) {
    static ws_device *host;
    if (!host) host = ws_session_device(L, "cpu");
    return ws_device_heap(L, host);
}

ws_array *ws_push_result(lua_State *L) {
    /* Operators are not looked up by name, so nothing else would load them. */
    if (!metatable) {
        lua_getglobal(L, "require");
        lua_pushliteral(L, "ws.array");
        lua_call(L, 1, 0);
    }
    collect_temporaries(L);
    ws_array *array = lua_newuserdatauv(L, sizeof *array, 0);
    ws_array_clear(array);
    lua_rawgeti(L, LUA_REGISTRYINDEX, metatable_reference);
    lua_setmetatable(L, -2);
    refresh_heaps(L);
    return array;
}

ws_array *ws_push_array(lua_State *L, ws_type type, int ndim, const int64_t *shape) {
    ws_error err;
    ws_array *array = ws_push_result(L);
    if (!ws_array_new(array, ws_host_heap(L), type, ndim, shape, &err)) ws_raise(L, &err);
    return array;
}

ws_array *ws_test_array(lua_State *L, int index) {
    ws_array *array = lua_touserdata(L, index);
    if (!array || !lua_getmetatable(L, index)) return NULL;
    const bool ours = lua_topointer(L, -1) == metatable;
    lua_pop(L, 1);
    return ours && array->storage ? array : NULL;
}

ws_array *ws_check_array(lua_State *L, int index) {
    ws_array *array = ws_test_array(L, index);
    if (array) return array;
    array = luaL_checkudata(L, index, TYPE);
    ws_raisef(L, "the array has been freed");
    return array;
}

const ws_array *ws_check_packed(lua_State *L, int index, ws_type type) {
    ws_error err;
    index = lua_absindex(L, index);
    bool is_list = lua_istable(L, index);
    ws_array *packed = is_list ? ws_push_from_lists(L, index, type) : ws_push_result(L);
    if (!is_list && !ws_array_pack(packed, ws_check_array(L, index), type, ws_host_heap(L), &err))
        ws_raise(L, &err);
    lua_replace(L, index);
    return packed;
}

int ws_check_axis(lua_State *L, int index, const ws_array *array) {
    lua_Integer axis = luaL_checkinteger(L, index);
    if (axis == 0 || axis > array->ndim || axis < -array->ndim)
        ws_raisef(L, "there is no axis %I in shape %s: axes count from 1", axis,
                  ws_shape_format(array->ndim, array->shape).text);
    return (int)(axis > 0 ? axis - 1 : array->ndim + axis);
}

static int release(lua_State *L) {
    ws_array *array = ws_test_array(L, 1);
    if (array) ws_array_release(array);
    return 0;
}

static ws_array *push_view(lua_State *L, const ws_array *array) {
    ws_array *view = ws_push_result(L);
    *view = ws_array_retain(array);
    return view;
}

/* A list of lengths, or one. */
static int check_shape(lua_State *L, int index, int64_t shape[WS_MAX_DIMS]) {
    if (lua_isnumber(L, index)) {
        shape[0] = luaL_checkinteger(L, index);
        return 1;
    }
    lua_Integer ndim = luaL_len(L, index);
    if (ndim < 1 || ndim > WS_MAX_DIMS) ws_raisef(L, "an array has 1 to %d axes, not %I", WS_MAX_DIMS, ndim);
    for (int axis = 0; axis < ndim; axis++) {
        lua_geti(L, index, axis + 1);
        shape[axis] = luaL_checkinteger(L, -1);
        lua_pop(L, 1);
    }
    return (int)ndim;
}

/* new(shape, dtype, device), not initialised */
static int new_array(lua_State *L) {
    ws_error err;
    int64_t shape[WS_MAX_DIMS];
    int ndim = check_shape(L, 1, shape);
    ws_type type = luaL_checkoption(L, 2, NULL, ws_type_names);
    ws_heap *heap = ws_device_heap(L, ws_session_device(L, luaL_checkstring(L, 3)));
    return ws_array_new(ws_push_result(L), heap, type, ndim, shape, &err) ? 1 : ws_raise(L, &err);
}

/* length(array, axis) */
static int length(lua_State *L) {
    const ws_array *array = ws_check_array(L, 1);
    lua_pushinteger(L, array->shape[ws_check_axis(L, 2, array)]);
    return 1;
}

static int size(lua_State *L) {
    lua_pushinteger(L, ws_array_size(ws_check_array(L, 1)));
    return 1;
}

static int shape(lua_State *L) {
    const ws_array *array = ws_check_array(L, 1);
    lua_createtable(L, array->ndim, 0);
    for (int axis = 0; axis < array->ndim; axis++) {
        lua_pushinteger(L, array->shape[axis]);
        lua_rawseti(L, -2, axis + 1);
    }
    return 1;
}

static int dtype(lua_State *L) {
    lua_pushstring(L, ws_type_names[ws_check_array(L, 1)->type]);
    return 1;
}

static int device(lua_State *L) {
    const ws_device *where = ws_check_array(L, 1)->heap->device;
    lua_pushfstring(L, where->backend->host_memory ? "%s" : "%s:%d", where->backend->name, where->index);
    return 1;
}

static int64_t check_position(lua_State *L, int index, int64_t count) {
    lua_Integer at = luaL_checkinteger(L, index);
    if (at == 0) ws_raisef(L, "there is no position 0: arrays count from 1");
    if (at > count || at < -count)
        ws_raisef(L, "position %I is outside an axis of length %I", at, (lua_Integer)count);
    return at > 0 ? at - 1 : count + at;
}

/* pick(array, axis, at, as_array): a view without that axis, or the element if no axis is left */
static int pick(lua_State *L) {
    const ws_array *array = ws_check_array(L, 1);
    int axis = ws_check_axis(L, 2, array);
    int64_t at = check_position(L, 3, array->shape[axis]);
    bool as_array = lua_toboolean(L, 4);
    ws_array_pick(push_view(L, array), axis, at);
    return as_array ? 1 : ws_return_array(L);
}

/* slice(array, axis, from, to, step): the ends are included, and may be nil */
static int slice(lua_State *L) {
    const ws_array *array = ws_check_array(L, 1);
    int axis = ws_check_axis(L, 2, array);
    int64_t count = array->shape[axis], step = luaL_checkinteger(L, 5);
    if (step == 0) return ws_raisef(L, "a slice's step cannot be 0");
    int64_t from = !lua_isnil(L, 3) ? check_position(L, 3, count) : step > 0 ? 0 : count - 1;
    int64_t to = !lua_isnil(L, 4) ? check_position(L, 4, count) : step > 0 ? count - 1 : 0;
    bool empty = step > 0 ? to < from : to > from;
    ws_array_slice(push_view(L, array), axis, from, empty ? 0 : (to - from) / step + 1, step);
    return 1;
}

/* transpose(array, axes), or without them to reverse all */
static int transpose(lua_State *L) {
    const ws_array *array = ws_check_array(L, 1);
    const bool reverse = lua_isnoneornil(L, 2);
    ws_array *view = push_view(L, array);
    for (int axis = 0; reverse && axis < array->ndim / 2; axis++)
        ws_array_swap_axes(view, axis, array->ndim - 1 - axis);
    if (reverse) return 1;
    unsigned seen = 0;
    for (int axis = 0; axis < array->ndim && luaL_len(L, 2) == array->ndim; axis++) {
        lua_geti(L, 2, axis + 1);
        int from = ws_check_axis(L, -1, array);
        lua_pop(L, 1);
        view->shape[axis] = array->shape[from];
        view->stride[axis] = array->stride[from];
        seen |= 1u << from;
    }
    if (seen + 1 != 1u << array->ndim) return ws_raisef(L, "name each of the %d axes once", array->ndim);
    return 1;
}

/* Works out a length given as -1, and says whether the shape holds `count` elements. */
static bool settle_shape(int ndim, int64_t *lengths, int64_t count) {
    int64_t product = 1, extent = 1, *unknown = NULL;
    for (int axis = 0; axis < ndim; axis++) {
        if (lengths[axis] == -1 && !unknown) {
            unknown = &lengths[axis];
            continue;
        }
        if (lengths[axis] < 0 || lengths[axis] > WS_MAX_ELEMENTS / extent) return false;
        extent *= lengths[axis] ? lengths[axis] : 1;
        product *= lengths[axis];
    }
    if (!unknown) return product == count;
    if (product == 0 || count % product) return false;
    *unknown = count / product;
    return true;
}

/* reshape(array, shape) */
static int reshape(lua_State *L) {
    ws_error err;
    const ws_array *array = ws_check_array(L, 1);
    int64_t lengths[WS_MAX_DIMS];
    int ndim = check_shape(L, 2, lengths);
    if (!settle_shape(ndim, lengths, ws_array_size(array)))
        return ws_raisef(L, "cannot reshape %s to %s", ws_shape_format(array->ndim, array->shape).text,
                         ws_shape_format(ndim, lengths).text);
    ws_array *view = ws_push_result(L);
    if (!ws_array_pack(view, array, array->type, array->heap, &err)) return ws_raise(L, &err);
    ws_array_set_shape(view, ndim, lengths);
    return 1;
}

/* part(array, imaginary): a view, or nothing if the array is real */
static int part(lua_State *L) {
    const ws_array *array = ws_check_array(L, 1);
    bool imaginary = lua_toboolean(L, 2);
    if (!ws_type_is_complex(array->type)) return 0;
    ws_array_complex_part(push_view(L, array), imaginary);
    return 1;
}

/* copy(array, dtype) */
static int copy(lua_State *L) {
    ws_error err;
    const ws_array *array = ws_check_array(L, 1);
    ws_type type = luaL_checkoption(L, 2, NULL, ws_type_names);
    return ws_array_copy(ws_push_result(L), array, type, &err) ? 1 : ws_raise(L, &err);
}

/* move(array, device) */
static int move(lua_State *L) {
    ws_error err;
    const ws_array *array = ws_check_array(L, 1);
    ws_heap *heap = ws_device_heap(L, ws_session_device(L, luaL_checkstring(L, 2)));
    if (heap == array->heap) {
        lua_settop(L, 1);
        return 1;
    }
    if (!ws_array_on_host(array)) array = ws_check_packed(L, 1, array->type);
    return ws_array_pack(ws_push_result(L), array, array->type, heap, &err) ? 1 : ws_raise(L, &err);
}

/* version(array): its storage's serial number, and how often that has been written in place */
static int version(lua_State *L) {
    const ws_array_version *now = ws_array_version_of(ws_check_array(L, 1));
    lua_pushinteger(L, now->serial);
    lua_pushinteger(L, now->writes);
    return 2;
}

int ws_bind_array(lua_State *L) {
    ws_define_type(L, TYPE, release, WS_WHEN_COLLECTED);
    luaL_getmetatable(L, TYPE);
    metatable = lua_topointer(L, -1);
    metatable_reference = luaL_ref(L, LUA_REGISTRYINDEX);
    return WS_LIBRARY(L, {"new", new_array}, {"length", length}, {"size", size}, {"shape", shape},
                      {"dtype", dtype}, {"device", device}, {"pick", pick}, {"slice", slice},
                      {"transpose", transpose}, {"reshape", reshape}, {"part", part}, {"copy", copy},
                      {"move", move}, {"version", version});
}
