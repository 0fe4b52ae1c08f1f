/* Adds bursts and pulsars to a stream, at a stated S/N. docs/completeness.md defines them. */
#pragma once
#include "pipeline/stream.h"

#define WS_MAX_INJECTED 100000

typedef struct {
    double time_s; /* of a pulse's centre at ref_freq_mhz, from the start of the observation */
    double dm, snr;
    double width_s;                  /* FWHM, before smearing, sampling and scattering */
    double freq_lo_mhz, freq_hi_mhz; /* it fills the channels with centres in this range */
    double scattering_s;             /* at the middle of the stream's band */
    double drift_mhz_s;              /* 0 for none */
    double period_s, accel_m_s2;     /* at the middle of the stream; 0 for a burst */
} ws_sky_signal;

typedef struct {
    const ws_sky_signal *signals;
    int count;
    uint64_t seed;
    bool quantise; /* keep the samples of a file or of simulated noise as they are stored */
    double dispersion_constant;
} ws_inject_options;

/* Reads no samples. NULL on failure. */
ws_stream *ws_stream_inject(ws_stream *input, const ws_inject_options *options, ws_error *err);

/* What became of a signal. */
typedef struct {
    double band_share;   /* of its channels, the share that has noise and so was given signal */
    double peak_sigma;   /* in one sample of one channel */
    double recorded_snr; /* after saturation, and without what lies off the ends of the data */
} ws_injected;

/* Fills one outcome for each signal. It reads a little of the input, to measure its noise. */
bool ws_inject_outcomes(const ws_stream *injection, const ws_run *run, ws_injected *outcomes, ws_error *err);
