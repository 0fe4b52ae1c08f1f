/* The S/N at a given time and DM, by plain sums that share nothing with the search. */
#pragma once
#include "pipeline/stream.h"

typedef struct {
    double time_s, dm, dispersion_constant;
    double slack_s;                  /* how far from `time_s` the pulse may be */
    double min_width_s, max_width_s; /* the FWHMs to try */
    double freq_lo_mhz, freq_hi_mhz;
} ws_track;

typedef struct {
    double snr, width_s;  /* of the best Gaussian filter */
    double noise_ratio;   /* the scatter of that filter nearby, over white noise's; at least 1 */
    double outside_share; /* of the track's channels, those that it crosses before or after the stream */
    double absent_share;  /* of the others' samples, those that are masked or missing */
} ws_track_result;

/* `cleaned` has zero mean and unit variance in each channel. */
bool ws_measure_track(const ws_stream *cleaned, const ws_track *track, const ws_run *run,
                      ws_track_result *result, ws_error *err);
