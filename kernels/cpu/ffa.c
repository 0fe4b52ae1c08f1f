#include "cpu/ffa.h"

static void detrend(ws_device *device, const ws_ffa_job *job) {
    WS_PICK_SIMD(device, ws_cpu_ffa_detrend)(device->threads, job);
}

static void integrate(ws_device *device, const ws_ffa_job *job) {
    WS_PICK_SIMD(device, ws_cpu_ffa_integrate)(device->threads, job);
}

static void fold(ws_device *device, const ws_ffa_job *job) {
    WS_PICK_SIMD(device, ws_cpu_ffa_fold)(device->threads, job);
}

const ws_ffa_kernels ws_cpu_ffa_kernels = {.detrend = detrend, .integrate = integrate, .fold = fold};
