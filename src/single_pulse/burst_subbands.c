#include "single_pulse/burst_subbands.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/cloned.h"
#include "core/robust.h"

#define NARROWING_GAIN 14 /* in S/N squared: more than chance gives a broad burst */
#define WING_SNR 4
#define BUSY_SNR 4
#define LEAST_QUIET 16 /* columns */

WS_CLONED static void add_rows(ws_subband *band, const ws_dynspec *cut, double dm) {
    for (int r = band->rows.first; r < band->rows.end; r++) {
        const ws_dynspec_row *row = &cut->row[r];
        double delay = row->lag + (dm - cut->dm) * row->sweep, lag = delay - round(delay);
        if (row->absent_share == 1 || !(fabs(delay) < cut->columns)) continue;
        ws_dynspec_add_row(cut, r, (int64_t)round(delay), cut->columns, band->values, band->gain);
        const int shift = (int)round(delay);
        const uint8_t *saturated = cut->saturated ? cut->saturated + (size_t)r * cut->columns : NULL;
        const int first = WS_MAX(-shift, 0), end = saturated ? WS_MIN(cut->columns - shift, cut->columns) : 0;
#pragma omp simd
        for (int i = first; i < end; i++)
            band->saturated[i] += saturated[i + shift];
        band->live_rows++;
        band->freq_mhz += row->freq_mhz;
        band->sweep += row->sweep;
        band->lag += lag;
        band->lag_variance += lag * lag;
    }
    if (band->live_rows == 0) return;
    band->freq_mhz /= band->live_rows;
    band->sweep /= band->live_rows;
    band->lag /= band->live_rows;
    band->lag_variance = fmax(0, band->lag_variance / band->live_rows - band->lag * band->lag);
}

/* `busy` is NAN where there is more than noise, and otherwise 0. False if there is no noise to go by. */
static bool normalise(ws_subband *band, int columns, const float *busy, float *scratch) {
    double sum = 0, count = 0;
    for (int i = 0; i < columns; i++)
        scratch[i] = band->gain[i] > 0 ? band->values[i] + busy[i] : NAN;
    const ws_robust noise = ws_robust_moments(scratch, columns);
    if (noise.count < LEAST_QUIET || noise.sigma == 0) return false;
    for (int i = 0; i < columns; i++) {
        band->values[i] = band->gain[i] > 0 ? (float)((band->values[i] - noise.mean) / noise.sigma) : 0;
        band->gain[i] /= (float)noise.sigma;
        sum += band->gain[i] * band->gain[i], count += band->gain[i] > 0;
    }
    band->weight = sum / count;
    return true;
}

/* The S/N of sub-bands [first, end) in boxcars that start at each column; NAN where one is `busy`. */
static void smooth(const ws_burst_bands *bands, int first, int end, int width, const float *busy,
                   float *snr) {
    const int columns = bands->cut->columns;
    float *sums = snr + columns, *weights = sums + columns;
    memset(sums, 0, sizeof(float) * 2 * columns);
    for (const ws_subband *band = bands->band + first; band < bands->band + end; band++)
        for (int i = 0; i < columns; i++)
            sums[i] += band->gain[i] * band->values[i], weights[i] += band->gain[i] * band->gain[i];
    double sum = 0, weight = 0;
    for (int i = columns - 1, free = 0; i >= 0; i--) {
        const bool inside = i + width < columns;
        sum += sums[i] - (inside ? sums[i + width] : 0),
            weight += weights[i] - (inside ? weights[i + width] : 0);
        free = isnan(busy[i]) || weights[i] == 0 ? 0 : free + 1;
        snr[i] = free >= width ? (float)(sum / sqrt(weight)) : NAN;
    }
}

/* From two low quantiles, since bursts only add, and may fill much of the time. Reorders `values`. */
static ws_robust lower_moments(float *values, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (!isnan(values[i])) values[kept++] = values[i];
    if (kept == 0) return (ws_robust){0};
    const double low = ws_select(values, kept, kept / 10), high = ws_select(values, kept, 2 * kept / 5);
    return (ws_robust){high + 0.246 * (high - low), 0.973 * (high - low), kept};
}

