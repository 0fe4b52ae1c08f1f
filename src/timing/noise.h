/* A fold's off-pulse noise, from the power spectrum of its sub-integrations' residuals about the mean
 * profile. That measures red noise at the pulse's own width, which one profile has too few bins to show. */
#pragma once
#include "timing/harmonics.h"

typedef struct {
    const ws_fold *fold;
    int nharm;
    float *sums, *weights; /* [bin] */
    double *power;         /* [harmonic]: of the residuals */
    double *share;         /* [harmonic]: of white noise's power that survives removing the pulse */
    double weight;         /* the samples whose noise they hold */
    double repeats;        /* how many independent profiles that is */
    double shifts;         /* power of the residuals along the pulse's slope, which has unit norm */
    double white;          /* variance of one sample */
} ws_fold_noise;

/* At the fit's offsets, given its pulse. False if out of memory. Free it even then. */
bool ws_fold_noise_measure(ws_fold_noise *noise, const ws_fold *fold, const ws_fold_fit *fit);
void ws_fold_noise_free(ws_fold_noise *noise);

/* Standard deviation of the filter for a pulse of that width, over that for white noise of unit variance. */
double ws_fold_noise_at(const ws_fold_noise *noise, double duty);

/* Sets the fit's S/N and standard deviations, allowing for bins that hold unequal numbers of samples. */
void ws_fold_noise_apply(const ws_fold_noise *noise, ws_fold_fit *fit);
