/* The periodicity search: one candidate a source. */
#pragma once
#include "periodic/spectrum.h"
#include "pipeline/stream.h"

#define WS_MOST_PERIODIC_SAMPLES (1L << 30)
#define WS_LEAST_PERIODIC_SAMPLES 64
#define WS_MOST_ACCELERATIONS 1000000
#define WS_MOST_SOURCES 2000

typedef enum { WS_BY_FFT, WS_BY_FFA } ws_periodic_method;

typedef struct {
    ws_periodic_method method;
    double min_period_s, max_period_s;
    double max_accel_m_s2;
    double accel_loss; /* the most amplitude that any harmonic loses between two accelerations */
    int harmonics;     /* FFT: 1, 2, 4, 8, 16 or 32 */
    double min_sigma;  /* corrected for all the search's trials */
    const ws_zap *zaps;
    int nzaps;
} ws_periodic_options;

typedef struct {
    double period_s; /* at the middle of what was searched */
    double dm, accel_m_s2;
    double snr; /* the FFA's, or what the summed powers imply */
    double sigma;
    double harmonics, duty_cycle;                     /* by FFT and by FFA; 0 by the other */
    double freq_error_hz, dm_error, accel_error_m_s2; /* uncertainties, which folding searches */
} ws_periodic_candidate;

typedef struct {
    WS_LIST(ws_periodic_candidate) candidates; /* the most significant first */
    /* What was covered: */
    double from_s, to_s, min_dm, max_dm, min_period_s, max_period_s;
    double min_period_at_max_dm_s; /* longer, if the plan downsamples that far */
    double masked_share;
    int64_t bad_samples;
    bool too_sparse; /* the plan was made for other data */
    int dms, groups;
    double trials;  /* of one DM at one acceleration */
    double chances; /* the trials factor that `sigma` allows for */
    size_t device_bytes;
    double dedispersing_s, searching_s, sifting_s;
} ws_periodic;

/* `stream` is as for ws_pulses_plan. Free with ws_periodic_free, which a failed call also allows. */
bool ws_find_periodic(ws_periodic *found, ws_stream *stream, const ws_periodic_options *options,
                      const ws_run *run, ws_error *err);
void ws_periodic_free(ws_periodic *found);
