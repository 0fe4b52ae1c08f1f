/* Fold-mode PSRFITS of total intensity or of Stokes parameters, as PSRCHIVE reads it. Channels are not
 * dedispersed. */
#pragma once
#include "core/error.h"
#include "core/header.h"

typedef struct {
    double epoch_s; /* from the observation's start to a moment of phase 0 at the band's centre */
    double length_s, period_s;
} ws_archive_row;

typedef struct {
    const char *const *lines; /* in plain ASCII */
    int count;
} ws_archive_text;

typedef struct {
    const ws_header *header; /* of the stream that was folded */
    const char *source, *telescope;
    ws_archive_text par, predictor; /* either may have no lines */
    double ra_deg, dec_deg, dm;
    int nsubint, npol, nchan, nbin;
    const double *freqs_mhz;    /* [channel] */
    const ws_archive_row *rows; /* [subint] */
    const float *weights;       /* [subint][channel] */
    const float *profiles;      /* [subint][product][channel][bin] */
} ws_archive;

bool ws_archive_write(const ws_archive *archive, const char *path, ws_error *err);
