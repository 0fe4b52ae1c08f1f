/* Examines windows on the device and decides, on the host, how to clean them. */
#pragma once
#include "backend/budget.h"
#include "stages/clean.h"
#include "stages/cleaning/feed.h"
#include "stages/cleaning/undispersed.h"

typedef struct {
    /* Set by the owner, with the feed's own: */
    ws_clean_options options;
    int64_t visible_from, visible_to; /* samples outside are blanked, after they have served in statistics */
    int timer;                        /* that the device's work is charged to, or -1 */
    ws_feed feed;

    ws_moments *moments;
    int32_t *band_sums;
    struct {
        ws_channel *channels;
        uint8_t *alive;
        float *common;
    } slots[WS_MAX_SLOTS];
    ws_band_series series; /* on the host */
    double deciding_s, waiting_s;
} ws_cleaner;

void ws_cleaner_carve(ws_cleaner *cleaner, ws_carver *device_memory);

/* Takes window k from the feed. `ready` suits kernels on any lane. The caller owns the model; NULL on
 * failure. */
ws_model *ws_cleaner_examine(ws_cleaner *cleaner, int64_t k, ws_clean_window *ready, ws_error *err);

void ws_cleaner_close(ws_cleaner *cleaner);
