/* From the fast search's peaks to one measured pulse a burst.
 *
 * In each round, the brightest peaks that lie apart are measured. What they turn out to be explains the peaks
 * around them, and any left over go to the next round, to be measured with the known pulses left out. */
#pragma once
#include "single_pulse/cutout_cache.h"
#include "single_pulse/fit.h"

/* Cut-outs at a time, each of about WS_CUTOUT_BYTES. More of them share more of their reading. */
#define WS_LEAST_BATCH 16
#define WS_MOST_BATCH 256
#define WS_CUTOUT_BYTES (200 << 10)

typedef struct {
    ws_cutout_cache cache;
    ws_fit_options fit; /* less `earlier` */
    int batch;
    double cutting_s, fitting_s;

} ws_clusterer;

/* Sets `pulses`, which starts empty. Reorders the peaks. */
bool ws_cluster(ws_clusterer *clusterer, ws_event *peaks, size_t count, ws_pulse_list *pulses, ws_error *err);

/* Has the cache prefetch the peaks that a first round would measure. Reorders them. */
bool ws_cluster_prefetch(ws_clusterer *clusterer, ws_event *peaks, size_t count, ws_error *err);
