#include "backend/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct ws_storage {
    void *memory;
    size_t bytes;
    int references;
    ws_array_version version;
};

const char *const ws_type_names[] = {"bool", "int64", "float32", "float64", "complex64", "complex128", NULL};

static bool check_shape(int ndim, const int64_t *shape, ws_error *err) {
    if (ndim > WS_MAX_DIMS) return ws_fail(err, "an array has at most %d axes", WS_MAX_DIMS);
    int64_t extent = 1;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 0 || __builtin_mul_overflow(extent, shape[axis] ? shape[axis] : 1, &extent) ||
            extent > WS_MAX_ELEMENTS)
            return ws_fail(err, "cannot make an array of shape %s", ws_shape_format(ndim, shape).text);
    }
    return true;
}

bool ws_array_new(ws_array *out, ws_heap *heap, ws_type type, int ndim, const int64_t *shape, ws_error *err) {
    static _Atomic int64_t made;
    ws_array_clear(out);
    if (!check_shape(ndim, shape, err)) return false;
    size_t bytes = ws_type_bytes(type);
    for (int axis = 0; axis < ndim; axis++)
        bytes *= (size_t)shape[axis];
    ws_storage *storage = malloc(sizeof *storage);
    if (!storage) return ws_fail_memory(err);
    void *data = ws_heap_alloc(heap, bytes, err);
    if (!data) {
        free(storage);
        return false;
    }
    *storage = (ws_storage){data, bytes, 1, {.serial = ++made}};
    out->storage = storage, out->heap = heap, out->data = data, out->type = type;
    ws_array_set_shape(out, ndim, shape);
    return true;
}

ws_array_version *ws_array_version_of(const ws_array *array) {
    return &array->storage->version;
}

ws_array ws_array_retain(const ws_array *array) {
    array->storage->references++;
    return *array;
}

void ws_array_release(ws_array *array) {
    ws_storage *storage = array->storage;
    if (storage && --storage->references == 0) {
        ws_heap_release(array->heap, storage->memory, storage->bytes);
        free(storage);
    }
    ws_array_clear(array);
}

int64_t ws_array_size(const ws_array *array) {
    int64_t size = 1;
    for (int axis = 0; axis < array->ndim; axis++)
        size *= array->shape[axis];
    return size;
}

bool ws_array_is_packed(const ws_array *array) {
    int64_t stride = 1;
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        if (array->shape[axis] > 1 && array->stride[axis] != stride) return false;
        stride *= array->shape[axis];
    }
    return true;
}

bool ws_array_on_host(const ws_array *array) {
    return array->heap->device->backend->host_memory;
}

ws_shape_text ws_shape_format(int ndim, const int64_t *shape) {
    ws_shape_text out = {"["};
    size_t at = 1;
    for (int axis = 0; axis < ndim; axis++)
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%" PRId64, axis ? ", " : "",
                               shape[axis]);
    out.text[at] = ']';
    return out;
}

static void advance(ws_array *view, int64_t elements) {
    view->data = (char *)view->data + elements * (int64_t)ws_type_bytes(view->type);
}

void ws_array_slice(ws_array *view, int axis, int64_t first, int64_t count, int64_t step) {
    if (count > 0) advance(view, first * view->stride[axis]);
    if (count > 1) view->stride[axis] *= step;
    view->shape[axis] = count;
}

void ws_array_pick(ws_array *view, int axis, int64_t at) {
    advance(view, at * view->stride[axis]);
    ws_array_move_axis_last(view, axis);
    view->ndim--;
}

void ws_array_swap_axes(ws_array *view, int a, int b) {
    int64_t length = view->shape[a], stride = view->stride[a];
    view->shape[a] = view->shape[b];
    view->stride[a] = view->stride[b];
    view->shape[b] = length;
    view->stride[b] = stride;
}

void ws_array_move_axis_last(ws_array *view, int axis) {
    for (; axis < view->ndim - 1; axis++)
        ws_array_swap_axes(view, axis, axis + 1);
}

void ws_array_set_shape(ws_array *view, int ndim, const int64_t *shape) {
    int64_t stride = 1;
    view->ndim = ndim;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        view->shape[axis] = shape[axis];
        view->stride[axis] = stride;
        stride *= shape[axis];
    }
}

void ws_array_complex_part(ws_array *view, bool imaginary) {
    view->type = ws_type_floating(ws_type_is_single(view->type), false);
    for (int axis = 0; axis < view->ndim; axis++)
        view->stride[axis] *= 2;
    advance(view, imaginary);
}
