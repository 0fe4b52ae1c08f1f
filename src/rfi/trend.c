/* Between steps, the series is split into scales by the a trous wavelet transform, with pulses taken out by
 * medians on the way (Starck, Murtagh & Fadili 2010, chapter 4). The trend is the Wiener estimate at each
 * scale that is usually above the noise. A pulse is not usual, so it neither makes a trend nor joins one. */
#include "rfi/trend.h"

#include <stddef.h>
#include <string.h>

#include "common/shared.h"
#include "core/cloned.h"
#include "rfi/steps.h"

#define SAMPLED 256     /* values that stand for all, in medians */
#define LEAST_SPANS 8   /* of a scale in the series */
#define FEW_SPANS 32    /* with fewer, a scale is taken to move if the one before it did */
#define SURE 3.5f       /* errors by which a scale must exceed the noise */
#define LIKELY 1.5f     /* the same, once something is known to move */
#define PULSE_SIGMA 5.f /* of a scale's usual movement */

/* ---- Scales ---- */

static int stretch_start(const ws_trend_job *job, int stretch) {
    return stretch == 0 ? 0 : stretch > job->nsteps ? job->count : job->steps[stretch - 1];
}

/* A stretch is mirrored at its ends. */
static float tap(const float *x, int count, int i) {
    i = i < 0 ? -1 - i : i >= count ? 2 * count - 1 - i : i;
    return x[WS_CLAMP(i, 0, count - 1)];
}

WS_CLONED static void smooth_stretch(const float *restrict x, int count, int spacing, float *restrict out) {
    const int edge = WS_MIN(spacing, count);
#pragma omp simd
    for (int i = spacing; i < count - spacing; i++)
        out[i] = 0.5f * x[i] + 0.25f * (x[i - spacing] + x[i + spacing]);
    for (int i = 0; i < count; i = i + 1 == edge ? WS_MAX(count - edge, edge) : i + 1)
        out[i] = 0.5f * x[i] + 0.25f * (tap(x, count, i - spacing) + tap(x, count, i + spacing));
}

static void smooth(const ws_trend_job *job, int scale, float *out) {
    for (int s = 0; s <= job->nsteps; s++) {
        const int first = stretch_start(job, s);
        smooth_stretch(job->series + first, stretch_start(job, s + 1) - first, 1 << scale, out + first);
    }
}

/* Of the difference between two successive smoothings of unit white noise, which are triangles. */
static float white_sigma(int scale) {
    const double n = 1 << scale, own = (2 * n * n + 1) / 3, next = (8 * n * n + 1) / 24;
    return (float)sqrt((own + next - (5 * n * n + 1) / 6) / (n * n * n));
}

/* The usual size of a scale's detail if that is surely above `noise`, and otherwise `noise`. A receiver moves
 * throughout, so each third of the series must show some of it. */
static float usual_sigma(const ws_trend_job *job, const float *smoothed, int scale, float noise,
                         float errors) {
    float some[SAMPLED];
    const int count = WS_MIN(job->count, SAMPLED);
    for (int i = 0; i < count; i++) {
        const int64_t at = (int64_t)i * job->count / count;
        some[i] = WS_SIGMA_PER_MAD * fabsf(job->series[at] - smoothed[at]);
    }
    for (int third = 0; third < 3; third++)
        if (ws_median(some + (ptrdiff_t)third * (count / 3), count / 3) < 1.1f * noise) return noise;
    const float sigma = ws_median(some, count),
                error = 1.17f / sqrtf((float)WS_MIN(count, job->count >> scale));
    return sigma > noise * (1 + errors * error) ? sigma : noise;
}

static int count_scales(const ws_trend_job *job) {
    int count = 0;
    while (job->count >> count >= LEAST_SPANS && count < (job->nscales ? job->nscales : WS_TREND_SCALES))
        count++;
    return count;
}

int ws_trend_noise(const ws_trend_job *job, float *sigmas) {
    const ws_trend_job whole = {job->count, .series = job->series};
    for (int scale = 0; scale < count_scales(job); scale++) {
        smooth(&whole, scale, job->scratch);
        sigmas[scale] = usual_sigma(&whole, job->scratch, scale, white_sigma(scale), SURE);
        memcpy(job->series, job->scratch, job->count * sizeof(float));
    }
    return count_scales(job);
}

