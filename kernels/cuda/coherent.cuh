/* The GPU's kernels for coherent dedispersion. */
#pragma once
#include "cuda/gpu.cuh"

extern const ws_coherent_kernels ws_gpu_coherent_kernels;
