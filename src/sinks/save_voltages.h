#pragma once
#include "pipeline/executor.h"

/* ws_stream_save for a stream of voltages. */
bool ws_save_voltages(const ws_stream *stream, const char *path, int nbits, const ws_run *run, ws_error *err);
