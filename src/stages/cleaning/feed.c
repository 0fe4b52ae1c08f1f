#include "stages/cleaning/feed.h"

#include <omp.h>
#include <stdlib.h>

#include "core/team.h"

/* A GPU makes noise and adds signals itself. On the CPU the readers do, while the bytes are in their cache.
 */
static bool device_finishes(const ws_feed *feed) {
    return !feed->run->device->backend->host_memory;
}

void ws_feed_carve(ws_feed *feed, ws_carver *device_memory) {
    const size_t bytes = feed->windows.length * ws_spectrum_bytes(&feed->input->format);
    for (ws_slot *slot = feed->slots; slot < feed->slots + feed->nslots; slot++) {
        ws_rows *rows = &slot->on_device;
        *rows = slot->on_host = ws_rows_for(feed->input, feed->windows.length);
        slot->bytes = ws_carve(device_memory, bytes);
        rows->row = ws_carve(device_memory, rows->row_bytes);
        rows->scale = ws_carve(device_memory, rows->scale_bytes);
        rows->offset = ws_carve(device_memory, rows->offset_bytes);
    }
    feed->scratch = ws_carve(device_memory, ws_input_scratch_bytes(feed->input));
}

/* A stage that uses the device itself, or a spectrum that no staging buffer holds, goes by a plain copy. */
static bool load_piece(const ws_feed *feed, int reader, int64_t first, int count, uint8_t *dst,
                       ws_error *err) {
    ws_device *device = feed->run->device;
    const ws_backend *backend = device->backend;
    const size_t bytes = count * ws_spectrum_bytes(&feed->input->format);
    const bool staged = backend->host_memory || (!feed->input->serial && bytes <= WS_STAGING_BYTES);
    uint8_t *buffer = staged ? backend->stage(device, reader, dst) : malloc(bytes);
    if (!buffer) return ws_fail(err, "no memory for a transfer to the %s", backend->name);
    const bool ok = (device_finishes(feed) ? ws_input_read_stored : ws_input_read_bytes)(
        feed->input, reader, first, count, buffer, err);
    if (ok && staged) backend->send(device, reader, dst, bytes);
    if (ok && !staged) backend->upload(device, WS_LANE_AHEAD, dst, buffer, bytes);
    if (!staged) free(buffer);
    return ok;
}

static bool load_window(ws_feed *feed, int64_t k, ws_error *err) {
    ws_slot *slot = feed->slots + k % feed->nslots;
    const ws_window_span span = ws_window_at(&feed->windows, k);
    const size_t spectrum = ws_spectrum_bytes(&feed->input->format);
    const int piece = (int)WS_MAX(WS_STAGING_BYTES / spectrum, 1);
    const double started_s = ws_now_s();
    if (!slot->on_host.row && !ws_rows_alloc(&slot->on_host)) return ws_fail_memory(err);
    const int to_read = feed->input->noise && device_finishes(feed) ? 0 : span.count;
    ws_team team = {.err = err};
#pragma omp parallel for num_threads(feed->input->readers) schedule(dynamic)
    for (int at = -piece; at < to_read; at += piece) { /* the one before the first reads the scales */
        ws_error own;
        if (team.failed) continue;
        bool ok = ws_run_interrupted(feed->run) ? ws_fail(&own, "interrupted")
                  : at < 0 ? ws_input_read_rows(feed->input, span.origin, span.count, &slot->on_host, &own) &&
                                 ws_input_prepare(feed->input, span.origin, span.count, &own)
                           : load_piece(feed, omp_get_thread_num(), span.origin + at,
                                        WS_MIN(piece, span.count - at), slot->bytes + at * spectrum, &own);
        ws_team_check(&team, ok, &own);
    }
    feed->reading_s += ws_now_s() - started_s;
    feed->bytes_read += (double)span.count * (double)spectrum;
    return !team.failed;
}

static void *read_ahead(void *argument) {
    ws_feed *feed = argument;
    pthread_mutex_lock(&feed->lock);
    while (!feed->stop && !feed->failed && feed->loaded < feed->end) {
        const int64_t k = feed->loaded;
        if (k >= feed->released + feed->nslots) {
            pthread_cond_wait(&feed->changed, &feed->lock);
            continue;
        }
        pthread_mutex_unlock(&feed->lock);
        bool ok = load_window(feed, k, &feed->failure);
        pthread_mutex_lock(&feed->lock);
        feed->loaded += ok;
        feed->failed = !ok;
        pthread_cond_broadcast(&feed->changed);
    }
    pthread_mutex_unlock(&feed->lock);
    return NULL;
}

void ws_feed_read_ahead(ws_feed *feed, int64_t first, int64_t end) {
    if (feed->input->serial || feed->nslots == 1) return;
    feed->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    feed->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    feed->loaded = feed->released = first;
    feed->end = end;
    feed->ahead = pthread_create(&feed->thread, NULL, read_ahead, feed) == 0;
}

static bool await_window(ws_feed *feed, int64_t k, ws_error *err) {
    pthread_mutex_lock(&feed->lock);
    while (feed->loaded <= k && !feed->failed)
        pthread_cond_wait(&feed->changed, &feed->lock);
    const bool ok = feed->loaded > k;
    if (!ok) *err = feed->failure;
    pthread_mutex_unlock(&feed->lock);
    return ok;
}

bool ws_feed_take(ws_feed *feed, int64_t k, ws_window *window, ws_error *err) {
    if (!(feed->ahead ? await_window(feed, k, err) : load_window(feed, k, err))) return false;
    ws_device *device = feed->run->device;
    const ws_slot *slot = feed->slots + k % feed->nslots;
    const ws_rows *from = &slot->on_host, *to = &slot->on_device;
    device->backend->upload(device, WS_LANE_AHEAD, to->row, from->row, from->row_bytes);
    if (feed->input->format.scaled) {
        device->backend->upload(device, WS_LANE_AHEAD, to->scale, from->scale, from->scale_bytes);
        device->backend->upload(device, WS_LANE_AHEAD, to->offset, from->offset, from->offset_bytes);
    }
    device->backend->await_sent(device, WS_LANE_AHEAD);
    *window = (ws_window){.raw = {feed->input->format, slot->bytes, to->row, to->scale, to->offset},
                          .count = ws_window_at(&feed->windows, k).count,
                          .cell_shift = feed->windows.cell_shift};
    return !device_finishes(feed) ||
           ws_input_finish(feed->input, ws_window_at(&feed->windows, k).origin, window->count, &window->raw,
                           &(ws_workplace){device, WS_LANE_AHEAD, feed->scratch}, err);
}

const int32_t *ws_feed_rows(const ws_feed *feed, int64_t k) {
    return feed->slots[k % feed->nslots].on_host.row;
}

void ws_feed_release(ws_feed *feed, int64_t k) {
    if (!feed->ahead) return;
    pthread_mutex_lock(&feed->lock);
    feed->released = k;
    pthread_cond_broadcast(&feed->changed);
    pthread_mutex_unlock(&feed->lock);
}

void ws_feed_close(ws_feed *feed) {
    if (feed->ahead) {
        pthread_mutex_lock(&feed->lock);
        feed->stop = true;
        pthread_cond_broadcast(&feed->changed);
        pthread_mutex_unlock(&feed->lock);
        pthread_join(feed->thread, NULL);
    }
    for (int slot = 0; slot < feed->nslots; slot++)
        ws_rows_free(&feed->slots[slot].on_host);
}
