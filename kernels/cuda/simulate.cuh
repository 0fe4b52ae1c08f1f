/* The GPU's kernels for noise and injection. */
#pragma once
#include "cuda/gpu.cuh"

extern const ws_simulate_kernels ws_gpu_simulate_kernels;
