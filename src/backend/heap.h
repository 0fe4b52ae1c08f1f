/* The memory that arrays take on one device, counted so that a garbage collector can be told when to run.
 * A heap and its arrays belong to one thread. */
#pragma once
#include "backend/backend.h"

#define WS_CACHED_FFT_PLANS 8
#define WS_SPARE_SIZES 8

typedef struct {
    ws_fft_shape shape;
    ws_fft_plan *plan;
    size_t work_bytes;
} ws_cached_fft;

/* Released blocks of one size, each of which starts with a pointer to the next. */
typedef struct {
    size_t bytes;
    void *first;
} ws_spares;

/* Set `device` and any of the next three fields, and zero the rest. The heap must outlive its arrays. */
typedef struct {
    ws_device *device;
    size_t limit;                /* in bytes; 0 means what the device has */
    void (*collect)(void *user); /* releases the arrays that nobody can reach; must not longjmp */
    void *user;

    size_t used;
    size_t survived; /* the least in use since the last collection */
    size_t recent;   /* allocated since the user last zeroed this */
    size_t spare;    /* bytes in `spares` */
    ws_spares spares[WS_SPARE_SIZES];
    ws_cached_fft ffts[WS_CACHED_FFT_PLANS]; /* the latest used comes first */
} ws_heap;

const ws_array_kernels *ws_heap_kernels(const ws_heap *heap);

/* Collects when enough has piled up, and always before failing. NULL on failure. */
void *ws_heap_alloc(ws_heap *heap, size_t bytes, ws_error *err);
void ws_heap_release(ws_heap *heap, void *memory, size_t bytes); /* accepts NULL */
/* The host's heap keeps some released memory for the next arrays. This gives it back. */
void ws_heap_trim(ws_heap *heap);

/* A plan that stays valid until the next call. NULL on failure. */
const ws_cached_fft *ws_heap_fft(ws_heap *heap, const ws_fft_shape *shape, ws_error *err);
/* Call this before closing the device. */
void ws_heap_forget_ffts(ws_heap *heap);
