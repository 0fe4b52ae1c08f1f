#include "pipeline/target.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/input.h"

/* Returns the stream that is dedispersed, with `from` and `to` counted in it. */
static const ws_stream *find_plan(ws_target *target, const ws_stream *stream, ws_error *err) {
    int64_t offset = 0;
    const ws_stream *below = ws_peel(stream, &offset, NULL);
    const double *own_dm = &stream->header.dm;
    target->to = stream->header.nsamp;
    if (below->stage == &ws_dedisperse_stage) {
        target->from += offset, target->to += offset;
        return ws_plan_copy(&target->plan, below->settings, err) ? below->input : NULL;
    }
    if (stream->header.nchan == 1 && !isnan(*own_dm))
        return ws_plan_list(&target->plan, own_dm, 1, WS_DISPERSION_CONSTANT, err) ? stream : NULL;
    for (below = stream; below && below->stage != &ws_dedisperse_stage;)
        below = below->input;
    ws_fail(err, below ? "only a slice in time may come between :dedisperse and :pulses"
                       : "dedisperse first, as in obs:dedisperse(ws.dm_plan(obs)):pulses()");
    return NULL;
}

bool ws_target_find(ws_target *target, const ws_stream *stream, ws_error *err) {
    *target = (ws_target){.cleaning = {.window_s = WS_CLEAN_WINDOW_S}};
    const ws_stream *spectra = find_plan(target, stream, err);
    if (!spectra) return false;
    target->masked = calloc(spectra->header.nchan, 1);
    if (!target->masked) return ws_fail_memory(err);
    int64_t offset = 0;
    const ws_stream *below = ws_peel(spectra, &offset, target->masked);
    const bool cleaned = below->stage == &ws_clean_stage;
    if (cleaned) target->cleaning = *(const ws_clean_options *)below->settings;
    target->spectra = cleaned ? below->input : spectra;
    target->visible_from = cleaned ? offset : 0;
    target->visible_to = target->visible_from + spectra->header.nsamp;
    target->from += target->visible_from, target->to += target->visible_from;
    return true;
}

void ws_target_free(ws_target *target) {
    ws_plan_free(&target->plan);
    free(target->masked);
}
