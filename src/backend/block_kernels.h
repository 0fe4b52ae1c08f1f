/* Spectra on a device, and the kernels that any stage may use on them. Every back end gives the same bits. */
#pragma once
#include "core/samples.h"

typedef struct ws_device ws_device;

/* While a sink works on WS_QUEUE_MAIN, its next blocks are made on the queues from WS_QUEUE_AHEAD.
 * WS_QUEUE_ASIDE is for brief work that should wait for neither. */
#define WS_QUEUES_AHEAD 8
typedef enum {
    WS_QUEUE_MAIN,
    WS_QUEUE_ASIDE,
    WS_QUEUE_AHEAD,
    WS_QUEUES = WS_QUEUE_AHEAD + WS_QUEUES_AHEAD
} ws_queue;
#define WS_MAX_TIMERS 8

typedef struct {
    ws_raw raw;
    int count;      /* spectra; later ones are absent */
    int cell_shift; /* its weights change every 2^this spectra, 16 or more */
} ws_window;

/* A channel's level and noise in one window. */
typedef struct {
    float mean, slope; /* at the window's middle, and per sample */
    float gain;        /* 1 / sigma; 0 for a dead channel */
    /* Ratios, near 1 in white noise, that nothing lasting under half the window can move far: */
    float wander;      /* scatter of the cells' means */
    float flicker;     /* scatter of the cells' sigmas */
    float correlation; /* variance over jitter */
    int worst_score;
    int finite; /* samples, from the job's `first_counted` cell on */
} ws_channel;

/* Power is never this far below its mean unless data were lost. */
#define WS_DROPOUT_SIGMA (-5.5f)

/* A coarse mesh over a window: bands of 2^band_shift channels, and runs of 2^run_shift spectra (16 or more).
 */
typedef struct {
    int nbands, band_shift, run_shift;
} ws_mesh;

/* Weights, which each kernel applies as it reads. A sample is (x - mean - slope * (t - count / 2)) * gain -
 * level - common[t]. It is absent unless that is finite, its cell is alive, and it was no dropout before
 * `common` came off. */
typedef struct {
    const ws_channel *channels; /* NULL if there are no weights */
    const uint8_t *alive;       /* [cell][channel]; 0 masks the cell */
    const float *common; /* [time], to the end of the last cell: the zero-DM signal; NAN blanks a spectrum */
    const float *levels; /* [run][band], or NULL: the same for parts of the band */
    ws_mesh mesh;
    const float *dampers; /* [run][band], or NULL: further gains, which only the fast search uses */
} ws_scaling;

/* One polarisation product of a block. */
typedef struct {
    ws_window window;
    ws_scaling scaling;
} ws_plane;

/* Unpacks spectra [first, first + count) to floats, and applies their weights. */
typedef struct {
    ws_window window;
    ws_scaling scaling;
    const uint8_t *masked; /* [channel], or NULL */
    int first, count, first_channel, nchan;
    bool polarised; /* Q, U or V: may be negative, and has no zero-DM signal taken off */
    bool verbatim;  /* a NAN or an infinity that the file holds is kept, and is not absent */
    float absent;
    float *out; /* [time][stride] */
    int64_t stride;
} ws_decode_job;

typedef struct {
    double sum;
    int64_t count;
} ws_running_sum;

/* Means over time and channels, of a piece of a stream. Bin b of output channel c takes `take` spectra from
 * start + delays[c] + b * step, and is written when its last has come. Pieces must come in order. */
typedef struct {
    const float *spectra; /* [time][nchan * channels]: the stream's [first, first + count) */
    int64_t first;
    int count;
    int nchan, channels;
    const int64_t *delays; /* or NULL; with them, `channels` is 1 */
    int64_t start, step, take;
    int nbins;
    int64_t from, to;               /* only bins that start within these */
    int64_t end;                    /* of the stream */
    int64_t least;                  /* with fewer finite samples, a mean is NAN */
    ws_running_sum *before, *after; /* [input channel]: of the bins that cross the piece's two ends */
    float *means;
    int64_t bin_stride, channel_stride;
} ws_average_job;

/* What a Mueller transform needs to know of one spectrum's time. */
typedef struct {
    float cos, sin; /* Q + iU is multiplied by cos + i sin, after the matrix */
    float diode;    /* the share of the time for which a noise diode was on */
} ws_mueller_time;

enum { WS_MUELLER_TERMS = 5 }; /* in a row: for I, Q, U, V and the diode */

/* New Stokes parameters from old, by a matrix for each channel. */
typedef struct {
    const float *in;               /* [4][time][channel] */
    float *out;                    /* [nproducts][time][channel] */
    int64_t in_stride, out_stride; /* between products */
    int nproducts, count, nchan;
    const float *matrix; /* [4][WS_MUELLER_TERMS][channel] */
    const ws_mueller_time *times;
    float absent;
} ws_mueller_job;

/* Replaces the samples whose phase is from their channel's start to `width` after it. A turn is 2^32. */
typedef struct {
    float *spectra; /* [time][channel] */
    int count, nchan;
    const uint32_t *phases; /* [time] */
    const uint32_t *starts; /* [channel] */
    uint32_t width;
    const float *levels; /* [cell][channel], between whose middles they are interpolated; NULL gives NANs */
    int cell;            /* spectra */
} ws_gate_job;

typedef struct {
    void (*decode)(ws_device *device, ws_queue queue, const ws_decode_job *job);
    void (*average)(ws_device *device, ws_queue queue, const ws_average_job *job);
    void (*mueller)(ws_device *device, ws_queue queue, const ws_mueller_job *job);
    void (*gate)(ws_device *device, ws_queue queue, const ws_gate_job *job);
} ws_block_kernels;
