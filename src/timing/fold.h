/* Folding: samples summed by the phase of a rotation, and the period, derivative and DM that fit them best.
 * Times are seconds from the observation's start, at its reference frequency. docs/methods-pulsars.md has the
 * method.
 */
#pragma once
#include "core/arena.h"
#include "pipeline/stream.h"

#define WS_FOLD_MAX_BINS 8192
#define WS_FOLD_MAX_TERMS 32
#define WS_FOLD_NOISE_SNR 6 /* the most that refinement finds in noise */

/* From `from_s` to the next piece's, phase in turns is the sum of terms[i] * (t - middle_s)^i. */
typedef struct {
    double from_s, middle_s;
    int nterms;
    double terms[WS_FOLD_MAX_TERMS];
} ws_phase_piece;

/* Offsets from the phase model, each as the turns of phase that it adds: a frequency offset, over the whole
 * stream; an f-dot, at the ends relative to the middle; a DM offset, as a sweep across the band; and an
 * f-double-dot, or jerk, as a Legendre cubic at the ends. */
enum { WS_FREQ, WS_FDOT, WS_SWEEP, WS_FDDOT, WS_OFFSETS };

typedef struct {
    double turns[WS_OFFSETS];
} ws_offsets;

typedef struct {
    ws_offsets offsets, errors;
    double phase; /* of the pulse's peak, from 0 to 1 */
    double duty;  /* its FWHM, in turns */
    double snr;
    /* Standard deviations, where normalised samples that are white would give 1: */
    double white;  /* from bin to bin */
    double noise;  /* at the pulse's width */
    double jitter; /* along the pulse's slope, so including pulse jitter; it scales the errors */
} ws_fold_fit;

typedef struct {
    /* Set by the caller: */
    int nsubint, nband, nbin;
    int npieces;
    double dm, dispersion_constant;
    int64_t refine;         /* true or false. A bool would leave padding, and these bytes are hashed */
    int64_t stokes;         /* likewise: Q, U and V are folded too */
    int64_t timed;          /* the caller fills times_s too, alike for all the folds of a pass */
    double aligned_dm;      /* the part of `dm` that the stream has had taken out from between its channels */
    ws_offsets uncertainty; /* of the model: refinement reaches at least this far */

    /* Laid out by ws_fold_lay_out: */
    ws_phase_piece *pieces; /* filled by the caller, in order */
    double *times_s;        /* [subint + 1]: the edges */
    double *freqs_mhz;      /* [band]: the middles */
    double *delays_s;       /* [band]: for a unit of DM */
    float *sums, *weights;  /* [subint][band][bin]: of samples in sigma, and their number; still dispersed */
    /* With `stokes`, the sums of Q, U and V follow I's. They are in I's sigma, and share its weights. */

    /* Set by ws_fold_stream: */
    double tsamp_s;
    double weight; /* of all the bins */
    ws_fold_fit fit;
} ws_fold;

void ws_fold_lay_out(ws_fold *fold, ws_arena *memory);

static inline int ws_fold_products(const ws_fold *fold) {
    return fold->stokes ? 4 : 1;
}

/* The same fold, with the sums of I, Q, U or V. */
static inline ws_fold ws_fold_product(const ws_fold *fold, int product) {
    ws_fold view = *fold;
    view.sums += (size_t)product * fold->nsubint * fold->nband * fold->nbin;
    return view;
}

void ws_fold_clear(ws_fold *fold); /* its sums and weights */

/* The phase in turns that the pieces give, or its derivative of that order. */
double ws_fold_phase(const ws_fold *fold, double time_s, int order);

/* What one turn of each offset adds to the frequency, to its derivatives and to the DM. */
ws_offsets ws_fold_units(const ws_fold *fold);

/* The DM at the fit. */
double ws_fold_dm(const ws_fold *fold);
