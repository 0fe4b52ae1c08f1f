/* The Gaussian pulse that best matches a Fourier fold. Its harmonics add in phase, so a narrow pulse has more
 * significance than in a sum of their powers. */
#pragma once
#include "periodic/fourier_fold.h"
#include "periodic/scope.h"

/* How far one harmonic can be relied on. A list of them has one for each of a fold's unaliased harmonics. */
typedef struct {
    float weight; /* from 0 to 1 */
    float leak;   /* the amplitude that another source may have added, in step with the pulse */
} ws_trust;

typedef struct {
    int step;         /* its frequency is this many times the fold's */
    ws_motion motion; /* of the fold's fundamental */
    double phase;     /* of its peak, in its own turns */
    double duty;      /* its FWHM */
    double snr;
    double harmonic; /* the root-mean-square number of those that count */
} ws_pulse;

/* The amplitudes of such a pulse's harmonics, from the first. Returns how many matter, up to `most`. */
int ws_pulse_template(double duty, int most, float *amplitudes);

/* The best on a grid, at the fold's frequency or a multiple; `trust` may be NULL. Then the best near that,
 * in acceleration and jerk too if `scope` is given and has them. */
ws_pulse ws_pulse_find(const ws_fourier_fold *fold, const ws_trust *trust);
void ws_pulse_polish(ws_pulse *pulse, const ws_fourier_fold *fold, const ws_trust *trust,
                     const ws_scope *scope);

/* The first `count` harmonics of a pulse with that step and motion. */
void ws_pulse_harmonics_in(const ws_fourier_fold *fold, const ws_pulse *pulse, int count,
                           float complex *values);

/* The S/N that the changes in a pulse's strength have at other frequencies; 0 unless it is clear. A train of
 * N pulses has about its own S/N over sqrt(N), times their modulation index, and a lone burst has all of it.
 */
double ws_pulse_flicker(const ws_pulse *pulse, const ws_fourier_fold *fold, const ws_trust *trust);

/* For a fold of `step` turns of a pulsar with about that motion: the significance, in sigma, with which one
 * of those turns differs from the others. That allows for flicker. */
double ws_pulse_inequality(const ws_fourier_fold *fold, const ws_trust *trust, int step, ws_motion motion);

/* The n for which the pulse most clearly recurs at every nth of its period; or 1. */
int ws_pulse_recurrence(const ws_pulse *pulse, const ws_fourier_fold *fold, const ws_trust *trust);
