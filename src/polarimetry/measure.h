/* The polarisation of a burst or of a pulsar's profile. docs/methods-bursts.md has the method. */
#pragma once
#include "core/error.h"

typedef enum { WS_OFF_PULSE = -1, WS_NEAR_PULSE, WS_ON_PULSE } ws_column_role;

typedef struct {
    int nchan, ncolumns;
    const float *values; /* [I, Q, U, V][channel][column]: dedispersed, in any units; NAN where absent */
    const double *freqs_mhz;
    const double *roles;                             /* [column]: a ws_column_role */
    double chan_width_mhz, freq_lo_mhz, freq_hi_mhz; /* channels beyond those two are left out */
    double rm;                                       /* NAN to search for it */
    double max_rm;                                   /* NAN for as far as the channels allow */
    double removed_rm; /* taken off these channels already, but still within each */
} ws_stokes_pulse;

/* Errors are one standard deviation. What could not be measured is NAN. */
typedef struct {
    double rm_rad_m2, rm_error_rad_m2;
    double pa_deg, pa_error_deg; /* at infinite frequency */
    double linear_fraction, linear_fraction_error, linear_fraction_limit;
    double circular_fraction, circular_fraction_error;
    double polarised_snr, polarisation_misfit;
    double
        noise; /* of a column of I, in the values' units: the channels' mean, weighted by the pulse's S/N */
} ws_polarised;

enum { WS_FARADAY_POINTS = 241 };

/* For a figure, in units of the noise. The caller gives the memory. */
typedef struct {
    float *profile;  /* [I, L, V, position angle, its error][column]; the last two in degrees */
    float *spectrum; /* [Q, U, and the fit's Q and U][channel] */
    float *faraday;  /* [RM, S/N][WS_FARADAY_POINTS] */
} ws_polarised_views;

/* `views` may be NULL. */
bool ws_measure_polarisation(ws_polarised *found, const ws_stokes_pulse *pulse,
                             const ws_polarised_views *views, ws_error *err);
