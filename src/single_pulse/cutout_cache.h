/* Gets cut-outs by the cheapest way: made earlier, from windows that a GPU still holds, or from the input.
 * All three give the same values. */
#pragma once
#include "single_pulse/history.h"

typedef struct {
    ws_cutout_source source;
    const ws_history *history;
    WS_LIST(ws_cutout) prefetched;
    size_t most_prefetched;
} ws_cutout_cache;

/* Keeps the event's cut-out if it begins in the oldest window held, which is about to go. */
bool ws_cutout_cache_prefetch(ws_cutout_cache *cache, const ws_event *event, ws_error *err);

/* Free the cut-outs even if this fails. */
bool ws_cutout_cache_get(ws_cutout_cache *cache, const ws_event *events, int count, ws_cutout *cutouts,
                         ws_error *err);

/* Drops what was prefetched for events before `time`. */
void ws_cutout_cache_forget(ws_cutout_cache *cache, double time);
