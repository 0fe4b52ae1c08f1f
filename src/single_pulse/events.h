/* Pulses as the search sees them. Times and widths are in samples; a time is that at the highest channel. */
#pragma once
#include "core/list.h"
#include "dedisperse/sweep.h"

#define WS_FLOOR_SNR 6.0
#define WS_BAND_COST 8.0 /* in S/N squared, that noise gains from a choice of band */

/* A peak of the fast search, or a measured pulse. */
typedef struct {
    double time, dm;
    float fwhm, snr;
    float variance_ratio;       /* variance over that of white noise */
    uint8_t first_sub, end_sub; /* its band */
    uint8_t level;              /* of the pass that found it */
} ws_event;

typedef WS_LIST(ws_event) ws_events;

/* Whether it is as slow as receivers drift: over about 10 ms, in windows of the usual length. */
static inline bool ws_is_wide(const ws_event *event, double window) {
    return event->fwhm > window / 160;
}

/* Only a lowered floor gives such peaks, and nearly all are noise. Each stands for itself alone. */
static inline bool ws_is_marginal(const ws_event *event) {
    return event->snr < WS_FLOOR_SNR;
}

#define WS_CROWD_WIDTHS 40 /* on each side */

/* Brief pulses that come close together raise the noise of the fast search, which then misses some. So where
 * it is raised, the neighbours of each that it finds are looked for too. */
static inline bool ws_is_crowded(const ws_event *event) {
    return event->variance_ratio > 1.3f && event->fwhm <= 4 * WS_PEAK_CELL;
}

/* A Gaussian filter's response and the variance of that. */
typedef struct {
    float signal, variance;
} ws_response;

/* What is reported of a pulse, and what it is judged by. docs/candidates.md defines each. */
typedef struct {
    double time, dm; /* before any scattering */
    float snr, significance, dm_error, scattering;
    float smearing; /* that its DM should give a channel of its band */
    float local_snr, zero_dm_snr, linear_snr, narrow_share;
    float single_share, elsewhere_snr; /* of its best sub-band, and of all that are not near its best two */
    float score;
    const char *reason; /* why it is not believed, or NULL */
} ws_evidence;

typedef struct {
    ws_event event;      /* the best Gaussian, with a flat spectrum in its band */
    float before, after; /* how far its signal reaches from `time` */
    float widest;        /* the FWHM beyond which it would take in a neighbour */
    float band_share;
    float search_snr, search_ratio;    /* the S/N and variance ratio of the peak that led to it */
    ws_response spectrum[WS_SUBBANDS]; /* of that Gaussian; a signal over its sigma is an S/N */
    ws_evidence evidence;
    int seed;   /* which cut-out it came from */
    bool rough; /* that cut-out did not suit it: measure it again in its own */
} ws_pulse;

typedef WS_LIST(ws_pulse) ws_pulse_list;

/* About the S/N that `source` alone gives a filter with the time, DM, width and band of `probe`. Without a
 * `spectrum`, it is taken to be flat. */
double ws_echo(const ws_sweep *sweep, const ws_event *source, const ws_response *spectrum,
               const ws_event *probe);

/* The time that `source` is spread over at the DM of `probe`, in the band that they share. */
double ws_spread(const ws_sweep *sweep, const ws_event *source, const ws_event *probe);

/* For qsort: by falling S/N, with ties broken so that the order is one whatever it was before. */
int ws_brightest_first(const void *a, const void *b);
