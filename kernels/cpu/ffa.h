/* The CPU's kernels for the fast folding algorithm. */
#pragma once
#include "cpu/cpu.h"

extern const ws_ffa_kernels ws_cpu_ffa_kernels;

typedef void ws_ffa_fn(int threads, const ws_ffa_job *job);

WS_DECLARE_SIMD(ws_ffa_fn, ws_cpu_ffa_detrend);
WS_DECLARE_SIMD(ws_ffa_fn, ws_cpu_ffa_integrate);
WS_DECLARE_SIMD(ws_ffa_fn, ws_cpu_ffa_fold);
