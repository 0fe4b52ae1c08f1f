/* The CPU device. Files named *_simd.c are compiled once for each instruction set, with WS_ISA set to its
 * name, and the device picks among them when it opens. */
#pragma once
#include "backend/backend.h"

typedef enum { WS_ISA_PORTABLE, WS_ISA_AVX2, WS_ISA_AVX512 } ws_isa;

typedef struct {
    ws_device base;
    ws_isa isa;
    int timer[WS_LANES];
    double timer_started_s[WS_LANES];
    double charged_s[WS_LANES][WS_MAX_TIMERS];
} ws_cpu_device;

/* The best that this processor runs, or a lower one named by WHISTLER_ISA (portable, avx2, avx512). */
ws_isa ws_cpu_isa(void);

/* The calling thread as a device, for readers, which have none. It needs no closing. */
ws_cpu_device ws_cpu_here(void);

#define WS_JOIN_(a, b) a##_##b
#define WS_JOIN(a, b) WS_JOIN_(a, b)
#define WS_SIMD(name) WS_JOIN(name, WS_ISA)

/* Declares `name`'s variants, and picks the device's. */
#define WS_DECLARE_SIMD(type, name) extern type name##_portable, name##_avx2, name##_avx512
#ifdef __x86_64__
#define WS_PICK_SIMD(device, name)                                                                           \
    (((const ws_cpu_device *)(device))->isa == WS_ISA_AVX512 ? &name##_avx512                                \
     : ((const ws_cpu_device *)(device))->isa == WS_ISA_AVX2 ? &name##_avx2                                  \
                                                             : &name##_portable)
#else
#define WS_PICK_SIMD(device, name) (&name##_portable)
#endif
