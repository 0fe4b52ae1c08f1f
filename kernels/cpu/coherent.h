/* The CPU's kernels for coherent dedispersion. */
#pragma once
#include "backend/backend.h"

extern const ws_coherent_kernels ws_cpu_coherent_kernels;