static void mark_peaks(const ws_burst_bands *bands, ws_indices subbands, int width, float *busy, float *snr) {
    const int columns = bands->cut->columns;
    smooth(bands, subbands.first, subbands.end, width, busy, snr);
    const ws_robust noise = lower_moments(memcpy(snr + columns, snr, sizeof(float) * columns), columns);
    const double limit =
        noise.mean + BUSY_SNR * ws_clear_excess(noise.sigma, (double)noise.count / (2.0 * width));
    for (int i = 0; i < columns; i++)
        for (int j = WS_MAX(i - width / 2, 0); snr[i] > limit && j < WS_MIN(i + 2 * width, columns); j++)
            busy[j] = NAN;
}

/* A repeater's other bursts are too faint in one cell to be clipped, and together would raise the baseline.
 */
static void mark_other_bursts(const ws_burst_bands *bands, int width, float *busy, float *scratch) {
    static const int widths[] = {1, 1, 3};
    const int count = bands->count;
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++)
        mark_peaks(bands, (ws_indices){0, count}, widths[i] * width, busy, scratch);
    for (int part = 0; count >= 4 && part < 4; part++)
        mark_peaks(bands, (ws_indices){part * count / 4, (part + 1) * count / 4}, width, busy, scratch);
}

/* On entry `saturated` is a share of the samples. With few bits, noise reaches the highest code too. */
static void mark_clipped(ws_subband *band, const ws_dynspec *cut, const float *busy) {
    double usual = 0, count = 0;
    for (int i = 0; i < cut->columns; i++)
        if (band->gain[i] > 0 && !isnan(busy[i])) usual += band->saturated[i], count++;
    usual /= count;
    const double limit = 0.02 + sqrt(usual) * (1 + 4 / sqrt(band->live_rows * cut->bin));
    for (int i = 0; i < cut->columns; i++) {
        if (!(band->gain[i] > 0)) continue;
        band->clipped[i] = band->saturated[i] > limit;
        band->saturated[i] -= (float)usual;
    }
}

/* A slope across the whole cut-out would pass for red noise at the burst. */
static void remove_slope(ws_subband *band, int columns, const float *busy) {
    double count = 0, sum = 0, squares = 0, level = 0, product = 0;
    for (int i = 0; i < columns; i++) {
        if (isnan(busy[i]) || !(band->gain[i] > 0) || fabsf(band->values[i]) > BUSY_SNR) continue;
        count++, sum += i, squares += (double)i * i, level += band->values[i],
            product += (double)i * band->values[i];
    }
    if (count < 8 * LEAST_QUIET) return;
    const double middle = sum / count, slope = (product - middle * level) / (squares - middle * sum);
    for (int i = 0; i < columns; i++)
        band->values[i] -= band->gain[i] > 0 ? (float)(slope * (i - middle)) : 0;
}

static void measure_noise(ws_burst_bands *bands, int width, float *busy, float *scratch) {
    const int columns = bands->cut->columns;
    mark_other_bursts(bands, width, busy, scratch);
    for (ws_subband *band = bands->band; band < bands->band + bands->count; band++) {
        remove_slope(band, columns, busy);
        normalise(band, columns, busy, scratch);
        mark_clipped(band, bands->cut, busy);
    }
    smooth(bands, 0, bands->count, width, busy, scratch);
    const ws_robust noise = ws_robust_moments(scratch, columns);
    bands->redness = ws_clear_excess(noise.sigma, 1.5 * (double)noise.count / width);
    bands->quiet = (int)WS_MAX(noise.count, LEAST_QUIET);
}

/* In a short recording, the burst's margins must serve as noise too. */
static ws_indices leave_noise(const ws_dynspec *cut, ws_indices rows, ws_indices burst) {
    const float *values = ws_dynspec_values(cut, rows.first);
    for (int r = rows.first, best = r; r < rows.end; r++)
        if (cut->row[r].absent_share < cut->row[best].absent_share) values = ws_dynspec_values(cut, best = r);
    int outside = 0, inside = 0;
    for (int i = 0; i < cut->columns; i++)
        *(i >= burst.first && i < burst.end ? &inside : &outside) += !isnan(values[i]);
    while (outside < WS_MIN(inside, 3 * LEAST_QUIET) && burst.end - burst.first > 2) {
        const int freed = !isnan(values[burst.first++]) + !isnan(values[--burst.end]);
        outside += freed, inside -= freed;
    }
    return burst;
}

