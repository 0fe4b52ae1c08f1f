/* Finding and opening devices. The CUDA plugin is loaded on first use. */
#pragma once
#include "backend/backend.h"

/* With the kernels for the instruction set that ws_cpu_isa picks. */
const ws_backend *ws_cpu_backend(void);

typedef struct {
    ws_device base;
    int timer[WS_QUEUES];
    double timer_started_s[WS_QUEUES];
    double charged_s[WS_QUEUES][WS_MAX_TIMERS];
} ws_cpu_device;

/* The calling thread as a device, for readers, which have none. It needs no closing. */
ws_cpu_device ws_cpu_here(void);

/* NULL, with the reason, if there is no plugin, driver or GPU. The plugin is lib/whistler/cuda.so, beside
 * the folder that holds the program. */
const ws_backend *ws_gpu_backend(ws_error *why_not);

/* `name` is "cpu", "gpu", "gpu:N" or "auto", which takes the first GPU if there is one. NULL on failure.
 *
 * A GPU takes a quarter of a second to start. It does so in the background, and its first use waits. */
ws_device *ws_device_open(const char *name, int threads, ws_error *err);
void ws_device_close(ws_device *device); /* accepts NULL */
