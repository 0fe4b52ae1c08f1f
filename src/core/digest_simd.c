/* xxHash picks its vectors when it is compiled, so this is compiled for each instruction set. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/isa.h"

uint64_t WS_SIMD(ws_hash_chunk)(const void *data, size_t bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(data, bytes, seed);
}
