/* The CPU's kernels for noise and injection. */
#pragma once
#include "cpu/cpu.h"

extern const ws_simulate_kernels ws_cpu_simulate_kernels;

typedef void ws_noise_fn(int threads, const ws_noise_job *job);
typedef void ws_inject_fn(int threads, const ws_inject_job *job);

WS_DECLARE_SIMD(ws_noise_fn, ws_cpu_noise);
WS_DECLARE_SIMD(ws_inject_fn, ws_cpu_inject);
