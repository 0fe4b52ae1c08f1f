/* Brings windows of raw spectra to the device, through parallel readers, ahead of their use. */
#pragma once
#include <pthread.h>

#include "core/carve.h"
#include "stages/cleaning/input.h"
#include "stages/cleaning/windows.h"

#define WS_MAX_SLOTS WS_MAX_HELD

typedef struct {
    uint8_t *bytes;
    ws_rows on_device, on_host;
} ws_slot;

typedef struct {
    const ws_input *input;
    const ws_run *run;
    ws_windows windows;
    int nslots;
    ws_slot slots[WS_MAX_SLOTS];
    void *scratch; /* on the device, for injection */
    double reading_s, bytes_read;

    bool ahead; /* a thread is reading ahead; the rest is its state, under the lock */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t loaded, released, end; /* windows */
    bool stop, failed;
    ws_error failure;
} ws_feed;

/* With a GPU, the run's own thread and the driver's need a core each to keep it busy. */
static inline int ws_feed_readers(const ws_run *run) {
    return run->device->backend->host_memory ? run->threads : run->threads - 2;
}

/* With `input`, `run`, `windows` and `nslots` set. */
void ws_feed_carve(ws_feed *feed, ws_carver *device_memory);

/* Windows [first, end) will be taken in order, each before `nslots` later ones. Without this call, any may be
 * taken, and each is read then. */
void ws_feed_read_ahead(ws_feed *feed, int64_t first, int64_t end);

/* Window k, for work on WS_LANE_AHEAD, and on others once that has been waited for. */
bool ws_feed_take(ws_feed *feed, int64_t k, ws_window *window, ws_error *err);

/* Which spectra of a taken window exist. */
const int32_t *ws_feed_rows(const ws_feed *feed, int64_t k);

/* The device has finished with windows before `k`. */
void ws_feed_release(ws_feed *feed, int64_t k);

void ws_feed_close(ws_feed *feed);
