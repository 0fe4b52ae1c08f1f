/* The table of functions that a kind of device provides. The CPU's is linked in; CUDA's is a plugin.
 *
 * Work runs in order within a queue (a CUDA stream). A failure sticks to the device, and every `wait` or
 * `download` reports it until the thread that opened the device has heard. Other threads may queue work on
 * the queues ahead, where one at a time keeps a queue's timers. Pointers in a kernel's job are device
 * pointers.
 */
#pragma once
#include <stddef.h>

#include "backend/array_kernels.h"
#include "backend/coherent_kernels.h"
#include "backend/ffa_kernels.h"
#include "backend/fold_kernels.h"
#include "backend/fourier_kernels.h"
#include "backend/search_kernels.h"
#include "backend/simulate_kernels.h"
#include "backend/user_kernels.h"
#include "core/error.h"

#ifdef __cplusplus
extern "C" {
#endif

#define WS_BACKEND_VERSION 15
#define WS_MAX_READERS 16
#define WS_STAGING_BYTES ((size_t)1 << 20)

typedef struct ws_backend ws_backend;
typedef struct ws_device ws_device;

/* Back ends extend this with their own state. */
struct ws_device {
    const ws_backend *backend;
    int index;
    int threads; /* CPU threads that kernels may use; the owner may change it between pieces of work */
};

typedef struct {
    char name[128];
    size_t memory;
    char uuid[33];  /* a GPU's, in hexadecimal: its index differs between processes under Slurm */
    bool exclusive; /* only one process at a time may have a context on it */
} ws_device_info;

struct ws_backend {
    int version;
    const char *name; /* "cpu" or "gpu" */
    bool host_memory; /* device pointers are host pointers */

    int (*count)(ws_error *why_none);
    bool (*describe)(int index, ws_device_info *info, ws_error *err);
    ws_device *(*open)(int index, ws_error *err);
    void (*close)(ws_device *device);
    /* Optional. Lets another process have an exclusive card, until this one next uses it. False, with nothing
     * changed, while memory, loaded code or FFT plans are on it. No other thread may be using the device. */
    bool (*drop_context)(ws_device *device);

    size_t (*free_memory)(ws_device *device);
    void *(*alloc)(ws_device *device, size_t bytes);  /* 64-byte aligned; NULL if there is no room */
    void (*release)(ws_device *device, void *memory); /* accepts NULL; waits for work that uses it */
    void (*fill)(ws_device *device, ws_queue queue, void *dst, int byte, size_t bytes);
    /* `src` may be reused as soon as this returns. */
    void (*upload)(ws_device *device, ws_queue queue, void *dst, const void *src, size_t bytes);
    void (*copy)(ws_device *device, ws_queue queue, void *dst, const void *src, size_t bytes);
    bool (*download)(ws_device *device, ws_queue queue, void *dst, const void *src, size_t bytes,
                     ws_error *err);
    bool (*wait)(ws_device *device, ws_queue queue, ws_error *err);

    /* Bulk transfers, from many threads at once, each with a number below WS_MAX_READERS. Threads that share
     * a number take turns. `stage` gives a host buffer to fill with up to WS_STAGING_BYTES bound for `dst`
     * (NULL on failure), and `send` must follow, if only with 0 bytes, to start the copy. `await_sent` makes
     * later work on a queue wait for all copies started so far. `receive` is `download` for many threads. */
    void *(*stage)(ws_device *device, int reader, void *dst);
    void (*send)(ws_device *device, int reader, void *dst, size_t bytes);
    void (*await_sent)(ws_device *device, ws_queue queue);
    bool (*receive)(ws_device *device, int reader, ws_queue queue, void *dst, const void *src, size_t bytes,
                    ws_error *err);

    /* Work put on the queue from now on is charged to `timer` (0 to WS_MAX_TIMERS - 1, or -1 for none).
     * `collect_time` adds what finished work was charged to seconds[timer]. */
    void (*charge)(ws_device *device, ws_queue queue, int timer);
    void (*collect_time)(ws_device *device, ws_queue queue, double *seconds);

    const ws_block_kernels *blocks;
    const ws_search_kernels *search;
    const ws_fold_kernels *fold;
    const ws_simulate_kernels *simulate;
    const ws_user_kernels *user;
    const ws_fourier_kernels *fourier;
    const ws_array_kernels *arrays;
    const ws_coherent_kernels *coherent;
    const ws_ffa_kernels *ffa;
};

/* On the main queue. `dst` may be what a job points to, which is const for its kernel. */
static inline void ws_device_upload(ws_device *device, const void *dst, const void *src, size_t bytes) {
    if (bytes) device->backend->upload(device, WS_QUEUE_MAIN, (void *)dst, src, bytes);
}

#ifdef __cplusplus
}
#endif
