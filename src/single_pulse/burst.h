/* Measures one burst. Errors are one standard deviation; what could not be measured is NAN. */
#pragma once
#include "single_pulse/burst_locate.h"
#include "single_pulse/burst_structure.h"

#define WS_BURST_CURVE_POINTS 400

typedef struct {
    ws_measure time_s; /* centre before scattering, at ref_freq_mhz, from the start of the observation */
    ws_measure dm;     /* of the highest matched-filter S/N */
    ws_measure structure_dm;
    ws_measure fwhm_s;       /* of the Gaussian, without smearing, sampling or scattering */
    double fwhm_limit_s;     /* if the burst is unresolved */
    ws_measure scattering_s; /* at centre_mhz, if it beats a plain Gaussian */
    double scattering_limit_s;
    double width_s; /* observed FWHM */
    double snr;
    double freq_lo_mhz, freq_hi_mhz, centre_mhz;
    ws_measure fluence; /* mean over that band, in seconds times the SEFD, for one polarisation */
    double misfit;      /* factor by which red noise and a poor fit have widened the errors */

    /* The fitted profile over the band, in noise sigma per square root of a second of averaging. */
    double curve_first_s, curve_step_s;
    double curve[WS_BURST_CURVE_POINTS];
} ws_burst;

bool ws_burst_measure(ws_burst *burst, ws_stream *stream, const ws_burst_guess *guess, const ws_run *run,
                      ws_error *err);
