/* Cuts events out and fits them, many at once, and remembers the results. So a search can measure what it
 * will want while a GPU still holds the samples, and no result depends on whether it did. */
#pragma once
#include "single_pulse/fit.h"
#include "single_pulse/history.h"
#include "single_pulse/known.h"

/* Of the cut-outs that are made at a time. More of them share more of their reading. */
#define WS_LEAST_BATCH_BYTES ((size_t)3 << 20)
#define WS_MOST_BATCH_BYTES ((size_t)48 << 20)
#define WS_MOST_BATCH 512

typedef struct {
    ws_cutout_source source;
    const ws_history *history;
    ws_fit_options fit;
    size_t most_bytes; /* in a batch */
    bool held_only;    /* what would have to be read again is taken to hold nothing */
    double cutting_s, fitting_s;
    ws_pool *pool;
    WS_LIST(char) memory;
    void *index;                 /* a search tree of... */
    struct ws_remembered *first; /* ...this list */
} ws_measurer;

typedef struct {
    ws_event event;
    float widest;               /* as in ws_fit_pulses */
    const ws_pulse_list *found; /* out; it lasts until it is forgotten */
} ws_measurement;

/* Events that are in order of time share their reading. */
bool ws_measure(ws_measurer *measurer, ws_measurement *jobs, size_t count, ws_known *known, ws_error *err);

/* Drops the results for events before `time`. */
void ws_measurer_forget(ws_measurer *measurer, double time);
void ws_measurer_close(ws_measurer *measurer);
