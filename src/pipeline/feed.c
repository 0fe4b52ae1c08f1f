#include "pipeline/feed.h"

#include <omp.h>
#include <stdlib.h>

#include "core/team.h"

/* A GPU makes noise and adds signals itself. On the CPU the readers do, while the bytes are in their cache.
 */
static bool device_finishes(const ws_feed *feed) {
    return !feed->run->device->backend->host_memory;
}

void ws_feed_lay_out(ws_feed *feed, ws_arena *device_memory) {
    const size_t bytes = feed->windows.length * ws_spectrum_bytes(&feed->input->format);
    for (ws_slot *slot = feed->slots; slot < feed->slots + feed->nslots; slot++) {
        ws_rows *rows = &slot->on_device;
        *rows = slot->on_host = ws_rows_for(feed->input, feed->windows.length);
        slot->bytes = ws_arena_take(device_memory, bytes);
        rows->row = ws_arena_take(device_memory, rows->row_bytes);
        rows->scale = ws_arena_take(device_memory, rows->scale_bytes);
        rows->offset = ws_arena_take(device_memory, rows->offset_bytes);
    }
}

/* A stage that uses the device itself, or a spectrum that no staging buffer holds, goes by a plain copy. */
static bool send_spectra(const ws_feed *feed, int reader, int64_t first, int count, uint8_t *dst,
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
    if (staged) return ok;
    if (ok) backend->upload(device, WS_QUEUE_AHEAD, dst, buffer, bytes);
    free(buffer);
    /* Unless the input is serial, the window may be taken on another queue. */
    return ok && (feed->input->serial || backend->wait(device, WS_QUEUE_AHEAD, err));
}

static int spectra_in_a_piece(const ws_feed *feed) {
    return (int)WS_MAX(WS_STAGING_BYTES / ws_spectrum_bytes(&feed->input->format), 1);
}

/* The first holds the scales. */
int ws_feed_count_pieces(const ws_feed *feed, int64_t k) {
    if (feed->input->noise && device_finishes(feed)) return 1;
    return 1 +
           (ws_window_at(&feed->windows, k).count + spectra_in_a_piece(feed) - 1) / spectra_in_a_piece(feed);
}

bool ws_feed_read_piece(ws_feed *feed, int reader, int64_t k, int piece, ws_error *err) {
    ws_slot *slot = feed->slots + k % feed->nslots;
    const ws_window_span span = ws_window_at(&feed->windows, k);
    if (ws_run_interrupted(feed->run)) return ws_fail(err, "interrupted");
    if (piece == 0)
        return (slot->on_host.row || ws_rows_alloc(&slot->on_host) || ws_fail_memory(err)) &&
               ws_input_read_rows(feed->input, span.origin, span.count, &slot->on_host, err) &&
               ws_input_prepare(feed->input, span.origin, span.count, err);
    const int length = spectra_in_a_piece(feed), at = (piece - 1) * length;
    return send_spectra(feed, reader, span.origin + at, WS_MIN(length, span.count - at),
                        slot->bytes + at * ws_spectrum_bytes(&feed->input->format), err);
}

bool ws_feed_read(ws_feed *feed, int64_t k, ws_error *err) {
    const int count = ws_feed_count_pieces(feed, k);
    ws_team team = {.err = err};
#pragma omp parallel for num_threads(feed->input->readers) schedule(dynamic)
    for (int piece = 0; piece < count; piece++) {
        ws_error own;
        if (!team.failed)
            ws_team_check(&team, ws_feed_read_piece(feed, omp_get_thread_num(), k, piece, &own), &own);
    }
    return !team.failed;
}

bool ws_feed_take(const ws_feed *feed, int64_t k, const ws_workplace *place, ws_window *window,
                  ws_error *err) {
    ws_device *device = place->device;
    const ws_window_span span = ws_window_at(&feed->windows, k);
    const ws_slot *slot = feed->slots + k % feed->nslots;
    const ws_rows *from = &slot->on_host, *to = &slot->on_device;
    device->backend->upload(device, place->queue, to->row, from->row, from->row_bytes);
    if (feed->input->format.scaled) {
        device->backend->upload(device, place->queue, to->scale, from->scale, from->scale_bytes);
        device->backend->upload(device, place->queue, to->offset, from->offset, from->offset_bytes);
    }
    device->backend->await_sent(device, place->queue);
    *window = (ws_window){.raw = {feed->input->format, slot->bytes, to->row, to->scale, to->offset},
                          .count = span.count,
                          .cell_shift = feed->windows.cell_shift};
    return !device_finishes(feed) ||
           ws_input_finish(feed->input, span.origin, span.count, &window->raw, place, err);
}

const int32_t *ws_feed_rows(const ws_feed *feed, int64_t k) {
    return feed->slots[k % feed->nslots].on_host.row;
}

void ws_feed_close(ws_feed *feed) {
    for (int slot = 0; slot < feed->nslots; slot++)
        ws_rows_free(&feed->slots[slot].on_host);
}
