/* A stream's whole time series, one for each DM. They are made in groups, by the pulse search's sums, and
 * kept on the device as bytes. A stream that is a time series already is kept as it is. */
#pragma once
#include "dedisperse/sums.h"
#include "pipeline/target.h"
#include "rfi/cleaner.h"

typedef struct {
    double dm;
    int level; /* its bins hold 2^level samples; never lower than the one before */
} ws_series_trial;

typedef struct {
    const ws_run *run;
    ws_target target;
    const ws_header *header; /* of the spectra */
    WS_LIST(ws_series_trial) trials;
    ws_sweep sweep;
    int first, end; /* the trials that are held */
    double live_samples;
    int64_t bad_samples;

    float *own; /* the time series, on the host */
    ws_input input;
    ws_windows windows;
    ws_passes whole, group;
    ws_cleaner cleaner;
    ws_model *last_model;
    ws_sums sums;
    void *device_memory;
    size_t device_bytes;
} ws_series;

/* Statistics take windows of at least `window_s`, as far as that is affordable. Close it even if this fails.
 */
bool ws_series_open(ws_series *series, const ws_stream *stream, double window_s, const ws_run *run,
                    ws_error *err);
void ws_series_close(ws_series *series);

static inline int64_t ws_series_length(const ws_series *series, int level) {
    return (series->target.to - series->target.from) >> level;
}

/* Holds the next trials, as many as `memory` allows. `others` is what the rest of the search takes, for the
 * message if not even one fits. */
bool ws_series_advance(ws_series *series, size_t memory, size_t others, ws_error *err);

/* Writes a trial that is held to device memory, with a mean near 0 and a sigma near 1 to 10, and zeros after
 * it up to `length`. */
void ws_series_fetch(const ws_series *series, int trial, int64_t length, float *dst);
