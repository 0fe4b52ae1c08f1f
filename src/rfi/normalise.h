/* Brings each channel to zero mean and unit variance, window by window, and masks what holds no data. It
 * changes no stored sample: it gives each window the weights that later steps refine and kernels apply. */
#pragma once
#include "pipeline/stream.h"

#define WS_NOISE_WINDOW_S 1.5

/* Windows are at least `window_s` long, and longer if a sink looks for something slower. */
ws_stream *ws_stream_normalise(ws_stream *input, double window_s, ws_error *err);

/* The stream itself if it has weights, and otherwise normalised in the usual windows. */
ws_stream *ws_stream_weighted(ws_stream *stream, ws_error *err);

/* ws_stream_derive for a step that refines weights. */
ws_stream *ws_rfi_derive(const ws_stage *stage, ws_stream *input, size_t settings_bytes, ws_error *err);
