/* The CPU's search kernels. */
#pragma once
#include "cpu/cpu.h"

extern const ws_search_kernels ws_cpu_search_kernels;

typedef void ws_examine_fn(int threads, const ws_examine_job *job);
typedef void ws_bands_fn(int threads, const ws_bands_job *job);
typedef void ws_transpose_fn(int threads, const ws_transpose_job *job);
typedef void ws_sum_fn(int threads, const ws_sum_job *jobs, int count);
typedef void ws_search_fn(int threads, const ws_search_job *jobs, int count);
typedef void ws_turn_fn(int threads, const ws_turn_job *job);
typedef void ws_shift_fn(int threads, const ws_shift_job *job);

WS_DECLARE_SIMD(ws_examine_fn, ws_cpu_examine);
WS_DECLARE_SIMD(ws_bands_fn, ws_cpu_sum_bands);
WS_DECLARE_SIMD(ws_transpose_fn, ws_cpu_transpose);
WS_DECLARE_SIMD(ws_sum_fn, ws_cpu_sum_rows);
WS_DECLARE_SIMD(ws_search_fn, ws_cpu_estimate_noise);
WS_DECLARE_SIMD(ws_search_fn, ws_cpu_search);
WS_DECLARE_SIMD(ws_turn_fn, ws_cpu_turn);
WS_DECLARE_SIMD(ws_shift_fn, ws_cpu_add_shifted);
