/* A batch of series' spectra: red noise is whitened by local medians of the power (Ransom, Eikenberry &
 * Middleditch 2002, AJ 124, 1788), birdies are zapped, and series are resampled for an acceleration. */
#pragma once
#include <complex.h>
#include <math.h>

#include "backend/backend.h"
#include "core/arena.h"
#include "core/list.h"
#include "core/physics.h"
#include "core/run.h"
#include "periodic/lines.h"

typedef struct {
    double from_hz, to_hz;
} ws_zap;

typedef struct {
    /* Set by the owner: */
    const ws_run *run;
    int64_t count; /* samples with data */
    double tsamp_s;
    bool inverts; /* whether ws_spectrum_invert will be called */
    int batch;    /* before ws_spectrum_lay_out */

    int64_t length;        /* with padding */
    float *series, *white; /* [batch][length] */
    ws_whiten_job whiten;  /* has the spectra */
    ws_zap_job zap;
    float *taps;
    WS_LIST(ws_bins) windows, zapped;
    ws_fft_plan *forward, *inverse;
    void *work;
    size_t work_bytes;
} ws_spectrum;

/* The next length that transforms quickly. */
int64_t ws_padded_length(int64_t count);

/* Close it even if this fails. */
bool ws_spectrum_plan(ws_spectrum *spectrum, const ws_zap *zaps, int nzaps, ws_error *err);
void ws_spectrum_lay_out(ws_spectrum *spectrum, ws_arena *device_memory);
void ws_spectrum_start(const ws_spectrum *spectrum); /* once laid out in device memory */
void ws_spectrum_close(ws_spectrum *spectrum);

/* Each takes the batch's first `nseries`, or those of them that are `wanted` unless that is NULL. From
 * `series` to spectra: */
bool ws_spectrum_transform(const ws_spectrum *spectrum, int nseries, const bool *wanted, ws_error *err);
/* The same, with noise made white and of mean power 1, and known interference taken out: */
bool ws_spectrum_whiten(ws_spectrum *spectrum, int nseries, ws_error *err);
/* From spectra, which are lost, to `white`: */
bool ws_spectrum_invert(const ws_spectrum *spectrum, int nseries, const bool *wanted, ws_error *err);

/* From one of `white` to one of `series`, as a source on that arc sent it, and scaled to give the
 * same spectrum. */
void ws_spectrum_resample(const ws_spectrum *spectrum, int from, int to, ws_arc arc);

/* Copies a comb of up to WS_STAGING_BYTES to the host. Several threads may do this at once. */
bool ws_spectrum_gather(const ws_spectrum *spectrum, int series, ws_comb comb, float complex *bins,
                        ws_error *err);
