/* A batch of series' spectra: red noise is whitened by local medians of the power (Ransom, Eikenberry &
 * Middleditch 2002, AJ 124, 1788), birdies are zapped, and series are resampled for an acceleration. */
#pragma once
#include "backend/backend.h"
#include "core/arena.h"
#include "core/list.h"
#include "core/physics.h"
#include "core/run.h"

typedef struct {
    double from_hz, to_hz;
} ws_zap;

typedef struct {
    /* Set by the owner: */
    const ws_run *run;
    int64_t count; /* samples with data */
    double tsamp_s;
    bool transforms, resamples; /* whether ws_spectrum_whiten and ws_spectrum_resample will be called */
    int batch;                  /* before ws_spectrum_lay_out */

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

/* Each takes the batch's first `nseries`. From `series` to spectra, or else from spectra, which are lost, to
 * `white`: */
bool ws_spectrum_transform(const ws_spectrum *spectrum, int nseries, bool forward, ws_error *err);
/* From `series` to spectra, with noise made white and of mean power 1, and known interference taken out: */
bool ws_spectrum_whiten(ws_spectrum *spectrum, int nseries, ws_error *err);
/* From `white` to `series`, as a source with that acceleration sent them, and scaled to give the same
 * spectra: */
void ws_spectrum_resample(const ws_spectrum *spectrum, int nseries, double accel_m_s2);