/* Puts the median of its neighbours in place of whatever stands `limit` from it. Returns whether any did. */
static bool remove_pulses(const ws_trend_job *job, const float *smoothed, int scale, float limit) {
    float *before = job->scratch + job->count;
    bool any = false;
    for (int s = 0; s <= job->nsteps; s++) {
        const int first = stretch_start(job, s), count = stretch_start(job, s + 1) - first;
        for (int i = first; i < first + count; i++) {
            if (fabsf(job->series[i] - smoothed[i]) < limit / 2) continue;
            if (!any) memcpy(before, job->series, job->count * sizeof(float));
            float around[7];
            for (int k = 0; k < 7; k++)
                around[k] = before[WS_CLAMP(i + (k - 3) * (1 << scale), first, first + count - 1)];
            const float median = ws_median(around, 7);
            if (fabsf(job->series[i] - median) > limit) job->series[i] = median;
            any = true;
        }
    }
    return any;
}

/* Each stretch's mean, less what stands out from its median. */
static void add_levels(const ws_trend_job *job, float limit) {
    for (int s = 0; s <= job->nsteps; s++) {
        const int first = stretch_start(job, s), count = stretch_start(job, s + 1) - first;
        const float median =
            ws_median(memcpy(job->scratch, job->series + first, count * sizeof(float)), count);
        float total = 0;
        for (int i = first; i < first + count; i++)
            total += WS_CLAMP(job->series[i] - median, -limit, limit);
        for (int i = first; i < first + count; i++)
            job->trend[i] += median + total / (float)count;
    }
}

/* Whether most of what so many smoothings have left is far from its stretch's middle. */
static bool is_curved(const ws_trend_job *job, int nscales) {
    for (int s = 0; s <= job->nsteps; s++) {
        const int first = stretch_start(job, s), count = stretch_start(job, s + 1) - first;
        const float median =
            ws_median(memcpy(job->scratch + first, job->series + first, count * sizeof(float)), count);
        for (int i = first; i < first + count; i++)
            job->scratch[i] = fabsf(job->series[i] - median);
    }
    return nscales > 2 && ws_median(job->scratch, job->count) > SURE * job->witness[nscales - 1];
}

/* A step may lie within the value on either side of it, which would then pull its whole stretch. */
static void square_steps(const ws_trend_job *job) {
    for (int s = 0; s <= job->nsteps; s++) {
        float *first = job->series + stretch_start(job, s), *end = job->series + stretch_start(job, s + 1);
        if (end - first < 3) continue;
        if (s > 0) first[0] = ws_median_of_3(first);
        if (s < job->nsteps) end[-1] = ws_median_of_3(end - 3);
    }
}

bool ws_find_trend(const ws_trend_job *job) {
    float *smoothed = job->scratch, share = 0, sigma = 1;
    bool found = job->nsteps > 0;
    memset(job->trend, 0, job->count * sizeof(float));
    square_steps(job);
    for (int scale = 0; scale < count_scales(job); scale++) {
        const float noise = job->witness[scale];
        smooth(job, scale, smoothed);
        const float errors = found ? LIKELY : SURE;
        const float least = share > 0 && job->count >> scale < FEW_SPANS ? fmaxf(sigma, noise) : noise;
        sigma = fmaxf(usual_sigma(job, smoothed, scale, noise, errors), least);
        /* Red noise strays twice as far from a median as from its smoothing. */
        if (remove_pulses(job, smoothed, scale, PULSE_SIGMA * (2 * sigma - noise))) {
            smooth(job, scale, smoothed);
            sigma = fmaxf(usual_sigma(job, smoothed, scale, noise, errors), least);
        }
        const float noise_share = noise * noise / (sigma * sigma);
        share = 1 - noise_share * noise_share; /* more than Wiener's, so that a steady hum goes too */
        found |= share > 0;
        for (int i = 0; share > 0 && i < job->count; i++)
            job->trend[i] +=
                share * WS_CLAMP(job->series[i] - smoothed[i], -PULSE_SIGMA * sigma, PULSE_SIGMA * sigma);
        memcpy(job->series, smoothed, job->count * sizeof(float));
    }
    if (job->nscales) return found;
    /* What moves at the last scale is taken to move at all slower ones. A smooth curve shows in none of them.
     */
    if (share == 0 && is_curved(job, count_scales(job))) share = 1, found = true;
    if (!found) return false;
    if (share == 0) add_levels(job, PULSE_SIGMA * sigma);
    for (int i = 0; share > 0 && i < job->count; i++)
        job->trend[i] += job->series[i];
    return true;
}
