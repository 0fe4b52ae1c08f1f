/* All that a search covers, and so how often noise alone gives a candidate. Every octave of periods gets an
 * equal share of the false alarms, and so does every octave of duty cycles. Slow and wide pulsars, which
 * take few trials, then do not pay for the many that fast and narrow ones take. */
#pragma once
#include "periodic/lines.h"

#define WS_DM_ZONES 16

typedef struct {
    double span_s, tsamp_s;
    double lowest_hz, highest_hz;
    double sweep_s;          /* across the band, per unit DM */
    double dm_range;         /* from the lowest to the highest */
    double accel_range_m_s2; /* the same; 0 if only one was tried */
    double jerk_range_m_s3;
    int ndms, nlevels;
    double naccels, njerks;
    double searches;  /* as for ws_periodic_options */
    double log_quota; /* the number of noise's lines that can be followed up */
    double log_least; /* a source is one of which noise is expected to give at most this many */
    bool crowded;     /* strong lines are so many that some are in whole ratios by chance */
} ws_scope;

/* The natural log of how many such candidates noise gives in the whole search: from a sum of `count`
 * powers with the chance `log_p`, or from a matched filter with that root-mean-square harmonic number. */
double ws_log_expected_sums(const ws_scope *scope, double freq_hz, int count, double log_p);
double ws_log_expected_pulses(const ws_scope *scope, double freq_hz, double harmonic, double snr);
double ws_log_expected_lines(const ws_scope *scope, const ws_line *line);

/* The most of a broadband harmonic's amplitude that is left when its DM is off by that much. */
double ws_dm_response(const ws_scope *scope, double freq_hz, double dm_offset);

/* The DMs tried are cut into up to WS_DM_ZONES runs of equal count. */
static inline int ws_dm_zone(const ws_scope *scope, int trial) {
    return (int)((int64_t)trial * WS_DM_ZONES / scope->ndms);
}
