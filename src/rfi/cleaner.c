#include "rfi/cleaner.h"

_Static_assert(WS_MAX_SLOTS <= WS_CONVEYOR_DEPTH, "the conveyor must cover every slot");

/* Examining is mostly waiting for a GPU and deciding on one core. On the CPU, it takes every core. */
static bool readers_examine(const ws_feed *feed) {
    return feed->nslots > 1 && !feed->input->serial && !feed->run->device->backend->host_memory;
}

void ws_cleaner_lay_out(ws_cleaner *cleaner, ws_arena *device_memory) {
    ws_feed *feed = &cleaner->feed;
    const size_t nchan = feed->input->format.nchan;
    ws_feed_lay_out(feed, device_memory);
    for (ws_clean_slot *slot = cleaner->slots; slot < cleaner->slots + feed->nslots; slot++) {
        slot->buffers.channels = ws_arena_take(device_memory, nchan * sizeof(ws_channel));
        slot->buffers.alive = ws_arena_take(device_memory, WS_WINDOW_CELLS * nchan);
        slot->buffers.common = ws_arena_take(device_memory, feed->windows.length * sizeof(float));
    }
    cleaner->nexaminers = readers_examine(feed) ? WS_MIN(feed->nslots - 1, WS_QUEUES_AHEAD) : 1;
    for (int i = 0; i < cleaner->nexaminers; i++) {
        cleaner->examiners[i] = (ws_examiner){&cleaner->rules, feed, .queue = WS_QUEUE_AHEAD + i};
        ws_examiner_lay_out(cleaner->examiners + i, device_memory);
    }
}

static int count_pieces(void *cleaner, int64_t k) {
    return ws_feed_count_pieces(&((ws_cleaner *)cleaner)->feed, k);
}

static bool read_piece(void *cleaner, int reader, int64_t k, int piece, ws_error *err) {
    return ws_feed_read_piece(&((ws_cleaner *)cleaner)->feed, reader, k, piece, err);
}

static bool examine(void *user, int examiner, int64_t k, ws_error *err) {
    ws_cleaner *cleaner = user;
    ws_clean_slot *slot = cleaner->slots + k % cleaner->feed.nslots;
    slot->model = ws_examine(cleaner->examiners + examiner, k, &slot->buffers, &slot->ready, err);
    return slot->model;
}

void ws_cleaner_work_ahead(ws_cleaner *cleaner, int64_t first, int64_t end) {
    const ws_feed *feed = &cleaner->feed;
    if (feed->input->serial || feed->nslots == 1) return;
    cleaner->conveyor = (ws_conveyor){cleaner,
                                      count_pieces,
                                      read_piece,
                                      examine,
                                      .threads = feed->input->readers,
                                      .benches = readers_examine(feed) ? cleaner->nexaminers : 0,
                                      .depth = feed->nslots};
    ws_conveyor_start(&cleaner->conveyor, first, end);
}

/* A failure that a reader met on the device would otherwise be blamed on its next work too. */
static void clear_failure(const ws_cleaner *cleaner) {
    ws_device *device = cleaner->feed.run->device;
    ws_error unheard;
    device->backend->wait(device, WS_QUEUE_AHEAD, &unheard);
}

ws_model *ws_cleaner_take(ws_cleaner *cleaner, int64_t k, ws_clean_window *ready, ws_error *err) {
    ws_feed *feed = &cleaner->feed;
    ws_conveyor *conveyor = &cleaner->conveyor;
    const double started_s = ws_now_s();
    if (!(conveyor->running ? ws_conveyor_await(conveyor, k, err) : ws_feed_read(feed, k, err))) {
        clear_failure(cleaner);
        return NULL;
    }
    const double waited_s = ws_now_s() - started_s;
    cleaner->waiting_s += waited_s;
    if (!conveyor->running) cleaner->reading_s += waited_s;
    cleaner->bytes_read +=
        (double)ws_window_at(&feed->windows, k).count * (double)ws_spectrum_bytes(&feed->input->format);
    if (!(conveyor->running && conveyor->benches) && !examine(cleaner, 0, k, err)) return NULL;
    ws_clean_slot *slot = cleaner->slots + k % feed->nslots;
    ws_model *model = slot->model;
    slot->model = NULL;
    *ready = slot->ready;
    return model;
}

void ws_cleaner_release(ws_cleaner *cleaner, int64_t k) {
    if (cleaner->conveyor.running) ws_conveyor_release(&cleaner->conveyor, k);
}

ws_cleaning_costs ws_cleaner_pause(ws_cleaner *cleaner) {
    if (cleaner->conveyor.running) ws_conveyor_await_idle(&cleaner->conveyor);
    ws_cleaning_costs costs = {cleaner->bytes_read, cleaner->reading_s + cleaner->conveyor.making_s,
                               .waiting_s = cleaner->waiting_s};
    for (int i = 0; i < cleaner->nexaminers; i++) {
        costs.device_s += cleaner->examiners[i].device_s[WS_EXAMINER_TIMER];
        costs.deciding_s += cleaner->examiners[i].deciding_s;
    }
    return costs;
}

void ws_cleaner_close(ws_cleaner *cleaner) {
    if (cleaner->conveyor.running) ws_conveyor_stop(&cleaner->conveyor);
    if (cleaner->conveyor.failed) clear_failure(cleaner);
    for (int slot = 0; slot < cleaner->feed.nslots; slot++)
        ws_model_free(cleaner->slots[slot].model);
    for (int i = 0; i < cleaner->nexaminers; i++)
        ws_examiner_close(cleaner->examiners + i);
    ws_feed_close(&cleaner->feed);
}
