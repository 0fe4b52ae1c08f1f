/* Scales for storing a stream in few bits. */
#pragma once
#include "pipeline/stream.h"

/* Each channel's mean, and the levels per unit that suit its noise, from stretches spread over the stream. */
bool ws_choose_levels(const ws_stream *stream, int nproducts, const ws_run *run, int nbits, float *centre,
                      float *gain, ws_error *err);
