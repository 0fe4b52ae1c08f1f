/* A CUDA device, as the kernels' launchers see it. */
#pragma once
#include <cuda_runtime.h>

#include "backend/backend.h"

/* Makes the device current on this thread, once it has started, and returns the queue's stream. */
cudaStream_t ws_gpu_stream(ws_device *device, ws_queue queue);

/* Keeps the first failure for the next `wait` to report. Returns whether `status` is success. */
bool ws_gpu_check(ws_device *device, cudaError_t status);

inline unsigned ws_blocks(int64_t items, int per_block) {
    return (unsigned)((items + per_block - 1) / per_block);
}
