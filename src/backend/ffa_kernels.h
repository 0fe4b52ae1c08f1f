/* The steps of the fast folding algorithm, for a batch of series. They run on WS_QUEUE_MAIN, in this order,
 * and share one job. docs/ffa.md explains the method. */
#pragma once
#include <signal.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ws_device ws_device;

enum {
    WS_FFA_LEVELS = 1 << 14,     /* a histogram's bins: a float's sign, exponent and five more bits */
    WS_FFA_UNITS_PER_SIGMA = 16, /* of a sample, unless a series is too bright for that */
    WS_FFA_CHUNK = 4096,         /* samples */
    WS_FFA_MOST_BINS = 480,
    WS_FFA_WIDTHS = 12,
    WS_FFA_SCRATCH_BYTES = 640 << 10,
};

/* One resolution. Its edge k is the sum of a series up to sample k * step / 2^32, modulo 2^32. */
typedef struct {
    uint64_t step;
    int64_t first_edge, nedges;
} ws_ffa_scale;

/* `rows` turns of `bins` bins. Trial s lets the pulse drift by s bins from the first row to the last. */
typedef struct {
    int64_t first_edge;
    int64_t first_cell; /* its cells are [trial / bins][width] */
    int32_t bins, rows, trials, nwidths;
    float gain; /* at most 1: from the edges' units to its own, in which noise alone fits 16 bits */
} ws_ffa_fold;

typedef struct {
    const float *samples; /* [series][stride] */
    int nseries;
    int64_t length, stride;

    int block;           /* samples to a mean */
    int64_t nblocks;     /* whole ones */
    float *means;        /* [series][nblocks] */
    float *baseline;     /* [series][nblocks]: their running median */
    int64_t counted;     /* every this many samples, one goes in the histogram */
    uint32_t *histogram; /* [series][WS_FFA_LEVELS] of samples less the baseline; zero to start with */

    const float *gains; /* [series]: integer units to one of the samples' own */
    uint32_t *totals;   /* [series][length / WS_FFA_CHUNK + 1]: scratch */
    const ws_ffa_scale *scales;
    int nscales;
    uint32_t *edges; /* [series][nedges] */
    int64_t nedges;

    const ws_ffa_fold *folds, *host_folds; /* the same, on the device and on the host */
    int nfolds;
    uint64_t *cells; /* [series][ncells]: the greatest sum << 32 | its trial; zero to start with */
    int64_t ncells;
    uint8_t *wrapped; /* [series][fold]: scratch */
    uint32_t *work;   /* [buffer][buffer_bytes] */
    int nbuffers;
    size_t buffer_bytes; /* two of the largest fold, and WS_FFA_SCRATCH_BYTES */

    volatile sig_atomic_t *interrupted; /* on the host, and optional: folding stops early once it is set */
} ws_ffa_job;

typedef struct {
    void (*detrend)(ws_device *device, const ws_ffa_job *job);   /* fills means, baseline and histogram */
    void (*integrate)(ws_device *device, const ws_ffa_job *job); /* fills edges */
    void (*fold)(ws_device *device, const ws_ffa_job *job);      /* fills cells */
} ws_ffa_kernels;
