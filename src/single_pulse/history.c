#include "single_pulse/history.h"

#define SCRATCH_BYTES ((size_t)2 << 20)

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

bool ws_history_fill(const ws_history *history, ws_cutout *cutout, ws_error *err) {
    ws_device *device = history->device;
    const ws_sweep *sweep = history->sweep;
    const size_t bytes = ws_cutout_bytes(cutout, sweep->nsub);
    ws_cut_job job = {.first_window = history->first,
                      .nwindows = (int)(history->end - history->first),
                      .window_length = history->windows.length,
                      .delays = history->delays,
                      .dm = cutout->event.dm,
                      .start = cutout->start,
                      .bin_shift = ws_cutout_shift(cutout),
                      .nbins = cutout->nbins,
                      .nsub = sweep->nsub,
                      .sums = history->scratch,
                      .counts = (int32_t *)(history->scratch + (size_t)sweep->nsub * cutout->nbins)};
    for (int i = 0; i < job.nwindows; i++) {
        job.windows[i] = history->held[(history->first + i) % WS_MAX_HELD];
        job.origins[i] = ws_window_at(&history->windows, history->first + i).origin;
    }
    device->backend->fill(device, WS_QUEUE_ASIDE, job.sums, 0, bytes);
    device->backend->search->cut_out(device, WS_QUEUE_ASIDE, &job);
    return device->backend->download(device, WS_QUEUE_ASIDE, cutout->sums, job.sums, bytes, err);
}
