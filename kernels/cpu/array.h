/* The pieces of the CPU's array kernels. */
#pragma once
#include "cpu/cpu.h"

typedef struct {
    /* Elements [first, end) of the job's output, counted as if it were packed. */
    void (*map)(const ws_map_job *job, int64_t first, int64_t end);
    void (*fold)(const ws_fold_job *job, int64_t first, int64_t end);
} ws_array_loops;

WS_DECLARE_SIMD(const ws_array_loops, ws_array_loops);

extern const ws_array_kernels ws_cpu_array_kernels;

ws_fft_plan *ws_cpu_fft_plan(ws_device *device, const ws_fft_shape *shape, size_t *work_bytes, ws_error *err);
bool ws_cpu_fft_run(ws_device *device, ws_fft_plan *plan, void *in, void *out, void *work, ws_error *err);
void ws_cpu_fft_free(ws_device *device, ws_fft_plan *plan);
