/* Incoherent dedispersion. Read, it gives exact sums; a search takes the plan and makes its own fast ones. */
#pragma once
#include "dedisperse/plan.h"
#include "pipeline/stream.h"

/* A stream with one "channel" a trial, in the plan's order, as long as its input and at its resolution.
 * Sample t sums each channel at t plus its delay from ref_freq_mhz, in whole samples. Where a sweep runs off
 * the data, the sum is of the channels that exist. With one trial it is a time series, and header.dm is set.
 * The plan is copied. */
ws_stream *ws_stream_dedisperse(ws_stream *input, const ws_plan *plan, ws_error *err);

/* What a search is to cover. */
typedef struct {
    ws_stream *spectra; /* before dedispersion */
    ws_plan plan;
    int64_t from, to; /* its samples at which results are wanted; the search still sees the rest */
} ws_trials;

/* Of a dedispersed stream or a time series, perhaps sliced in time. Free them even if this fails. */
bool ws_trials_of(ws_trials *trials, ws_stream *stream, ws_error *err);
void ws_trials_free(ws_trials *trials);
