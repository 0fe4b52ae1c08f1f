/* Marks a function whose loops gain from wider vectors: it is also compiled for AVX2, and chosen at load. */
#pragma once

#ifdef __x86_64__
#define WS_CLONED __attribute__((target_clones("avx2", "default")))
#else
#define WS_CLONED
#endif
