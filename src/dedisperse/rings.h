/* Gives every row of every pass a ring in one arena, long enough for its readers' lags and a chunk. */
#pragma once
#include "dedisperse/passes.h"

/* Passes at one level share its channels' rings. */
typedef struct {
    int count;
    ws_ring *channels[WS_MAX_LEVELS]; /* NULL where no pass reads the level */
} ws_level_rings;

int ws_count_levels(const ws_passes *passes);

/* Bins that a pass advances by at a time, when the search takes `chunk` samples at a time. */
int ws_pass_step(int level, int chunk);

size_t ws_arena_bytes(const ws_passes *passes, int nchan, int chunk);

/* Also points the links at their rings. False if memory runs out; free the levels' rings either way. */
bool ws_place_rings(ws_passes *passes, int nchan, int chunk, int threads, ws_level_rings *levels);
