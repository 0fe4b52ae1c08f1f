#include "cpu/simulate.h"

static void noise(ws_device *device, ws_queue queue, const ws_noise_job *job) {
    WS_PICK_SIMD(device, ws_cpu_noise)(device->threads, job);
}

static void inject(ws_device *device, ws_queue queue, const ws_inject_job *job) {
    WS_PICK_SIMD(device, ws_cpu_inject)(device->threads, job);
}

const ws_simulate_kernels ws_cpu_simulate_kernels = {.noise = noise, .inject = inject};
