/* From the fast search's peaks to one measured pulse a burst.
 *
 * In each round, the brightest peaks that lie apart are measured. What they turn out to be explains the peaks
 * around them, and any left over go to the next round, to be measured with the known pulses left out. */
#pragma once
#include "single_pulse/measurer.h"

/* Sets `pulses`, which starts empty. Reorders the peaks. */
bool ws_cluster(ws_measurer *measurer, ws_event *peaks, size_t count, ws_pulse_list *pulses, ws_error *err);

/* How far a live search has come, in samples. */
typedef struct {
    double now;     /* the data end here */
    double guard;   /* after a sweep's end, until every pass has searched it */
    double overdue; /* a peak before this waits no longer */
    double
        allowance; /* of cut-outs, once a round has found nothing; other peaks are left for the next call */
    ws_pulse_list given;
} ws_frontier;

/* The same while data still come. A peak waits if its cut-out is not whole yet, or if it may be the echo of
 * one that waits; only those stay in `peaks`. The pulses given before count as known, and `pulses` gets the
 * new. */
bool ws_cluster_ripe(ws_measurer *measurer, const ws_frontier *frontier, ws_events *peaks,
                     ws_pulse_list *pulses, ws_error *err);
