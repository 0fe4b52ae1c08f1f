/* The CPU's kernels for the fast folding algorithm. */
#pragma once
#include "cpu/cpu.h"

extern const ws_ffa_kernels ws_cpu_ffa_kernels;

typedef void ws_ffa_fn(int threads, const ws_ffa_job *job);

enum { WS_FFA_CALM_ROW = 1 << 13 };

/* Fills one fold's cells, from its own edges. Returns whether every levelled edge is within WS_FFA_CALM_ROW.
 */
typedef bool ws_ffa_tree_fn(const ws_ffa_fold *fold, const uint32_t *edges, void *slot, uint64_t *cells);

WS_DECLARE_SIMD(ws_ffa_fn, ws_cpu_ffa_detrend);
WS_DECLARE_SIMD(ws_ffa_fn, ws_cpu_ffa_integrate);
WS_DECLARE_SIMD(ws_ffa_tree_fn, ws_cpu_ffa_narrow);
WS_DECLARE_SIMD(ws_ffa_tree_fn, ws_cpu_ffa_wide);
