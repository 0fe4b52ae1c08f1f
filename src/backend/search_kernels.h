/* The kernels of cleaning, dedispersion and the pulse search. Every back end gives the same bits.
 * docs/methods-bursts.md explains the method; kernels/common holds the arithmetic that back ends share. */
#pragma once
#include "backend/block_kernels.h"

/* ---- Statistics of a window of spectra, which is cut into cells of 2^cell_shift (16 or more) ---- */

#define WS_WINDOW_CELLS 64
#define WS_MOST_BANDS 64 /* of a ws_mesh */
#define WS_RUN_BINS 16
#define WS_FIXED_ONE 256 /* one sigma, where normalised samples are summed as integers */
#define WS_FIXED_LIMIT 127

/* Of one channel's finite samples in one cell. */
typedef struct {
    float count, mean, variance;
    float jitter; /* half the mean squared step between neighbours: the variance, if they are independent */
} ws_moments;

/* A cell's score is 0 if it is unusable, else 1 + the whole sigmas by which it departs from its channel. */
typedef struct {
    ws_window window;
    int first_counted;
    ws_moments *moments;  /* out, [cell][channel] */
    ws_channel *channels; /* out */
    uint8_t *scores;      /* out, [cell][channel] */
} ws_examine_job;

/* Sums the bands of `scaling.mesh`, in WS_RUN_BINS bins a run, to the end of the last run. */
typedef struct {
    ws_window window;
    ws_scaling scaling;
    int16_t *sums; /* out, [band][stride], in the units of ws_band_sum */
    int stride;
} ws_bands_job;

/* ---- Rows of bytes in rings, in which noise has mean WS_BYTE_ZERO and a sigma near WS_BYTE_SIGMA ---- */

#define WS_BYTE_ZERO 96
#define WS_BYTE_SIGMA 6
#define WS_TILE 1024
#define WS_RING_UNIT 64
#define WS_RING_EXTRA (WS_TILE + WS_RING_UNIT)
#define WS_MAX_LEVELS 16
#define WS_MAX_RADIX 32

/* Bin t is at t mod length. The first tile is repeated after the last, so a tile can be read from anywhere;
 * with padding, a ring takes length + WS_RING_EXTRA bytes. */
typedef struct {
    uint32_t offset; /* in WS_RING_UNITs from the arena's start */
    uint32_t length; /* a multiple of WS_TILE */
} ws_ring;

/* One term of a sum: bin t takes the ring's bin t - lag. A length of 0 ends a row's links early. */
typedef struct {
    ws_ring ring;
    int32_t lag;
} ws_link;

/* Normalises spectra and turns them into one ring a channel at each level, whose bins sum 2^level samples. */
typedef struct {
    ws_window window;
    ws_scaling scaling;
    int first;    /* spectrum of the window; a multiple of 16 */
    int count;    /* a power of two, at least WS_TILE and 2^(nlevels - 1) */
    int64_t time; /* of that spectrum in the stream; a multiple of count */
    uint8_t *arena;
    int nlevels;
    const ws_ring *rings[WS_MAX_LEVELS]; /* [channel]; NULL skips the level */
} ws_transpose_job;

/* Each row becomes WS_BYTE_ZERO + (the sum of its links, less their zeros) * gain / 2^15, saturated. */
typedef struct {
    uint8_t *arena;
    const ws_ring *rings; /* [row] */
    const ws_link *links; /* [row][radix] */
    int nrows, radix, gain;
    int64_t first_tile; /* in steps of WS_TILE */
    int ntiles;
} ws_sum_job;

/* ---- The last sum, fused with the width search ---- */

#define WS_BANDS 16
#define WS_FILTERS 14
#define WS_PEAK_CELL 16 /* bins that yield at most one peak; also the longest filter */
#define WS_SEARCH_STRIDE (WS_TILE - WS_PEAK_CELL)
#define WS_NOISE_SCALES 3
#define WS_PROBE_ROWS 32
#define WS_PROBE_HISTORY 16

typedef struct {
    float dm;
    float lead; /* bin t sums band b around bin t + lead + dm * band_delay[b] */
    int16_t first_band, nbands;
    int32_t probe;
} ws_trial;

/* Neighbouring trials, a few of which are sampled to learn how far their noise is from white. */
typedef struct {
    int32_t first_trial, step, nrows;
    int32_t history;   /* tiles to average over, where one has too few independent rows */
    float independent; /* rows */
} ws_noise_probe;

/* Variance over that of white noise, of the differences between neighbouring blocks of 1, 4 and 16 bins. */
typedef struct {
    float ratio[WS_NOISE_SCALES];
} ws_noise;

