/* How much of what moves in a window travels down the band, as a pulsar does and a receiver does not. */
#pragma once
#include "rfi/bands.h"

/* Raises sigmas[scale], as in ws_trend_noise, to the most that travelling signals could give one spectrum's
 * amplitude. `runs` is [band][run], in units of its noise; `scratch` is half as large. */
void ws_allow_for_travel(const ws_bands *bands, const float *runs, float *scratch, float *sigmas,
                         int nscales);
