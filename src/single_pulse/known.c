/* An echo that is spread over a time T has about S/N sqrt(w w') / T, for the two widths. So it is small
 * beyond the sum of a reach for the pulse, from S/N squared times w, and one for the other, from w'. */
#include "single_pulse/known.h"

#define WIDTHS 64

static int bucket_at(const ws_known *known, double time) {
    return (int)WS_CLAMP((time - known->from) / known->length, 0, WS_KNOWN_BUCKETS - 1);
}

bool ws_known_add(ws_known *known, const ws_pulse *pulse) {
    const ws_event *event = &pulse->event;
    const bool fades = 2 * event->snr < (float)known->sweep->nchan; /* one channel's share does not */
    const double reach =
        fmin(fades ? 2.0 * event->snr * event->snr * event->fwhm : INFINITY, known->longest) + pulse->before +
        pulse->after;
    for (int i = bucket_at(known, event->time - reach); i <= bucket_at(known, event->time + reach); i++)
        if (!WS_APPEND(known->buckets + i, (int)known->pulses.count)) return false;
    return WS_APPEND(&known->pulses, *pulse);
}

static int rising(const void *a, const void *b) {
    return WS_ORDER(*(const int *)a, *(const int *)b);
}

bool ws_known_find(ws_known *known, const ws_event *event, double reach) {
    ws_indices *near = &known->near;
    size_t count = 0;
    near->count = 0, reach += WIDTHS * event->fwhm;
    for (int i = bucket_at(known, event->time - reach); i <= bucket_at(known, event->time + reach); i++)
        for (size_t k = 0; k < known->buckets[i].count; k++)
            if (!WS_APPEND(near, known->buckets[i].items[k])) return false;
    if (near->count) qsort(near->items, near->count, sizeof(int), rising);
    for (size_t i = 0; i < near->count; i++)
        if (!count || near->items[i] != near->items[count - 1]) near->items[count++] = near->items[i];
    near->count = count;
    return true;
}

ws_pulse_list ws_known_take(ws_known *known) {
    const ws_pulse_list pulses = known->pulses;
    for (int i = 0; i < WS_KNOWN_BUCKETS; i++)
        free(known->buckets[i].items);
    free(known->near.items);
    *known = (ws_known){known->sweep, known->from, known->length, .longest = known->longest};
    return pulses;
}
