/* The executor computes a stream for a sink. It owns the threads, the memory and the reading ahead, none of
 * which changes a value. A sink either gives it tasks, or takes windows from its ring (prefetch.h).
 *
 * Each worker has a chain of cursors. A light stream has one on every core, in blocks that stay in the cache.
 * A heavy one runs on the run's device: with a worker for each queue of a GPU, or one whose kernels use every
 * core. */
#pragma once
#include "pipeline/planner.h"

typedef struct ws_pipeline ws_pipeline;

/* The stream and the run must outlive it. NULL on failure. */
ws_pipeline *ws_pipeline_open(const ws_stream *stream, const ws_request *request, const ws_run *run,
                              ws_error *err);
void ws_pipeline_close(ws_pipeline *pipeline); /* accepts NULL */

/* One worker's last cursor, for its device, encoding and grain. */
ws_cursor *ws_pipeline_cursor(const ws_pipeline *pipeline, int worker);
void ws_pipeline_shorten(ws_pipeline *pipeline);       /* as ws_chain_shorten */
size_t ws_pipeline_bytes(const ws_pipeline *pipeline); /* on that device */

/* A task's work on the device may still be queued when it returns. */
typedef bool ws_task(void *user, ws_cursor *cursor, int64_t index, ws_error *err);

/* Runs tasks [0, count), several at once, and waits for the device. */
bool ws_pipeline_run(ws_pipeline *pipeline, int64_t count, ws_task *task, void *user, ws_error *err);

/* For a task: the request's scratch, and room for cursor->worker->block_floats decoded values or one time's.
 */
void *ws_task_scratch(const ws_cursor *cursor);
float *ws_task_floats(const ws_cursor *cursor);

/* Takes spectra [first, first + count) on the host, as [time][product][column], and may overwrite them. */
typedef bool ws_visitor(void *user, int64_t first, int64_t count, float *spectra, ws_error *err);

typedef struct {
    ws_visitor *visit;
    void *user;
    bool in_order; /* one piece at a time; otherwise from many threads at once */
    float *whole;  /* in place of `visit`: where the spectra go, from the stream's first */
} ws_sink;

/* Passes each spectrum of the range to the sink once: within a task, or as all of a pipeline's work. */
bool ws_cursor_visit(ws_cursor *cursor, ws_range range, const ws_sink *sink, ws_error *err);
bool ws_pipeline_visit(ws_pipeline *pipeline, ws_range range, const ws_sink *sink, ws_error *err);

/* Opens, visits the whole stream and closes. A pipe is visited in order, and not into `whole`. */
bool ws_stream_visit(const ws_stream *stream, const ws_request *request, const ws_run *run,
                     const ws_sink *sink, ws_error *err);

/* The same, in order, for `count` stretches of up to `length` spectra that are spread over the stream. */
bool ws_stream_sample(const ws_stream *stream, const ws_request *request, const ws_run *run, int count,
                      int64_t length, const ws_sink *sink, ws_error *err);

/* ---- For prefetch.c, which lays a pipeline out in its sink's memory ---- */

/* Needs no device, and so `run` may be NULL if the pipeline will not be started. */
ws_pipeline *ws_pipeline_plan(const ws_stream *stream, const ws_request *request, const ws_run *run,
                              ws_error *err);
/* Returns how many of that many workers it can use. */
int ws_pipeline_lay_out(ws_pipeline *pipeline, int workers, ws_arena *device_memory);
bool ws_pipeline_start(ws_pipeline *pipeline, ws_error *err);
