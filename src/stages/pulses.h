/* The single-pulse search: one candidate a burst. */
#pragma once
#include "stages/dedisperse.h"

#define WS_FLOOR_SNR 6.0
#define WS_MAX_WIDTH_S 0.1
#define WS_LOWEST_FLOOR_SNR 4.0

typedef struct {
    double floor_snr; /* peaks of the fast search at or above this are measured; all those are returned */
    double max_width_s;
    bool subbands; /* search halves and quarters of the band too, and fit each burst's band */
} ws_pulse_options;

typedef struct {
    double time_s; /* centre at ref_freq_mhz, from the start of the observation; negative if it came before */
    double dm, snr;
    double width_s; /* observed FWHM */
    double freq_lo_mhz, freq_hi_mhz;
    double band_share; /* of that band, the share that held data: not masked, in a gap or off the ends */
    double search_snr; /* of the fast search's peak that led here */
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
    ws_candidate *candidates; /* by falling S/N */
    int64_t ncandidates;
    double from_s, to_s, min_dm, max_dm; /* what was covered */
    double whole_sweep_dm; /* above this DM no sweep fits in the data, so only parts were seen */
    double masked_share;   /* of the samples: masked, dead, flagged or missing */
    int64_t bad_samples;   /* NaN or infinite */
    ws_interval *swamped;  /* too many peaks to keep: these times were not searched */
    int nswamped;
    int64_t trials, peaks;
    size_t device_bytes;
    ws_step_time steps[WS_MAX_STEPS]; /* where the time went; steps overlap on a GPU */
    int nsteps;
} ws_pulses;

/* `stream` is a dedispersed stream or a time series, either perhaps sliced in time. A slice after
 * dedispersion selects candidates and still sees the data around it, so pieces add up to the whole.
 * Free with ws_pulses_free, which a failed call also allows. */
bool ws_find_pulses(ws_pulses *found, ws_stream *stream, const ws_pulse_options *options, const ws_run *run,
                    ws_error *err);
void ws_pulses_free(ws_pulses *found);

/* Bytes of working memory that searching `header` with `plan` needs at least, at default options. */
bool ws_pulses_memory(const ws_header *header, const ws_plan *plan, size_t *bytes, ws_error *err);
