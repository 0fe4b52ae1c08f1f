/* The two square pictures of a candidate that the FETCH classifier takes, in units of the noise. */
#pragma once
#include "pipeline/stream.h"

enum { WS_THUMBNAIL = 256 };

typedef struct {
    int64_t centre; /* the sample at ref_freq_mhz that the middle column holds */
    int64_t bin;    /* samples a column */
    double dm, dispersion_constant;
} ws_thumbnail_request;

/* freq_time[time][frequency] is dedispersed, with the highest frequency first. dm_time[trial][time] runs from
 * DM 0 to twice the candidate's. Where there are no data they are 0. */
bool ws_thumbnails(ws_stream *stream, const ws_thumbnail_request *request, const ws_run *run,
                   float *freq_time, float *dm_time, ws_error *err);
