/* Spectra as a file stores them, which is how they travel to a device. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { WS_SAMPLE_UNSIGNED, WS_SAMPLE_SIGNED, WS_SAMPLE_FLOAT } ws_sample_kind;

/* A spectrum is `nproducts` runs of `product_bytes`, each holding `nchan` samples from its first bit on. */
typedef struct {
    int nchan;
    int nproducts;     /* those that add up to total intensity, and no others: 1 to 4 */
    int product_bytes; /* nchan * nbits / 8, rounded up */
    int nbits;         /* 1, 2, 4, 8, 16, or 32 for floats */
    ws_sample_kind kind;
    bool high_first; /* packed samples start in a byte's highest bits; wider ones are big-endian */
    bool scaled;     /* has scales and offsets */
} ws_sample_format;

#define WS_ROW_ABSENT (-1)

/* Total intensity is offset[row][c] + the sum over products p of stored[p][c] * scale[row][p][c], or the
 * plain sum if the format is not scaled. A NAN offset marks a channel that the file flags in that row. */
typedef struct {
    ws_sample_format format;
    const uint8_t *bytes; /* [time][product][product_bytes] */
    const int32_t *row;   /* [time]: the row of scales (0 if there are none), or WS_ROW_ABSENT in a gap */
    const float *scale;   /* [row][product][channel] */
    const float *offset;  /* [row][channel] */
} ws_raw;

/* A weighted sum of `count` recorded products. */
typedef struct {
    int first, count;
    float weights[4];
} ws_mix;

#ifndef __cplusplus
static inline size_t ws_spectrum_bytes(const ws_sample_format *format) {
    return (size_t)format->nproducts * (size_t)format->product_bytes;
}

static inline ws_sample_format ws_float_format(int nchan) {
    return (ws_sample_format){
        .nchan = nchan, .nproducts = 1, .product_bytes = 4 * nchan, .nbits = 32, .kind = WS_SAMPLE_FLOAT};
}

/* Total intensity of channels [first, first + count) of spectrum `time`. Gaps and flagged channels read as
 * `absent`. */
void ws_raw_decode(const ws_raw *raw, int64_t time, int first, int count, float absent, float *dst);
#endif
