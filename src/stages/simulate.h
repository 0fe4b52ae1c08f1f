/* A source of white Gaussian noise, stored as a telescope would store it. */
#pragma once
#include "pipeline/stream.h"

/* Copies the header, whose `nbits` is 1, 2, 4, 8, 16 or 32. Its channels are `foff_mhz` apart from
 * `fch1_mhz`. */
ws_stream *ws_stream_noise(const ws_header *header, double fch1_mhz, double foff_mhz, uint64_t seed,
                           ws_error *err);
