/* The pass over a stream's samples that fills a cut-out. */
#pragma once
#include "sinks/dynspec.h"

/* Sets each cell to the mean of its samples, with row r read `shifts[r]` samples late. A cell that lacks
 * more than half of them is left as it was. */
bool ws_dynspec_fill(ws_dynspec *cut, ws_stream *stream, const ws_dynspec_request *request,
                     const int64_t *shifts, const ws_run *run, ws_error *err);
