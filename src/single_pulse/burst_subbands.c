#include "single_pulse/burst_subbands.h"

#include <math.h>
#include <stdlib.h>

#include "core/robust.h"

#define NARROWING_GAIN 14 /* in S/N squared: more than chance gives a broad burst */
#define WING_SNR 4

static void add_rows(ws_subband *band, const ws_dynspec *cut, double dm) {
    for (int r = band->rows.first; r < band->rows.end; r++) {
        const ws_dynspec_row *row = &cut->row[r];
        double delay = row->lag + (dm - cut->dm) * row->sweep, lag = delay - round(delay);
        if (row->absent_share == 1 || !(fabs(delay) < cut->columns)) continue;
        ws_dynspec_add_row(cut, r, (int64_t)round(delay), cut->columns, band->values, band->gain);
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

/* On entry `gain` counts the rows in each sum. Returns false if there is no noise to go by. */
static bool normalise(ws_subband *band, int columns, ws_indices burst, float *scratch) {
    for (int i = 0; i < columns; i++) {
        band->gain[i] = sqrtf(band->gain[i]);
        band->values[i] /= band->gain[i];
        scratch[i] = i >= burst.first && i < burst.end ? NAN : band->values[i];
    }
    ws_robust noise = ws_robust_moments(scratch, columns);
    if (noise.count < 16 || noise.sigma == 0) return false;
    for (int i = 0; i < columns; i++) {
        band->values[i] = band->gain[i] > 0 ? (float)((band->values[i] - noise.mean) / noise.sigma) : 0;
        band->gain[i] /= (float)noise.sigma;
    }
    return true;
}

bool ws_subbands_sum(ws_burst_bands *bands, const ws_dynspec *cut, ws_indices rows, int count, double dm,
                     ws_indices burst, ws_error *err) {
    int nrows = rows.end - rows.first;
    if (count > nrows) count = nrows;
    size_t columns = (size_t)cut->columns;
    ws_subbands_free(bands);
    *bands = (ws_burst_bands){.cut = cut, .dm = dm};
    bands->memory = calloc((2 * (size_t)count + 1) * columns, sizeof(float));
    if (!bands->memory) return ws_fail_memory(err);
    for (int b = 0; b < count; b++) {
        float *own = bands->memory + (2 * (size_t)b + 1) * columns;
        ws_subband band = {own, own + columns,
                           .rows = {rows.first + b * nrows / count, rows.first + (b + 1) * nrows / count}};
        add_rows(&band, cut, dm);
        if (normalise(&band, cut->columns, burst, bands->memory)) bands->band[bands->count++] = band;
    }
    return bands->count > 0 || ws_fail(err, "there is too little data around the burst to measure the noise");
}

void ws_subbands_free(ws_burst_bands *bands) {
    free(bands->memory);
    bands->memory = NULL;
}

/* Running totals over sub-bands, from which the S/N of any run of them follows. */
typedef struct {
    double signal[WS_MAX_BURST_SUBBANDS + 1], variance[WS_MAX_BURST_SUBBANDS + 1];
} spectrum;

static double snr_of(const spectrum *totals, int first, int end) {
    double variance = totals->variance[end] - totals->variance[first];
    return variance > 0 ? (totals->signal[end] - totals->signal[first]) / sqrt(variance) : 0;
}

/* A bright burst's faint wings lower the S/N of a plain sum, but they are part of its band. */
static ws_indices add_wings(const spectrum *totals, int count, ws_indices band) {
    for (int first = band.first - 1; first >= 0; first--)
        if (snr_of(totals, first, band.first) > WING_SNR) band.first = first;
    for (int end = band.end + 1; end <= count; end++)
        if (snr_of(totals, band.end, end) > WING_SNR) band.end = end;
    return band;
}

ws_indices ws_subbands_find_band(const ws_burst_bands *bands, ws_indices columns) {
    spectrum totals = {0};
    for (int b = 0; b < bands->count; b++) {
        const ws_subband *band = &bands->band[b];
        totals.signal[b + 1] = totals.signal[b];
        totals.variance[b + 1] = totals.variance[b];
        for (int i = columns.first; i < columns.end; i++) {
            totals.signal[b + 1] += band->gain[i] * band->values[i];
            totals.variance[b + 1] += band->gain[i] * band->gain[i];
        }
    }
    ws_indices best = {0, bands->count};
    double highest = hypot(snr_of(&totals, 0, bands->count), sqrt(NARROWING_GAIN));
    for (int first = 0; first < bands->count; first++)
        for (int end = first + 1; end <= bands->count; end++)
            if (snr_of(&totals, first, end) > highest) {
                highest = snr_of(&totals, first, end);
                best = (ws_indices){first, end};
            }
    best = add_wings(&totals, bands->count, best);
    return (ws_indices){bands->band[best.first].rows.first, bands->band[best.end - 1].rows.end};
}

double ws_subbands_mean(const ws_burst_bands *bands, int column, double *weight) {
    double sum = 0;
    *weight = 0;
    for (const ws_subband *band = bands->band; band < bands->band + bands->count; band++) {
        sum += band->gain[column] * band->values[column];
        *weight += band->gain[column] * band->gain[column];
    }
    return *weight > 0 ? sum / *weight : NAN;
}
