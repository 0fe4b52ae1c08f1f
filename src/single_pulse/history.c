#include "single_pulse/history.h"

#define SCRATCH_BYTES ((size_t)48 << 20)
#define MOST_CUTS 512

/* Room for so many bytes, which are copied there if there are any to copy. */
static const void *keep(const ws_history *history, ws_arena *slot, const void *from, size_t room,
                        size_t bytes) {
    void *to = ws_arena_take(slot, room);
    if (!from) return NULL;
    if (bytes) history->device->backend->copy(history->device, WS_QUEUE_MAIN, to, from, bytes);
    return to;
}

/* With a window of nothing, it only measures the slot. */
static ws_plane copy_window(const ws_history *history, ws_plane plane, int first_owned, ws_arena *slot) {
    const ws_windows *windows = &history->windows;
    const ws_encoding *encoding = history->encoding;
    const size_t nchan = encoding->format.nchan, spectrum = ws_spectrum_bytes(&encoding->format);
    const size_t extent = ws_window_extent(windows), levels = ws_levels_bytes((int)nchan, windows);
    const ws_rows rows = ws_rows_lay_out(encoding, 0, &(ws_arena){0});
    ws_raw *raw = &plane.window.raw;
    ws_scaling *scaling = &plane.scaling;
    const uint8_t *owned = keep(history, slot, raw->bytes ? raw->bytes + first_owned * spectrum : NULL,
                                windows->length * spectrum,
                                WS_MIN(plane.window.count - first_owned, windows->length) * spectrum);
    /* Spectra keep their numbers. Only those that it owns are ever read. */
    raw->bytes = owned ? owned - first_owned * spectrum : NULL;
#define KEEP(member, bytes) member = keep(history, slot, member, bytes, bytes)
    KEEP(raw->row, extent * sizeof *raw->row);
    KEEP(raw->scale, rows.scale_bytes);
    KEEP(raw->offset, rows.offset_bytes);
    KEEP(scaling->channels, nchan * sizeof *scaling->channels);
    KEEP(scaling->alive, nchan * WS_WINDOW_CELLS);
    KEEP(scaling->common, extent * sizeof *scaling->common);
    KEEP(scaling->levels, levels);
#undef KEEP
    return plane;
}

static size_t slot_bytes(const ws_history *history) {
    ws_arena slot = {0};
    copy_window(history, (ws_plane){0}, 0, &slot);
    return slot.used;
}

void ws_history_copy(ws_history *history, int64_t k, const ws_plane *window) {
    const ws_windows *windows = &history->windows;
    history->end = k + 1, history->first = WS_MAX(history->first, history->end - history->ncopies);
    for (int64_t own = WS_MAX(k - 1, history->first); own <= k; own++) {
        if (ws_window_in_hindsight(windows, own, history->end) != k) continue;
        ws_arena slot = {history->store + own % history->ncopies * slot_bytes(history), 0};
        const int first_owned = (int)(own * windows->length - ws_window_at(windows, k).origin);
        history->copies[own % history->ncopies] = copy_window(history, *window, first_owned, &slot);
    }
}

void ws_history_lay_out(ws_history *history, ws_arena *device_memory) {
    history->delays = ws_arena_take(device_memory, history->sweep->nchan * sizeof(double));
    history->cuts = ws_arena_take(device_memory, MOST_CUTS * sizeof(ws_cut));
    history->scratch = ws_arena_take(device_memory, SCRATCH_BYTES);
    if (history->ncopies)
        history->store = ws_arena_take(device_memory, history->ncopies * slot_bytes(history));
}

bool ws_history_holds(const ws_history *history, const ws_cutout *cutout) {
    const ws_range span = ws_cutout_span(cutout, history->sweep);
    const int64_t length = history->windows.length;
    return history->first < history->end && ws_cutout_bytes(cutout, history->sweep->nsub) <= SCRATCH_BYTES &&
           WS_MAX(span.first, 0) >= history->first * length &&
           (span.end <= history->end * length || history->end > history->last_with_data);
}

typedef struct {
    const ws_history *history;
    char *to;
    size_t bytes;
} delivery;

static bool fetch_piece(void *user, int thread, int64_t piece, ws_error *err) {
    const delivery *d = user;
    ws_device *device = d->history->device;
    const size_t at = piece * WS_STAGING_BYTES;
    return device->backend->receive(device, thread % WS_MAX_READERS, WS_QUEUE_ASIDE, d->to + at,
                                    d->history->scratch + at, WS_MIN(WS_STAGING_BYTES, d->bytes - at), err);
}

/* Makes as many as fit the scratch at once. Returns how many, or 0 on failure. */
static int fill_some(const ws_history *history, ws_cut_job *job, ws_cutout *cutouts, int count, ws_pool *pool,
                     ws_error *err) {
    ws_device *device = history->device;
    ws_cut cuts[MOST_CUTS];
    size_t bytes = 0;
    for (job->ncuts = 0; job->ncuts < WS_MIN(count, MOST_CUTS); job->ncuts++) {
        ws_cutout own = cutouts[job->ncuts];
        if (bytes + ws_cutout_bytes(&own, job->nsub) > SCRATCH_BYTES) break;
        bytes = (char *)ws_cutout_place(&own, job->nsub, history->scratch + bytes) - history->scratch;
        cuts[job->ncuts] =
            (ws_cut){own.event.dm, own.start, ws_cutout_shift(&own), own.nbins, own.sums, own.counts};
    }
    device->backend->fill(device, WS_QUEUE_ASIDE, history->scratch, 0, bytes);
    device->backend->upload(device, WS_QUEUE_ASIDE, history->cuts, cuts, job->ncuts * sizeof *cuts);
    for (job->first_window = history->first; job->first_window < history->end;
         job->first_window += WS_MAX_HELD) {
        job->nwindows = (int)WS_MIN(history->end - job->first_window, WS_MAX_HELD);
        for (int64_t i = 0, k = job->first_window; i < job->nwindows; i++, k++) {
            job->windows[i] =
                history->ncopies ? history->copies[k % history->ncopies] : history->held[k % WS_MAX_HELD];
            job->origins[i] =
                ws_window_at(&history->windows, ws_window_in_hindsight(&history->windows, k, history->end))
                    .origin;
        }
        device->backend->search->cut_out(device, WS_QUEUE_ASIDE, job);
    }
    delivery d = {history, (char *)cutouts->sums, bytes};
    /* A piece that waited for the kernel would hold up a reader's buffer. */
    const bool ok = device->backend->wait(device, WS_QUEUE_ASIDE, err) &&
                    ws_pool_run(pool, (int64_t)((bytes - 1) / WS_STAGING_BYTES + 1), fetch_piece, &d, err);
    return ok ? job->ncuts : 0;
}

bool ws_history_fill(const ws_history *history, ws_cutout *cutouts, int count, ws_pool *pool, ws_error *err) {
    ws_cut_job job = {.window_length = history->windows.length,
                      .delays = history->delays,
                      .cuts = history->cuts,
                      .nsub = history->sweep->nsub};
    for (int done = 0, made; done < count; done += made)
        if (!(made = fill_some(history, &job, cutouts + done, count - done, pool, err))) return false;
    return true;
}
