#include "single_pulse/history.h"

#define SCRATCH_BYTES ((size_t)48 << 20)
#define MOST_CUTS 512

void ws_history_lay_out(ws_history *history, ws_arena *device_memory) {
    history->delays = ws_arena_take(device_memory, history->sweep->nchan * sizeof(double));
    history->cuts = ws_arena_take(device_memory, MOST_CUTS * sizeof(ws_cut));
    history->scratch = ws_arena_take(device_memory, SCRATCH_BYTES);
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
    device->backend->search->cut_out(device, WS_QUEUE_ASIDE, job);
    delivery d = {history, (char *)cutouts->sums, bytes};
    /* A piece that waited for the kernel would hold up a reader's buffer. */
    const bool ok = device->backend->wait(device, WS_QUEUE_ASIDE, err) &&
                    ws_pool_run(pool, (int64_t)((bytes - 1) / WS_STAGING_BYTES + 1), fetch_piece, &d, err);
    return ok ? job->ncuts : 0;
}

bool ws_history_fill(const ws_history *history, ws_cutout *cutouts, int count, ws_pool *pool, ws_error *err) {
    ws_cut_job job = {.first_window = history->first,
                      .nwindows = (int)(history->end - history->first),
                      .window_length = history->windows.length,
                      .delays = history->delays,
                      .cuts = history->cuts,
                      .nsub = history->sweep->nsub};
    for (int i = 0; count && i < job.nwindows; i++) {
        job.windows[i] = history->held[(history->first + i) % WS_MAX_HELD];
        job.origins[i] = ws_window_at(&history->windows, history->first + i).origin;
    }
    for (int done = 0, made; done < count; done += made)
        if (!(made = fill_some(history, &job, cutouts + done, count - done, pool, err))) return false;
    return true;
}
