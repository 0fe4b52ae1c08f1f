/* Which resolutions and folds cover a range of periods, and what white noise gives in each. */
#pragma once
#include "backend/ffa_kernels.h"
#include "periodic/lines.h"

#define WS_FFA_USUAL_BINS 240

typedef struct {
    double min_period_s, max_period_s; /* narrowed to what the series' length and resolution allow */
    double floor_snr;                  /* fainter peaks are dropped */
    double least_bin_s;                /* a period has fewer bins than usual, rather than shorter ones */
} ws_ffa_options;

/* A run of a fold's trials, about a Fourier bin wide at most, of which each width keeps its best. */
typedef struct {
    int fold, trials;
    int64_t first_cell;
    double fourier_bin; /* of its middle */
} ws_ffa_run;

/* What the host alone needs of a fold. */
typedef struct {
    double factor;              /* samples to a bin */
    float sigma[WS_FFA_WIDTHS]; /* of a boxcar's sum, for samples of unit variance */
} ws_ffa_noise;

typedef struct {
    int64_t length;
    double tsamp_s, min_period_s, max_period_s, chances;
    WS_LIST(ws_ffa_scale) scales;
    WS_LIST(ws_ffa_fold) folds; /* these three by rising period */
    WS_LIST(ws_ffa_noise) noise;
    WS_LIST(ws_ffa_run) runs;
    int64_t nedges, ncells, largest_fold;
} ws_ffa_plan;

/* False if memory runs out. The plan must be freed either way. */
bool ws_ffa_plan_make(ws_ffa_plan *plan, const ws_ffa_options *options, int64_t length, double tsamp_s);
void ws_ffa_plan_free(ws_ffa_plan *plan);

/* Turns in the whole series. */
double ws_ffa_fourier_bin(const ws_ffa_plan *plan, int fold, double trial);
