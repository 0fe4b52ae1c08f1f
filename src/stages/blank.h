/* Blanks pulsars' pulses, each channel at its own delay, so that their changes are no longer noise to fainter
 * sources. A pulse is replaced by the channel's level about it: a plain gap would turn red noise into pulses.
 */
#pragma once
#include "pipeline/stream.h"

#define WS_GATE_TERMS 4

/* A range of a pulsar's phase, which is the sum of terms[i] * (t - middle_s)^i turns at the reference
 * frequency. */
typedef struct {
    double middle_s, terms[WS_GATE_TERMS];
    double dm;
    double from, width; /* in turns; the second is below 1 */
} ws_gate;

/* Levels are found within each block, which is a window of the normalisation that follows. */
ws_stream *ws_stream_blank(ws_stream *input, const ws_gate *gates, int count, ws_error *err);
