/* Incoherent dedispersion. Read, it gives exact direct sums; a search fuses it with its own fast ones. */
#pragma once
#include "dedisperse/plan.h"
#include "pipeline/stream.h"

extern const ws_stage ws_dedisperse_stage; /* settings: ws_plan */

/* A stream with one "channel" a trial, in the plan's order, as long as its input and at its resolution.
 * Sample t sums each channel at t plus its delay from ref_freq_mhz, in whole samples. Where a sweep runs off
 * the data, the sum is of the channels that exist. With one trial it is a time series, and header.dm is set.
 * The plan is copied. */
ws_stream *ws_stream_dedisperse(ws_stream *input, const ws_plan *plan, ws_error *err);
