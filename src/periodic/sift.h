/* Sifting: from the folds of the shortlisted lines to one candidate for each source, at its fundamental. */
#pragma once
#include "core/run.h"
#include "periodic/followup.h"

/* How a brighter source may account for one. */
typedef enum {
    WS_UNRELATED,
    WS_REMAINDER, /* it is more of that one's harmonics */
    WS_ECHO,      /* it has that one's harmonics, at another DM */
    WS_FLICKER,   /* it is no more than the changes in that one's strength can give */
    WS_SIDEBAND,  /* it is close to a harmonic of that one, whose frequency wanders */
} ws_relation;

typedef struct {
    double freq_hz; /* as a line's is */
    double dm, accel_m_s2, jerk_m_s3;
    double snr, duty_cycle; /* of the best Gaussian pulse, without what brighter sources account for */
    double harmonic;        /* the root-mean-square number of those that it has */
    double sigma;           /* allowing for all trials */
    double steady_sigma;    /* the same, without what a few strong pulses could give */
    double flicker;         /* as ws_pulse_flicker gives it */
    ws_line line;           /* that led to it */
    size_t prospect;        /* the place of its fold */
    ws_relation relation;
    int parent; /* the place of that source among them all */
} ws_periodic_source;

typedef WS_LIST(ws_periodic_source) ws_periodic_sources;

/* Appends the sources, the brightest first. Can be interrupted. */
bool ws_sift(const ws_prospects *prospects, const ws_scope *scope, const ws_run *run,
             ws_periodic_sources *sources, ws_error *err);
