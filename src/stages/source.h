/* Files as the first stage of a stream. */
#pragma once
#include "pipeline/stream.h"

ws_stream *ws_stream_open(const char *const *paths, int npaths, const ws_open_options *options,
                          const ws_run *run, ws_error *err);
