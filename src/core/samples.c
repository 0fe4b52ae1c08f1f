#include "core/samples.h"

#include <endian.h>
#include <math.h>

#include "core/cloned.h"

#define INLINE static inline __attribute__((always_inline)) /* so that each clone has its own copy */

enum { TILE = 1024 }; /* channels decoded at a time, to stay in the first-level cache */

typedef uint16_t unaligned_u16 __attribute__((aligned(1), may_alias));
typedef uint32_t unaligned_u32 __attribute__((aligned(1), may_alias));

/* Splits each code of 2 * nbits into two bytes. Halving vectorises well, where spreading eight ways does not.
 */
INLINE void split_codes(const uint8_t *restrict src, int count, int nbits, bool high_first,
                        uint8_t *restrict dst) {
    const uint8_t mask = (1 << nbits) - 1;
    const int first_shift = high_first ? nbits : 0, second_shift = nbits - first_shift;
#pragma omp simd
    for (int i = 0; i < count; i++)
        ((unaligned_u16 *)dst)[i] =
            htole16((src[i] >> first_shift & mask) | (src[i] >> second_shift & mask) << 8);
}

/* Flipping the sign bit turns two's complement into offset binary, so one loop serves both kinds. */
static int sign_bit(const ws_sample_format *format) {
    return format->kind == WS_SAMPLE_SIGNED ? 1 << (format->nbits - 1) : 0;
}

INLINE void load_bytes(const uint8_t *restrict src, int count, int sign, float *restrict dst) {
#pragma omp simd
    for (int c = 0; c < count; c++)
        dst[c] = (float)((src[c] ^ sign) - sign);
}

INLINE void load_packed(const ws_sample_format *format, const uint8_t *product, int first, int count,
                        float *dst) {
    uint8_t halves[2][TILE + 16];
    int per_byte = 8 / format->nbits, skipped = first % per_byte;
    int nbytes = (skipped + count + per_byte - 1) / per_byte;
    const uint8_t *codes = product + first / per_byte;
    for (int nbits = 4, pass = 0; nbits >= format->nbits; nbits /= 2, pass++) {
        split_codes(codes, nbytes << pass, nbits, format->high_first, halves[pass % 2]);
        codes = halves[pass % 2];
    }
    load_bytes(codes + skipped, count, sign_bit(format), dst);
}

INLINE void load_words(const unaligned_u16 *src, int count, bool big_endian, int sign, float *restrict dst) {
#pragma omp simd
    for (int c = 0; c < count; c++)
        dst[c] = (float)(((big_endian ? be16toh(src[c]) : le16toh(src[c])) ^ sign) - sign);
}

INLINE void load_floats(const unaligned_u32 *src, int count, bool big_endian, unaligned_u32 *restrict dst) {
#pragma omp simd
    for (int c = 0; c < count; c++)
        dst[c] = big_endian ? be32toh(src[c]) : le32toh(src[c]);
}

/* The stored values of at most TILE channels. */
INLINE void load(const ws_sample_format *format, const uint8_t *product, int first, int count, float *dst) {
    const unaligned_u16 *words = (const unaligned_u16 *)product;
    const unaligned_u32 *floats = (const unaligned_u32 *)product;
    if (format->nbits < 8)
        load_packed(format, product, first, count, dst);
    else if (format->nbits == 8)
        load_bytes(product + first, count, sign_bit(format), dst);
    else if (format->nbits == 16 && format->high_first)
        load_words(words + first, count, true, sign_bit(format), dst);
    else if (format->nbits == 16)
        load_words(words + first, count, false, sign_bit(format), dst);
    else if (format->high_first)
        load_floats(floats + first, count, true, (unaligned_u32 *)dst);
    else
        load_floats(floats + first, count, false, (unaligned_u32 *)dst);
}

INLINE void decode_plain(const ws_sample_format *format, const uint8_t *spectrum, int first, int count,
                         float *restrict dst) {
    load(format, spectrum, first, count, dst);
    for (int p = 1; p < format->nproducts; p++) {
        float stored[TILE];
        load(format, spectrum + (size_t)p * format->product_bytes, first, count, stored);
#pragma omp simd
        for (int c = 0; c < count; c++)
            dst[c] += stored[c];
    }
}

INLINE void decode_scaled(const ws_raw *raw, const uint8_t *spectrum, size_t row, int first, int count,
                          float absent, float *restrict dst) {
    const ws_sample_format *format = &raw->format;
    const float *offset = raw->offset + row * format->nchan + first;
    for (int p = 0; p < format->nproducts; p++) {
        float stored[TILE];
        const float *scale = raw->scale + (row * format->nproducts + p) * format->nchan + first;
        const float *sum = p ? dst : offset;
        load(format, spectrum + (size_t)p * format->product_bytes, first, count, stored);
#pragma omp simd
        for (int c = 0; c < count; c++) {
            float value = sum[c] + stored[c] * scale[c];
            dst[c] = isnan(offset[c]) ? absent : value;
        }
    }
}

WS_CLONED static void decode(const ws_raw *raw, int64_t time, int first, int count, float absent,
                             float *dst) {
    if (raw->row[time] == WS_ROW_ABSENT) {
        for (int c = 0; c < count; c++)
            dst[c] = absent;
        return;
    }
    const uint8_t *spectrum = raw->bytes + (size_t)time * ws_spectrum_bytes(&raw->format);
    for (int done = 0; done < count; done += TILE) {
        int tile = count - done < TILE ? count - done : TILE;
        if (raw->format.scaled)
            decode_scaled(raw, spectrum, (size_t)raw->row[time], first + done, tile, absent, dst + done);
        else
            decode_plain(&raw->format, spectrum, first + done, tile, dst + done);
    }
}

/* clang 14 gives a cloned function no symbol that other files can link to. */
void ws_raw_decode(const ws_raw *raw, int64_t time, int first, int count, float absent, float *dst) {
    const ws_sample_format *format = &raw->format;
    /* A time series comes here for every sample, and the general case takes ten times as long to start. */
    const bool plain_float =
        format->nbits == 32 && format->nproducts == 1 && !format->scaled && !format->high_first;
    if (count == 1 && plain_float && raw->row[time] != WS_ROW_ABSENT)
        *(unaligned_u32 *)dst =
            le32toh(((const unaligned_u32 *)(raw->bytes + time * ws_spectrum_bytes(format)))[first]);
    else
        decode(raw, time, first, count, absent, dst);
}
