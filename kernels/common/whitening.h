/* Noise levels of a spectrum, and the places that resampling reads. */
#pragma once
#include "common/harmonics.h"

/* A median is found a bit at a time, to this bit of its float. */
#define WS_MEDIAN_LAST_BIT 14

/* A narrow window's median is too uncertain to follow, unless it is clearly above white noise. Then it is
 * taken a little high, for a level that is too low makes false candidates. */
WS_SHARED float ws_window_level(const ws_whiten_job *job, const float *medians, int w) {
    const float error = 1.44f / sqrtf((float)job->windows[w].count), white = medians[job->nwindows];
    if (job->windows[w].count == WS_NOISE_BINS) return medians[w];
    return medians[w] > white * (1 + 1.5f * error) ? medians[w] * (1 + error) : white;
}

/* Noise seldom rises with frequency, so a narrow window is no quieter than the next. */
WS_SHARED float ws_window_gain(const ws_whiten_job *job, const float *medians, int w) {
    const int next = w + (job->windows[w].count < WS_NOISE_BINS && w + 1 < job->nwindows);
    const float level = WS_MAX(ws_window_level(job, medians, w), ws_window_level(job, medians, next));
    return sqrtf(0.693147f / WS_MAX(level, job->least_median));
}

/* Gains run straight from one window's middle to the next: bin k gets gain + slope * (k - first). */
typedef struct {
    int32_t first, end;
    float gain, slope;
} ws_gain_ramp;

/* Ramp r, from 0 to nwindows, ends in the middle of window r. */
WS_SHARED ws_gain_ramp ws_ramp_at(const ws_whiten_job *job, int series, int r) {
    const float *medians = job->medians + (int64_t)series * (job->nwindows + 1);
    const int before = WS_MAX(r - 1, 0), after = WS_MIN(r, job->nwindows - 1);
    const ws_bins *windows = job->windows;
    const float from = ws_window_gain(job, medians, before), to = ws_window_gain(job, medians, after);
    ws_gain_ramp ramp;
    ramp.first = r ? windows[before].first + windows[before].count / 2 : 0;
    ramp.end = r < job->nwindows ? windows[r].first + windows[r].count / 2 : (int32_t)job->spectra.nbins;
    /* Red noise goes on rising below the first window's middle. */
    ramp.gain = r || medians[0] < 2 * medians[job->nwindows] ? from : 0;
    ramp.slope = (to - ramp.gain) / (float)(ramp.end - ramp.first);
    return ramp;
}

WS_SHARED float ws_gain_at(ws_gain_ramp ramp, int32_t bin, int64_t nbins) {
    return bin && bin != nbins - 1 ? ramp.gain + ramp.slope * (float)(bin - ramp.first) : 0;
}

/* Bins out to which a line's sidelobes outshine noise. */
WS_SHARED int32_t ws_sidelobe_reach(float power) {
    return power < 20 ? 0 : (int32_t)WS_MIN(sqrtf(power) / 3, 1000.0f);
}

/* The input of the first tap for the run that starts at `first`, and the run's taps. */
WS_SHARED int64_t ws_resampling_start(const ws_resample_job *job, int64_t first, const float **taps) {
    const double u = (double)first + (WS_RESAMPLING_RUN - 1) / 2.0 - job->middle;
    const double delay = job->curve * u * u + job->cubic * ws_cubic(u, 2 * job->middle);
    const double rate =
        2 * job->curve * u + job->cubic * (3 * u * u - 4 * WS_CUBIC_SLOPE * job->middle * job->middle);
    const double shift = floor(delay * (1 + rate) * WS_RESAMPLING_PHASES + 0.5) / WS_RESAMPLING_PHASES;
    *taps = job->taps + (int64_t)((shift - floor(shift)) * WS_RESAMPLING_PHASES) * WS_RESAMPLING_TAPS;
    return first + (int64_t)floor(shift) - (WS_RESAMPLING_TAPS / 2 - 1);
}

WS_SHARED float ws_resampled(const ws_resample_job *job, int64_t start, const float *taps) {
    float sum = 0;
    for (int tap = 0; tap < WS_RESAMPLING_TAPS; tap++)
        if (start + tap >= 0 && start + tap < job->length) sum += taps[tap] * job->in[start + tap];
    return sum;
}
