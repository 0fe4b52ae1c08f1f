#include "dedisperse/rings.h"

int ws_count_levels(const ws_passes *passes) {
    int count = 0;
    for (int p = 0; p < passes->count; p++)
        count = WS_MAX(count, passes->items[p].resolution.level + 1);
    return count;
}

int ws_pass_step(int level, int chunk) {
    return WS_MAX(chunk >> level, WS_TILE);
}

/* The search's tiles are not those of the sums, so it can be up to a tile behind. */
static int64_t needed_bins(const ws_pass *pass, int stage, size_t row, int chunk) {
    return (int64_t)pass->stages[stage].history.items[row] + ws_pass_step(pass->resolution.level, chunk) +
           (stage == pass->model.nstages ? WS_TILE : 0);
}

static void place(size_t *used, int64_t bins, ws_ring *ring) {
    const size_t length = (bins + WS_TILE - 1) / WS_TILE * WS_TILE;
    if (ring) *ring = (ws_ring){(uint32_t)(*used / WS_RING_UNIT), (uint32_t)length};
    *used += length + WS_RING_EXTRA;
}

/* Records the rings only if there are `levels` to record them in. */
static size_t lay_out(const ws_passes *passes, int nchan, int chunk, const ws_level_rings *levels) {
    const ws_pass *end = passes->items + passes->count;
    size_t used = 0;
    for (int level = 0; level < ws_count_levels(passes); level++)
        for (int c = 0; c < nchan; c++) {
            int64_t bins = 0;
            for (const ws_pass *pass = passes->items; pass < end; pass++)
                if (pass->resolution.level == level) bins = WS_MAX(bins, needed_bins(pass, 0, c, chunk));
            if (bins) place(&used, bins, levels ? levels->channels[level] + c : NULL);
        }
    for (const ws_pass *pass = passes->items; pass < end; pass++)
        for (int stage = 1; stage <= pass->model.nstages; stage++)
            for (size_t row = 0; row < pass->stages[stage].history.count; row++)
                place(&used, needed_bins(pass, stage, row, chunk),
                      levels ? pass->stages[stage].rings + row : NULL);
    return used;
}

size_t ws_arena_bytes(const ws_passes *passes, int nchan, int chunk) {
    return lay_out(passes, nchan, chunk, NULL);
}

static void point_links(ws_link *links, size_t count, const ws_ring *rings) {
    for (size_t i = 0; i < count; i++)
        if (links[i].ring.length) links[i].ring = rings[links[i].ring.offset];
}

bool ws_place_rings(ws_passes *passes, int nchan, int chunk, int threads, ws_level_rings *levels) {
    ws_pass *end = passes->items + passes->count;
    *levels = (ws_level_rings){.count = ws_count_levels(passes)};
    for (ws_pass *pass = passes->items; pass < end; pass++) {
        ws_ring **channels = levels->channels + pass->resolution.level;
        if (!*channels) *channels = malloc(nchan * sizeof(ws_ring));
        if (!*channels) return false;
        for (ws_rows_stage *rows = pass->stages + 1; rows <= pass->stages + pass->model.nstages; rows++) {
            rows->rings = malloc(rows->history.count * sizeof(ws_ring));
            if (!rows->rings) return false;
        }
    }
    lay_out(passes, nchan, chunk, levels);
#pragma omp parallel for num_threads(WS_MIN(threads, passes->count)) schedule(dynamic)
    for (ws_pass *pass = passes->items; pass < end; pass++) {
        const ws_ring *below = levels->channels[pass->resolution.level];
        for (ws_rows_stage *rows = pass->stages + 1; rows <= pass->stages + pass->model.nstages; rows++) {
            point_links(rows->links.items, rows->links.count, below);
            below = rows->rings;
        }
        point_links(pass->links.items, pass->links.count, below);
    }
    return true;
}
