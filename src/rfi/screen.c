/* The boxes are those of rfi/pyramid.c, but in 16 bits and in pieces that stay in the cache. It stops at the
 * first that is high, so no sum overflows. */
#include "rfi/screen.h"

#include <string.h>

#include "core/cloned.h"

#define SCREEN_SNR 6.5f
#define CHUNK 256 /* bins; neighbours overlap by a run */
#define LANES 16

typedef int16_t shorts __attribute__((vector_size(2 * LANES), aligned(2)));
typedef int16_t rows[WS_MOST_BANDS][CHUNK + LANES];

/* Returns whether any sum is beyond the limit. The sums may replace the first row. */
WS_SHARED bool add_rows(const int16_t *one, const int16_t *other, int count, float variance, int16_t *sum) {
    const int16_t limit = (int16_t)fminf(SCREEN_SNR * sqrtf(variance), INT16_MAX / 2);
    shorts over = {0};
    for (int i = 0; i < count; i += LANES) {
        const shorts x = *(shorts *)(sum + i) = *(const shorts *)(one + i) + *(const shorts *)(other + i);
        over |= (x > limit) | (x < (int16_t)-limit);
    }
    uint64_t words[sizeof over / 8];
    memcpy(words, &over, sizeof over);
    return words[0] | words[1] | words[2] | words[3];
}

/* Boxes of one or two of the bins, which each have the bands' variances. */
WS_SHARED bool any_high(rows bins, const float *variances, int nbands, int count, int width) {
    static const int16_t zeros[CHUNK + LANES];
    rows sums;
    int16_t between[CHUNK];
    float own[WS_MOST_BANDS];
    for (int band = 0; band < nbands; band++)
        if (add_rows(bins[band], width > 1 ? bins[band] + 1 : zeros, count,
                     own[band] = (float)width * variances[band], sums[band]))
            return true;
    for (int groups = nbands; groups > 1; groups = (groups + 1) / 2)
        for (int group = 0; group < groups; group++) {
            const bool paired = group + 1 < groups;
            const float variance = own[group] + (paired ? own[group + 1] : 0);
            if (add_rows(sums[group], paired ? sums[group + 1] : zeros, count, variance,
                         group % 2 ? between : sums[group / 2]))
                return true;
            if (group % 2 == 0) own[group / 2] = variance;
        }
    return false;
}

WS_CLONED static bool is_chunk_quiet(const ws_bands *bands, int first, int count) {
    rows bins;
    float variances[WS_MOST_BANDS] = {0};
    for (int band = 0; band < bands->nbands; band++) {
        memcpy(bins[band], bands->sums + (size_t)band * bands->stride + first, count * sizeof(int16_t));
        memset(bins[band] + count, 0, (CHUNK + LANES - count) * sizeof(int16_t));
        const int last = ws_cell_of_run(bands, (first + count - 1) / WS_RUN_BINS);
        for (int cell = ws_cell_of_run(bands, first / WS_RUN_BINS); cell <= last; cell++) {
            const float to_sigmas = bands->to_mean[cell][band] * bands->to_snr[cell][band];
            if (to_sigmas > 0) variances[band] = fmaxf(variances[band], 1 / (to_sigmas * to_sigmas));
        }
    }
    if (any_high(bins, variances, bands->nbands, CHUNK, 1)) return false;
    for (int length = CHUNK; !any_high(bins, variances, bands->nbands, length, 2); length /= 2) {
        if (length == 2 * CHUNK / WS_RUN_BINS) return true;
        for (int band = 0; band < bands->nbands; band++) {
            int16_t pairs[CHUNK / 2];
#pragma omp simd
            for (ptrdiff_t i = 0; i < length / 2; i++)
                pairs[i] = (int16_t)(bins[band][2 * i] + bins[band][2 * i + 1]);
            memcpy(bins[band], pairs, length / 2 * sizeof *pairs);
            bins[band][length / 2] = 0, variances[band] *= 2;
        }
    }
    return false;
}

bool ws_is_quiet(const ws_bands *bands) {
    const int count = bands->nruns * WS_RUN_BINS;
    for (int first = 0; first < count; first += CHUNK - WS_RUN_BINS)
        if (!is_chunk_quiet(bands, first, WS_MIN(CHUNK, count - first))) return false;
    return true;
}
