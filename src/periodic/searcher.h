/* Transforms and searches the series of one resolution, a batch at a time. */
#pragma once
#include "periodic/ffa.h"
#include "periodic/harmonics.h"
#include "periodic/series.h"

#define WS_MOST_BATCH 64

/* Weaker lines may be dropped. */
typedef struct {
    double log_p;   /* of a sum of powers */
    double ffa_snr; /* of a boxcar */
} ws_floors;

typedef struct {
    const ws_periodic_options *options;
    const ws_series *series;
    int level;
    ws_grid grid;
    ws_spectrum spectrum; /* has the batch's size */
    bool sums;            /* whether it has `harmonics` */
    ws_harmonics harmonics;
    ws_ffa *ffa;
    void *device_memory;
    size_t device_bytes;
    double chances;                    /* independent trials in one series */
    double min_period_s, max_period_s; /* that are covered */
} ws_searcher;

/* Takes up to `memory` bytes, or more if one series needs it. Without `floors` it can only load. Close it
 * even if this fails. */
bool ws_searcher_open(ws_searcher *searcher, const ws_periodic_options *options, const ws_series *series,
                      int level, const ws_floors *floors, size_t memory, ws_error *err);
void ws_searcher_close(ws_searcher *searcher);

/* Leaves the whitened spectra of some trials in `spectrum`, each resampled for its segment. */
bool ws_searcher_load(ws_searcher *searcher, const int *trials, const int *segments, int count,
                      ws_error *err);

/* Searches trials [first, first + count) at a segment's accelerations, and appends their lines. Segments must
 * come in order. The FFA takes only those of the trials that are `folded`, and may keep their lines
 * until a later call, or the finish. */
bool ws_searcher_run(ws_searcher *searcher, int first, int count, const bool *folded, int segment,
                     ws_lines *lines, ws_error *err);
bool ws_searcher_finish(ws_searcher *searcher, ws_lines *lines, ws_error *err);
