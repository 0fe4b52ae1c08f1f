/* A cleaned stream's weights, found once for each window and remembered. Samples are numbered as in the
 * stream beneath the weights. */
#pragma once
#include "core/list.h"
#include "pipeline/block.h"
#include "pipeline/stream.h"

typedef WS_LIST(ws_weights *) ws_known_weights; /* the oldest first */

/* The stream's own samples. */
ws_range ws_weighted_range(const ws_stream *stream);

/* NULL if the window that owns the sample is not known. */
const ws_weights *ws_weights_at(const ws_known_weights *known, int64_t sample);

/* Makes those of a range known. */
bool ws_weights_find(ws_known_weights *known, const ws_stream *stream, ws_range range, const ws_run *run,
                     ws_error *err);

/* Forgets all but the latest `kept`. */
void ws_weights_forget(ws_known_weights *known, size_t kept);

/* For another process of this program. Returns the size, and only that if `bytes` is NULL. */
size_t ws_weights_dump(const ws_weights *weights, char *bytes);
bool ws_weights_load(ws_known_weights *known, const char *bytes, ws_error *err);
