/* A typed, n-dimensional array: a shape and strides over counted storage on one device.
 *
 * A ws_array is a value that holds one reference; a zeroed one holds none. Copying the struct borrows that
 * reference, which is how views are made: change the copy with the functions below, and retain it if it is
 * to be kept. Axes and positions count from 0. A function that fails leaves its `out` zeroed. */
#pragma once
#include <string.h>

#include "backend/heap.h"

/* Far beyond any memory, and low enough that no product of lengths overflows. */
#define WS_MAX_ELEMENTS ((int64_t)1 << 48)

typedef struct ws_storage ws_storage;

typedef struct {
    ws_storage *storage;
    ws_heap *heap;
    void *data; /* device pointer to the first element */
    ws_type type;
    int ndim; /* 0 to WS_MAX_DIMS */
    int64_t shape[WS_MAX_DIMS];
    int64_t stride[WS_MAX_DIMS]; /* in elements; may be zero or negative */
} ws_array;

extern const char *const ws_type_names[WS_TYPES + 1]; /* as in NumPy; ends with NULL */

static inline bool ws_type_is_complex(ws_type type) {
    return type == WS_COMPLEX64 || type == WS_COMPLEX128;
}

static inline bool ws_type_is_single(ws_type type) {
    return type == WS_FLOAT32 || type == WS_COMPLEX64;
}

static inline ws_type ws_type_floating(bool is_single, bool is_complex) {
    if (is_complex) return is_single ? WS_COMPLEX64 : WS_COMPLEX128;
    return is_single ? WS_FLOAT32 : WS_FLOAT64;
}

static inline size_t ws_type_bytes(ws_type type) {
    static const size_t bytes[WS_TYPES] = {1, 8, 4, 8, 8, 16};
    return bytes[type];
}

/* Zeroes it. In one piece, GCC would use an instruction that takes as long as adding a thousand floats. */
static inline void ws_array_clear(ws_array *array) {
    memset(array, 0, offsetof(ws_array, shape));
    memset(array->shape, 0, sizeof array->shape);
    memset(array->stride, 0, sizeof array->stride);
}

/* Packed, with the last axis varying fastest, and not initialised. */
bool ws_array_new(ws_array *out, ws_heap *heap, ws_type type, int ndim, const int64_t *shape, ws_error *err);
ws_array ws_array_retain(const ws_array *array);
void ws_array_release(ws_array *array); /* and zeroes it */

/* Tells one storage from all others, and counts the user's writes to it in place, through any view. */
typedef struct {
    int64_t serial, writes;
} ws_array_version;

ws_array_version *ws_array_version_of(const ws_array *array);

int64_t ws_array_size(const ws_array *array);
bool ws_array_is_packed(const ws_array *array);
bool ws_array_on_host(const ws_array *array);

typedef struct {
    char text[WS_MAX_DIMS * 24];
} ws_shape_text;

/* Such as "[1024, 336]". */
ws_shape_text ws_shape_format(int ndim, const int64_t *shape);

/* Views, made in place. Arguments must be in range. */
void ws_array_slice(ws_array *view, int axis, int64_t first, int64_t count, int64_t step);
void ws_array_pick(ws_array *view, int axis, int64_t at); /* drops the axis */
void ws_array_swap_axes(ws_array *view, int a, int b);
void ws_array_move_axis_last(ws_array *view, int axis);
void ws_array_set_shape(ws_array *view, int ndim, const int64_t *shape); /* packed, and of the same size */
void ws_array_complex_part(ws_array *view, bool imaginary);
