#include "simulate.h"

/* Below 8 bits, the even spacings that lose least of a Gaussian (Max 1960). */
float level_spacing(int nbits) {
    return nbits == 1 ? 1.596f : nbits == 2 ? 0.9957f : nbits == 4 ? 0.3352f : 1 / NOISE_SIGMA;
}

static inline int nearest(float level, float top) {
    level = level < 0 ? 0 : level;
    return (int)((level > top ? top : level) + 0.5f);
}

static inline void pack(const float *levels, int count, int nbits, bool high_first, uint8_t *restrict dst) {
    int per_byte = 8 / nbits;
    for (int i = 0; i < count / per_byte; i++) {
        int byte = 0;
        for (int k = 0; k < per_byte; k++)
            byte |= nearest(levels[i * per_byte + k], (float)((1 << nbits) - 1))
                    << nbits * (high_first ? per_byte - 1 - k : k);
        dst[i] = (uint8_t)byte;
    }
}

void pack_levels(const float *levels, int count, int nbits, bool high_first, uint8_t *dst) {
    switch (nbits) { /* constants let the compiler vectorise each case */
    case 1: pack(levels, count, 1, high_first, dst); break;
    case 2: pack(levels, count, 2, high_first, dst); break;
    case 4: pack(levels, count, 4, high_first, dst); break;
    default: pack(levels, count, 8, high_first, dst);
    }
}
