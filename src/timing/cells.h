/* A fold's cells as harmonics, dedispersed, so that they can be summed at any offsets. */
#pragma once
#include "timing/harmonics.h"

#define WS_SWEEPS_AT_ONCE 5

typedef struct {
    const ws_fold *fold;
    int nharm;
    ws_phasor *harmonics;  /* [subint][band][harmonic] */
    ws_phasor *sum, *ramp; /* [harmonic]: scratch */
    ws_phasor *band_ramps; /* [sum][band][harmonic]: scratch */
    ws_transform transform;
} ws_cells;

/* False if out of memory. Close them even then. */
bool ws_cells_open(ws_cells *cells, const ws_fold *fold, ws_fold_values values);
void ws_cells_close(ws_cells *cells);

typedef enum { WS_WHOLE, WS_BY_SUBINT, WS_BY_BAND } ws_fold_rows_by;

static inline int ws_fold_count_rows(const ws_fold *fold, ws_fold_rows_by by) {
    return by == WS_BY_SUBINT ? fold->nsubint : by == WS_BY_BAND ? fold->nband : 1;
}

static inline size_t ws_fold_row_of(const ws_fold *fold, ws_fold_rows_by by, size_t cell) {
    return by == WS_BY_SUBINT ? cell / fold->nband : by == WS_BY_BAND ? cell % fold->nband : 0;
}

/* The first `count` harmonics summed over the band, with a sweep undone. */
typedef struct {
    double sweep;
    int count;
    ws_phasor *subints; /* out, [subint][nharm] */
} ws_sweep_sum;

/* Reading the cells takes most of the time, so up to WS_SWEEPS_AT_ONCE sums share it. */
void ws_cells_sum_bands(ws_cells *cells, const ws_sweep_sum *sums, int nsums);

/* Sums the cells into profiles, [row][bin], with the offsets undone. False if out of memory. */
bool ws_cells_align(ws_cells *cells, ws_fold_rows_by by, const ws_offsets *offsets, float *rows);

/* Subtracts each sub-band's mean profile at those offsets, and so any steady source there. */
void ws_cells_subtract(ws_cells *sums, const ws_cells *weights, const ws_offsets *offsets);
