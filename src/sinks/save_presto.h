/* The part of ws_stream_save that writes a PRESTO .dat and its .inf. */
#pragma once
#include "pipeline/executor.h"

bool ws_save_presto(const ws_stream *stream, const char *path, int nbits, const ws_run *run, ws_error *err);
