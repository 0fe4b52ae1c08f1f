/* Between steps, the series is split into scales by the a trous wavelet transform, with pulses taken out by
 * medians on the way (Starck, Murtagh & Fadili 2010, chapter 4). The trend is the Wiener estimate at each scale
 * that is usually above the noise. A pulse is not usual, so it neither makes a trend nor joins one. */
#include "rfi/trend.h"

#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/cloned.h"

#define SAMPLED 256     /* values that stand for all, in medians */
#define LEAST_SPANS 32  /* of a scale in the series; with fewer, one pulse can fill half of them */
#define SURE 3.5f       /* errors by which a scale must exceed the noise */
#define PULSE_SIGMA 5.f /* of a scale's usual movement */
#define STEP_SIGMA 5.f
#define SIDE 3 /* blocks in each median beside a step */

/* ---- Steps ---- */

static float median_of_3(const float *x) {
    return WS_MAX(WS_MIN(x[0], x[1]), WS_MIN(WS_MAX(x[0], x[1]), x[2]));
}

/* How badly a ramp of that length about `at` fits values [first, end). Spikes count for little. */
static float misfit(const float *x, int first, int end, int at, int ramp, float before, float after) {
    float total = 0;
    for (int i = first; i < end; i++) {
        const float share = WS_CLAMP(0.5f + ((float)(i - at) + 0.5f) / (float)ramp, 0, 1);
        const float off = fabsf(x[i] - before - share * (after - before));
        total += off < 2 ? off * off : 4 * off - 4;
    }
    return total;
}

/* Where the level changes, near a block; or 0 if it does so gradually, as on the flank of a wide pulse. */
static int place_step(const float *x, int block, int length, float before, float after) {
    const int first = (block - SIDE) * length, end = (block + SIDE + 1) * length;
    int at = first;
    float gain = 0, best = 0;
    for (int i = first; i < end; i++) {
        gain += fabsf(x[i] - after) - fabsf(x[i] - before);
        if (gain > best) best = gain, at = i + 1;
    }
    const float sharp = misfit(x, first, end, at, 1, before, after);
    for (int shift = -length; shift <= length; shift += (length + 1) / 2)
        if (misfit(x, first, end, at + shift, 2 * SIDE * length, before, after) < sharp) return 0;
    return at;
}

static void find_steps(ws_trend_job *job) {
    const int length = (job->count - 1) / WS_TREND_BLOCKS + 1, count = job->count / length;
    float means[WS_TREND_BLOCKS], rises[WS_TREND_BLOCKS] = {0}, sizes[WS_TREND_BLOCKS];
    if (count < 8 * SIDE) return;
    for (int j = 0; j < count; j++) {
        means[j] = 0;
        for (int i = j * length; i < (j + 1) * length; i++)
            means[j] += job->series[i] / (float)length;
    }
    for (int j = SIDE; j < count - SIDE; j++)
        sizes[j - SIDE] = fabsf(rises[j] = median_of_3(means + j + 1) - median_of_3(means + j - SIDE));
    const float usual = WS_SIGMA_PER_MAD * ws_median(sizes, count - 2 * SIDE);
    const float least = STEP_SIGMA * fmaxf(usual, 1 / sqrtf((float)length));
    for (int j = SIDE; j < count - SIDE; j++) {
        const float rise = rises[j];
        if (fabsf(rise) < least || fabsf(rise) < fabsf(rises[j - 1]) || fabsf(rise) < fabsf(rises[j + 1])) continue;
        /* A scattered pulse starts sharply too, but does not stay. */
        const float lasting = median_of_3(means + WS_MIN(j + SIDE, count - SIDE)) - median_of_3(means + WS_MAX(j - 2 * SIDE + 1, 0));
        if (lasting / rise < 0.6f) continue;
        const float before = median_of_3(means + j - SIDE);
        const int at = place_step(job->series, j, length, before, before + rise);
        if (at > (job->nsteps ? job->steps[job->nsteps - 1] + length : 0) && at < job->count)
            job->steps[job->nsteps++] = at;
    }
}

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

/* The usual size of a scale's detail if that is surely above `noise`, and otherwise `noise`. */
static float usual_sigma(const ws_trend_job *job, const float *smoothed, int scale, float noise) {
    float some[SAMPLED];
    const int count = WS_MIN(job->count, SAMPLED);
    for (int i = 0; i < count; i++) {
        const int64_t at = (int64_t)i * job->count / count;
        some[i] = fabsf(job->series[at] - smoothed[at]);
    }
    const float sigma = WS_SIGMA_PER_MAD * ws_median(some, count);
    return sigma > noise * (1 + SURE * 1.17f / sqrtf((float)WS_MIN(count, job->count >> scale))) ? sigma : noise;
}

static int measured_scales(const ws_trend_job *job) {
    int count = 0;
    while (job->count >> count >= LEAST_SPANS && count < (job->nscales ? job->nscales : WS_TREND_SCALES))
        count++;
    return count;
}

void ws_trend_noise(const ws_trend_job *job, float *sigmas) {
    const ws_trend_job whole = {job->count, .series = job->series};
    for (int scale = 0; scale < measured_scales(job); scale++) {
        smooth(&whole, scale, job->scratch);
        sigmas[scale] = usual_sigma(&whole, job->scratch, scale, white_sigma(scale));
        memcpy(job->series, job->scratch, job->count * sizeof(float));
    }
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
                around[k] = tap(before + first, count, i - first + (k - 3) * (1 << scale));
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
        const float median = ws_median(memcpy(job->scratch, job->series + first, count * sizeof(float)), count);
        float total = 0;
        for (int i = first; i < first + count; i++)
            total += WS_CLAMP(job->series[i] - median, -limit, limit);
        for (int i = first; i < first + count; i++)
            job->trend[i] += median + total / (float)count;
    }
}

bool ws_find_trend(ws_trend_job *job) {
    float *smoothed = job->scratch, share = 0, sigma = 1;
    job->nsteps = 0;
    if (!job->nscales) find_steps(job);
    bool found = job->nsteps > 0;
    memset(job->trend, 0, job->count * sizeof(float));
    for (int scale = 0; scale < measured_scales(job); scale++) {
        const float noise = job->witness[scale];
        smooth(job, scale, smoothed);
        sigma = usual_sigma(job, smoothed, scale, noise);
        if (remove_pulses(job, smoothed, scale, PULSE_SIGMA * sigma)) smooth(job, scale, smoothed);
        share = 1 - noise * noise / (sigma * sigma);
        found |= share > 0;
        for (int i = 0; share > 0 && i < job->count; i++)
            job->trend[i] += share * WS_CLAMP(job->series[i] - smoothed[i], -PULSE_SIGMA * sigma, PULSE_SIGMA * sigma);
        memcpy(job->series, smoothed, job->count * sizeof(float));
    }
    if (job->nscales || !found) return found;
    /* What moves at the last scale that could be measured is taken to move at all slower ones. */
    if (share == 0) add_levels(job, PULSE_SIGMA * sigma);
    for (int i = 0; share > 0 && i < job->count; i++)
        job->trend[i] += job->series[i];
    return true;
}
