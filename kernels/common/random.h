/* Counter-based random numbers. A draw depends on nothing but its seed and its place, so it is the same on
 * any device, in any order and on any number of threads. */
#pragma once
#include "common/elementary.h"

typedef struct {
    uint32_t word[4];
} ws_random;

/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011). */
WS_SHARED ws_random ws_philox(ws_random counter, uint64_t key) {
    uint32_t a = counter.word[0], b = counter.word[1], c = counter.word[2], d = counter.word[3];
    uint32_t low = (uint32_t)key, high = (uint32_t)(key >> 32);
    WS_UNROLL
    for (int round = 0; round < 10; round++) {
        const uint64_t first = (uint64_t)a * 0xD2511F53u, second = (uint64_t)c * 0xCD9E8D57u;
        a = (uint32_t)(second >> 32) ^ b ^ low;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ high;
        d = (uint32_t)first;
        low += 0x9E3779B9u;
        high += 0xBB67AE85u;
    }
    const ws_random drawn = {{a, b, c, d}};
    return drawn;
}

/* Each use has its own draws, so that one seed can serve them all. Add to the end: the values fix the draws.
 */
typedef enum {
    WS_DRAW_USER,
    WS_DRAW_NOISE,
    WS_DRAW_DITHER,
    WS_DRAW_PLACE,
    WS_DRAW_SCINTLE,
    WS_DRAW_FADING,
    WS_DRAW_RADIOMETER
} ws_draw_use;

WS_SHARED ws_random ws_draw(uint64_t seed, ws_draw_use use, uint64_t row, uint32_t column) {
    const ws_random counter = {{column, (uint32_t)row, (uint32_t)(row >> 32), (uint32_t)use}};
    return ws_philox(counter, seed);
}

/* In (0, 1), with 23 bits. */
WS_SHARED float ws_uniform(uint32_t word) {
    return ((float)(int32_t)(word >> 9) + 0.5f) * (1.f / 8388608);
}

/* In (0, 1), with 52 bits. */
WS_SHARED double ws_fine_uniform(uint32_t high, uint32_t low) {
    return ((double)((uint64_t)high << 20 | low >> 12) + 0.5) * (1 / 4503599627370496.0);
}

typedef struct {
    float value[4];
} ws_normals;

/* Independent, of zero mean and unit variance, by Box and Muller's method. They reach 6.66. */
WS_SHARED ws_normals ws_gaussians(ws_random drawn) {
    ws_normals normals;
    WS_UNROLL
    for (int i = 0; i < 4; i += 2) {
        const float tail = ((float)(int32_t)(drawn.word[i] >> 1) + 0.5f) * (1.f / 2147483648.f);
        const float radius = sqrtf(-2 * ws_log(tail));
        const ws_angle angle = ws_turn(ws_uniform(drawn.word[i + 1]) - 0.5f);
        normals.value[i] = radius * angle.cosine;
        normals.value[i + 1] = radius * angle.sine;
    }
    return normals;
}
