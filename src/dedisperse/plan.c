#include "dedisperse/plan.h"

#include <math.h>
#include <string.h>

#include "core/list.h"

#define HIGHEST_LEVEL 12

bool ws_check_dm(const char *name, double dm, ws_error *err) {
    return (dm >= 0 && dm <= WS_MAX_DM) ||
           ws_fail(err, "%s must be from 0 to %.0f, not %g", name, WS_MAX_DM, dm);
}

bool ws_check_constant(double constant, ws_error *err) {
    return (constant >= 4000 && constant <= 4300) ||
           ws_fail(err, "dispersion_constant is in s MHz^2 cm^3 / pc, near 4149; %g is not", constant);
}

static bool check_options(const ws_plan_options *options, ws_error *err) {
    if (!ws_check_dm("min_dm", options->min_dm, err) || !ws_check_dm("max_dm", options->max_dm, err))
        return false;
    if (options->min_dm > options->max_dm)
        return ws_fail(err, "min_dm (%g) is above max_dm (%g)", options->min_dm, options->max_dm);
    if (!(options->loss >= WS_LEAST_LOSS && options->loss <= WS_MOST_LOSS))
        return ws_fail(err, "loss must be from %g to %g, not %g", WS_LEAST_LOSS, WS_MOST_LOSS, options->loss);
    if (!(options->min_width_s >= 0 && isfinite(options->min_width_s)))
        return ws_fail(err, "min_width_s must not be negative");
    return ws_check_constant(options->dispersion_constant, err);
}

static void add_to_segments(ws_plan *plan, ws_resolution resolution) {
    const ws_plan_segment *last = plan->segments + plan->nsegments - (plan->nsegments > 0);
    if (!plan->nsegments || last->level != resolution.level || last->phases != resolution.phases)
        plan->segments[plan->nsegments++] =
            (ws_plan_segment){plan->ntrials, 0, resolution.level, resolution.phases};
    plan->segments[plan->nsegments - 1].count++;
    plan->ntrials++;
}

bool ws_plan_make(ws_plan *plan, const ws_header *header, const ws_plan_options *options, ws_error *err) {
    *plan = (ws_plan){.options = *options};
    if (!check_options(options, err)) return false;
    if (!isnan(header->dm)) return ws_plan_list(plan, &header->dm, 1, options->dispersion_constant, err);
    const ws_loss_model model = ws_loss_model_for(header, options);
    if (!(model.sweep > 0)) return ws_fail(err, "one channel cannot be dedispersed");
    const double max_dm = options->max_dm;

    WS_LIST(double) dms = {0};
    ws_resolution resolution = {0, WS_MAX_PHASES};
    for (double dm = options->min_dm;;) {
        if (!WS_APPEND(&dms, dm)) return ws_fail_memory(err);
        plan->dms = dms.items;
        resolution = ws_trial_resolution(&model, dm, resolution, HIGHEST_LEVEL);
        add_to_segments(plan, resolution);
        if (dm == max_dm) return true;
        if (plan->ntrials == WS_MAX_TRIALS)
            return ws_fail(err,
                           "DM %g to %g needs over %d trials: lower max_dm, or raise loss or min_width_s",
                           options->min_dm, max_dm, WS_MAX_TRIALS);
        dm = fmin(dm + ws_dm_step(&model, dm, resolution), max_dm);
    }
}

bool ws_plan_list(ws_plan *plan, const double *dms, int count, double dispersion_constant, ws_error *err) {
    *plan = (ws_plan){.options = {INFINITY, 0, WS_DEFAULT_LOSS, 0, dispersion_constant}, .listed = true};
    if (count < 1 || count > WS_MAX_TRIALS) return ws_fail(err, "give from 1 to %d DMs", WS_MAX_TRIALS);
    if (!ws_check_constant(dispersion_constant, err)) return false;
    plan->dms = malloc(count * sizeof *dms);
    if (!plan->dms) return ws_fail_memory(err);
    for (int i = 0; i < count; i++) {
        if (!ws_check_dm("a DM", dms[i], err)) return false;
        plan->dms[i] = dms[i];
        plan->options.min_dm = fmin(plan->options.min_dm, dms[i]);
        plan->options.max_dm = fmax(plan->options.max_dm, dms[i]);
        add_to_segments(plan, (ws_resolution){0, WS_MAX_PHASES});
    }
    return true;
}

bool ws_plan_copy(ws_plan *plan, const ws_plan *from, ws_error *err) {
    *plan = *from;
    plan->dms = malloc(from->ntrials * sizeof *plan->dms);
    if (!plan->dms) return ws_fail_memory(err);
    memcpy(plan->dms, from->dms, from->ntrials * sizeof *plan->dms);
    return true;
}

void ws_plan_free(ws_plan *plan) {
    free(plan->dms);
    plan->dms = NULL;
}
