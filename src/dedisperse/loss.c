#include "dedisperse/loss.h"

#include "backend/search_kernels.h"
#include "common/shared.h"
#include "core/physics.h"

#define BYTES_LOSS 0.005 /* to keeping sums in bytes */
#define STORE_COST 6     /* of a partial sum's bin, in additions */
#define FILTER_COST 22   /* of searching a trial's bin */

ws_loss_model ws_loss_model_for(const ws_header *header, const ws_plan_options *options) {
    double low = INFINITY, high = 0;
    for (int c = 0; c < header->nchan; c++)
        low = fmin(low, header->freqs_mhz[c]), high = fmax(high, header->freqs_mhz[c]);
    const double per_dm = options->dispersion_constant / header->tsamp_s, middle = (low + high) / 2;
    ws_loss_model model = {.sweep = ws_delay_s(per_dm, low, high),
                           .smear = 2 * per_dm * header->chan_width_mhz / pow(middle, 3),
                           .coherent_dm = header->coherent_dm,
                           .max_dm = options->max_dm,
                           .narrowest = fmax(options->min_width_s / header->tsamp_s, 1) / WS_FWHM_PER_WIDTH,
                           .allowed = pow(1 - (options->loss - BYTES_LOSS), -4) - 1,
                           .nbands = WS_MIN(header->nchan, WS_BANDS),
                           .radix = 1};
    if (!isnan(header->dm)) model.sweep = model.smear = 0;
    const int band_channels = (header->nchan + model.nbands - 1) / model.nbands;
    while (pow(WS_MAX_RADIX, model.nstages) < band_channels)
        model.nstages++;
    while (pow(model.radix, model.nstages) < band_channels)
        model.radix++;
    return model;
}

double ws_observed_width(const ws_loss_model *model, double dm) {
    const double smear = model->smear * (dm - model->coherent_dm);
    return sqrt(model->narrowest * model->narrowest + smear * smear + 2);
}

/* Binning and rounding the channels' shifts each smear by a bin, and each partial sum's shift by a bin over
 * the phases. What is left goes to DM errors: a trial's at its worst, half a step, and the partial sums' at
 * their mean square, for there are many. Cost is least with each step at the cube root of its work over its
 * harm. */
ws_steps ws_steps_for(const ws_loss_model *model, double width, ws_resolution resolution) {
    const double bin = 1 << resolution.level, phase = bin / resolution.phases;
    const double left = model->allowed * width * width - 2 * (bin * bin - 1) - model->nstages * phase * phase;
    if (left <= 0) return (ws_steps){phase, phase, INFINITY};
    const double partial_work = resolution.phases * (model->radix + STORE_COST);
    const double trial_work = model->nbands + FILTER_COST;
    const double ratio = cbrt(12 * partial_work / (4 * trial_work));
    const double trial = sqrt(left / (0.25 + model->nstages * ratio * ratio / 12));
    return (ws_steps){trial, ratio * trial,
                      (trial_work + model->nstages * partial_work / ratio) / (trial * bin)};
}

ws_resolution ws_cheapest_resolution(const ws_loss_model *model, double width, ws_resolution finest,
                                     int highest_level) {
    ws_resolution best = finest;
    double least = INFINITY;
    for (ws_resolution next = finest; next.level <= highest_level && (1 << next.level) <= width;) {
        const double cost = ws_steps_for(model, width, next).cost;
        if (cost <= least && isfinite(cost)) best = next, least = cost;
        next = next.phases > 1 ? (ws_resolution){next.level, next.phases / 2}
                               : (ws_resolution){next.level + 1, WS_MAX_PHASES};
    }
    return best;
}

/* Smearing falls towards a coherent DM, so a resolution must suit the narrowest pulse yet to come. */
ws_resolution ws_trial_resolution(const ws_loss_model *model, double dm, ws_resolution finest,
                                  int highest_level) {
    const double width = ws_observed_width(model, fmin(fmax(dm, model->coherent_dm), model->max_dm));
    return ws_cheapest_resolution(model, width, finest, highest_level);
}

double ws_dm_step(const ws_loss_model *model, double dm, ws_resolution resolution) {
    return ws_steps_for(model, ws_observed_width(model, dm), resolution).trial / model->sweep;
}
