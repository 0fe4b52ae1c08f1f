/* Sinks that pull a whole stream, in blocks, with progress. */
#pragma once
#include "pipeline/stream.h"

/* Takes spectra [first, first + count), which it may overwrite. */
typedef bool ws_block_visitor(void *user, int64_t first, int64_t count, float *block, ws_error *err);

/* Passes every spectrum to `visit` once: in order if the stream is serial, otherwise from many threads at
 * once. Gaps and masked channels read as `absent`. `task` names the work in progress reports. */
bool ws_stream_visit(const ws_stream *stream, const ws_run *run, const char *task, float absent,
                     ws_block_visitor *visit, void *user, ws_error *err);

/* Fills dst[nsamp][ws_floats_per_time]. */
bool ws_stream_read_all(const ws_stream *stream, const ws_run *run, float *dst, ws_error *err);
