/* Stokes I, Q, U and V. */
#pragma once
#include "pipeline/stream.h"

/* A stream whose four products are given to any sink that can take them. */
ws_stream *ws_stream_stokes(ws_stream *input, ws_error *err);
