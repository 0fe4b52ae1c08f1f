/* The noise that signals are scaled to, measured on short cells spread over a stretch of the data. */
#pragma once
#include "pipeline/input.h"

typedef struct {
    float *sigmas; /* [channel]; 0 if it is dead, masked or absent */
    float *limits; /* [channel]: the most, in sigma, that its mean can rise */
    float *room;   /* as in ws_inject_job, or NULL */
} ws_levels;

/* Reads as reader 0, and leaves out the input's own injections. Free the levels even if this fails. */
bool ws_levels_measure(ws_levels *levels, const ws_input *input, int64_t first, int64_t count, ws_error *err);
void ws_levels_free(ws_levels *levels);
