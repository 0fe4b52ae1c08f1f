/* The CPU device. It picks among the variants of *_simd.c files when it opens. */
#pragma once
#include "backend/backend.h"
#include "core/isa.h"

typedef struct {
    ws_device base;
    ws_isa isa;
    int timer[WS_QUEUES];
    double timer_started_s[WS_QUEUES];
    double charged_s[WS_QUEUES][WS_MAX_TIMERS];
} ws_cpu_device;

/* The calling thread as a device, for readers, which have none. It needs no closing. */
ws_cpu_device ws_cpu_here(void);

#define WS_PICK_SIMD(device, name) WS_PICK_ISA(((const ws_cpu_device *)(device))->isa, name)
