/* A source of noise, perhaps with interference, stored as a telescope would store it. */
#pragma once
#include "backend/simulate_kernels.h"
#include "pipeline/stream.h"

/* Radiometer noise, which is proportional to the power in a channel. */
typedef struct {
    double averaged; /* independent powers in one value */
    const ws_sky_term *terms;
    int nterms;
} ws_receiver;

/* Copies the header, whose `nbits` is 1, 2, 4, 8, 16 or 32. Its channels are `foff_mhz` apart from
 * `fch1_mhz`. The noise is white and Gaussian if `receiver` is NULL; with one, `nbits` is 8 or 32. */
ws_stream *ws_stream_noise(const ws_header *header, double fch1_mhz, double foff_mhz, uint64_t seed,
                           const ws_receiver *receiver, ws_error *err);
