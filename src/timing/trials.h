/* A fold's matched-filter S/N at trial offsets, for a Gaussian pulse in white noise and equally filled bins.
 */
#pragma once
#include "timing/harmonics.h"

typedef struct {
    const ws_fold *fold;
    int nharm;
    ws_phasor *cells;   /* [subint][band][harmonic] */
    ws_phasor *subints; /* [subint][harmonic], summed at `sweep`, up to harmonic `summed` */
    double sweep;
    int summed;
    ws_phasor *rotated, *steps; /* [subint][harmonic] */
    ws_phasor *ramp, *total;    /* [harmonic] */
    float *filter;              /* [harmonic]: scaled to give S/N */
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
 * [sweep][fdot][freq]. False if out of memory. */
bool ws_trials_scan(ws_trials *trials, const ws_trial_grid *grid, ws_fold_fit *best, float *snrs);
