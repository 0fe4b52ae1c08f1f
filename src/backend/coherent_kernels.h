/* The steps of coherent dedispersion that lie around its FFTs. They run on WS_QUEUE_MAIN, on a batch of
 * overlapping blocks. Complex values are pairs of floats. docs/methods-bursts.md has the method. */
#pragma once
#include "core/voltages.h"

typedef struct ws_device ws_device;

/* Recorded samples become rows of floats. A sample is read once, and written to every block that holds it. */
typedef struct {
    ws_voltage_format format;
    const uint8_t *bytes;      /* [piece][piece_bytes]: device memory, or from `map` */
    const ws_voltages *pieces; /* [piece] */
    int64_t piece_bytes, piece_samples;
    int npieces;
    const ws_signal *signals;
    int nsignals, nblocks;
    int64_t length, step; /* block b holds samples [b * step, b * step + length) */
    float *rows;          /* [block][signal][length], real or complex as recorded */
} ws_unpack_job;

/* One of the channels that the recorded ones are cut into. */
typedef struct {
    double centre_mhz;
    int64_t centre_bin; /* negative bins count back from the spectrum's end */
    int32_t recorded;   /* the channel that it is part of */
    int32_t sideband;   /* 1 upper, -1 lower */
} ws_subchannel;

/* Cuts spectra into channels, and multiplies each by the inverse of dispersion about its own centre. */
typedef struct {
    const float *spectra; /* [row][recorded channel][spectrum_length]; a row is a block's polarisation */
    int64_t spectrum_length;
    const ws_subchannel *channels;
    int nrows, nrecorded, nchan;
    int length; /* a power of two, 256 or more */
    double bin_mhz;
    double constant_dm; /* the dispersion constant times the DM */
    float scale;
    float *filtered; /* [row][channel][length] */
} ws_filter_job;

typedef enum { WS_KEEP_VOLTAGES, WS_STOKES_I, WS_STOKES_IQUV } ws_detection;

/* Drops each block's margins, and puts what is left in order of time: as it is, or as mean powers. */
typedef struct {
    const float *series; /* [block][polarisation][channel][length] */
    const ws_subchannel *channels;
    int nblocks, npol, nchan, length;
    int lead, nbins, factor; /* a block gives `nbins` times of `factor` samples each, from sample `lead` */
    ws_detection detection;
    bool circular, swapped; /* as in ws_polarisation */
    float *out;             /* [time][Stokes parameter][channel], or [time][polarisation][channel][re, im] */
} ws_collect_job;

typedef struct {
    /* Optional: loads the FFT library, which need not wait for the device to start. */
    void (*preload)(void);
    /* Host memory that kernels read in place, by the same address. NULL if there is no room. */
    void *(*map)(ws_device *device, size_t bytes);
    void (*unmap)(ws_device *device, void *memory); /* accepts NULL; waits for work that uses it */

    void (*unpack)(ws_device *device, const ws_unpack_job *job);
    void (*filter)(ws_device *device, const ws_filter_job *job);
    void (*collect)(ws_device *device, const ws_collect_job *job);
} ws_coherent_kernels;
