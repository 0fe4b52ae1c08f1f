/* The fast folding algorithm (Staelin 1969, Proc. IEEE 57, 724), on either back end, with the running-median
 * detrending, downsampling and boxcar filters of Morello et al. (2020, MNRAS 497, 4654). */
#pragma once
#include "core/run.h"
#include "periodic/ffa_plan.h"

typedef struct ws_ffa ws_ffa;

/* The least device memory with which ws_ffa_open succeeds. */
size_t ws_ffa_least_memory(const ws_ffa_options *options, int64_t length, double tsamp_s);

/* For series of one length and resolution, within `memory` bytes of the run's device. NULL on failure. */
ws_ffa *ws_ffa_open(const ws_ffa_options *options, int64_t length, double tsamp_s, size_t memory,
                    const ws_run *run, ws_error *err);
void ws_ffa_close(ws_ffa *ffa); /* accepts NULL */

size_t ws_ffa_memory(const ws_ffa *ffa); /* that it took */

/* The periods that it covers, which are none if *min_s > *max_s, and the number of independent trials in
 * one series. */
void ws_ffa_periods(const ws_ffa *ffa, double *min_s, double *max_s);
double ws_ffa_chances(const ws_ffa *ffa);

/* Detrends each series, of any offset and scale. They are folded once there are enough to be quick, or at the
 * finish, and their peaks are then appended in order. A peak is the best within a Fourier bin either side,
 * and what the FFA does not measure is as in its series' entry of `origins`. */
bool ws_ffa_add(ws_ffa *ffa, const ws_series_group *group, const ws_line *origins, ws_lines *lines,
                ws_error *err);
bool ws_ffa_finish(ws_ffa *ffa, ws_lines *lines, ws_error *err);
