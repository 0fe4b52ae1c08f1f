/* The pieces of the GPU's array kernels. */
#pragma once
#include "cuda/gpu.cuh"

extern const ws_array_kernels ws_gpu_array_kernels;

void ws_gpu_fft_load(); /* a failure is reported by the first plan */
ws_fft_plan *ws_gpu_fft_plan(ws_device *device, const ws_fft_shape *shape, size_t *work_bytes, ws_error *err);
bool ws_gpu_fft_run(ws_device *device, ws_fft_plan *plan, void *in, void *out, void *work, ws_error *err);
void ws_gpu_fft_free(ws_device *device, ws_fft_plan *plan);
