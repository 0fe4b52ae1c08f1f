/* The latest windows, which a GPU still holds. Cutting out of them saves reading the input again. */
#pragma once
#include "core/arena.h"
#include "core/pool.h"
#include "single_pulse/cutout.h"

typedef struct {
    ws_device *device;
    const ws_sweep *sweep;
    ws_windows windows;
    int64_t first, end; /* the windows held */
    int64_t last_with_data;
    ws_plane held[WS_MAX_HELD]; /* window k is at k mod WS_MAX_HELD */
    double *delays;             /* on the device, as are... */
    ws_cut *cuts;               /* ...the tracks... */
    char *scratch;              /* ...of cut-outs in the making */

    /* A live search's windows mostly look back, so it keeps copies of what they own in place of `held`. */
    const ws_encoding *encoding;
    int ncopies;
    ws_plane *copies; /* window k is at k mod ncopies; the owner provides the room */
    uint8_t *store;   /* on the device */
} ws_history;

/* With `sweep` set. */
void ws_history_lay_out(ws_history *history, ws_arena *device_memory);

/* Queues a copy of window k, which follows the last, on the main queue; and of the last as k sees it. */
void ws_history_copy(ws_history *history, int64_t k, const ws_plane *window);

/* Whether every spectrum that the cut-out needs is held. */
bool ws_history_holds(const ws_history *history, const ws_cutout *cutout);

/* Gives the same values as ws_cutouts_fill. They must lie end to end in memory. */
bool ws_history_fill(const ws_history *history, ws_cutout *cutouts, int count, ws_pool *pool, ws_error *err);
