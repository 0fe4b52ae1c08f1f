/* The part of a series that keeps moving, or that steps and stays, apart from the pulses on it. */
#pragma once
#include <stdbool.h>

#define WS_TREND_SCRATCH 3 /* floats for each value */

typedef struct {
    int count;
    float *series;        /* white noise in it has unit variance. Overwritten */
    const float *witness; /* from ws_trend_noise: the noise at each scale that is not a trend's */
    int nscales;          /* if not 0, only the finest so many are fitted */
    float *trend;         /* out */
    const int *steps;     /* rising; each is the first value at a new level */
    int nsteps;
    float *scratch;
} ws_trend_job;

#define WS_TREND_SCALES 20

/* Sets sigmas[scale] from a series that has the same noise, and any dispersed pulses, but no trend. Uses
 * `count`, `series`, `nscales` and `scratch`, and returns the number of scales. */
int ws_trend_noise(const ws_trend_job *job, float *sigmas);

/* False if there is no trend. */
bool ws_find_trend(const ws_trend_job *job);
