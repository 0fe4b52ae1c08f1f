/* The CPU's kernels for decoding and averaging blocks. */
#pragma once
#include "cpu/cpu.h"

extern const ws_block_kernels ws_cpu_block_kernels;

typedef void ws_decode_fn(int threads, const ws_decode_job *job);
typedef void ws_average_fn(int threads, const ws_average_job *job);

WS_DECLARE_SIMD(ws_decode_fn, ws_cpu_decode);
WS_DECLARE_SIMD(ws_average_fn, ws_cpu_average);
