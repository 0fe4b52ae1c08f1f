/* From the fast search's peaks to one measured pulse a burst.
 *
 * In each round, the brightest peaks that lie apart are measured. What they turn out to be explains the peaks
 * around them, and any left over go to the next round, to be measured with the known pulses left out. */
#pragma once
#include "single_pulse/measurer.h"

/* Sets `pulses`, which starts empty. Reorders the peaks. */
bool ws_cluster(ws_measurer *measurer, ws_event *peaks, size_t count, ws_pulse_list *pulses, ws_error *err);
