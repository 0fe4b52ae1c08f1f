/* Vectors as wide as the instruction set that a *_simd.c file is compiled for, and the operations on them
 * that C has no operator for. */
#pragma once
#include <string.h>

#include "common/shared.h"

#if defined __AVX512BW__
#include <immintrin.h>
#define VECTOR 64
#define X86(operation) _mm512_##operation
#define NATIVE(x) (__m512i)(x)
#elif defined __AVX2__
#include <immintrin.h>
#define VECTOR 32
#define X86(operation) _mm256_##operation
#define NATIVE(x) (__m256i)(x)
#else
#define VECTOR 16
#endif

#define SHORTS (VECTOR / 2)
#define ALIGNED __attribute__((aligned(VECTOR)))

typedef uint16_t shorts __attribute__((vector_size(VECTOR)));

WS_SHARED shorts load_shorts(const void *from) {
    shorts loaded;
    memcpy(&loaded, from, VECTOR);
#ifdef X86
    __asm__("" : "+v"(loaded)); /* or the compiler repeats the unaligned load at each use */
#endif
    return loaded;
}

WS_SHARED void store_shorts(void *to, shorts x) {
    memcpy(to, &x, VECTOR);
}

WS_SHARED shorts max_unsigned(shorts a, shorts b) {
#ifdef X86
    return (shorts)X86(max_epu16)(NATIVE(a), NATIVE(b));
#else
    const shorts greater = (shorts)(a > b);
    return (a & greater) | (b & ~greater);
#endif
}

/* Signed values to [0, most]. */
WS_SHARED shorts clamp_signed(shorts x, uint16_t most) {
    const shorts none = {0};
#ifdef X86
    return (shorts)X86(min_epi16)(X86(max_epi16)(NATIVE(x), NATIVE(none)), NATIVE(none + most));
#else
    x &= (shorts)(x < 0x8000);
    return x + most - max_unsigned(x, none + most);
#endif
}

/* Signed values times gain / 2^15, rounded. */
WS_SHARED shorts scale_signed(shorts x, uint16_t gain) {
#ifdef X86
    return (shorts)X86(mulhrs_epi16)(NATIVE(x), NATIVE((shorts){0} + gain));
#else
    for (int i = 0; i < SHORTS; i++)
        x[i] = (uint16_t)(((int16_t)x[i] * gain + (1 << 14)) >> 15);
    return x;
#endif
}

WS_SHARED int largest(shorts x) {
#ifdef X86
    __m128i parts[VECTOR / 16];
    memcpy(parts, &x, VECTOR);
    for (int i = 1; i < VECTOR / 16; i++)
        parts[0] = _mm_max_epu16(parts[0], parts[i]);
    return (uint16_t)~_mm_cvtsi128_si32(_mm_minpos_epu16(~parts[0]));
#else
    int most = 0;
    for (int i = 0; i < SHORTS; i++)
        most = WS_MAX(most, x[i]);
    return most;
#endif
}
