/* Fast folding in 16 bits. */
#define WORD_BITS 16
#include "cpu/ffa_tree.h"

bool WS_SIMD(ws_cpu_ffa_narrow)(const ws_ffa_fold *fold, const uint32_t *edges, void *buffer,
                                uint64_t *cells) {
    return run_fold(fold, edges, buffer, cells);
}
