/* a ^ b as exp(b log a), with no table and no branch, so that loops of it vectorise. glibc's vector version
 * is two or three times slower, and takes negative numbers one at a time. Needs an instruction for fma. */
#pragma once
#include <stdbool.h>
#include <string.h>

#include "common/array_ops.h"

#define LN2_HIGH 0x1.62e42fefa38p-1 /* whose product with an exponent is exact */
#define LN2_LOW 0x1.ef35793c7673p-45
#define POWER_RUN 256
#define ROUNDER 0x1.8p52 /* adding this leaves a whole number in the last bits */

/* A number as the sum of two doubles (Dekker 1971, Numerische Mathematik 18, 224). */
typedef struct {
    double high, low;
} pair;

WS_SHARED pair exact_sum(double larger, double smaller) {
    const double sum = larger + smaller;
    return (pair){sum, larger - sum + smaller};
}

WS_SHARED pair exact_product(double a, double b) {
    return (pair){a * b, fma(a, b, -(a * b))};
}

WS_SHARED uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof x);
    return bits;
}

WS_SHARED double from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

WS_SHARED double polynomial(double x, const double *terms, int count) {
    double sum = terms[count - 1];
    WS_UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = fma(sum, x, terms[i]);
    return sum;
}

/* |x| is m 2^e, with m within a factor of sqrt(2) of 1. Then log m is 2 atanh s, for s = (m - 1) / (m + 1).
 */
WS_SHARED double split_exponent(double x, double *e) {
    const uint64_t shifted = bits_of(fabs(x)) + (bits_of(1) - bits_of(M_SQRT1_2));
    *e = from_bits(bits_of(ROUNDER) + (shifted >> 52)) - (ROUNDER + 1023);
    return from_bits(shifted % ((uint64_t)1 << 52) + bits_of(M_SQRT1_2));
}

/* ---- For floats: in base 2, by polynomials that interpolate at Chebyshev's nodes ---- */

/* To 37 bits. */
WS_SHARED double rough_log2(double x) {
    static const double terms[] = {2.885390081789986, 0.9617966734526673, 0.5770835658244683,
                                   0.4116737764040895, 0.3407118600411937};
    double e;
    const double m = split_exponent(x, &e), s = (m - 1) / (m + 1);
    return fma(s, polynomial(s * s, terms, 5), e);
}

/* To 28 bits. */
WS_SHARED double rough_exp2(double t) {
    static const double terms[] = {1,
                                   0.6931472067028329,
                                   0.24022650922289554,
                                   0.05550327226669895,
                                   0.00961805667843204,
                                   0.0013400428177711937,
                                   0.00015461444724808513};
    const double rounded = t + ROUNDER;
    return from_bits(bits_of(polynomial(t - (rounded - ROUNDER), terms, 7)) + (bits_of(rounded) << 52));
}

/* ---- For doubles: by Taylor's series ---- */

/* To 63 bits, since the exponential multiplies its error by up to 700. */
WS_SHARED pair fine_log(double x) {
    static const double terms[] = {2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11, 2.0 / 13,
                                   2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23};
    double e;
    const double m = split_exponent(x, &e);
    const pair divisor = exact_sum(1, m);
    const double inverse = 1 / divisor.high, s = (m - 1) * inverse;
    const double s_low = fma(-s, divisor.low, fma(-s, divisor.high, m - 1)) * inverse;
    const pair square = exact_product(s, s), cube = exact_product(s, square.high);
    const pair second = exact_product(2.0 / 3, cube.high), head = exact_sum(2 * s, second.high);
    const pair whole = exact_sum(e * LN2_HIGH, head.high);
    const double z = square.high,
                 tail = fma(z, polynomial(z, terms, 10), 0x1p-53 / 3 /* which 2.0 / 3 lacks */);
    double low = fma(2.0 / 3, fma(s, square.low, cube.low), second.low);
    low = fma(s_low, polynomial(z, (const double[]){2, 2, 2}, 3), low);
    return exact_sum(whole.high, fma(cube.high, tail, fma(e, LN2_LOW, low + head.low + whole.low)));
}

WS_SHARED double fine_exp(pair t) {
    static const double terms[] = {1.0 / 2,       1.0 / 6,        1.0 / 24,        1.0 / 120,
                                   1.0 / 720,     1.0 / 5040,     1.0 / 40320,     1.0 / 362880,
                                   1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
    const double rounded = fma(t.high, M_LOG2E, ROUNDER), k = rounded - ROUNDER;
    const pair r = exact_sum(fma(-k, LN2_HIGH, t.high), fma(-k, LN2_LOW, t.low)), head = exact_sum(1, r.high);
    const double tail = fma(r.high * r.high, polynomial(r.high, terms, 12), fma(r.low, head.high, head.low));
    return from_bits(bits_of(head.high + tail) + (bits_of(rounded) << 52));
}

/* ---- Both ---- */

/* a ^ b, given |a| ^ b. */
WS_SHARED double signed_power(double a, double b, double size) {
    const double value = rint(b / 2) == b / 2 ? size : copysign(size, a);
    return (fabs(a) >= DBL_MIN) & (fabs(a) <= DBL_MAX) & ((a > 0) | (rint(b) == b)) ? value : (double)NAN;
}

WS_SHARED bool is_positive_normal(const void *data, ws_type type, int64_t at) {
    const float *x = data;
    const double *y = data;
    return type == WS_FLOAT32 ? (x[at] > 0) & (x[at] <= FLT_MAX) : (y[at] >= DBL_MIN) & (y[at] <= DBL_MAX);
}

/* The error is under half a unit before the last rounding, so 10 ^ 3 is exact. It gives NaN where it cannot
 * say: where a or the result is near a double's limits, or zero. Short loops let the processor overlap their
 * turns. */
WS_SHARED void quick_powers(ws_type type, const void *restrict a, const void *restrict b, void *restrict out,
                            int64_t count) {
    int regular = true;
    for (int64_t first = 0; first < count; first += POWER_RUN) {
        double high[POWER_RUN], low[POWER_RUN];
        const int64_t end = WS_MIN(first + POWER_RUN, count);
        for (int64_t i = first; i < end; i++) {
            const double x = ws_load(a, type, i), y = ws_load(b, type, i);
            const pair log_x = type == WS_FLOAT32 ? (pair){rough_log2(x), 0} : fine_log(x);
            const pair t = exact_product(y, log_x.high);
            high[i - first] = fabs(t.high) < 708 ? t.high : (double)NAN,
                     low[i - first] = fma(y, log_x.low, t.low);
        }
        for (int64_t i = first; i < end; i++) {
            const pair t = {high[i - first], low[i - first]};
            ws_store(out, type, i, type == WS_FLOAT32 ? rough_exp2(t.high) : fine_exp(t), 0);
        }
    }
    for (int64_t i = 0; i < count; i++)
        regular &= is_positive_normal(a, type, i);
    for (int64_t i = 0; !regular && i < count; i++)
        ws_store(out, type, i, signed_power(ws_load(a, type, i), ws_load(b, type, i), ws_load(out, type, i)),
                 0);
}
