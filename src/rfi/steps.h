/* Where a series jumps to a new level and stays there. */
#pragma once
#include "common/shared.h"

#define WS_STEP_BLOCKS 128 /* into which a window is cut; there is at most one step for each */

static inline float ws_median_of_3(const float *x) {
    return WS_MAX(WS_MIN(x[0], x[1]), WS_MIN(WS_MAX(x[0], x[1]), x[2]));
}

/* Adds to the rising list `steps` the first value after each jump, and returns the new length. White noise in
 * the series has unit variance. */
int ws_find_steps(const float *series, int count, int *steps, int nsteps);
