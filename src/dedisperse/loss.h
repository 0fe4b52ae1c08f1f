/* What the fast search's approximations cost a pulse in S/N, and the cheapest ones within a stated loss.
 *
 * Widths here are in samples, of the boxcar with the same variance. Smearing a pulse of width W by E keeps
 * (1 + E^2 / W^2)^(-1/4) of its S/N. */
#pragma once
#include "core/header.h"

#define WS_MAX_PHASES 4

typedef struct {
    double min_dm, max_dm;
    double loss;        /* worst share of S/N lost to DM steps, downsampling and rounded shifts together */
    double min_width_s; /* FWHM of the narrowest pulse that the loss holds for; 0 means one sample */
    double dispersion_constant;
} ws_plan_options;

#define WS_FWHM_PER_WIDTH 0.68

typedef struct {
    double sweep;       /* across the band, per unit DM */
    double smear;       /* across the middle channel, per unit DM */
    double coherent_dm; /* at which channels are not smeared */
    double max_dm;
    double narrowest;   /* pulse, before sampling and smearing */
    double allowed;     /* E^2 / W^2 */
    int nbands;         /* terms of the last sum */
    int nstages, radix; /* sums before it, and their terms */
} ws_loss_model;

typedef struct {
    int level, phases;
} ws_resolution;

/* Spacings in samples of sweep: of trials across the band, and of partial sums across their own channels. */
typedef struct {
    double trial, partial;
    double cost; /* per sample and unit of sweep; infinite if the resolution is too coarse */
} ws_steps;

ws_loss_model ws_loss_model_for(const ws_header *header, const ws_plan_options *options);

/* Of the narrowest pulse, after sampling and direct dedispersion at its own DM. */
double ws_observed_width(const ws_loss_model *model, double dm);

ws_steps ws_steps_for(const ws_loss_model *model, double width, ws_resolution resolution);

/* The cheapest resolution for that width, from `finest` up to `highest_level`. */
ws_resolution ws_cheapest_resolution(const ws_loss_model *model, double width, ws_resolution finest,
                                     int highest_level);

/* The same for the trial at `dm`, when trials rise and the one before had the resolution `finest`. */
ws_resolution ws_trial_resolution(const ws_loss_model *model, double dm, ws_resolution finest,
                                  int highest_level);

/* From the trial at `dm` to the next. */
double ws_dm_step(const ws_loss_model *model, double dm, ws_resolution resolution);
