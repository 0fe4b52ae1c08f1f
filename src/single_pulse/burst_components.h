/* How many components a burst has, and whether it has a tail: each must lower the cost by more than noise
 * would. */
#pragma once
#include "single_pulse/burst_model.h"

/* Adds a component of that observed FWHM, whose spectrum fills those sub-bands. */
void ws_burst_add_component(const ws_burst_data *data, ws_burst_model *model, double time, double width,
                            ws_indices subbands);

/* Fits `model`, adding and removing components, its tail and its smearing. `smearing` is what the header
 * implies. `rival` becomes the best fit in which a component is split further, or the same if none is better.
 */
void ws_burst_choose(const ws_burst_data *data, double smearing, ws_burst_model *model,
                     ws_burst_model *rival);

/* The factor by which the data stray from a model further than white noise would make them; at least 1. */
double ws_burst_misfit(const ws_burst_data *data, const ws_burst_model *model);
