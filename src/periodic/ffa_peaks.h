/* Peaks of an FFA periodogram, judged against the local noise at their own period and width. */
#pragma once
#include "periodic/ffa_plan.h"

/* For each cell (a run's best at one width), the median S/N of white noise. NULL if memory runs out; the
 * caller frees it. */
float *ws_ffa_white_medians(const ws_ffa_plan *plan);

typedef struct {
    const ws_ffa_plan *plan;
    const float *white_medians;
    const uint64_t *cells;
    float sigma; /* of a sample, in the cells' units */
    double floor_snr;
    const ws_line *origin; /* has the rest of each peak's fields */
} ws_ffa_periodogram;

/* Appends them by rising period. False if memory runs out. */
bool ws_ffa_find_peaks(const ws_ffa_periodogram *gram, ws_lines *lines);
