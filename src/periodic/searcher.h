/* Searches the series of one resolution, a batch at a time, by either method. */
#pragma once
#include "periodic/ffa.h"
#include "periodic/harmonics.h"
#include "periodic/series.h"

typedef struct {
    const ws_periodic_options *options;
    ws_grid grid;
    ws_spectrum spectrum; /* has the batch's size */
    ws_harmonics harmonics;
    ws_ffa *ffa;
    void *device_memory;
    size_t device_bytes;
    double chances;                    /* independent trials in one series at one acceleration */
    double min_period_s, max_period_s; /* that are covered */
} ws_searcher;

/* Takes up to `memory` bytes, or more if one series needs it. Lines whose chance in noise is above `log_p`
 * may be dropped. Close it even if this fails. */
bool ws_searcher_open(ws_searcher *searcher, const ws_periodic_options *options, const ws_grid *grid,
                      double log_p, int nseries, size_t memory, const ws_run *run, ws_error *err);
void ws_searcher_close(ws_searcher *searcher);

/* Searches trials [first, first + count) at a segment's accelerations, and appends their lines. Segments must
 * come in order. */
bool ws_searcher_run(ws_searcher *searcher, const ws_series *series, int first, int count, int segment,
                     ws_lines *lines, ws_error *err);
