/* Cleaned but unclipped samples along an event's track, read again from the input. Each goes to the bin that
 * holds its exact time, so a cut-out is finer than any sum of the fast search. */
#pragma once
#include "pipeline/executor.h"
#include "single_pulse/events.h"

typedef struct {
    ws_event event;
    double start, bin; /* the first bin's start and a bin's length (half a sample, or a power of two) */
    int nbins;
    int64_t *sums;   /* [sub-band][bin], in WS_FIXED_ONE units; integers add alike in any order */
    int32_t *counts; /* of samples; they follow the sums in memory */
} ws_cutout;

/* The windows that have been examined and not yet forgotten. */
typedef struct {
    ws_windows windows;
    int64_t first;
    WS_LIST(ws_weights *) list;
} ws_kept_weights;

typedef struct {
    ws_pipeline *input; /* of the samples that the weights apply to */
    const ws_kept_weights *kept;
    const ws_sweep *sweep;
    const ws_run *run;
} ws_cutout_source;

/* At least. A faint event cannot be two pulses, so it needs fewer, and most events are faint. */
static inline int ws_bins_per_width(const ws_event *event) {
    return event->snr < 10 ? 5 : 10;
}

/* A peak stands for a whole cell of the fast search, which may hold fainter pulses that matter. */
static inline int ws_cell_reach(const ws_event *event) {
    return ws_is_marginal(event) ? 0 : (WS_PEAK_CELL + 1) << event->level;
}

/* Sized for the event, with no memory yet. */
ws_cutout ws_cutout_for(const ws_event *event);
size_t ws_cutout_bytes(const ws_cutout *cutout, int nsub);
void *ws_cutout_place(ws_cutout *cutout, int nsub, void *memory); /* returns its end */

/* A bin is 2^this half samples. */
static inline int ws_cutout_shift(const ws_cutout *cutout) {
    return __builtin_ctz((unsigned)(2 * cutout->bin));
}

/* The spectra that it may take samples from. */
ws_range ws_cutout_span(const ws_cutout *cutout, const ws_sweep *sweep);

/* Adds to their sums. Reads each spectrum once, however many tracks cross it. */
bool ws_cutouts_fill(ws_cutout *cutouts, int count, const ws_cutout_source *source, ws_error *err);
