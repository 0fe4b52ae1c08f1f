/* Fast folding in 32 bits. */
#define WORD_BITS 32
#include "cpu/ffa_tree.h"

bool WS_SIMD(ws_cpu_ffa_wide)(const ws_ffa_fold *fold, const uint32_t *edges, void *buffer, uint64_t *cells) {
    return run_fold(fold, edges, buffer, cells);
}
