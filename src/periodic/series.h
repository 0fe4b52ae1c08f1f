/* A stream's whole time series, one for each DM. They are made in groups, by the pulse search's sums, and
 * kept on the device as bytes. A stream that is a time series already is kept as it is. */
#pragma once
#include "backend/budget.h"
#include "dedisperse/dedisperse.h"
#include "dedisperse/sums.h"
#include "pipeline/prefetch.h"

typedef struct {
    double dm;
    int level;    /* its bins hold 2^level samples; never lower than the one before */
    bool skipped; /* it is left out of the next groups */
} ws_series_trial;

typedef struct {
    const ws_run *run;
    ws_trials target;
    ws_request request;
    const ws_header *header;  /* of the stream from whose start samples count */
    ws_range visible, wanted; /* the samples that are summed, and those of the series */
    WS_LIST(ws_series_trial) trials;
    ws_sweep sweep;
    int first, end;                   /* the trials that are held, unless they were skipped */
    int groups;                       /* so far */
    double live_samples, red_samples; /* the second are each times its window's redness */
    int64_t bad_samples;

    float *own;         /* the time series, on the host */
    ws_stream *spectra; /* with weights */
    ws_windows windows;
    ws_passes whole, group;
    ws_prefetch *ring;
    int nbuffers;
    ws_weights *last_weights;
    ws_sums sums;
    void *device_memory;
    size_t device_bytes;
} ws_series;

/* Baselines spare signals as slow as `slowest_s`, as far as that is affordable. Close it even if this fails.
 */
bool ws_series_open(ws_series *series, ws_stream *stream, double slowest_s, const ws_run *run, ws_error *err);
void ws_series_close(ws_series *series);

static inline int64_t ws_series_length(const ws_series *series, int level) {
    return (series->wanted.end - series->wanted.first) >> level;
}

/* Holds the trials from `first`, which is not skipped, as far as `memory` allows. `others` is what the rest
 * of the search takes, for the message if not even one fits. */
bool ws_series_advance(ws_series *series, int first, size_t memory, size_t others, ws_error *err);

/* Writes a trial that is held to device memory, with a mean near 0 and a sigma near 1 to 10, and zeros after
 * it up to `length`. */
void ws_series_fetch(const ws_series *series, int trial, int64_t length, float *dst);
