/* The single-pulse search: one candidate a burst. */
#pragma once
#include "dedisperse/dedisperse.h"
#include "single_pulse/events.h"

#define WS_MAX_WIDTH_S 0.1
#define WS_LOWEST_FLOOR_SNR 4.0
/* Of a live search's latency, a window may take this share. A fifth is for the cut-out of a pulse a fiftieth
 * as wide to be whole, and the rest is for computing. */
#define WS_WINDOW_SHARE 0.55

typedef struct {
    double floor_snr; /* peaks of the fast search at or above this are measured */
    double min_snr;   /* what is then under this and under WS_FLOOR_SNR is not returned */
    double max_width_s;
    bool zero_dm;  /* first subtract lasting undispersed signals, which no burst resembles */
    bool subbands; /* search halves and quarters of the band too, and fit each burst's band */
    /* If not 0, the search is live: it aims to give a pulse so soon after its sweep ends. */
    double latency_s;
    double ahead_s; /* of a pipe's data that may wait for a live search before the writer must */
} ws_pulse_options;

typedef struct {
    double time_s; /* centre at ref_freq_mhz, from the start of the observation; negative if it came before */
    double dm, snr;
    double width_s; /* observed FWHM */
    double freq_lo_mhz, freq_hi_mhz;
    double band_share; /* of that band, the share that held data: not masked, in a gap or off the ends */
    double search_snr; /* of the fast search's peak that led here */
    /* As in ws_evidence: */
    double score, significance, dm_error, scattering_s, smearing_s;
    double local_snr, zero_dm_snr, linear_snr, narrow_share;
    const char *reason; /* static */
} ws_candidate;

typedef struct {
    double from_s, to_s;
} ws_interval;

typedef struct {
    const char *name;
    double seconds;
    double bytes, operations; /* the least that the step must move and compute; 0 where that says little */
} ws_step_time;

#define WS_MAX_STEPS 16

typedef struct {
    double variance_ratio; /* variance over that of white noise */
    double time_s, dm;
} ws_noisy_place;

/* The tallies of consecutive segments add up to that of the whole. */
typedef struct {
    int64_t samples, live_samples; /* live ones are not masked, dead, flagged or missing */
    int64_t bad_samples;           /* NaN or infinite */
    int64_t peaks;
    ws_noisy_place noisiest; /* of the candidates */
} ws_pulse_tally;

typedef struct {
    ws_candidate *candidates; /* by falling S/N */
    int64_t ncandidates;
    double from_s, to_s, min_dm, max_dm; /* what was covered */
    double whole_sweep_dm; /* above this DM no sweep fits in the data, so only parts were seen */
    double widest_s;       /* wider pulses cannot be told from the baseline */
    bool too_sparse;       /* the plan was made for other data */
    ws_pulse_tally tally;
    ws_interval *swamped; /* too many peaks to keep: these times were not searched */
    int nswamped;
    int64_t trials;
    size_t device_bytes;
    ws_step_time steps[WS_MAX_STEPS]; /* where the time went; steps overlap on a GPU */
    int nsteps;
    double window_s;  /* of the statistics */
    double backlog_s; /* of a live search: the data that have come, and wait for it */
    double idle_s;    /* that it spent waiting for data */
    bool finished;
} ws_pulses;

/* A search runs forward through segments, which are fixed to sample numbers. A segment's result is the same
 * wherever the search started, so separate processes can share the work. */
typedef struct ws_pulse_search ws_pulse_search;

/* `stream` is a dedispersed stream or a time series, either perhaps sliced in time, and must outlive the
 * search. A slice after dedispersion selects candidates and still sees the data around it. This uses no
 * device. NULL on failure. */
ws_pulse_search *ws_pulses_plan(ws_stream *stream, const ws_pulse_options *options, ws_error *err);
int64_t ws_pulses_segments(const ws_pulse_search *search);
/* Call once, with a segment from 0. After this or ws_pulses_next fails, only close the search. */
bool ws_pulses_start(ws_pulse_search *search, int64_t segment, const ws_run *run, ws_error *err);
/* Searches so many more segments. Free `found` with ws_pulses_free, which a failed call also allows. */
bool ws_pulses_next(ws_pulse_search *search, int64_t segments, ws_pulses *found, ws_error *err);
/* For a live search, in place of that: searches one window, and gives the candidates that are now final. */
bool ws_pulses_next_window(ws_pulse_search *search, ws_pulses *found, ws_error *err);
/* Or this: measures the peaks that wait with the data so far, and then leaves out the backlog. */
bool ws_pulses_skip(ws_pulse_search *search, ws_pulses *found, ws_error *err);
void ws_pulses_close(ws_pulse_search *search); /* accepts NULL */
void ws_pulses_free(ws_pulses *found);

/* Bytes of working memory that searching the spectra with `plan` needs at least, at default options. */
bool ws_pulses_memory(ws_stream *spectra, const ws_plan *plan, size_t *bytes, ws_error *err);
