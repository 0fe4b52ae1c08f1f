/* The GPU's kernels for the fast folding algorithm. */
#pragma once
#include "cuda/gpu.cuh"

extern const ws_ffa_kernels ws_gpu_ffa_kernels;

void ws_gpu_ffa_fold(ws_device *device, const ws_ffa_job *job);
