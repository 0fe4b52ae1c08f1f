#include "single_pulse/cutout_cache.h"

bool ws_cutout_cache_prefetch(ws_cutout_cache *cache, const ws_event *event, ws_error *err) {
    const ws_history *history = cache->history;
    ws_cutout cutout = ws_cutout_for(event);
    const int64_t window = WS_MAX(ws_cutout_span(&cutout, history->sweep).first, 0) / history->windows.length;
    if (window != history->first || cache->prefetched.count >= cache->most_prefetched ||
        !ws_history_holds(history, &cutout))
        return true;
    if (!WS_RESERVE(&cache->prefetched, 1) || !ws_cutout_alloc(&cutout, history->sweep->nsub))
        return ws_fail_memory(err);
    cache->prefetched.items[cache->prefetched.count++] = cutout;
    return ws_history_fill(history, &cutout, err);
}

static bool take_prefetched(ws_cutout_cache *cache, ws_cutout *cutout) {
    for (size_t i = 0; i < cache->prefetched.count; i++) {
        ws_cutout *made = cache->prefetched.items + i;
        if (ws_brightest_first(&made->event, &cutout->event) != 0) continue;
        cutout->sums = made->sums;
        cutout->counts = made->counts;
        *made = cache->prefetched.items[--cache->prefetched.count];
        return true;
    }
    return false;
}

bool ws_cutout_cache_get(ws_cutout_cache *cache, const ws_event *events, int count, ws_cutout *cutouts,
                         ws_error *err) {
    ws_cutout *unread = malloc(count * sizeof *unread);
    int nunread = 0;
    bool ok = unread || ws_fail_memory(err);
    for (int i = 0; i < count; i++) {
        cutouts[i] = ws_cutout_for(events + i);
        if (!unread || !ok || take_prefetched(cache, cutouts + i)) continue;
        if (!ws_cutout_alloc(cutouts + i, cache->source.sweep->nsub))
            ok = ws_fail_memory(err);
        else if (ws_history_holds(cache->history, cutouts + i))
            ok = ws_history_fill(cache->history, cutouts + i, err);
        else
            unread[nunread++] = cutouts[i];
    }
    ok = ok && (!nunread || ws_cutouts_fill(unread, nunread, &cache->source, err));
    free(unread);
    return ok;
}

void ws_cutout_cache_forget(ws_cutout_cache *cache, double time) {
    size_t kept = 0;
    for (size_t i = 0; i < cache->prefetched.count; i++) {
        ws_cutout *made = cache->prefetched.items + i;
        if (made->event.time < time)
            ws_cutout_free(made);
        else
            cache->prefetched.items[kept++] = *made;
    }
    cache->prefetched.count = kept;
}
