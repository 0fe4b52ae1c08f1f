/* The GPU's search kernels. */
#pragma once
#include "cuda/gpu.cuh"

extern const ws_search_kernels ws_gpu_search_kernels;

void ws_gpu_examine(ws_device *device, ws_queue queue, const ws_examine_job *job);
void ws_gpu_sum_bands(ws_device *device, ws_queue queue, const ws_bands_job *job);
void ws_gpu_transpose(ws_device *device, ws_queue queue, const ws_transpose_job *job);
void ws_gpu_cut_out(ws_device *device, ws_queue queue, const ws_cut_job *job);
void ws_gpu_turn(ws_device *device, ws_queue queue, const ws_turn_job *job);
void ws_gpu_add_shifted(ws_device *device, ws_queue queue, const ws_shift_job *job);

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

__device__ __forceinline__ int warp_sum(int x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(ALL_LANES, x);
#else
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        x += __shfl_xor_sync(ALL_LANES, x, distance);
    return x;
#endif
}
