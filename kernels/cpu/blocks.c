#include "cpu/blocks.h"

static void decode(ws_device *device, ws_queue queue, const ws_decode_job *job) {
    WS_PICK_SIMD(device, ws_cpu_decode)(device->threads, job);
}

static void average(ws_device *device, ws_queue queue, const ws_average_job *job) {
    WS_PICK_SIMD(device, ws_cpu_average)(device->threads, job);
}

const ws_block_kernels ws_cpu_block_kernels = {.decode = decode, .average = average};
