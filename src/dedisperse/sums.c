#include "dedisperse/sums.h"
#include "backend/budget.h"

int ws_shortest_chunk(const ws_passes *passes) {
    return WS_MAX(WS_TILE, 1 << (ws_count_levels(passes) - 1));
}

/* About 1 / sqrt(radix), to keep the noise's sigma. Near a simple fraction, a gain would bias rounding. */
int ws_sum_gain(int radix) {
    return (int)(0.9651 * 32768 / sqrt(radix)) | 1;
}

void ws_sums_lay_out(ws_sums *sums, ws_arena *device_memory) {
    const ws_passes *passes = sums->passes;
    for (int level = 0; level < ws_count_levels(passes); level++)
        sums->transpose.rings[level] = ws_arena_take(device_memory, sums->nchan * sizeof(ws_ring));
    for (int p = 0; p < passes->count; p++)
        for (int stage = 0; stage < passes->items[p].model.nstages; stage++) {
            const ws_rows_stage *rows = passes->items[p].stages + 1 + stage;
            ws_sum_job *job = sums->jobs[p].stages + stage;
            job->rings = ws_arena_take(device_memory, rows->history.count * sizeof(ws_ring));
            job->links = ws_arena_take(device_memory, rows->links.count * sizeof(ws_link));
        }
    sums->arena_bytes = ws_arena_bytes(passes, sums->nchan, sums->chunk);
    sums->transpose.arena = ws_arena_take(device_memory, sums->arena_bytes);
}

void *ws_sums_alloc(const ws_run *run, size_t bytes, size_t allowed, size_t others, ws_error *err) {
    if (bytes > WS_MOST_ARENA)
        ws_fail(err,
                "this search needs %zu MiB of memory, over the limit of %zu GiB: try fewer channels, a lower "
                "DM or :downsample",
                (bytes >> 20) + 1, WS_MOST_ARENA >> 30);
    else if (bytes > allowed)
        ws_fail_budget(run, "this search", bytes + others, err);
    else
        return ws_device_alloc(run->device, "this search", bytes, err);
    return NULL;
}

static void start_pass(const ws_pass *pass, ws_pass_sums *jobs, uint8_t *arena, ws_device *device) {
    for (int stage = 0; stage < pass->model.nstages; stage++) {
        const ws_rows_stage *rows = pass->stages + 1 + stage;
        ws_sum_job *job = jobs->stages + stage;
        job->arena = arena;
        job->nrows = (int)rows->history.count;
        job->radix = (int)(rows->links.count / rows->history.count);
        job->gain = ws_sum_gain(job->radix);
        ws_device_upload(device, job->rings, rows->rings, rows->history.count * sizeof(ws_ring));
        ws_device_upload(device, job->links, rows->links.items, rows->links.count * sizeof(ws_link));
    }
}

bool ws_sums_start(ws_sums *sums, int64_t start, ws_device *device) {
    if (!ws_place_rings(sums->passes, sums->nchan, sums->chunk, device->threads, &sums->levels)) return false;
    for (int p = 0; p < sums->passes->count; p++) {
        const ws_pass *pass = sums->passes->items + p;
        start_pass(pass, sums->jobs + p, sums->transpose.arena, device);
        sums->jobs[p].summed = (start >> pass->resolution.level) / WS_TILE;
    }
    for (int level = 0; level < sums->levels.count; level++)
        if (sums->levels.channels[level])
            ws_device_upload(device, sums->transpose.rings[level], sums->levels.channels[level],
                             sums->nchan * sizeof(ws_ring));
    device->backend->fill(device, WS_QUEUE_MAIN, sums->transpose.arena, WS_BYTE_ZERO, sums->arena_bytes);
    return true;
}

void ws_sums_close(ws_sums *sums) {
    for (int level = 0; level < sums->levels.count; level++)
        free(sums->levels.channels[level]);
}

void ws_sums_take(const ws_sums *sums, const ws_plane *window, int first, int64_t time, ws_device *device) {
    ws_transpose_job job = {
        window->window, window->scaling, first, sums->chunk, time, .arena = sums->transpose.arena};
    for (int p = 0; p < sums->passes->count; p++) {
        const int level = sums->passes->items[p].resolution.level;
        const bool begun = sums->jobs[p].summed * WS_TILE << level < time + sums->chunk;
        if (!begun || sums->jobs[p].finished) continue;
        job.rings[level] = sums->transpose.rings[level];
        job.nlevels = WS_MAX(job.nlevels, level + 1);
    }
    if (job.nlevels) device->backend->search->transpose(device, WS_QUEUE_MAIN, &job);
}

void ws_sums_advance(ws_sums *sums, int64_t samples, ws_device *device) {
    ws_sum_job due[WS_MAX_SUM_STAGES][WS_MAX_PASSES];
    const int nstages = sums->passes->items[0].model.nstages;
    int count = 0;
    for (int p = 0; p < sums->passes->count; p++) {
        ws_pass_sums *jobs = sums->jobs + p;
        const int64_t bins = samples >> sums->passes->items[p].resolution.level;
        const int part = sums->eager && bins % WS_TILE, tiles = (int)(bins / WS_TILE - jobs->summed) + part;
        if (tiles <= 0 || jobs->finished) continue;
        for (int stage = 0; stage < nstages; stage++) {
            ws_sum_job *job = &due[stage][count];
            *job = jobs->stages[stage];
            job->first_tile = jobs->summed;
            job->ntiles = tiles;
            sums->bytes += 2.0 * job->nrows * tiles * WS_TILE;
            sums->additions += (double)job->nrows * job->radix * tiles * WS_TILE;
        }
        jobs->summed += tiles - part;
        count++;
    }
    for (int stage = 0; stage < nstages && count; stage++)
        device->backend->search->sum_rows(device, WS_QUEUE_MAIN, due[stage], count);
}
