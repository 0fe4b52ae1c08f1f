/* The noise that signals are scaled to, measured on short cells spread over a stretch of the data. */
#pragma once
#include "pipeline/stage.h"

#define WS_LEVEL_CELL 64 /* spectra: short enough to leave out slow drifts, as the search does */

typedef struct {
    float *sigmas; /* [channel]; 0 if it is dead, masked or absent */
    float *limits; /* [channel]: the most, in sigma, that its mean can rise */
    float *room;   /* as in ws_inject_job, or NULL */
} ws_levels;

/* `cell` has room for one, in the input's encoding. Free the levels even if this fails. */
bool ws_levels_measure(ws_levels *levels, ws_cursor *input, ws_block *cell, ws_range range, ws_error *err);
void ws_levels_free(ws_levels *levels);
