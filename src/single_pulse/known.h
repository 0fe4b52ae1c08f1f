/* The pulses that have been measured, indexed by the times at which they can bear on another. */
#pragma once
#include "single_pulse/events.h"

#define WS_KNOWN_BUCKETS 2048

typedef WS_LIST(int) ws_indices;

typedef struct {
    const ws_sweep *sweep;
    double from, length; /* of the first bucket; the outer two also have whatever lies beyond them */
    double longest;      /* the most by which two tracks can part, in samples */
    ws_pulse_list pulses;
    ws_indices buckets[WS_KNOWN_BUCKETS];
    ws_indices near; /* the last answer */
} ws_known;

/* These two are false if memory runs out. */
bool ws_known_add(ws_known *known, const ws_pulse *pulse);

/* Sets `near`, in the order of their adding, to at least the pulses that could show within `reach` samples of
 * the event's track. */
bool ws_known_find(ws_known *known, const ws_event *event, double reach);

/* Gives the pulses to the caller, and leaves it empty. */
ws_pulse_list ws_known_take(ws_known *known);
