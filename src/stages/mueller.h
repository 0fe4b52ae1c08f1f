/* Linear transforms of the Stokes parameters, channel by channel: calibration, and removing Faraday rotation.
 */
#pragma once
#include "pipeline/stream.h"

/* What a noise diode added to each channel, and what it truly is. A and B are the receptors, with their order
 * put right as by :stokes. A channel with any NAN is masked. */
typedef struct {
    const double *seen[4]; /* [channel]: AA, BB, and the two parts of conj(A) B */
    const double *true_a,
        *true_b;        /* [channel]: the total intensity of a source that would give that AA, and that BB */
    double phase_deg;   /* of its true conj(A) B */
    const double *on_s; /* pairs of times in order, between which it is subtracted from the stream */
    int64_t count_on;   /* of those times */
} ws_diode;

typedef struct {
    const ws_diode *diode; /* or NULL */
    double angle_deg;      /* added to position angles */
    const double *site_m;  /* ITRF: the parallactic angle there is added too. Or NULL */
    bool celestial;        /* angles are then from north */
} ws_calibration;

/* Corrects each receptor's gain and their relative phase, on the assumption that the feed is ideal and that
 * the diode lights both receptors coherently (van Straten et al. 2010, PASA 27, 104). Then turns Q and U to
 * the sky's frame. */
ws_stream *ws_stream_calibrate(ws_stream *input, const ws_calibration *calibration, ws_error *err);

/* Gives every channel the position angle that it would have at `ref_mhz`, which may be infinite. */
ws_stream *ws_stream_derotate(ws_stream *input, double rm_rad_m2, double ref_mhz, ws_error *err);
