/* The planner turns a stream into a chain of cursors. It alone sees the whole chain: it keeps samples packed
 * and weights unapplied for as long as the stages allow, and gives buffers only to those that need them. It
 * never changes a value. */
#pragma once
#include "pipeline/stage.h"

/* What a sink asks of a stream. */
typedef struct {
    const char *task;     /* its name in messages and progress reports */
    bool on_device;       /* the sink computes on the run's device, even if the stream is light */
    bool aside;           /* it runs beside another pipeline, which has the queues ahead */
    bool forward;         /* it can take a pipe: see ws_stream_pipe */
    size_t scratch_bytes; /* on the device, for each worker's tasks */
    /* As in ws_cursor: */
    bool products;
    float absent;
    double slowest_s, most_window_bytes, longest_window_s;
} ws_request;

/* The last cursor of a new chain. NULL if memory runs out. */
ws_cursor *ws_chain_plan(const ws_stream *stream, const ws_request *request, ws_worker *worker);

/* Every buffer of the chain, but for the blocks that its last cursor fills. False if memory runs out. */
bool ws_chain_lay_out(ws_cursor *last, ws_memory *memory);
bool ws_chain_start(ws_cursor *last, ws_error *err);
/* Of a chain that is laid out: how many of the source's samples `count` consecutive ones may be made from. */
int64_t ws_chain_reach(const ws_cursor *last, int64_t count);
/* Takes up the lengths that ws_stream_find_end has found. */
void ws_chain_shorten(ws_cursor *last);
void ws_chain_close(ws_cursor *last); /* accepts NULL */
