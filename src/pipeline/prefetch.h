/* A ring of windows, for a sink that computes on the device and takes a normalised stream in order. Workers
 * fill it ahead of the sink, and windows stay in it until they are released, so that the sink can cut
 * candidates out of the latest. Samples count from the start of the stream that was normalised. */
#pragma once
#include "pipeline/executor.h"

#define WS_MAX_PREFETCH WS_MAX_HELD

typedef struct ws_prefetch ws_prefetch;

/* As ws_pipeline_plan. NULL on failure. */
ws_prefetch *ws_prefetch_plan(const ws_stream *normalised, const ws_request *request, const ws_run *run,
                              ws_error *err);
void ws_prefetch_close(ws_prefetch *ring); /* accepts NULL. Before its memory is released */

const ws_encoding *ws_prefetch_encoding(const ws_prefetch *ring);
/* The samples that the stream has; any others in its windows are blank. */
ws_range ws_prefetch_visible(const ws_prefetch *ring);

/* The threads that read. A sink shares them for its own transfers. */
ws_pool *ws_prefetch_pool(const ws_prefetch *ring);

/* Room for `size` windows. */
void ws_prefetch_lay_out(ws_prefetch *ring, int size, ws_arena *device_memory);

/* Windows [first, end) will be taken in order, each within `size` of those released. */
bool ws_prefetch_start(ws_prefetch *ring, int64_t first, int64_t end, ws_error *err);

/* Waits for window k, which then suits kernels on any queue: a plane for each product. The caller owns the
 * weights; NULL on failure. */
ws_weights *ws_prefetch_take(ws_prefetch *ring, int64_t k, ws_plane *window, ws_error *err);

/* As ws_chain_reach. */
int64_t ws_prefetch_reach(ws_prefetch *ring, int64_t count);
/* After a window could not be taken: ws_stream_find_end, for the ring's stream. If that succeeds, resume. */
bool ws_prefetch_find_end(ws_prefetch *ring, ws_error *err);
void ws_prefetch_resume(ws_prefetch *ring, int64_t first, int64_t end);

/* The device has finished with the windows before `k`. */
void ws_prefetch_release(ws_prefetch *ring, int64_t k);

typedef struct {
    double bytes, reading_s, waiting_s;
    ws_rfi_costs rfi;
} ws_prefetch_costs;

/* Lets the workers come to rest, so that other work may use the device until the next release. Returns the
 * costs so far. */
ws_prefetch_costs ws_prefetch_pause(ws_prefetch *ring);
