/* FFTs that are too long for the cache, as two passes of short ones (Bailey 1990, J. Supercomputing 4, 23).
 * FFTW's estimated plans for them are several times slower, and its timed ones differ from run to run. */
#pragma once
#include "backend/array_kernels.h"

typedef struct ws_long_fft ws_long_fft;

/* The lengths of each pass's complex transforms; zeros if this shape is better done in one. */
typedef struct {
    int64_t first, second;
} ws_fft_passes;

ws_fft_passes ws_long_fft_passes(const ws_fft_shape *shape);

/* How to do one transform of each pass. */
typedef struct {
    void (*run)(const void *plan, void *in, void *out, char *work);
    const void *plans[2];
    size_t work_bytes; /* a multiple of 64 */
} ws_short_ffts;

/* Borrows the plans. NULL if there is no memory; release with free. */
ws_long_fft *ws_long_fft_new(const ws_fft_shape *shape, ws_short_ffts shorter);

/* One row, as ws_array_kernels.fft_run, with the same bits on any threads. False if there is no memory. */
bool ws_long_fft_run(const ws_long_fft *fft, void *in, void *out, int threads);