bool ws_subbands_sum(ws_burst_bands *bands, const ws_dynspec *cut, ws_indices rows, double dm,
                     ws_indices burst, double width, ws_error *err) {
    const int nrows = rows.end - rows.first, count = WS_MIN(WS_BURST_SUBBANDS, nrows);
    const size_t columns = (size_t)cut->columns, own_floats = 4 * (size_t)count * columns;
    ws_subbands_free(bands);
    *bands = (ws_burst_bands){.cut = cut, .dm = dm};
    bands->memory = calloc(own_floats + (size_t)3 * (WS_BURST_SUBBANDS + 2) * (columns + 1), sizeof(float));
    if (!bands->memory) return ws_fail_memory(err);
    float *busy = bands->scratch = bands->memory + own_floats;
    burst = leave_noise(cut, rows, burst);
    for (int i = burst.first; i < burst.end; i++)
        busy[i] = NAN;
    for (int b = 0; b < count; b++) {
        float *own = bands->memory + 4 * (size_t)b * columns;
        ws_subband band = {own, own + columns, own + 2 * columns, own + 3 * columns,
                           .rows = {rows.first + b * nrows / count, rows.first + (b + 1) * nrows / count}};
        add_rows(&band, cut, dm);
        for (size_t i = 0; i < columns; i++) { /* so far `gain` counts the rows in each sum */
            band.saturated[i] =
                band.gain[i] > 0 ? fminf(band.saturated[i] / (UINT8_MAX * band.gain[i]), 1) : 0;
            band.gain[i] = sqrtf(band.gain[i]);
            band.values[i] /= band.gain[i];
        }
        if (normalise(&band, cut->columns, busy, busy + columns)) bands->band[bands->count++] = band;
    }
    if (bands->count == 0)
        return ws_fail(err, "there is too little data around the burst to measure the noise");
    measure_noise(bands, (int)WS_CLAMP(round(width), 1, cut->columns), busy, busy + columns);
    return true;
}

void ws_subbands_free(ws_burst_bands *bands) {
    free(bands->memory);
    bands->memory = NULL;
}

static double snr_of(const ws_burst_spectrum_sums *totals, int first, int end) {
    double variance = totals->variance[end] - totals->variance[first];
    return variance > 0 ? (totals->signal[end] - totals->signal[first]) / sqrt(variance) : 0;
}

/* A bright burst's faint wings lower the S/N of a plain sum, but they are part of its band. */
static ws_indices add_wings(const ws_burst_spectrum_sums *totals, int count, ws_indices band) {
    for (int first = band.first - 1; first >= 0; first--)
        if (snr_of(totals, first, band.first) > WING_SNR) band.first = first;
    for (int end = band.end + 1; end <= count; end++)
        if (snr_of(totals, band.end, end) > WING_SNR) band.end = end;
    return band;
}

void ws_subbands_add(const ws_burst_bands *bands, int b, ws_indices columns, const float *others,
                     ws_burst_spectrum_sums *totals) {
    const ws_subband *band = bands->band + b;
    totals->signal[b + 1] = totals->signal[b];
    totals->variance[b + 1] = totals->variance[b];
    for (int i = columns.first; i < columns.end; i++) {
        totals->signal[b + 1] += band->gain[i] * ws_subband_residual(band, i, others ? others[i] : 0);
        totals->variance[b + 1] += band->gain[i] * band->gain[i];
    }
}

ws_indices ws_subbands_find_band(const ws_burst_spectrum_sums *totals, int count) {
    ws_indices best = {0, count};
    double highest = hypot(snr_of(totals, 0, count), sqrt(NARROWING_GAIN));
    for (int first = 0; first < count; first++)
        for (int end = first + 1; end <= count; end++)
            if (snr_of(totals, first, end) > highest) {
                highest = snr_of(totals, first, end);
                best = (ws_indices){first, end};
            }
    return add_wings(totals, count, best);
}
