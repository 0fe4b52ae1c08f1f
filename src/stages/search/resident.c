#include "stages/search/resident.h"

#define SCRATCH_BYTES ((size_t)2 << 20)

void ws_resident_carve(ws_resident *resident, ws_carver *device_memory) {
    resident->delays = ws_carve(device_memory, resident->sweep->nchan * sizeof(double));
    resident->scratch = ws_carve(device_memory, SCRATCH_BYTES);
}

bool ws_resident_holds(const ws_resident *resident, const ws_cutout *cutout) {
    const ws_span span = ws_cutout_span(cutout, resident->sweep);
    const int64_t length = resident->windows.length;
    return resident->first < resident->end &&
           ws_cutout_bytes(cutout, resident->sweep->nsub) <= SCRATCH_BYTES &&
           WS_MAX(span.first, 0) >= resident->first * length &&
           (span.end <= resident->end * length || resident->end > resident->last_with_data);
}

bool ws_resident_fill(const ws_resident *resident, ws_cutout *cutout, ws_error *err) {
    ws_device *device = resident->device;
    const ws_sweep *sweep = resident->sweep;
    const size_t bytes = ws_cutout_bytes(cutout, sweep->nsub);
    ws_cut_job job = {.first_window = resident->first,
                      .nwindows = (int)(resident->end - resident->first),
                      .window_length = resident->windows.length,
                      .delays = resident->delays,
                      .dm = cutout->event.dm,
                      .start = cutout->start,
                      .bin_shift = ws_cutout_shift(cutout),
                      .nbins = cutout->nbins,
                      .nsub = sweep->nsub,
                      .sums = resident->scratch,
                      .counts = (int32_t *)(resident->scratch + (size_t)sweep->nsub * cutout->nbins)};
    for (int i = 0; i < job.nwindows; i++) {
        job.windows[i] = resident->held[(resident->first + i) % WS_MAX_HELD];
        job.origins[i] = ws_window_at(&resident->windows, resident->first + i).origin;
    }
    device->backend->fill(device, WS_LANE_ASIDE, job.sums, 0, bytes);
    device->backend->search->cut_out(device, WS_LANE_ASIDE, &job);
    return device->backend->download(device, WS_LANE_ASIDE, cutout->sums, job.sums, bytes, err);
}
