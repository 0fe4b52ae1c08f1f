/* Runs the passes' sums on a device: cleaned spectra go into the channels' rings, a chunk at a time, and
 * every row above them follows. */
#pragma once
#include "backend/backend.h"
#include "core/arena.h"
#include "dedisperse/rings.h"

#define WS_LONGEST_CHUNK 16384           /* beyond this, rings grow and neither a GPU nor a CPU gains */
#define WS_MOST_ARENA ((size_t)60 << 30) /* the GPU addresses it with 32 bits, in steps of 16 bytes */

typedef struct {
    ws_sum_job stages[WS_MAX_SUM_STAGES];
    int64_t summed; /* tiles; the owner may raise it before the first chunk, to start this pass later */
    bool finished;  /* set by the owner */
} ws_pass_sums;

typedef struct {
    /* Set by the owner: */
    ws_passes *passes;
    int nchan, chunk;
    bool eager; /* a tile is also summed before it is whole, and then again; only its known bins mean anything
                 */

    ws_level_rings levels;
    ws_transpose_job transpose;
    size_t arena_bytes;
    ws_pass_sums jobs[WS_MAX_PASSES];
    double bytes, additions; /* so far */
} ws_sums;

int ws_shortest_chunk(const ws_passes *passes);

/* Of a sum of `radix` rows, over 2^15. */
int ws_sum_gain(int radix);

void ws_sums_lay_out(ws_sums *sums, ws_arena *device_memory);
/* Memory to lay_out them in, if `bytes` is within `allowed`. `others` is what the rest of the search takes,
 * for the message. NULL on failure. */
void *ws_sums_alloc(const ws_run *run, size_t bytes, size_t allowed, size_t others, ws_error *err);

/* Once carved in place, prepares to take spectra from sample `start`. False if memory runs out. */
bool ws_sums_start(ws_sums *sums, int64_t start, ws_device *device);
void ws_sums_close(ws_sums *sums);

/* Takes the window's chunk from spectrum `first`, which is the stream's sample `time`. */
void ws_sums_take(const ws_sums *sums, const ws_plane *window, int first, int64_t time, ws_device *device);

/* Takes every pass's rows as far as the first `samples` allow. */
void ws_sums_advance(ws_sums *sums, int64_t samples, ws_device *device);
