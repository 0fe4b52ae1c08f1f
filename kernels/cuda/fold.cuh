/* The GPU's folding kernels. */
#pragma once
#include "cuda/gpu.cuh"

extern const ws_fold_kernels ws_gpu_fold_kernels;
