/* A cursor's functions for a stream that keeps packed bytes: they decode what the search would be given. */
#pragma once
#include "pipeline/stream.h"

bool ws_bytes_open(ws_cursor *cursor, ws_error *err);
bool ws_bytes_read(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err);
void ws_bytes_close(ws_cursor *cursor);
