/* From a signal in seconds and S/N to an emitter in samples and sigma. */
#pragma once
#include "stages/inject_levels.h"

#define WS_MAX_COMPONENTS 32

typedef struct {
    double time_s; /* of a pulse's centre at ref_freq_mhz, from the start of the observation */
    double dm, snr;
    double width_s;                  /* FWHM, before smearing, sampling and scattering */
    double freq_lo_mhz, freq_hi_mhz; /* it fills the channels with centres in this range */
    double scattering_s;             /* at the middle of the stream's band */
    double drift_mhz_s;              /* 0 for none */
    double period_s, accel_m_s2;     /* at the middle of the stream; 0 for a burst */
    double jerk_m_s3;
    ws_lags lags; /* in seconds, from the start of the observation */
    /* A burst's spectrum and components; 0 for none: */
    double centre_mhz, bandwidth_mhz, scintle_mhz;
    double components, spacing_s, step_mhz;
    uint64_t seed; /* of its scintles */
} ws_sky_signal;

/* What became of a signal. */
typedef struct {
    double band_share;   /* of its channels, the share that has noise and so was given signal */
    double peak_sigma;   /* in one sample of one channel */
    double recorded_snr; /* after saturation, and without what lies off the ends of the data */
} ws_injected;

typedef struct {
    const ws_header *header;
    ws_sky_channel *channels;
} ws_sky;

/* The caller frees `channels`. False if there is no memory. */
bool ws_sky_make(ws_sky *sky, const ws_header *header, double dispersion_constant);

/* With an area of 1, and the signal's lags in `room`. Fails if the signal misses the data, or cannot be
 * represented in them. */
bool ws_emitter_make(ws_emitter *emitter, const ws_sky *sky, const ws_sky_signal *signal, double *room,
                     ws_error *err);

/* The times between which it adds anything. */
typedef struct {
    double from, to;
} ws_lifespan;

ws_lifespan ws_emitter_reach(const ws_emitter *emitter, const ws_sky *sky);

/* Sets the area that gives this S/N in these levels, and fills `outcome` unless it is NULL. False if there is
 * no memory. */
bool ws_emitter_calibrate(ws_emitter *emitter, double snr, const ws_sky *sky, const ws_levels *levels,
                          ws_injected *outcome);
