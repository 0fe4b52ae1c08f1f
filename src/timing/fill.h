/* How evenly a fold's pulse fills the band and the time, which tells a pulsar from most interference. */
#pragma once
#include "timing/noise.h"

/* 1 if the pulse is equally strong in all sub-bands, or sub-integrations, that have data, and m / n if it is
 * in m of n. NAN if there is only one, or nothing rises above the noise. */
typedef struct {
    double band, time;
    double sweep_cost; /* by how much a pulse in only part of the band widens the DM's error */
} ws_fold_fill;

/* For the fit that the noise was last measured at. False if out of memory. */
bool ws_fold_measure_fill(ws_fold_noise *noise, const ws_fold_fit *fit, ws_fold_fill *fill);
