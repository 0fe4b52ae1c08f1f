/* Which DMs to try, and at what time resolution, so that no pulse loses more than a stated share of S/N. */
#pragma once
#include "core/error.h"
#include "dedisperse/loss.h"

#define WS_MAX_TRIALS 500000
#define WS_MAX_SEGMENTS 48
#define WS_MAX_DM 1e6
#define WS_LEAST_LOSS 0.02
#define WS_MOST_LOSS 0.5
#define WS_DEFAULT_LOSS 0.08

/* Trials that share a time resolution. */
typedef struct {
    int first, count; /* within the plan's dms */
    int level;        /* samples are averaged 2^level at a time */
    int phases;       /* partial sums are kept at 1, 2 or 4 offsets within a bin */
} ws_plan_segment;

typedef struct {
    ws_plan_options options;
    bool listed; /* the DMs were given, not planned: only they are measured */
    int ntrials;
    double *dms; /* ascending if planned, otherwise as given */
    int nsegments;
    ws_plan_segment segments[WS_MAX_SEGMENTS];
} ws_plan;

/* `name` is what the message calls it. */
bool ws_check_dm(const char *name, double dm, ws_error *err);
bool ws_check_constant(double dispersion_constant, ws_error *err);

/* A time series gets one trial, at its own DM. Free with ws_plan_free, which a failed call also allows. */
bool ws_plan_make(ws_plan *plan, const ws_header *header, const ws_plan_options *options, ws_error *err);
/* Exactly these DMs, at full resolution. */
bool ws_plan_list(ws_plan *plan, const double *dms, int count, double dispersion_constant, ws_error *err);
bool ws_plan_copy(ws_plan *plan, const ws_plan *from, ws_error *err);
void ws_plan_free(ws_plan *plan);
