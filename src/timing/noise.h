/* A fold's noise, from how its sub-integrations differ from the mean profile, and the matched filter in that
 * noise. One profile has too few bins to show red noise at the pulse's own width. */
#pragma once
#include "timing/cells.h"
#include "timing/spectrum.h"

typedef struct {
    ws_cells sums, weights;
    ws_noise_spectrum spectrum;
    float *variances; /* [harmonic]: the spectrum's values */
    float *filter;    /* [bin]: the fitted pulse, with each harmonic over its variance */
} ws_fold_noise;

/* The noise is white until it is measured. False if out of memory. Close it even then. */
bool ws_fold_noise_open(ws_fold_noise *noise, const ws_fold *fold);
void ws_fold_noise_close(ws_fold_noise *noise);

/* Measures the noise beside the fit's pulse, and sets the fit's S/N and standard deviations. False if out of
 * memory. */
bool ws_fold_noise_measure(ws_fold_noise *noise, ws_fold_fit *fit);
