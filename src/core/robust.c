#include "core/robust.h"

#include <float.h>
#include <math.h>

#define SEED_SAMPLES 48
#define CLIP_SIGMA 3.5
#define CLIPPED_SIGMA 0.99694 /* of a unit Gaussian clipped there */

static ws_robust moments_within(const float *values, int64_t count, float centre, float reach) {
    double sum = 0, squares = 0, kept = 0;
#pragma omp simd reduction(+ : sum, squares, kept)
    for (int64_t i = 0; i < count; i++) {
        float offset = values[i] - centre;
        float inside = fabsf(offset) <= reach ? offset : 0;
        kept += fabsf(offset) <= reach ? 1.0f : 0.0f;
        sum += inside;
        squares += (double)inside * inside;
    }
    if (kept < 2) return (ws_robust){centre + sum, 0, (int64_t)kept};
    return (ws_robust){centre + sum / kept, sqrt(fmax(0, squares - sum * sum / kept) / (kept - 1)),
                       (int64_t)kept};
}

/* From the quartiles of a few values, which interference in a fifth of them hardly moves. */
static ws_robust seed(const float *values, int64_t count) {
    float sorted[SEED_SAMPLES];
    int n = 0;
    int64_t stride = count / SEED_SAMPLES + 1;
    for (int64_t i = 0; i < count; i += isfinite(values[i]) ? stride : 1) {
        if (!isfinite(values[i])) continue;
        int at = n++;
        for (; at > 0 && sorted[at - 1] > values[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = values[i];
    }
    if (n == 0) return (ws_robust){0};
    return (ws_robust){sorted[n / 2], ((double)sorted[3 * n / 4] - sorted[n / 4]) / 1.349, n};
}

ws_robust ws_robust_moments(const float *values, int64_t count) {
    ws_robust found = seed(values, count);
    ws_robust all = moments_within(values, count, (float)found.mean, FLT_MAX);
    if (found.sigma == 0) found = all; /* samples of a few bits have equal quartiles */
    for (int pass = 0; pass < 3; pass++) {
        double reach = (pass == 0 ? 1.5 : 1) * CLIP_SIGMA * found.sigma; /* the seed is rough */
        found = moments_within(values, count, (float)found.mean, (float)reach);
        if (found.sigma == 0) return all;
    }
    return (ws_robust){found.mean, found.sigma / CLIPPED_SIGMA, all.count};
}
