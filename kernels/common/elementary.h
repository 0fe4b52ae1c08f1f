/* Elementary functions that give the same bits on every device, as libm's and CUDA's do not. They vectorise.
 */
#pragma once
#include "common/shared.h"

typedef union {
    float real;
    int32_t bits;
} ws_float_bits;

/* Of a positive, normal number, to 2 parts in 1e7. */
WS_SHARED float ws_log(float x) {
    const int32_t root_half = 0x3f3504f3;
    ws_float_bits mantissa = {x};
    const int32_t exponent = (mantissa.bits - root_half) >> 23;
    mantissa.bits -= exponent * (1 << 23);
    const float s = (mantissa.real - 1) / (mantissa.real + 1), q = s * s;
    return (float)exponent * 0.693147181f +
           s * (2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7 + q * (2.f / 9)))));
}

/* To 3 parts in 1e7, with x held within [-87, 87]. */
WS_SHARED float ws_exp(float x) {
    x = WS_CLAMP(x, -87.f, 87.f);
    const int32_t biased = (int32_t)(x * 1.44269504f + 127.5f);
    const float n = (float)(biased - 127), r = x - n * 0.693359375f + n * 2.12194440e-4f;
    ws_float_bits power;
    power.bits = biased << 23;
    return power.real *
           (1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720)))))));
}

typedef struct {
    float cosine, sine;
} ws_angle;

/* For |turns| <= 0.5, to 3e-7, from the series of half the angle. */
WS_SHARED ws_angle ws_turn(float turns) {
    const float x = 3.14159265f * turns, q = x * x;
    const float sine =
        x +
        x * q * (-1.f / 6 + q * (1.f / 120 + q * (-1.f / 5040 + q * (1.f / 362880 - q * (1.f / 39916800)))));
    const float high = 1.f / 40320 + q * (-1.f / 3628800 + q * (1.f / 479001600));
    const float cosine = 1 + q * (-0.5f + q * (1.f / 24 + q * (-1.f / 720 + q * high)));
    const ws_angle angle = {cosine * cosine - sine * sine, 2 * sine * cosine};
    return angle;
}
