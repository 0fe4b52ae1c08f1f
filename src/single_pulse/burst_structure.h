/* The DM that makes a burst's profile sharpest (Hessels et al. 2019): it maximises the power of the profile's
 * time derivative, at the fluctuation frequencies that rise above the noise. */
#pragma once
#include "single_pulse/burst_subbands.h"

typedef struct {
    double value, error;
} ws_measure;

/* Tries DMs that change the sweep across the sub-bands by up to `reach` columns. Gives NAN if there is no
 * clear peak among them. */
bool ws_structure_dm(const ws_burst_bands *bands, ws_indices window, double reach, ws_measure *dm,
                     ws_error *err);
