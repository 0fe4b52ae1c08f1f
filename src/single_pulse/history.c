#include "single_pulse/history.h"

#define SCRATCH_BYTES ((size_t)16 << 20)

void ws_history_lay_out(ws_history *history, ws_arena *device_memory) {
    history->delays = ws_arena_take(device_memory, history->sweep->nchan * sizeof(double));
    history->scratch = ws_arena_take(device_memory, SCRATCH_BYTES);
}

bool ws_history_holds(const ws_history *history, const ws_cutout *cutout) {
    const ws_range span = ws_cutout_span(cutout, history->sweep);
    const int64_t length = history->windows.length;
    return history->first < history->end && ws_cutout_bytes(cutout, history->sweep->nsub) <= SCRATCH_BYTES &&
           WS_MAX(span.first, 0) >= history->first * length &&
           (span.end <= history->end * length || history->end > history->last_with_data);
}

/* As many as fit the scratch are made before the host waits for any. Returns how many, or 0 on failure. */
static int fill_some(const ws_history *history, ws_cut_job *job, ws_cutout *cutouts, int count,
                     ws_error *err) {
    ws_device *device = history->device;
    size_t bytes = 0;
    int made = 0;
    while (made < count && bytes + ws_cutout_bytes(cutouts + made, job->nsub) <= SCRATCH_BYTES)
        bytes += ws_cutout_bytes(cutouts + made++, job->nsub);
    device->backend->fill(device, WS_QUEUE_ASIDE, job->sums = history->scratch, 0, bytes);
    for (const ws_cutout *cutout = cutouts; cutout < cutouts + made; cutout++) {
        job->dm = cutout->event.dm, job->start = cutout->start;
        job->bin_shift = ws_cutout_shift(cutout), job->nbins = cutout->nbins;
        job->counts = (int32_t *)(job->sums + (size_t)job->nsub * cutout->nbins);
        device->backend->search->cut_out(device, WS_QUEUE_ASIDE, job);
        job->sums += ws_cutout_bytes(cutout, job->nsub) / sizeof *job->sums;
    }
    return device->backend->download(device, WS_QUEUE_ASIDE, cutouts->sums, history->scratch, bytes, err)
               ? made
               : 0;
}

bool ws_history_fill(const ws_history *history, ws_cutout *cutouts, int count, ws_error *err) {
    ws_cut_job job = {.first_window = history->first,
                      .nwindows = (int)(history->end - history->first),
                      .window_length = history->windows.length,
                      .delays = history->delays,
                      .nsub = history->sweep->nsub};
    for (int i = 0; count && i < job.nwindows; i++) {
        job.windows[i] = history->held[(history->first + i) % WS_MAX_HELD];
        job.origins[i] = ws_window_at(&history->windows, history->first + i).origin;
    }
    for (int done = 0, made; done < count; done += made)
        if (!(made = fill_some(history, &job, cutouts + done, count - done, err))) return false;
    return true;
}
