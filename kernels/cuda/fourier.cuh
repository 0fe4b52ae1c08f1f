#pragma once
#include "backend/backend.h"

extern const ws_fourier_kernels ws_gpu_fourier_kernels;
