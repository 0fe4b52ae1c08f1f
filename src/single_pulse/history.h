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
} ws_history;

/* With `sweep` set. */
void ws_history_lay_out(ws_history *history, ws_arena *device_memory);

/* Whether every spectrum that the cut-out needs is held. */
bool ws_history_holds(const ws_history *history, const ws_cutout *cutout);

/* Gives the same values as ws_cutouts_fill. They must lie end to end in memory. */
bool ws_history_fill(const ws_history *history, ws_cutout *cutouts, int count, ws_pool *pool, ws_error *err);
