/* A Gaussian pulse, scattered by a one-sided exponential whose length goes as frequency to the -4, smeared
 * within channels and sampled, fitted to all sub-bands at once. Times are in columns. */
#pragma once
#include "single_pulse/burst_subbands.h"

typedef enum { WS_TIME, WS_DM, WS_VARIANCE, WS_SCATTERING, WS_PARAMETERS } ws_parameter;

typedef struct {
    const ws_burst_bands *bands;
    ws_indices window; /* the columns that are fitted */
    int groups;        /* runs of sub-bands that each have an amplitude of their own */
    double centre_mhz; /* where WS_SCATTERING holds */
    double smearing;   /* the sweep within a row at 1 MHz */
    double width;      /* roughly the observed FWHM, which sets the scale of the parameters */
} ws_burst_data;

typedef struct {
    double value[WS_PARAMETERS];
    double error[WS_PARAMETERS];             /* from the curvature of chi squared at its minimum */
    double amplitude[WS_MAX_BURST_SUBBANDS]; /* the pulse's area in one row, in sigma times columns */
    double power;                            /* S/N squared: by how much the pulse lowers chi squared */
} ws_burst_model;

/* Improves `model`'s time and variance, its DM if there are several sub-bands, and its scattering if asked.
 */
bool ws_burst_fit(const ws_burst_data *data, bool with_scattering, ws_burst_model *model, ws_error *err);

/* How far `parameter` can go from the best `model`, with the others fitted again, before chi squared rises by
 * `loss`. `step` is a first guess, whose sign gives the direction. NAN if nothing stops it. */
bool ws_burst_reach(const ws_burst_data *data, bool with_scattering, const ws_burst_model *model,
                    ws_parameter parameter, double loss, double *step, ws_error *err);

/* The same pulse with `tail` of its width put down to scattering, as a place to start a fit from. */
ws_burst_model ws_burst_with_tail(ws_burst_model model, double tail);

/* The model of ws_subbands_mean for a column centred on `time`, weighted as at `column`. */
double ws_burst_profile(const ws_burst_data *data, const ws_burst_model *model, double time, int column);
