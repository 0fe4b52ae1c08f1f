#include "periodic/ffa_level.h"

#include <string.h>

#include "common/ffa.h"

#define MOST_UNITS 0x1p29 /* that a series' outliers may add up to: sums have 32 bits */
#define CLIP_SIGMAS 4
#define CLIPPED_VARIANCE 0.99893 /* what Gaussian noise keeps of it */
#define SIGMAS_PER_QUARTILES 1.349

enum { HALF = WS_FFA_LEVELS / 2 };

/* The levels that have samples, lowest first. Those at exactly 0, as in padding, are kept apart. */
typedef struct {
    float values[WS_FFA_LEVELS];
    uint32_t counts[WS_FFA_LEVELS];
    int count;
    double total, zeros;
} spread;

static void gather(spread *levels, const uint32_t *histogram) {
    levels->count = 0;
    levels->total = 0;
    levels->zeros = (double)histogram[0] + histogram[HALF];
    for (int rank = 0; rank < WS_FFA_LEVELS; rank++) {
        const uint32_t level = rank < HALF ? WS_FFA_LEVELS - 1 - rank : rank - HALF,
                       middle = level << 18 | 1 << 17;
        if (!histogram[level] || level % HALF == 0) continue;
        memcpy(levels->values + levels->count, &middle, sizeof middle);
        levels->total += levels->counts[levels->count++] = histogram[level];
    }
}

static double quantile(const spread *levels, double share) {
    double left = share * levels->total;
    int i = 0;
    while (i < levels->count - 1 && (left -= levels->counts[i]) > 0)
        i++;
    return levels->values[i];
}

typedef struct {
    double centre, sigma;
    double outside; /* the sum of the outliers' distances */
} moments;

static moments clip(const spread *levels, moments before) {
    double count = 0, sum = 0, squares = 0, outside = 0;
    for (int i = 0; i < levels->count; i++) {
        const double x = levels->values[i] - before.centre, n = levels->counts[i];
        if (fabs(x) > CLIP_SIGMAS * before.sigma)
            outside += n * fabs(x);
        else
            count += n, sum += n * x, squares += n * x * x;
    }
    const double mean = sum / count, variance = squares / count - mean * mean;
    return (moments){before.centre + mean, sqrt(fmax(variance, 0) / CLIPPED_VARIANCE), outside};
}

ws_ffa_units ws_ffa_choose_units(const uint32_t *histogram, int64_t counted) {
    spread levels;
    gather(&levels, histogram);
    if (!levels.count) return (ws_ffa_units){0, 0};
    moments noise = {quantile(&levels, 0.5),
                     (quantile(&levels, 0.75) - quantile(&levels, 0.25)) / SIGMAS_PER_QUARTILES, 0};
    for (int round = 0; round < 4 && noise.sigma > 0; round++)
        noise = clip(&levels, noise);
    if (!(noise.sigma > 0)) { /* most samples are alike, so none can be called an outlier */
        noise = clip(&levels, (moments){0, INFINITY, 0});
        noise.sigma = hypot(noise.sigma, noise.centre);
    }
    const double sigma = noise.sigma * sqrt(levels.total / (levels.total + levels.zeros));
    const double gain =
        fmin(fmin(WS_FFA_UNITS_PER_SIGMA / sigma, MOST_UNITS / (noise.outside * (double)counted)), FLT_MAX);
    return (ws_ffa_units){(float)gain, (float)hypot(gain * sigma, sqrt(1.0 / 12))};
}
