/* The FFA's tree, which ffa_tree.h builds for sums of 16 and of 32 bits. */
#pragma once
#include "cpu/kernels.h"

/* Fills one fold's cells, from its own edges. Returns whether every levelled edge is within WS_FFA_CALM_ROW.
 */
typedef bool ws_ffa_tree_fn(const ws_ffa_fold *fold, const uint32_t *edges, void *buffer, uint64_t *cells);
ws_ffa_tree_fn WS_SIMD(ws_cpu_ffa_narrow), WS_SIMD(ws_cpu_ffa_wide);
