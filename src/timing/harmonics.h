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

/* sum[k] = x[row][k] * ramps[row][k], summed over rows that are `stride` apart. It reads up to WS_ROW_PADDING
 * beyond a row. */
#define WS_ROW_PADDING 3
void ws_sum_rotated(ws_phasor *sum, const ws_phasor *x, const ws_phasor *ramps, int count, int nrows,
                    size_t stride);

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

/* The phase that the offsets in time add at a time, and the frequency; then the phase that one turn of sweep
 * adds at a sub-band's delay for a unit of DM. Each phase has a mean near 0 over the fold, so that it does
 * not move the pulse. */
double ws_offset_turns(const ws_fold *fold, const ws_offsets *offsets, double time_s);
double ws_offset_hz(const ws_fold *fold, const ws_offsets *offsets, double time_s);
double ws_sweep_basis(const ws_fold *fold, double delay_s);

static inline double ws_subint_middle_s(const ws_fold *fold, int subint) {
    return (fold->times_s[subint] + fold->times_s[subint + 1]) / 2;
}

/* The phase that the offsets add at the middle of a sub-integration. */
double ws_subint_turns(const ws_fold *fold, const ws_offsets *offsets, int subint);

double ws_sum_floats(const float *values, size_t count);

/* The height of a profile's peak, and its phase in `place`, by parabolic interpolation. */
float ws_find_peak(const float *values, int count, double *place);

/* The number of samples in a cell, which is one sub-band of one sub-integration. */
double ws_cell_weight(const ws_fold *fold, size_t cell);

/* WS_EVENED is what the sums would be if a cell's samples were spread evenly over its bins. */
typedef enum { WS_SUMS, WS_WEIGHTS, WS_EVENED } ws_fold_values;

/* Adds a cell's harmonics to `sum`, with dispersion and the offsets undone and then `turns` added. */
void ws_add_cell(const ws_fold *fold, ws_transform *transform, ws_fold_values values, size_t cell,
                 const ws_offsets *offsets, double turns, ws_phasor *sum);

/* Turns harmonics back into a profile of the original scale. */
void ws_to_profile(ws_transform *transform, const ws_phasor *harmonics, float *profile);
