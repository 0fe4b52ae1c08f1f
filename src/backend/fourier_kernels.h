/* The steps of the FFT search that lie around its long transforms. They run on WS_QUEUE_MAIN, on a batch of
 * series. Complex values are pairs of floats. docs/methods-pulsars.md explains the method. */
#pragma once
#include <stdint.h>

typedef struct ws_device ws_device;

/* ---- Series ---- */

/* `count` bins of a ring of bytes, from place `first`, become floats about zero; zeros follow, to `length`.
 */
typedef struct {
    const uint8_t *ring;
    uint32_t ring_length, first;
    int64_t count, length;
    float *series;
} ws_expand_job;

#define WS_RESAMPLING_TAPS 16
#define WS_RESAMPLING_PHASES 32
#define WS_RESAMPLING_RUN 16 /* samples that share one shift */

/* Undoes a delay of curve u^2 + cubic ws_cubic(u, 2 middle) samples, with u = i - middle. `in` is 0 beyond
 * its ends. */
typedef struct {
    const float *in;
    float *out;
    int64_t length;
    double middle, curve, cubic;
    const float *taps; /* [phase][tap]; tap 7 is the sample at or before the place wanted */
} ws_resample_job;

/* ---- Whitening ---- */

#define WS_NOISE_BINS 4096 /* the most in a window */

typedef struct {
    int32_t first, count;
} ws_bins;

typedef struct {
    float *values; /* [series][stride], complex */
    int nseries;
    int64_t nbins, stride;
} ws_spectra;

/* Scales each spectrum so that noise has a mean power of 1, and zeroes its first and last bins. */
typedef struct {
    ws_spectra spectra;
    const ws_bins *windows; /* consecutive; then one more, which stands for white noise */
    int nwindows;
    float least_median;
    float *medians; /* [series][nwindows + 1] */
} ws_whiten_job;

/* Zeroes ranges of bins, and the sidelobes of the strongest line in each. */
typedef struct {
    ws_spectra spectra;
    const ws_bins *ranges;
    int nranges;
    int32_t *reaches; /* [series][range] */
} ws_zap_job;

/* ---- Powers, at every half bin (a "place") and at several accelerations ---- */

#define WS_SUBBAND 4096 /* bins */
#define WS_POWERS_SLACK 256

/* Sub-band b is the inverse transform of the bins from b * step - margin. Both are multiples of 16. */
typedef struct {
    float *values; /* [series][sub-band][WS_SUBBAND], complex */
    int count, step, margin;
} ws_subbands;

typedef struct {
    uint8_t *values; /* [series][trial][stride], as ws_encode_power gives them */
    int nseries, ntrials;
    int first_trial;
    int64_t stride; /* sums read, and ignore, up to WS_POWERS_SLACK bytes past their last cell */
} ws_powers;

/* Trial t is at ws_trial_steps(t % naccels) steps of acceleration, and ws_trial_steps(t / naccels) of jerk.
 * For each bin of frequency, a step of each undoes the phase -drift u^2 / 2 and -wobble ws_cubic(u, 2 middle)
 * / 6. Here u is time from the series' middle; it and `middle` are shares of the transform's length. */
typedef struct {
    ws_subbands subbands;
    ws_powers powers;
    float drift, wobble, middle;
    int naccels;
    int nbands; /* the lowest sub-bands, which alone get powers */
} ws_powers_job;

/* ---- Sums of harmonics. Stage s adds 2^s of them, and is indexed by the place of the highest. ---- */

#define WS_HARMONIC_STAGES 6
#define WS_MOST_HARMONICS 32
#define WS_CELL 32 /* places that yield one sum a stage */
#define WS_MOST_FINE_TRIALS 8191

typedef struct {
    ws_powers powers;
    int nstages, ncells;
    int32_t first_place[WS_HARMONIC_STAGES], end_place;
    uint32_t least_sum[WS_HARMONIC_STAGES]; /* in WS_POWER_ONE units */
    uint32_t *best; /* [series][stage][cell]: raised to the rank of any sum that is high enough */
} ws_harmonics_job;

typedef struct {
    int32_t place;
    uint16_t trial;
    uint8_t series, stage;
    uint8_t powers[WS_MOST_HARMONICS]; /* from the fundamental up */
} ws_hit;

/* Lists the entries [first, end) of `best` that the job's own trials set. */
typedef struct {
    ws_harmonics_job sums;
    int64_t first, end;
    ws_hit *hits;    /* in no order */
    uint32_t *count; /* counts on past the capacity */
    uint32_t capacity;
} ws_harvest_job;

/* ---- Rescoring ---- */

/* The `width` bins about each of `count` multiples of a bin, from multiple `first` on. */
typedef struct {
    double bin;
    int first, count, width;
} ws_comb;

/* Copies a comb out of the spectrum of `length` samples. Bins beyond Nyquist are their aliases. */
typedef struct {
    const float *spectrum;
    int64_t length;
    ws_comb comb;
    float *bins; /* from the back end's `stage` */
} ws_comb_job;

typedef struct {
    void (*expand)(ws_device *device, const ws_expand_job *job);
    void (*resample)(ws_device *device, const ws_resample_job *job);
    void (*whiten)(ws_device *device, const ws_whiten_job *job);
    void (*zap)(ws_device *device, const ws_zap_job *job);
    void (*split)(ws_device *device, const ws_spectra *spectra, const ws_subbands *subbands);
    void (*powers)(ws_device *device, const ws_powers_job *job);
    void (*sum_harmonics)(ws_device *device, const ws_harmonics_job *job);
    void (*harvest)(ws_device *device, const ws_harvest_job *job);
    void (*comb)(ws_device *device, const ws_comb_job *job); /* from any thread */
} ws_fourier_kernels;
