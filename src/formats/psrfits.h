/* What the two halves of the PSRFITS reader share. */
#pragma once
#include "formats/fits.h"
#include "formats/reader.h"

/* The SUBINT table: a part's `details`. */
typedef struct {
    ws_fits_column data, freqs, weights, scales, offsets, durations, centres, indices;
    double zero_off;
    int64_t nrows;
    double ends_mhz[2]; /* DAT_FREQ's first and last in the rows that are read; 0 if rows are not compared */
    bool skip_retuned;  /* the user knows that other rows are left out */
} ws_subint;

/* Sets the part's start, length, dropped rows and padding. `fits` is at SUBINT, and the part has its shape
 * and sample time. The observation began `start_s` after `start_mjd`. */
bool ws_psrfits_place_rows(ws_part *part, fitsfile *fits, double start_mjd, double start_s,
                           const ws_open_options *options, const ws_run *run, ws_error *err);
