#include "stages/search/cutter.h"

bool ws_cutter_foresee(ws_cutter *cutter, const ws_event *event, ws_error *err) {
    const ws_resident *resident = cutter->resident;
    ws_cutout cutout = ws_cutout_for(event);
    const int64_t window =
        WS_MAX(ws_cutout_span(&cutout, resident->sweep).first, 0) / resident->windows.length;
    if (window != resident->first || cutter->foreseen.count >= cutter->most_foreseen ||
        !ws_resident_holds(resident, &cutout))
        return true;
    if (!WS_RESERVE(&cutter->foreseen, 1) || !ws_cutout_alloc(&cutout, resident->sweep->nsub))
        return ws_fail_memory(err);
    cutter->foreseen.items[cutter->foreseen.count++] = cutout;
    return ws_resident_fill(resident, &cutout, err);
}

static bool take_foreseen(ws_cutter *cutter, ws_cutout *cutout) {
    for (size_t i = 0; i < cutter->foreseen.count; i++) {
        ws_cutout *made = cutter->foreseen.items + i;
        if (ws_brightest_first(&made->event, &cutout->event) != 0) continue;
        cutout->sums = made->sums;
        cutout->counts = made->counts;
        *made = cutter->foreseen.items[--cutter->foreseen.count];
        return true;
    }
    return false;
}

bool ws_cutter_get(ws_cutter *cutter, const ws_event *events, int count, ws_cutout *cutouts, ws_error *err) {
    ws_cutout *unread = malloc(count * sizeof *unread);
    int nunread = 0;
    bool ok = unread || ws_fail_memory(err);
    for (int i = 0; i < count; i++) {
        cutouts[i] = ws_cutout_for(events + i);
        if (!unread || !ok || take_foreseen(cutter, cutouts + i)) continue;
        if (!ws_cutout_alloc(cutouts + i, cutter->source.sweep->nsub))
            ok = ws_fail_memory(err);
        else if (ws_resident_holds(cutter->resident, cutouts + i))
            ok = ws_resident_fill(cutter->resident, cutouts + i, err);
        else
            unread[nunread++] = cutouts[i];
    }
    ok = ok && (!nunread || ws_cutouts_fill(unread, nunread, &cutter->source, err));
    free(unread);
    return ok;
}

void ws_cutter_forget(ws_cutter *cutter, double time) {
    size_t kept = 0;
    for (size_t i = 0; i < cutter->foreseen.count; i++) {
        ws_cutout *made = cutter->foreseen.items + i;
        if (made->event.time < time)
            ws_cutout_free(made);
        else
            cutter->foreseen.items[kept++] = *made;
    }
    cutter->foreseen.count = kept;
}
