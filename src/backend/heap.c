#include "backend/heap.h"

#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)
/* Fresh pages cost more than most arithmetic on them, and malloc returns whatever a collection frees. */
#define LEAST_SPARE 1024
#define MOST_SPARE (256 * MIB)

const ws_array_kernels *ws_heap_kernels(const ws_heap *heap) {
    return heap->device->backend->arrays;
}

/* Garbage may grow to the size of what is live, or to this. A GPU fills memory some fifty times faster than
 * the host, so it is given more between collections. */
static size_t garbage_allowed(const ws_heap *heap) {
    size_t least = heap->device->backend->host_memory ? 32 * MIB : 512 * MIB;
    return heap->survived > least ? heap->survived : least;
}

static void collect(ws_heap *heap) {
    if (heap->collect) heap->collect(heap->user);
    heap->survived = heap->used;
}

static bool over_limit(const ws_heap *heap, size_t bytes) {
    return heap->limit && (bytes > heap->limit || heap->used > heap->limit - bytes);
}

/* Such blocks come from malloc, since aligning them for vectors takes longer than using them. */
static bool is_small(const ws_heap *heap, size_t bytes) {
    return bytes < LEAST_SPARE && heap->device->backend->host_memory;
}

static void *take_spare(ws_heap *heap, ws_spares *spares) {
    void **block = spares->first;
    spares->first = *block;
    heap->spare -= spares->bytes;
    return block;
}

static bool keep_spare(ws_heap *heap, void **block, size_t bytes) {
    if (!heap->device->backend->host_memory || heap->spare + bytes > MOST_SPARE) return false;
    ws_spares *home = NULL;
    for (ws_spares *spares = heap->spares; spares < heap->spares + WS_SPARE_SIZES; spares++)
        if (spares->first ? spares->bytes == bytes : !home) home = spares;
    if (!home) return false;
    *block = home->first;
    *home = (ws_spares){bytes, block};
    heap->spare += bytes;
    return true;
}

static void free_spares(ws_heap *heap, size_t bytes) {
    const size_t kept = heap->spare > bytes ? heap->spare - bytes : 0;
    for (ws_spares *spares = heap->spares; heap->spare > kept; spares++)
        while (spares->first && heap->spare > kept)
            heap->device->backend->release(heap->device, take_spare(heap, spares));
}

void ws_heap_trim(ws_heap *heap) {
    free_spares(heap, SIZE_MAX);
}

static void *try_alloc(ws_heap *heap, size_t bytes) {
    const ws_backend *backend = heap->device->backend;
    if (over_limit(heap, bytes)) return NULL;
    if (is_small(heap, bytes)) return malloc(bytes ? bytes : 1);
    for (ws_spares *spares = heap->spares; spares < heap->spares + WS_SPARE_SIZES; spares++)
        if (spares->first && spares->bytes == bytes) return take_spare(heap, spares);
    free_spares(heap, bytes); /* so that they never raise the peak */
    /* Linux grants more than it has, and kills the process that touches it. */
    if (backend->host_memory && bytes > 16 * MIB && bytes > backend->free_memory(heap->device)) return NULL;
    return backend->alloc(heap->device, bytes ? bytes : 1);
}

static void explain_exhaustion(const ws_heap *heap, size_t bytes, ws_error *err) {
    const char *device = heap->device->backend->name;
    double wanted = (double)bytes / MIB, used = (double)heap->used / MIB;
    if (over_limit(heap, bytes))
        ws_fail(err,
                "out of memory on the %s: an array of %.1f MiB, beside %.1f MiB in use, passes --memory "
                "(%.1f MiB)",
                device, wanted, used, (double)heap->limit / MIB);
    else
        ws_fail(err, "out of memory on the %s: no room for an array of %.1f MiB beside %.1f MiB in use",
                device, wanted, used);
}

void *ws_heap_alloc(ws_heap *heap, size_t bytes, ws_error *err) {
    if (heap->used - heap->survived > garbage_allowed(heap)) collect(heap);
    void *memory = try_alloc(heap, bytes);
    if (!memory) {
        collect(heap);
        ws_heap_trim(heap);
        memory = try_alloc(heap, bytes);
    }
    if (memory)
        heap->used += bytes, heap->recent += bytes;
    else
        explain_exhaustion(heap, bytes, err);
    return memory;
}

void ws_heap_release(ws_heap *heap, void *memory, size_t bytes) {
    if (!memory) return;
    if (is_small(heap, bytes))
        free(memory);
    else if (!keep_spare(heap, memory, bytes))
        heap->device->backend->release(heap->device, memory);
    heap->used -= bytes;
    if (heap->survived > heap->used) heap->survived = heap->used;
}

static bool same_shape(const ws_fft_shape *a, const ws_fft_shape *b) {
    return a->kind == b->kind && a->is_double == b->is_double && a->length == b->length && a->rows == b->rows;
}

static void forget_fft(ws_heap *heap, ws_cached_fft *fft) {
    if (fft->plan) ws_heap_kernels(heap)->fft_free(heap->device, fft->plan);
    *fft = (ws_cached_fft){0};
}

static bool plan_fft(ws_heap *heap, const ws_fft_shape *shape, ws_cached_fft *fft, ws_error *err) {
    fft->plan = ws_heap_kernels(heap)->fft_plan(heap->device, shape, &fft->work_bytes, err);
    if (fft->plan) fft->shape = *shape;
    return fft->plan != NULL;
}

const ws_cached_fft *ws_heap_fft(ws_heap *heap, const ws_fft_shape *shape, ws_error *err) {
    int at = 0;
    while (at < WS_CACHED_FFT_PLANS - 1 && !same_shape(&heap->ffts[at].shape, shape))
        at++;
    ws_cached_fft *slot = &heap->ffts[at];
    if (!same_shape(&slot->shape, shape)) {
        forget_fft(heap, slot);
        if (!plan_fft(heap, shape, slot, err)) {
            /* Plans take device memory of their own. */
            ws_heap_forget_ffts(heap);
            collect(heap);
            ws_heap_trim(heap);
            if (!plan_fft(heap, shape, slot, err)) return NULL;
        }
    }
    ws_cached_fft latest = *slot;
    memmove(heap->ffts + 1, heap->ffts, (size_t)at * sizeof latest);
    heap->ffts[0] = latest;
    return heap->ffts;
}

void ws_heap_forget_ffts(ws_heap *heap) {
    for (int at = 0; at < WS_CACHED_FFT_PLANS; at++)
        forget_fft(heap, &heap->ffts[at]);
}
