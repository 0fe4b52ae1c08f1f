/* From samples to moments, from moments to a channel's robust summary, and from that to normalised samples.
 */
#pragma once
#include "backend/search_kernels.h"
#include "common/shared.h"

#define WS_LEAST_USABLE_CELLS 4
#define WS_CLIP_SIGMA 4.5f
#define WS_SLOPE_SIGMA 4.0f
#define WS_MOST_SATURATED_CELLS (WS_WINDOW_CELLS / 4)

/* Sums are of differences from a cell's first sample: floats lose a small variance on a large mean. */
WS_SHARED ws_moments ws_moments_from_sums(float count, float pivot, float sum, float squares, float steps) {
    ws_moments moments = {count, 0, 0, 0};
    if (count < 2) return moments;
    moments.mean = pivot + sum / count;
    moments.variance = (squares - sum * sum / count) / (count - 1);
    moments.jitter = steps / (2 * (count - 1));
    return moments;
}

WS_SHARED int ws_window_cells(const ws_window *window) {
    return (window->count + (1 << window->cell_shift) - 1) >> window->cell_shift;
}

/* One channel's usable cells. */
typedef struct {
    int count;
    uint8_t cell[WS_WINDOW_CELLS];
    float mean[WS_WINDOW_CELLS], sigma[WS_WINDOW_CELLS];
} ws_usable_cells;

WS_SHARED int ws_is_constant(const ws_moments *moments) {
    return moments->count >= 8 && moments->jitter == 0;
}

/* The median, and through `spread` the robust sigma about it. */
WS_SHARED float ws_centre(const float *values, int count, float *scratch, float *spread) {
    for (int i = 0; i < count; i++)
        scratch[i] = values[i];
    float median = ws_median(scratch, count);
    for (int i = 0; i < count; i++)
        scratch[i] = fabsf(values[i] - median);
    *spread = WS_SIGMA_PER_MAD * ws_median(scratch, count);
    return median;
}

/* Fits a level, and a slope if there clearly is one, to the cells near the median. */
WS_SHARED void ws_fit_baseline(const ws_usable_cells *usable, const ws_window *window, float median,
                               float scale, ws_channel *channel) {
    float size = (float)(1 << window->cell_shift), n = 0, sum_t = 0, sum_x = 0, sum_tt = 0, sum_tx = 0;
    for (int i = 0; i < usable->count; i++) {
        float x = usable->mean[i] - median, t = (float)usable->cell[i];
        if (fabsf(x) > WS_CLIP_SIGMA * scale) continue;
        n += 1, sum_t += t, sum_x += x, sum_tt += t * t, sum_tx += t * x;
    }
    float lever = sum_tt - sum_t * sum_t / n, slope = lever > 0 ? (sum_tx - sum_t * sum_x / n) / lever : 0;
    if (fabsf(slope) * sqrtf(lever) < WS_SLOPE_SIGMA * scale) slope = 0;
    float middle = (0.5f * (float)window->count + 0.5f) / size - 0.5f;
    channel->mean = median + (sum_x / n + slope * (middle - sum_t / n));
    channel->slope = slope / size;
}

/* A few constant cells above the channel's level are not padding, but a burst that saturated the digitiser.
 */
WS_SHARED void ws_restore_saturated(const ws_examine_job *job, int c, float median, float mean_scale,
                                    ws_channel *channel) {
    const int nchan = job->window.raw.format.nchan, ncells = ws_window_cells(&job->window);
    uint64_t high = 0, other = 0;
    int count = 0;
    for (int cell = 0; cell < ncells; cell++) {
        const ws_moments *here = job->moments + (size_t)cell * nchan + c;
        if (!ws_is_constant(here)) continue;
        const int raised = (here->mean - median) * channel->gain > 0.5f;
        count += raised;
        *(raised ? &high : &other) |= (uint64_t)1 << cell;
    }
    if (!count || count > WS_MOST_SATURATED_CELLS) return;
    const uint64_t restored = (high | high << 1 | high >> 1) & ~(other | other << 1 | other >> 1);
    for (int cell = 0; cell < ncells; cell++) {
        const ws_moments *here = job->moments + (size_t)cell * nchan + c;
        if (!(restored >> cell & 1) || here->count < 2 || !ws_finite(here->mean)) continue;
        const int score = 1 + (int)WS_MIN(fabsf(here->mean - median) / mean_scale, 254.0f);
        job->scores[(size_t)cell * nchan + c] = (uint8_t)score;
        channel->worst_score = WS_MAX(channel->worst_score, score);
    }
}

