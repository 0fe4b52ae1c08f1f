/* The noise of a detrended series, and the integer units in which it is folded. */
#pragma once
#include <stdint.h>

typedef struct {
    float gain;  /* units to one of the samples' own; 0 for a constant series */
    float sigma; /* in units */
} ws_ffa_units;

/* From a job's histogram, which counts one sample in every `counted`. */
ws_ffa_units ws_ffa_choose_units(const uint32_t *histogram, int64_t counted);
