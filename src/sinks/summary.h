/* Sinks that reduce a stream along time or frequency, in memory that does not grow with its length. They
 * leave out samples that are masked, missing or not finite, and give the same bits with any threads and
 * memory. */
#pragma once
#include "pipeline/stream.h"

typedef struct {
    double *count, *mean, *std; /* [nchan]; the mean and deviation of no samples are NAN */
} ws_bandpass;

bool ws_stream_bandpass(const ws_stream *stream, const ws_run *run, const ws_bandpass *out, ws_error *err);

/* The mean over the band of each `factor` spectra in [first, first + count), or NAN where all is left out.
 * The last of means[ceil(count / factor)] may cover fewer. Progress is reported as a part of the whole
 * stream. */
bool ws_stream_band_means(const ws_stream *stream, const ws_run *run, const char *task, int64_t first,
                          int64_t count, int64_t factor, double *means, ws_error *err);