WS_SHARED void ws_summarise_channel(const ws_examine_job *job, int c) {
    const int nchan = job->window.raw.format.nchan, ncells = ws_window_cells(&job->window);
    const ws_moments *moments = job->moments + c;
    const float size = (float)WS_MIN(1 << job->window.cell_shift, job->window.count);
    ws_channel channel = {0, 0, 0, 1, 1, 1, 0, 0};
    ws_usable_cells usable;
    float scratch[WS_WINDOW_CELLS];
    usable.count = 0;
    for (int cell = 0; cell < ncells; cell++) {
        const ws_moments *here = moments + (size_t)cell * nchan;
        if (cell >= job->first_counted) channel.finite += (int)here->count;
        /* Padding starts and ends inside the cells beside a constant one. */
        int padded = ws_is_constant(here) || (cell > 0 && ws_is_constant(here - nchan)) ||
                     (cell + 1 < ncells && ws_is_constant(here + nchan));
        int finite = ws_finite(here->mean) && ws_finite(here->variance) && ws_finite(here->jitter);
        int whole = 2 * here->count >= size && here->variance > 0 && here->jitter > 0;
        job->scores[(size_t)cell * nchan + c] = !padded && finite && here->count > 0;
        if (padded || !finite || !whole) continue;
        scratch[usable.count] = here->variance / here->jitter;
        usable.cell[usable.count] = (uint8_t)cell;
        usable.mean[usable.count] = here->mean;
        usable.sigma[usable.count++] = sqrtf(here->variance);
    }
    if (usable.count < WS_CLAMP(ncells - 1, 1, WS_LEAST_USABLE_CELLS)) {
        job->channels[c] = channel;
        return;
    }

    channel.correlation = ws_median(scratch, usable.count);
    float mean_spread, sigma_spread;
    float median = ws_centre(usable.mean, usable.count, scratch, &mean_spread);
    float sigma = ws_centre(usable.sigma, usable.count, scratch, &sigma_spread);
    float white_mean = sigma / sqrtf(size), white_sigma = sigma / sqrtf(2 * size);
    float mean_scale = WS_MAX(mean_spread, white_mean), sigma_scale = WS_MAX(sigma_spread, white_sigma);
    channel.wander = mean_spread / white_mean;
    channel.flicker = sigma_spread / white_sigma;
    ws_fit_baseline(&usable, &job->window, median, mean_scale, &channel);

    float kept = 0, variance = 0;
    for (int i = 0; i < usable.count; i++) {
        float level = fabsf(usable.mean[i] - median) / mean_scale;
        float power = (usable.sigma[i] - sigma) / sigma_scale;
        if (fabsf(power) <= WS_CLIP_SIGMA) kept += 1, variance += usable.sigma[i] * usable.sigma[i];
        int score = 1 + (int)WS_MIN(WS_MAX(level, power), 254.0f);
        job->scores[(size_t)usable.cell[i] * nchan + c] = (uint8_t)score;
        channel.worst_score = WS_MAX(channel.worst_score, score);
    }
    channel.gain = 1 / sqrtf(variance / kept);
    ws_restore_saturated(job, c, median, mean_scale, &channel);
    job->channels[c] = channel;
}

/* What a channel's weights come to during one run. */
typedef struct {
    float mean, slope, gain; /* the gain is NAN if it is masked */
} ws_level;

/* Q, U and V are `polarised`: they share the masks, but not the levels. */
WS_SHARED ws_level ws_level_at(const ws_window *window, const ws_scaling *scaling, int t, int c,
                               bool polarised) {
    const ws_channel *fit = scaling->channels + c;
    const ws_mesh mesh = scaling->mesh;
    const bool alive = scaling->alive[(size_t)(t >> window->cell_shift) * window->raw.format.nchan + c];
    ws_level own = {fit->mean, fit->slope, alive ? fit->gain : NAN};
    const int place = (t >> mesh.run_shift) * mesh.nbands + (c >> mesh.band_shift);
    if (scaling->levels) {
        const float level = scaling->levels[place];
        own.mean += polarised ? 0 : level / own.gain;
        own.gain = ws_finite(level) ? own.gain : NAN;
    }
    if (scaling->dampers) own.gain *= scaling->dampers[place];
    return own;
}

