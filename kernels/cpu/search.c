#include "cpu/search.h"

static void examine(ws_device *device, ws_queue queue, const ws_examine_job *job) {
    WS_PICK_SIMD(device, ws_cpu_examine)(device->threads, job);
}

static void sum_bands(ws_device *device, ws_queue queue, const ws_bands_job *job) {
    WS_PICK_SIMD(device, ws_cpu_sum_bands)(device->threads, job);
}

static void transpose(ws_device *device, ws_queue queue, const ws_transpose_job *job) {
    WS_PICK_SIMD(device, ws_cpu_transpose)(device->threads, job);
}

static void sum_rows(ws_device *device, ws_queue queue, const ws_sum_job *jobs, int count) {
    WS_PICK_SIMD(device, ws_cpu_sum_rows)(device->threads, jobs, count);
}

static void estimate_noise(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count) {
    WS_PICK_SIMD(device, ws_cpu_estimate_noise)(device->threads, jobs, count);
}

static void search(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count) {
    WS_PICK_SIMD(device, ws_cpu_search)(device->threads, jobs, count);
}

static void turn(ws_device *device, ws_queue queue, const ws_turn_job *job) {
    WS_PICK_SIMD(device, ws_cpu_turn)(device->threads, job);
}

static void add_shifted(ws_device *device, ws_queue queue, const ws_shift_job *job) {
    WS_PICK_SIMD(device, ws_cpu_add_shifted)(device->threads, job);
}

const ws_search_kernels ws_cpu_search_kernels = {
    .examine = examine,
    .sum_bands = sum_bands,
    .transpose = transpose,
    .sum_rows = sum_rows,
    .estimate_noise = estimate_noise,
    .search = search,
    .turn = turn,
    .add_shifted = add_shifted,
};
