/* Gets cut-outs by the cheapest way: made earlier, from windows that a GPU still holds, or from the input.
 * All three give the same values. */
#pragma once
#include "stages/search/resident.h"

typedef struct {
    ws_cutout_source source;
    const ws_resident *resident;
    WS_LIST(ws_cutout) foreseen;
    size_t most_foreseen;
} ws_cutter;

/* Keeps the event's cut-out if it begins in the oldest window held, which is about to go. */
bool ws_cutter_foresee(ws_cutter *cutter, const ws_event *event, ws_error *err);

/* Free the cut-outs even if this fails. */
bool ws_cutter_get(ws_cutter *cutter, const ws_event *events, int count, ws_cutout *cutouts, ws_error *err);

/* Drops what was foreseen for events before `time`. */
void ws_cutter_forget(ws_cutter *cutter, double time);
