/* The S/N of a fold at trial offsets, for a Gaussian pulse in noise that is white and evenly spread. */
#pragma once
#include "timing/harmonics.h"

typedef struct {
    const ws_fold *fold;
    int nharm;
    ws_phasor *cells;   /* [subint][band][harmonic] */
    ws_phasor *subints; /* [subint][harmonic], at the sweep and to the harmonic below */
    double sweep;
    int summed;
    ws_phasor *turned, *steps; /* [subint][harmonic] */
    ws_phasor *ramp, *total;   /* [harmonic] */
    float *filter;             /* [harmonic]: scaled to give S/N */
    double filter_duty;
} ws_trials;

bool ws_trials_open(ws_trials *trials, const ws_fold *fold); /* close them even if this fails */
void ws_trials_close(ws_trials *trials);

/* At the fit's offsets, phase and duty. */
double ws_trial_snr(ws_trials *trials, const ws_fold_fit *fit);

/* `count` values of each offset, about the centre. */
typedef struct {
    ws_offsets centre, step;
    int count[WS_OFFSETS];
    double duty;
} ws_trial_grid;

/* Sets `best` to the best trial at any phase, and `snrs`, unless NULL, to each one's S/N, as
 * [sweep][sag][drift]. False if out of memory. */
bool ws_trials_scan(ws_trials *trials, const ws_trial_grid *grid, ws_fold_fit *best, float *snrs);
