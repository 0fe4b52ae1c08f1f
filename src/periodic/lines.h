/* What the first stage of a periodicity search takes and gives, whatever its method. */
#pragma once
#include <stdint.h>

#include "core/list.h"

/* Dedispersed series of one length and resolution, as floats in device memory, with no gaps. */
typedef struct {
    const float *samples; /* [series][stride] */
    int count;
    int64_t length, stride;
    double tsamp_s;
} ws_series_group;

/* A short arc of an orbit, along the line of sight and about the series' middle. Its delay is a t^2 / 2c + j
 * ws_cubic(t, span) / 6c. */
typedef struct {
    double accel_m_s2, jerk_m_s3;
} ws_arc;

/* A local maximum of one trial's periodogram. */
typedef struct {
    double freq_hz; /* at the series' middle, but for the straight part of a jerk's delay */
    double dm, accel_m_s2, jerk_m_s3;
    double score;       /* the FFA's S/N, or the sum of normalised powers */
    double log_p;       /* the natural log of the single-trial false-alarm probability */
    double duty;        /* FFA: the boxcar's share of the period */
    int harmonics;      /* FFT: how many were summed */
    int series;         /* within its group, and then among all the DMs */
    int segment;        /* of accelerations and jerks */
    int level;          /* its series has bins of 2^level samples */
    int64_t slot;       /* the same for lines that nearly coincide */
    float persistence;  /* the share of its amplitude that remains at DMs where a broadband signal cancels */
    uint8_t powers[32]; /* FFT: each harmonic's, as ws_encode_power gives it */
} ws_line;

typedef WS_LIST(ws_line) ws_lines;

/* The share of its period within which a line's pulse is placed. */
static inline double ws_line_sharpness(const ws_line *line) {
    return line->harmonics ? 0.5 / line->harmonics : line->duty;
}
