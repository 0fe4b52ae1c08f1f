#include "periodic/stored.h"

#include <string.h>

static bool add_trials(ws_rows_stage *rows, const ws_pass *whole, const int *trials, int count,
                       int64_t bins) {
    const int nbands = whole->model.nbands;
    if (!WS_RESERVE(&rows->history, count) || !WS_RESERVE(&rows->links, (size_t)count * nbands)) return false;
    for (int i = 0; i < count; i++, rows->links.count += nbands) {
        rows->history.items[rows->history.count++] = (int32_t)(bins + (int64_t)whole->reach + WS_TILE);
        memcpy(rows->links.items + rows->links.count, whole->links.items + (size_t)trials[i] * WS_BANDS,
               nbands * sizeof(ws_link));
    }
    return true;
}

/* Copies the rows that `above` reads, in their order, and renumbers its links. */
static bool add_needed(ws_rows_stage *rows, const ws_rows_stage *all, int radix, ws_rows_stage *above) {
    ws_link *end = above->links.items + above->links.count;
    uint32_t *number = calloc(all->history.count, sizeof *number);
    bool ok = number;
    for (const ws_link *link = above->links.items; ok && link < end; link++)
        if (link->ring.length) number[link->ring.offset] = 1;
    for (size_t row = 0; ok && row < all->history.count; row++) {
        if (!number[row]) continue;
        number[row] = (uint32_t)rows->history.count;
        ok = WS_APPEND(&rows->history, all->history.items[row]);
        for (int i = 0; ok && i < radix; i++)
            ok = WS_APPEND(&rows->links, all->links.items[row * radix + i]);
    }
    for (ws_link *link = above->links.items; ok && link < end; link++)
        if (link->ring.length) link->ring.offset = number[link->ring.offset];
    free(number);
    return ok;
}

bool ws_pass_store(ws_pass *part, const ws_pass *whole, const int *trials, int count, int64_t bins) {
    *part = (ws_pass){.resolution = whole->resolution, .model = whole->model, .reach = whole->reach};
    ws_rows_stage *stages = part->stages;
    bool ok = add_trials(stages + ++part->model.nstages, whole, trials, count, bins);
    for (int stage = whole->model.nstages; ok && stage > 0; stage--)
        ok = add_needed(stages + stage, whole->stages + stage, whole->model.radix, stages + stage + 1);
    for (size_t c = 0; ok && c < whole->stages[0].history.count; c++)
        ok = WS_APPEND(&stages[0].history, whole->stages[0].history.items[c]);
    for (int i = 0; ok && i < count; i++)
        ok = WS_APPEND(&part->lateness, whole->lateness.items[trials[i]]);
    return ok;
}
