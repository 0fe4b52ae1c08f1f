/* Takes the dispersion delays out from between channels, and keeps the channels apart. */
#pragma once
#include "pipeline/stream.h"

/* Each channel is made earlier by the whole samples nearest to its delay after the reference frequency.
 * `constant_dm` is the dispersion constant times the DM. What would come from beyond the ends is absent. */
ws_stream *ws_stream_align(ws_stream *input, double constant_dm, ws_error *err);
