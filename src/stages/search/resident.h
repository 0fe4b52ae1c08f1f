/* The latest windows, which a GPU still holds. Cutting out of them saves reading the input again. */
#pragma once
#include "core/carve.h"
#include "stages/search/cutout.h"

typedef struct {
    ws_device *device;
    const ws_sweep *sweep;
    ws_windows windows;
    int64_t first, end; /* the windows held */
    int64_t last_with_data;
    ws_clean_window held[WS_MAX_HELD]; /* window k is at k mod WS_MAX_HELD */
    double *delays;                    /* on the device, as is... */
    int64_t *scratch;                  /* ...a cut-out in the making */
} ws_resident;

/* With `sweep` set. */
void ws_resident_carve(ws_resident *resident, ws_carver *device_memory);

/* Whether every spectrum that the cut-out needs is held. */
bool ws_resident_holds(const ws_resident *resident, const ws_cutout *cutout);

/* Gives the same values as ws_cutouts_fill. */
bool ws_resident_fill(const ws_resident *resident, ws_cutout *cutout, ws_error *err);
