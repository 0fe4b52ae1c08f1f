/* The kernels of folding. Every back end gives the same bits.
 *
 * All channels of a spectrum go to the same phase bin, so spectra need no transposing and no neighbours.
 * Dispersion is undone afterwards, by rotating each channel's sums. */
#pragma once
#include "backend/search_kernels.h"

#define WS_FOLD_CHUNK 1024 /* spectra over which phase is taken to be linear */
#define WS_FOLD_STRIP 64   /* channels whose sums are neighbours in memory */

/* The chunk's spectrum i is at phase + i * step, in units of 2^-32 turn. */
typedef struct {
    uint32_t phase, step;
} ws_phase_line;

/* A fold owns `nbin` rows of the tallies. */
typedef struct {
    int32_t first_row, nbin;
} ws_fold_rows;

/* Each channel's folded profiles, since they were last cleared. A row is a phase bin of one fold. */
typedef struct {
    int nchan, nfolds, nrows;
    const ws_fold_rows *folds;
    int32_t *sums;    /* in WS_FIXED_ONE units, at ws_tally_place */
    int32_t *hits;    /* [row]: spectra that were not blank */
    int32_t *present; /* [channel]: samples that were not absent */
} ws_tallies;

/* Adds the window's spectra [from, to), normalised. */
typedef struct {
    ws_window window;
    ws_scaling scaling;
    int from, to;
    float dropout; /* in sigma: lower samples are absent */
    float limit;   /* in sigma: samples are clipped to this; at most WS_FIXED_LIMIT if there are over 32
                      channels */
    const ws_phase_line *lines; /* [chunk of the window][fold] */
    ws_tallies tallies;
    bool polarised; /* as in ws_decode_job */
} ws_tally_job;

/* Of one bin of one sub-band. `exposure` sums hits times `present` over its channels. Both are rounded only
 * at the end. */
typedef struct {
    float sum, exposure;
} ws_band_bin;

/* Sums channels into sub-bands, each turned back by the whole bins nearest to rates[fold] * delays[channel].
 * Band b holds channels [b * nchan / nband, (b + 1) * nchan / nband). */
typedef struct {
    ws_tallies tallies;
    int nband;
    const double *rates, *delays;
    ws_band_bin *bins; /* out, [fold][band][bin] */
} ws_gather_job;

typedef struct {
    void (*add)(ws_device *device, ws_queue queue, const ws_tally_job *job);
    void (*gather)(ws_device *device, ws_queue queue, const ws_gather_job *job);
} ws_fold_kernels;

#ifndef __cplusplus
static inline size_t ws_tally_count(int nchan, int nrows) {
    const size_t strips = (nchan + WS_FOLD_STRIP - 1) / WS_FOLD_STRIP;
    return strips * nrows * (nchan < WS_FOLD_STRIP ? nchan : WS_FOLD_STRIP);
}
#endif
