/* A fold's profiles as Fourier harmonics, where the shift theorem rotates them by any fraction of a bin
 * without loss. */
#pragma once
#include <fftw3.h>

#include "timing/fold.h"

typedef struct {
    float re, im;
} ws_phasor;

static inline ws_phasor ws_times(ws_phasor a, ws_phasor b) {
    return (ws_phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* ramp[k] = exp(-2 pi i k turns), which makes a profile later by that many turns. */
void ws_ramp(double turns, int count, ws_phasor *ramp);

/* sum[k] += x[k] * ramp[k] */
void ws_add_rotated(ws_phasor *sum, const ws_phasor *x, const ws_phasor *ramp, int count);

/* Between a profile and its harmonics, unnormalised. The backward plan overwrites the harmonics. */
typedef struct {
    int nbin, nharm; /* harmonics count from the mean */
    float *profile;
    ws_phasor *harmonics;
    fftwf_plan forward, backward;
} ws_transform;

bool ws_transform_open(ws_transform *transform, int nbin); /* close it even if this fails */
void ws_transform_close(ws_transform *transform);

/* Harmonic k of a Gaussian pulse with that FWHM in turns, and no mean. */
double ws_pulse_harmonic(double duty, int k);

/* The harmonics of such a pulse that matter and that `nbin` bins hold, the mean included. */
int ws_pulse_harmonics(double duty, int nbin);

/* The sum of those harmonics, which is the matched filter, at `away` turns from its peak. */
double ws_pulse_at(double duty, int nbin, double away);

/* The phase that one turn of each offset adds at a time, or at a sub-band's delay for a unit of DM. Each has
 * a mean near 0 over the fold, so that it does not move the pulse. */
double ws_freq_basis(const ws_fold *fold, double time_s);
double ws_fdot_basis(const ws_fold *fold, double time_s);
double ws_sweep_basis(const ws_fold *fold, double delay_s);

static inline double ws_subint_middle_s(const ws_fold *fold, int subint) {
    return (fold->times_s[subint] + fold->times_s[subint + 1]) / 2;
}

double ws_sum_floats(const float *values, size_t count);

/* The number of samples in a cell, which is one sub-band of one sub-integration. */
double ws_cell_weight(const ws_fold *fold, size_t cell);

/* WS_EVENED is what the sums would be if a cell's samples were spread evenly over its bins. */
typedef enum { WS_SUMS, WS_WEIGHTS, WS_EVENED } ws_fold_values;

/* Adds a cell's harmonics to `sum`, with dispersion and the offsets undone and then `turns` added. */
void ws_add_cell(const ws_fold *fold, ws_transform *transform, ws_fold_values values, size_t cell,
                 const ws_offsets *offsets, double turns, ws_phasor *sum);

typedef enum { WS_WHOLE, WS_BY_SUBINT, WS_BY_BAND } ws_fold_rows_by;

static inline int ws_fold_count_rows(const ws_fold *fold, ws_fold_rows_by by) {
    return by == WS_BY_SUBINT ? fold->nsubint : by == WS_BY_BAND ? fold->nband : 1;
}

static inline size_t ws_fold_row_of(const ws_fold *fold, ws_fold_rows_by by, size_t cell) {
    return by == WS_BY_SUBINT ? cell / fold->nband : by == WS_BY_BAND ? cell % fold->nband : 0;
}

/* Sums the cells into [row][bin] with dispersion and the offsets undone. False if out of memory. */
bool ws_fold_align(const ws_fold *fold, ws_fold_values values, ws_fold_rows_by by, const ws_offsets *offsets,
                   float *rows);

/* Turns harmonics back into a profile of the original scale. */
void ws_to_profile(ws_transform *transform, const ws_phasor *harmonics, float *profile);
