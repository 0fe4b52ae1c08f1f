/* Masks channels, and stretches of them, whose statistics stand out from the rest of the band. */
#pragma once
#include "pipeline/stream.h"

/* `threshold` is in robust sigma. */
ws_stream *ws_stream_mask_outliers(ws_stream *input, double threshold, ws_error *err);
