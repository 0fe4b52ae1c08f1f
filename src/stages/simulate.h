/* A source of white Gaussian noise, stored as a telescope would store it. */
#pragma once
#include "backend/backend.h"
#include "pipeline/stream.h"

extern const ws_stage ws_noise_stage;

/* Copies the header, whose `nbits` is 1, 2, 4, 8, 16 or 32. Its channels are `foff_mhz` apart from
 * `fch1_mhz`. */
ws_stream *ws_stream_noise(const ws_header *header, double fch1_mhz, double foff_mhz, uint64_t seed,
                           ws_error *err);

ws_sample_format ws_noise_format(const ws_stream *noise);

/* For spectra [first, first + count). */
ws_noise_job ws_noise_job_for(const ws_stream *noise, int64_t first, int64_t count, uint8_t *bytes);
