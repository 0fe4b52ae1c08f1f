/* A mask that changes with time, as rfifind's do. */
#pragma once
#include "pipeline/stream.h"

typedef struct {
    int nintervals;
    int64_t *edges;  /* [nintervals + 1]: rising samples of the stream, from 0 to its end */
    uint8_t *masked; /* [interval][channel] */
} ws_interval_mask;

extern const ws_stage ws_interval_mask_stage; /* settings: ws_interval_mask */

/* The interval that holds a sample. */
int ws_interval_at(const ws_interval_mask *mask, int64_t sample);

/* Applies the mask in `path` by frequency and MJD, so it suits any slice, averaging or channel order.
 * Channels that are masked throughout go into a plain mask. */
ws_stream *ws_stream_rfifind(ws_stream *input, const char *path, const ws_run *run, ws_error *err);
