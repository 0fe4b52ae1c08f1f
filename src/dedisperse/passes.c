#include "dedisperse/passes.h"

#include <string.h>

#include "common/filters.h"

static int rising(const void *a, const void *b) {
    return WS_ORDER(*(const double *)a, *(const double *)b);
}

/* The plan's DMs, at the resolutions that suit this stream. */
static bool add_planned(ws_passes *passes, const ws_loss_model *model, const double *dms, int count,
                        double max_width, int highest_level) {
    ws_resolution resolution = {0, WS_MAX_PHASES};
    ws_pass *pass = NULL;
    for (int i = 0; i < count; i++) {
        if (i && dms[i] == dms[i - 1]) continue;
        if (i && dms[i] - dms[i - 1] > 1.5 * ws_dm_step(model, dms[i - 1], resolution))
            passes->too_sparse = true;
        resolution = ws_trial_resolution(model, dms[i], resolution, highest_level);
        if (!pass || memcmp(&pass->resolution, &resolution, sizeof resolution) != 0) {
            pass = passes->items + passes->count++;
            *pass = (ws_pass){.resolution = resolution, .model = *model};
        }
        /* No pulse is narrower than its smearing, whatever max_width says. */
        const double smeared = WS_FWHM_PER_WIDTH * ws_observed_width(model, dms[i]);
        pass->widest = fmax(pass->widest, 1.25 * fmax(max_width, smeared) / (1 << resolution.level));
        if (!WS_APPEND(&pass->dms, dms[i])) return false;
    }
    return true;
}

static bool add_wide_dms(ws_pass *pass, const ws_passes *passes, int planned, bool listed) {
    double highest = -1;
    for (const ws_pass *finer = passes->items; finer < passes->items + planned; finer++) {
        if (finer->resolution.level >= pass->resolution.level) break;
        highest = finer->dms.items[finer->dms.count - 1];
        for (size_t i = 0; listed && i < finer->dms.count; i++)
            if (!WS_APPEND(&pass->dms, finer->dms.items[i])) return false;
    }
    for (double dm = passes->items[0].dms.items[0]; !listed && dm <= highest;) {
        if (!WS_APPEND(&pass->dms, dm)) return false;
        if (dm == highest) break;
        dm = fmin(dm + ws_dm_step(&pass->model, dm, pass->resolution), highest);
    }
    return true;
}

/* A pass's filters stop at 16 bins. Wider pulses get coarser passes over the same DMs, in far fewer steps. */
static bool add_wide(ws_passes *passes, const ws_loss_model *model, bool listed, double max_width,
                     int highest_level) {
    const int planned = passes->count, stride = model->allowed > 0.25 ? 2 : 1;
    const double narrowest = ws_filter_fwhm(ws_filter_at(WS_FILTERS - 1)) / (1 << stride);
    for (int level = stride; level <= highest_level && narrowest * (1 << level) < max_width;
         level += stride) {
        ws_pass *pass = passes->items + passes->count;
        *pass = (ws_pass){
            .model = *model, .narrowest = 0.85 * narrowest, .widest = 1.25 * max_width / (1 << level)};
        pass->model.narrowest = fmax(model->narrowest, narrowest * (1 << level) / WS_FWHM_PER_WIDTH);
        pass->resolution = ws_cheapest_resolution(&pass->model, pass->model.narrowest,
                                                  (ws_resolution){level, WS_MAX_PHASES}, level);
        const bool ok = add_wide_dms(pass, passes, planned, listed);
        passes->count += pass->dms.count > 0;
        if (!ok) return false;
    }
    return true;
}

bool ws_passes_choose(ws_passes *passes, const ws_header *header, const ws_plan *plan, double max_width_s,
                      int window) {
    const ws_loss_model model = ws_loss_model_for(header, &plan->options);
    const int highest_level = WS_MIN(ilogb(window / (2.0 * WS_PEAK_CELL)), WS_MAX_LEVELS - 1);
    const double max_width = max_width_s / header->tsamp_s;
    double *dms = malloc(plan->ntrials * sizeof *dms);
    passes->count = 0;
    if (!dms) return false;
    memcpy(dms, plan->dms, plan->ntrials * sizeof *dms);
    qsort(dms, plan->ntrials, sizeof *dms, rising);
    const bool ok = add_planned(passes, &model, dms, plan->ntrials, max_width, highest_level) &&
                    add_wide(passes, &model, plan->listed, max_width, highest_level);
    passes->too_sparse &= !plan->listed;
    free(dms);
    return ok;
}

size_t ws_passes_bytes(const ws_passes *passes) {
    size_t links = 0;
    for (const ws_pass *pass = passes->items; pass < passes->items + passes->count; pass++) {
        links += pass->links.count;
        for (int stage = 1; stage <= pass->model.nstages; stage++)
            links += pass->stages[stage].links.count;
    }
    return links * sizeof(ws_link);
}

void ws_passes_free(ws_passes *passes) {
    for (ws_pass *pass = passes->items; pass < passes->items + passes->count; pass++) {
        for (int stage = 0; stage <= WS_MAX_SUM_STAGES; stage++) {
            free(pass->stages[stage].history.items);
            free(pass->stages[stage].links.items);
            free(pass->stages[stage].rings);
        }
        free(pass->dms.items);
        free(pass->trials.items);
        free(pass->links.items);
        free(pass->lateness.items);
        free(pass->trial_dms.items);
        free(pass->probes.items);
    }
    passes->count = 0;
}
