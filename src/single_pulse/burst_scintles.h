/* The scintillation bandwidth: the half width of the Lorentzian that is the autocorrelation of a burst's
 * spectrum. It is fitted to the spectrum's periodogram, whose points are nearly independent as lags are not,
 * by the debiased Whittle likelihood (Sykulski et al. 2019, Biometrika 106, 251). */
#pragma once
#include "single_pulse/burst_model.h"

/* Of the burst's own components over `subbands`. Both are NAN unless deep scintles are clearly resolved. */
bool ws_burst_scintles(const ws_burst_data *data, const ws_burst_model *model, ws_indices subbands,
                       ws_measure *bandwidth_mhz, double *freq_mhz, ws_error *err);
