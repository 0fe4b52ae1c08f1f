/* A cut-out summed into a few sub-bands at one DM. Times are in its columns: column i runs from i to i + 1.
 */
#pragma once
#include "sinks/dynspec.h"

#define WS_MAX_BURST_SUBBANDS 128

/* Of rows, columns or sub-bands. */
typedef struct {
    int first, end;
} ws_indices;

typedef struct {
    float *values; /* [column]: zero mean and unit variance off the burst; 0 where absent */
    float *gain;   /* [column]: what a signal of one sigma in every row adds to `values` */
    ws_indices rows;
    int live_rows;
    double freq_mhz, sweep, lag; /* means over the live rows */
    double lag_variance;
} ws_subband;

typedef struct {
    const ws_dynspec *cut;
    double dm;
    int count;
    ws_subband band[WS_MAX_BURST_SUBBANDS];
    float *memory;
} ws_burst_bands;

/* Up to `count` sub-bands of `rows`, with noise measured outside `burst`. `bands` is zeroed or in use. */
bool ws_subbands_sum(ws_burst_bands *bands, const ws_dynspec *cut, ws_indices rows, int count, double dm,
                     ws_indices burst, ws_error *err);
void ws_subbands_free(ws_burst_bands *bands);

/* The rows over which the signal in `columns` stands out: all of them, unless a part does clearly better. */
ws_indices ws_subbands_find_band(const ws_burst_bands *bands, ws_indices columns);

/* The mean signal of a row in a column, in its sigma, and in `weight` the inverse of that mean's variance. */
double ws_subbands_mean(const ws_burst_bands *bands, int column, double *weight);
