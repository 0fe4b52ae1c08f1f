/* Sinks that pull a whole stream, in blocks, with progress. */
#pragma once
#include "stages/stream.h"

/* Fills dst[nsamp][nchan]. */
bool ws_stream_read_all(const ws_stream *stream, const ws_run *run, float *dst, ws_error *err);

typedef struct {
    int nbits; /* of a filterbank; 0 keeps the stream's */
} ws_save_options;

/* Writes .fil, .tim or .npy, by the path's extension: whole or not at all, and never over an input. */
bool ws_stream_save(const ws_stream *stream, const char *path, const ws_save_options *options,
                    const ws_run *run, ws_error *err);
