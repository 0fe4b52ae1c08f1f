/* From the peaks that the kernels report to events. */
#pragma once
#include "dedisperse/passes.h"
#include "single_pulse/events.h"

/* Appends the best peak of every few neighbouring trials and cell of time: a bright burst makes thousands.
 * False if memory runs out. */
bool ws_add_peaks(ws_events *events, const ws_peak *peaks, size_t count, const ws_passes *passes, int nsub,
                  double floor_snr);
