/* Gives windows, each with how to clean it. It reads ahead, and with a GPU also examines ahead. */
#pragma once
#include "backend/budget.h"
#include "core/conveyor.h"
#include "rfi/examiner.h"

typedef struct {
    ws_clean_buffers buffers;
    ws_clean_window ready;
    ws_model *model; /* until it is given away */
} ws_clean_slot;

typedef struct {
    /* Set by the owner, with the feed's own: */
    ws_clean_rules rules;
    ws_feed feed;

    ws_clean_slot slots[WS_MAX_SLOTS];
    ws_examiner examiners[WS_QUEUES_AHEAD];
    int nexaminers;
    ws_conveyor conveyor;
    double reading_s, bytes_read, waiting_s;
} ws_cleaner;

void ws_cleaner_lay_out(ws_cleaner *cleaner, ws_arena *device_memory);

/* Windows [first, end) will be taken in order, each within `nslots` of those released. Without this call, any
 * may be taken, and each is read then. */
void ws_cleaner_work_ahead(ws_cleaner *cleaner, int64_t first, int64_t end);

/* Window k. `ready` suits kernels on any queue. The caller owns the model; NULL on failure. */
ws_model *ws_cleaner_take(ws_cleaner *cleaner, int64_t k, ws_clean_window *ready, ws_error *err);

/* The device has finished with windows before `k`. */
void ws_cleaner_release(ws_cleaner *cleaner, int64_t k);

typedef struct {
    double bytes, reading_s, waiting_s, device_s, deciding_s;
} ws_cleaning_costs;

/* Lets the work ahead come to rest, so that other work may use the device until the next release. Returns the
 * costs so far. */
ws_cleaning_costs ws_cleaner_pause(ws_cleaner *cleaner);

void ws_cleaner_close(ws_cleaner *cleaner);
