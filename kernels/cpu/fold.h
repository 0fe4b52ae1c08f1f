/* The CPU's folding kernels. */
#pragma once
#include "cpu/cpu.h"

extern const ws_fold_kernels ws_cpu_fold_kernels;

typedef void ws_tally_fn(int threads, const ws_tally_job *job);

WS_DECLARE_SIMD(ws_tally_fn, ws_cpu_tally);
