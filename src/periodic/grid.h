/* The frequencies and accelerations at which series of one length and resolution are searched. */
#pragma once
#include "periodic/series.h"
#include "periodic/spectrum.h"

typedef enum { WS_BY_BOTH, WS_BY_FFT, WS_BY_FFA } ws_periodic_method;

typedef struct {
    ws_periodic_method method;
    double min_period_s, max_period_s;
    double spared_s; /* the baselines of cleaning leave periods this long alone */
    double max_accel_m_s2, max_jerk_m_s3;
    double accel_loss; /* the most amplitude that is lost between two accelerations, or two jerks... */
    bool exhaustive;   /* ...by any harmonic; or else by a pulse, of which rescoring recovers the rest */
    int harmonics;     /* FFT: 1, 2, 4, 8, 16 or 32 */
    double min_sigma;  /* corrected for all the search's trials */
    double searches;   /* the false alarms are shared among this many like it */
    const ws_zap *zaps;
    int nzaps;
    /* What to add to the time for a uniform one, in each of some equal parts of the series; or none. */
    const double *delays_s;
    int ndelays;
} ws_periodic_options;

/* Accelerations come in segments, and so do jerks. The series is resampled in time for a segment's middle one
 * (Johnston & Kulkarni 1991, ApJ 368, 504), and the FFT search reaches `fine` steps either side of that by
 * removing the remaining drift in short sub-bands of the spectrum. */
typedef struct {
    double step;
    double needed; /* trials that cover the range; the segments may hold a few more */
    int fine;
    double nsegments;
} ws_grid_axis;

typedef struct {
    int64_t count, length; /* samples, and with padding */
    double tsamp_s;
    double lowest_hz, highest_hz; /* fundamentals; there are none if the lowest is not lower */
    double top_hz, moving_top_hz; /* harmonics: of the first trial, which has no motion, and of the others */
    ws_grid_axis accel, jerk;
    double needed, nsegments; /* of both together, as is... */
    int ntrials;              /* ...the number in a segment */
} ws_grid;

ws_grid ws_grid_at(const ws_periodic_options *options, const ws_series *series, int level);

/* Segments and their trials both run 0, 1, -1, 2, -2... steps from the middle, in acceleration first. */
ws_arc ws_grid_arc(const ws_grid *grid, int segment, int trial);

/* How far a line at this frequency drifts, in Fourier bins. */
static inline double ws_drift_bins(double accel_m_s2, double freq_hz, double span_s) {
    return accel_m_s2 * freq_hz * span_s * span_s / WS_LIGHT_M_S;
}

/* How far its drift changes: w of Andersen & Ransom (2018, ApJ 863, L13). */
static inline double ws_wobble_bins(double jerk_m_s3, double freq_hz, double span_s) {
    return ws_drift_bins(jerk_m_s3, freq_hz, span_s) * span_s;
}

/* The band that such a line crosses, in bins, if its middle were at the line's frequency. */
static inline double ws_spread_bins(double drift, double wobble) {
    return fabs(drift) + 0.2 * fabs(wobble);
}
