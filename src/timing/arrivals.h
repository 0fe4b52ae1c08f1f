/* The period at which a source's single pulses keep one phase. */
#pragma once
#include "core/run.h"

typedef struct {
    double freq_hz;      /* NAN if no trial had three pulses in different turns */
    double false_alarms; /* how many peaks as good random times would give in the whole range */
} ws_arrival_peak;

/* `times_s` rise. The peak may be at a harmonic of the rotation. */
bool ws_arrivals_search(const double *times_s, int count, double low_hz, double high_hz, const ws_run *run,
                        ws_arrival_peak *peak, ws_error *err);
