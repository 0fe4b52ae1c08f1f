/* Users' kernels on a GPU. */
#pragma once
#include "cuda/gpu.cuh"

extern const ws_user_kernels ws_gpu_user_kernels;
