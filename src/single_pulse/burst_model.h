/* Gaussian pulses with one DM and one exponential tail, whose length goes as frequency to the -4, smeared
 * within channels and sampled, and fitted to all sub-bands at once: the model of Fonseca et al. (2024,
 * fitburst). Each has a Gaussian spectrum, about which its sub-bands may scatter as scintillation makes them.
 * Times are in columns. */
#pragma once
#include "single_pulse/burst_subbands.h"

#define WS_MAX_COMPONENTS 12

/* A component's spectrum is AREA * exp(SLOPE * x + CURVATURE * x^2), for x = (freq - pivot) / span. Its
 * EXTRA_DM tilts it about the pivot. */
enum { WS_TIME, WS_VARIANCE, WS_AREA, WS_SLOPE, WS_CURVATURE, WS_EXTRA_DM, WS_OWN_PARAMETERS };
/* A model's parameters are these, and then each component's. */
enum { WS_DM, WS_TAIL, WS_COMMON_PARAMETERS };
#define WS_PARAMETER(component, own) (WS_COMMON_PARAMETERS + (component)*WS_OWN_PARAMETERS + (own))
#define WS_MAX_PARAMETERS WS_PARAMETER(WS_MAX_COMPONENTS, 0)

typedef struct {
    double value[WS_OWN_PARAMETERS]; /* the area is that in one row, in sigma times columns */
    double pivot_mhz, pivot_sweep;
    float scintillation[WS_BURST_SUBBANDS]; /* each sub-band's area over the spectrum's */
    double power;                           /* its S/N squared */
    bool neighbour;                         /* it belongs to another burst */
    bool own_dm;                            /* its EXTRA_DM is fitted; otherwise that is 0 */
} ws_component;

typedef struct {
    double dm;
    double tail, tail_mhz; /* its length, and where it has that */
    double smearing;       /* the sweep within a row at 1 MHz */
    double span_mhz;
    bool soft; /* channels have no sharp edges, and so smear as a Gaussian does, rather than a boxcar */
    bool scattered;
    int count;
    ws_component parts[WS_MAX_COMPONENTS];
    double modulation; /* the rms of the sub-bands about the spectra, as a share of them */
    double cost;       /* -2 ln likelihood, less that of noise alone */
} ws_burst_model;

typedef struct ws_burst_work ws_burst_work;

typedef struct {
    const ws_burst_bands *bands;
    ws_indices window; /* the columns that are fitted */
    bool dm_fixed;
    double least_dm, most_dm;
    ws_burst_work *work;
} ws_burst_data;

typedef double ws_covariance[WS_MAX_PARAMETERS][WS_MAX_PARAMETERS];

/* For windows of up to that many columns. NULL if memory runs out. Release it with free. */
ws_burst_work *ws_burst_work_new(int columns);

/* How many cells of components it has computed. */
double ws_burst_work_spent(const ws_burst_work *work);

/* Improves every parameter but `held`, which may be -1, in at most that many steps. */
void ws_burst_fit(const ws_burst_data *data, ws_burst_model *model, int held, int steps);

/* The cost with the spectra left nearly free, which only a better fit in time can lower. */
double ws_burst_timing_cost(const ws_burst_data *data, const ws_burst_model *model);

/* From the curvature of the cost at its minimum, for changes as ws_burst_change makes them. */
void ws_burst_covariance(const ws_burst_data *data, const ws_burst_model *model, ws_covariance covariance);

/* A change of DM leaves each component where it was at its pivot. */
void ws_burst_change(ws_burst_model *model, int parameter, double change);

/* Puts `tail` of the widths down to scattering, as a place to start a fit from. */
void ws_burst_set_tail(ws_burst_model *model, double tail);

/* How far `parameter` can go from the best `model`, with the others fitted again, before the cost rises by
 * `loss`. `step` is a first guess, whose sign gives the direction. NAN if nothing stops it. */
double ws_burst_reach(const ws_burst_data *data, const ws_burst_model *model, int parameter, double loss,
                      double step);

/* A component's smooth spectrum. */
double ws_burst_spectrum(const ws_burst_model *model, int component, double freq_mhz);

/* Roughly a component's FWHM as observed, and how long after its time it peaks. */
double ws_burst_width(const ws_burst_model *model, int component);
double ws_burst_peak_delay(const ws_burst_model *model, int component);

/* Adds `area` times a component's shape in a sub-band, or row, that was summed at `dm`, to
 * values[columns.first] and on. The columns' centres are moved by `shift`. */
void ws_burst_add_pulse(const ws_burst_model *model, int component, const ws_subband *band, double dm,
                        double area, ws_indices columns, double shift, float *values);

typedef enum { WS_OWN_PARTS = 1, WS_NEIGHBOURS = 2, WS_ALL_PARTS = 3 } ws_parts;

/* Sets values[window] to the signal that those components give each row of sub-band `band`. */
void ws_burst_signal(const ws_burst_data *data, const ws_burst_model *model, int band, ws_parts parts,
                     double shift, float *values);
