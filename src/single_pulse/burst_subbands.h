/* A cut-out summed into a few sub-bands at one DM. Times are in its columns: column i runs from i to i + 1.
 */
#pragma once
#include "sinks/dynspec.h"

#define WS_BURST_SUBBANDS 32

/* Of rows, columns or sub-bands. */
typedef struct {
    int first, end;
} ws_indices;

typedef struct {
    float *values;    /* [column]: zero mean and unit variance off the burst; 0 where absent */
    float *gain;      /* [column]: what a signal of one sigma in every row adds to `values` */
    float *saturated; /* [column]: the share of samples at the digitiser's highest code, beyond the noise's */
    float *clipped;   /* [column]: 1 where so many are that the value is only a lower limit */
    double weight;    /* the mean square of `gain` */
    ws_indices rows;
    int live_rows;
    double freq_mhz, sweep, lag; /* means over the live rows */
    double lag_variance;
} ws_subband;

typedef struct {
    const ws_dynspec *cut;
    double dm;
    int count;
    ws_subband band[WS_BURST_SUBBANDS];
    int quiet;      /* columns that hold only noise */
    double redness; /* how much noisier than white noise the profile is over a burst's width */
    float *memory;
    float *scratch; /* room for 3 * (WS_BURST_SUBBANDS + 2) series of columns + 1 */
} ws_burst_bands;

/* A measurement and one standard deviation. */
typedef struct {
    double value, error;
} ws_measure;

/* The sub-bands of `rows`, with noise measured outside `burst` and away from others of about that `width`.
 * `bands` is zeroed or in use. */
bool ws_subbands_sum(ws_burst_bands *bands, const ws_dynspec *cut, ws_indices rows, double dm,
                     ws_indices burst, double width, ws_error *err);
void ws_subbands_free(ws_burst_bands *bands);

/* Running totals over sub-bands, from which the S/N of any run of them follows. */
typedef struct {
    double signal[WS_BURST_SUBBANDS + 1], variance[WS_BURST_SUBBANDS + 1];
} ws_burst_spectrum_sums;

/* Adds the next sub-band's `columns`, less the signal `others` if that is not NULL. */
void ws_subbands_add(const ws_burst_bands *bands, int band, ws_indices columns, const float *others,
                     ws_burst_spectrum_sums *totals);

/* The sub-bands over which the signal stands out: all `count`, unless a part does clearly better. */
ws_indices ws_subbands_find_band(const ws_burst_spectrum_sums *totals, int count);

/* What is left in a column, in its sigma, once each row has lost that signal. */
static inline float ws_subband_residual(const ws_subband *band, int column, float signal) {
    const float residual = band->values[column] - band->gain[column] * signal;
    return band->clipped[column] > 0 && residual < 0 ? 0 : residual;
}

static inline double ws_subband_mhz(const ws_burst_bands *bands) {
    return bands->cut->row_width_mhz * (bands->band->rows.end - bands->band->rows.first);
}

/* A scatter measured from `count` values, if it is clearly above 1; otherwise 1. */
static inline double ws_clear_excess(double sigma, double count) {
    return count >= 8 && sigma > 1 + 3 / sqrt(2 * count) ? sigma : 1;
}
