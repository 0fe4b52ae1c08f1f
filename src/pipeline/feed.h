/* Brings windows of raw spectra into slots on the device, in pieces that readers take in parallel. */
#pragma once
#include "core/arena.h"
#include "pipeline/input.h"
#include "pipeline/windows.h"

#define WS_MAX_SLOTS WS_MAX_HELD

typedef struct {
    uint8_t *bytes;
    ws_rows on_device, on_host;
} ws_slot;

typedef struct {
    const ws_input *input;
    const ws_run *run;
    ws_windows windows;
    int nslots; /* window k is in slot k mod nslots */
    ws_slot slots[WS_MAX_SLOTS];
} ws_feed;

/* With a GPU, the run's own thread needs a core to keep it busy. */
static inline int ws_feed_readers(const ws_run *run) {
    return run->threads - (!run->device->backend->host_memory && run->threads > 2);
}

/* With `input`, `run`, `windows` and `nslots` set. */
void ws_feed_lay_out(ws_feed *feed, ws_arena *device_memory);

int ws_feed_count_pieces(const ws_feed *feed, int64_t k);
bool ws_feed_read_piece(ws_feed *feed, int reader, int64_t k, int piece, ws_error *err);

/* Reads all of window k's pieces. */
bool ws_feed_read(ws_feed *feed, int64_t k, ws_error *err);

/* A window that has been read, for work on the workplace's queue, and on others once that has been waited
 * for.
 */
bool ws_feed_take(const ws_feed *feed, int64_t k, const ws_workplace *place, ws_window *window,
                  ws_error *err);

/* Which spectra of a window that has been read exist. */
const int32_t *ws_feed_rows(const ws_feed *feed, int64_t k);

void ws_feed_close(ws_feed *feed);
