/* A CUDA device, as the kernels' launchers see it. */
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