/* The weights stay the same for 2^this spectra. */
WS_SHARED int ws_level_shift(const ws_window *window, const ws_scaling *scaling) {
    return scaling->levels || scaling->dampers ? scaling->mesh.run_shift : window->cell_shift;
}

WS_SHARED bool ws_level_changes(const ws_window *window, const ws_scaling *scaling, int t) {
    return (t & ((1 << ws_level_shift(window, scaling)) - 1)) == 0;
}

/* Those of channels from `first`, laid out for a CPU's vectors. */
WS_SHARED void ws_load_levels(const ws_window *window, const ws_scaling *scaling, int t, int first, int count,
                              bool polarised, float *mean, float *slope, float *gain) {
    for (int c = 0; c < count; c++) {
        const ws_level own = ws_level_at(window, scaling, t, first + c, polarised);
        mean[c] = own.mean, slope[c] = own.slope, gain[c] = own.gain;
    }
}

WS_SHARED int ws_bin_shift(ws_mesh mesh) {
    return mesh.run_shift - 4;
}

/* Bits that a band's sum loses to fit 16, which leaves its noise about 50 steps. */
WS_SHARED int ws_band_sum_shift(ws_mesh mesh) {
    return 2 + (mesh.band_shift + ws_bin_shift(mesh) + 1) / 2;
}

WS_SHARED int16_t ws_band_sum(int32_t fixed, ws_mesh mesh) {
    const int32_t rounded = ((fixed >> (ws_band_sum_shift(mesh) - 1)) + 1) >> 1;
    return (int16_t)WS_CLAMP(rounded, -INT16_MAX, INT16_MAX);
}

/* Time from the window's middle, for ws_normalise. */
WS_SHARED float ws_from_middle(const ws_window *window, int t) {
    return (float)t - 0.5f * (float)window->count;
}

WS_SHARED float ws_normalise(float x, float mean, float slope, float gain, float from_middle) {
    const float sigmas = (x - (mean + slope * from_middle)) * gain;
    return sigmas >= WS_DROPOUT_SIGMA ? sigmas : NAN;
}

/* To the nearest integer, ties to even, for |x| < 2^22, in instructions that every vector unit has. */
WS_SHARED int32_t ws_round(float x) {
#ifdef __CUDA_ARCH__
    return __float2int_rn(x);
#else
    const float shift = 12582912.0f;
    return (int32_t)((x + shift) - shift);
#endif
}

WS_SHARED int32_t ws_to_fixed(float sigmas) {
    const float limit = WS_FIXED_LIMIT;
    float x = ws_finite(sigmas) ? sigmas : 0;
    x = x > -limit ? x : -limit;
    return ws_round((x < limit ? x : limit) * WS_FIXED_ONE);
}

/* As ws_to_fixed, with room for the brightest burst. */
WS_SHARED int32_t ws_to_wide_fixed(float sigmas) {
    const float present = ws_finite(sigmas) ? sigmas : 0,
                above = present > -WS_CUT_LIMIT ? present : -WS_CUT_LIMIT;
    const float fixed = (above < WS_CUT_LIMIT ? above : WS_CUT_LIMIT) * WS_FIXED_ONE;
    return (int32_t)(fixed + copysignf(0.5f, fixed));
}

WS_SHARED int64_t ws_track_origin(double start, double dm, double delay) {
    return (int64_t)ceil(2 * (start + dm * delay) - 1);
}

WS_SHARED float ws_level_gain(int level) {
    return (level & 1 ? 0.70710678f : 1.0f) * WS_BYTE_SIGMA / (float)(WS_FIXED_ONE << level / 2);
}

/* A sum of fixed-point samples as a byte of a ring. */
WS_SHARED uint8_t ws_to_byte(int32_t sum, float level_gain) {
    int32_t byte = ws_round((float)sum * level_gain) + WS_BYTE_ZERO;
    return (uint8_t)WS_CLAMP(byte, 0, 255);
}
