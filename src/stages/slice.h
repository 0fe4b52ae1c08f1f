/* A range of time and of channels. */
#pragma once
#include "pipeline/stream.h"

ws_stream *ws_stream_slice(ws_stream *input, int64_t first, int64_t count, int first_channel, int nchan,
                           ws_error *err);

/* The stream that a series of slices was cut from, and where in that this one starts. Without
 * `first_channel`, it stops at a slice that leaves channels out. */
ws_stream *ws_unsliced(const ws_stream *stream, int64_t *first, int *first_channel);
