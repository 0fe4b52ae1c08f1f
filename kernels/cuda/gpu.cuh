/* A CUDA device, as the kernels' launchers see it, and the tables of those. */
#pragma once
#include <cuda_runtime.h>

#include "backend/backend.h"

/* Makes the device current on this thread, once it has started, and returns the queue's stream. */
cudaStream_t ws_gpu_stream(ws_device *device, ws_queue queue);

/* Keeps the first failure for the next `wait` to report. Returns whether `status` is success. */
bool ws_gpu_check(ws_device *device, cudaError_t status);

/* Call with 1 and -1 for whatever lives in the context outside its memory pool, to keep that context. */
void ws_gpu_count_handles(ws_device *device, int change);

inline unsigned ws_blocks(int64_t items, int per_block) {
    return (unsigned)((items + per_block - 1) / per_block);
}

template <typename... Parameters, typename... Arguments>
void ws_gpu_launch(ws_device *device, ws_queue queue, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                   const Arguments &...arguments) {
    kernel<<<grid, block, 0, ws_gpu_stream(device, queue)>>>(arguments...);
    ws_gpu_check(device, cudaGetLastError());
}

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

extern const ws_array_kernels ws_gpu_array_kernels;
extern const ws_block_kernels ws_gpu_block_kernels;
extern const ws_coherent_kernels ws_gpu_coherent_kernels;
extern const ws_ffa_kernels ws_gpu_ffa_kernels;
extern const ws_fold_kernels ws_gpu_fold_kernels;
extern const ws_fourier_kernels ws_gpu_fourier_kernels;
extern const ws_search_kernels ws_gpu_search_kernels;
extern const ws_simulate_kernels ws_gpu_simulate_kernels;
extern const ws_user_kernels ws_gpu_user_kernels;

/* Kernels that are in another file than their table. */
void ws_gpu_fft_load(); /* a failure is reported by the first plan */
ws_fft_plan *ws_gpu_fft_plan(ws_device *device, const ws_fft_shape *shape, size_t *work_bytes, ws_error *err);
bool ws_gpu_fft_run(ws_device *device, ws_fft_plan *plan, void *in, void *out, void *work, ws_error *err);
void ws_gpu_fft_free(ws_device *device, ws_fft_plan *plan);
void ws_gpu_ffa_fold(ws_device *device, const ws_ffa_job *job);
void ws_gpu_examine(ws_device *device, ws_queue queue, const ws_examine_job *job);
void ws_gpu_sum_bands(ws_device *device, ws_queue queue, const ws_bands_job *job);
void ws_gpu_transpose(ws_device *device, ws_queue queue, const ws_transpose_job *job);
void ws_gpu_cut_out(ws_device *device, ws_queue queue, const ws_cut_job *job);
void ws_gpu_turn(ws_device *device, ws_queue queue, const ws_turn_job *job);
void ws_gpu_add_shifted(ws_device *device, ws_queue queue, const ws_shift_job *job);
