/* The periodicity search: one candidate a source. */
#pragma once
#include "periodic/grid.h"
#include "periodic/sift.h"
#include "pipeline/stream.h"

#define WS_MOST_PERIODIC_SAMPLES (1L << 30)
#define WS_LEAST_PERIODIC_SAMPLES 64
#define WS_MOST_ACCELERATIONS 1000000
#define WS_MOST_LINES 50000 /* that are folded */

typedef struct {
    ws_periodic_sources sources; /* the brightest first */
    /* What was covered: */
    double from_s, to_s, min_dm, max_dm, min_period_s, max_period_s;
    double min_period_at_max_dm_s; /* longer, if the plan downsamples that far */
    double masked_share, redness;  /* as in ws_weights */
    int64_t bad_samples;
    bool too_sparse; /* the plan was made for other data */
    bool tried_accels, tried_jerks;
    int dms, groups;
    double trials;  /* of one DM at one acceleration and jerk */
    double chances; /* sums and boxcars that were tried */
    size_t device_bytes;
    double dedispersing_s, searching_s, rescoring_s, sifting_s;
} ws_periodic;

/* `stream` is as for ws_pulses_plan. Free with ws_periodic_free, which a failed call also allows. */
bool ws_find_periodic(ws_periodic *found, ws_stream *stream, const ws_periodic_options *options,
                      const ws_run *run, ws_error *err);
void ws_periodic_free(ws_periodic *found);
