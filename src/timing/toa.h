/* Times of arrival: an archive's profiles summed, and matched to a template by the phase gradient of Taylor
 * (1992, Phil. Trans. R. Soc. A 341, 117). */
#pragma once
#include "core/error.h"

typedef struct {
    int nsubint, npol, nchan, nbin;
    int nproducts;         /* the first few, which add up to total intensity */
    const float *profiles; /* [subint][product][channel][bin] */
    /* Each [subint][channel]: */
    const double *weights, *freqs_mhz;
    const double *turns; /* by which to make a profile earlier */
} ws_profiles;

/* Weighted means in `nrows` runs of sub-integrations and `nbands` of channels, cut as by ws_band_start. */
typedef struct {
    int nrows, nbands;
    float *profiles;             /* [row][band][bin] */
    double *weights, *freqs_mhz; /* [row][band]; a profile of no weight is zeros */
} ws_scrunched;

bool ws_scrunch(const ws_profiles *from, const ws_scrunched *to, ws_error *err);

typedef struct {
    const float *profile;
    int nbin;
    bool smooth; /* leave out the harmonics that are lost in its noise */
} ws_template;

typedef struct {
    double turns, error; /* by which the pulse is later than the template's; NAN if either is flat */
    double snr;
} ws_shift;

/* For `count` profiles of `nbin` bins. `noise_share` gets the part of the template's squared slope that comes
 * from harmonics which are lost in its noise. */
bool ws_match_template(const ws_template *template, const float *profiles, int count, int nbin,
                       ws_shift *shifts, double *noise_share, ws_error *err);
