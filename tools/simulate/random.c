#include <math.h>

#include "simulate.h"

/* Normal deviates come from a table of equally likely values, which ends at 4.3 sigma. Sums over channels
 * have the true tails, and it is ten times as fast as computing them. */
enum { NORMALS = 1 << 16 };
static float normal_table[NORMALS];

void random_init(void) {
    double x = 0, power = 0;
    for (int i = NORMALS / 2; i < NORMALS; i++) {
        double tail = 1 - (i + 0.5) / NORMALS, step;
        do {
            step = (0.5 * erfc(x / M_SQRT2) - tail) * sqrt(2 * M_PI) * exp(x * x / 2);
            x += step;
        } while (fabs(step) > 1e-7);
        normal_table[i] = (float)x;
        normal_table[NORMALS - 1 - i] = (float)-x;
        power += 2 * x * x / NORMALS;
    }
    for (int i = 0; i < NORMALS; i++)
        normal_table[i] /= (float)sqrt(power);
}

/* SplitMix64 (Steele, Lea and Flood 2014). */
static inline uint64_t next(draws *from) {
    uint64_t z = from->state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

draws draws_for(uint64_t seed, int purpose, uint64_t index) {
    draws d = {seed};
    d.state = next(&d) + purpose;
    d.state = next(&d) + index;
    return (draws){next(&d)};
}

double uniform(draws *from, double low, double high) {
    return low + (high - low) * (double)(next(from) >> 11) * 0x1p-53;
}

void normals(draws from, float mean, float sigma, float *dst, int count) {
    for (int i = 0; i < count; i += 4) {
        uint64_t bits = next(&from);
        for (int k = 0; k < 4; k++)
            dst[i + k] = mean + sigma * normal_table[(uint16_t)(bits >> 16 * k)];
    }
}
