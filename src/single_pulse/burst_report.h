/* What a fit says of a burst. Errors are one standard deviation; what could not be measured is NAN. */
#pragma once
#include "single_pulse/burst_model.h"

/* Of a component, or of all a burst's together, which then stand for the Gaussian that has their moments. */
typedef struct {
    ws_measure time_s; /* centre before scattering, at ref_freq_mhz, from the start of the observation */
    ws_measure fwhm_s; /* without smearing, sampling or scattering */
    ws_measure centre_mhz, bandwidth_mhz; /* of a Gaussian spectrum, if the band shows its peak; its FWHM */
    double snr;
} ws_burst_part;

typedef struct {
    ws_burst_part whole, parts[WS_MAX_COMPONENTS]; /* in order of time */
    int count, neighbours;                         /* its own components, and those of other bursts */
    ws_measure dm, structure_dm;
    ws_measure drift_mhz_s;
    double fwhm_limit_s;     /* if the burst is unresolved */
    ws_measure scattering_s; /* at scattering_freq_mhz, if it beats plain Gaussians */
    double scattering_limit_s, scattering_freq_mhz;
    ws_measure scintillation_mhz;
    double scintillation_freq_mhz;
    double width_s;      /* observed FWHM */
    double from_s, to_s; /* where its profile is above a twentieth of its peak */
    double freq_lo_mhz, freq_hi_mhz;
    /* For an SEFD of 1 and one polarisation: means over that band; and seconds times MHz over all of its own.
     */
    ws_measure peak, fluence, total;
    double saturated_share, restored_share; /* of its samples; of its fluence, that the model supplied */
    double misfit;  /* factor by which red noise and a poor fit have widened the errors */
    bool unsmeared; /* narrower than its channels should smear it */
    bool spared;    /* so bright that masks on its track were lifted */
    bool crossed;   /* a mask lies across its track, in or near its band */

    /* For ws_burst_draw: the model, the columns that it is in, and its sub-bands. */
    ws_burst_model model;
    double first_s, step_s, subbands_mhz[WS_BURST_SUBBANDS];
    int subbands;
} ws_burst;

/* Fills in the signal's size and place: `snr`, `width_s`, `from_s`, `to_s` and the band. */
void ws_burst_outline(const ws_burst_data *data, const ws_burst_model *model, ws_burst *burst);

/* And then the rest. `rival` is as ws_burst_choose left it. */
bool ws_burst_report(const ws_burst_data *data, const ws_burst_model *model, const ws_burst_model *rival,
                     ws_burst *burst, ws_error *err);

/* Replaces the samples of a cut-out of the same stream by the model of those components. */
void ws_burst_draw(const ws_burst *burst, ws_parts parts, ws_dynspec *cut);
