/* Adds bursts and pulsars to a stream, at a stated S/N. docs/simulation.md defines them. */
#pragma once
#include "stages/inject_emitters.h"

#define WS_MAX_INJECTED 100000

typedef struct {
    const ws_sky_signal *signals;
    int count;
    uint64_t seed;
    bool quantise; /* keep the samples of a file or of simulated noise as they are stored */
    double dispersion_constant;
} ws_inject_options;

/* Reads no samples. NULL on failure. */
ws_stream *ws_stream_inject(ws_stream *input, const ws_inject_options *options, ws_error *err);

/* Fills one outcome for each signal. It reads a little of the input, to measure its noise. */
bool ws_inject_outcomes(const ws_stream *injection, const ws_run *run, ws_injected *outcomes, ws_error *err);
