/* The GPU's kernels for decoding and averaging blocks. */
#pragma once
#include "cuda/gpu.cuh"

extern const ws_block_kernels ws_gpu_block_kernels;
