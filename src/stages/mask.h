/* Masks that the user gives. */
#pragma once
#include "pipeline/stream.h"

/* `masked` is [channel], non-zero where a channel is to be absent throughout. */
ws_stream *ws_stream_mask(ws_stream *input, const uint8_t *masked, ws_error *err);

/* The stream before any such masks that end it. */
const ws_stream *ws_unmasked(const ws_stream *stream);

/* Applies the rfifind mask in `path` by frequency and MJD, so it suits any slice, averaging or channel order.
 */
ws_stream *ws_stream_rfifind(ws_stream *input, const char *path, const ws_run *run, ws_error *err);