typedef struct {
    int64_t bin; /* the filter's first */
    int32_t trial;
    int16_t pass, filter;
    float snr;
    float variance_ratio; /* the variance used, over that of white noise */
} ws_peak;

typedef struct {
    const uint8_t *arena;
    const ws_trial *trials;
    const ws_link *links; /* [trial][WS_BANDS] */
    int ntrials;
    const ws_noise_probe *probes;
    int nprobes;
    ws_noise *noise; /* ring, [tile mod noise_tiles][probe]; `estimate_noise` writes it for `search` */
    int noise_tiles;
    int64_t earliest_tile; /* the first that was probed */
    int64_t first_tile;    /* in steps of WS_SEARCH_STRIDE */
    int ntiles;
    int shift; /* bins by which every tile starts later, so that one can end at the latest sample */
    int64_t first_bin, end_bin; /* if the end is not 0, only peaks between these are given */

    const int32_t *live; /* ring of channels that hold data, [cell & live_mask][WS_BANDS] */
    int live_mask, cell_shift, level;
    float band_delay[WS_BANDS]; /* bins per unit DM */
    int band_least_live;        /* a trial needs this many live channels for each of its bands */
    float channel_variance;     /* what one live channel adds to the sum */
    float norm[WS_FILTERS];     /* variance of each filter on unit white noise; 0 leaves the filter out */
    float floor_snr;

    int pass;
    ws_peak *peaks;   /* in no order */
    uint32_t *npeaks; /* counts on past the capacity */
    uint32_t capacity;
    /* If not 0, peaks from this S/N have a list and a count of their own, each after the others', so that
     * they outlast a flood of faint ones. */
    float strong_snr;
} ws_search_job;

/* ---- Cut-outs, for measuring candidates ---- */

#define WS_MAX_HELD 24
#define WS_CUT_LIMIT 6e4f /* sigma */

/* With origin = ceil(2 (start + dm delays[c]) - 1), the stream's spectrum t goes to bin (2 t - origin) >>
 * bin_shift. */
typedef struct {
    double dm, start;
    int bin_shift, nbins;
    int64_t *sums;   /* [sub-band][bin], in WS_FIXED_ONE units */
    int32_t *counts; /* of the samples in each */
} ws_cut;

/* Adds the samples along each track to its sums. */
typedef struct {
    ws_plane windows[WS_MAX_HELD]; /* consecutive; window k serves spectra from k * window_length */
    int64_t origins[WS_MAX_HELD];  /* the first spectrum of each; a multiple of 16 */
    int64_t first_window;
    int nwindows, window_length;
    const double *delays; /* [channel] */
    const ws_cut *cuts;
    int ncuts, nsub;
} ws_cut_job;

/* ---- Exact dedispersion, of floats ---- */

#define WS_SERIES_TILE 256

/* out[c][r] = in[r][c], for r up to `width`. What is not finite, or lies beyond `nrows`, becomes 0. */
typedef struct {
    const float *in;
    int64_t in_stride;
    int nrows, ncolumns, width;
    float *out;
    int64_t out_stride;
} ws_turn_job;

typedef struct {
    int32_t row, shift;
} ws_shifted_row;

/* out[r][t] is the sum, in order, of in[row][first + t + shift] over r's terms, whose shifts never fall. Each
 * row of `in` has `count` values, and a tile of zeros on either side that terms may reach into. */
typedef struct {
    const float *in;
    int64_t in_stride;
    int count;
    const ws_shifted_row *terms; /* [r][nterms] */
    int nrows, nterms;
    int64_t first;
    int ntiles;
    bool onto; /* adds to what `out` holds */
    float *out;
    int64_t out_stride;
} ws_shift_job;

typedef struct {
    void (*examine)(ws_device *device, ws_queue queue, const ws_examine_job *job);
    void (*sum_bands)(ws_device *device, ws_queue queue, const ws_bands_job *job);
    void (*transpose)(ws_device *device, ws_queue queue, const ws_transpose_job *job);
    /* These take several jobs, which do not depend on each other: one alone is often too small for a device.
     */
    void (*sum_rows)(ws_device *device, ws_queue queue, const ws_sum_job *jobs, int count);
    void (*estimate_noise)(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count);
    void (*search)(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count);
    void (*turn)(ws_device *device, ws_queue queue, const ws_turn_job *job);
    void (*add_shifted)(ws_device *device, ws_queue queue, const ws_shift_job *job);
    /* Optional: the CPU gains nothing from holding windows, for it reads the page cache as fast. */
    void (*cut_out)(ws_device *device, ws_queue queue, const ws_cut_job *job);
} ws_search_kernels;
