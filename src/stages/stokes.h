/* Stokes I, Q, U and V in the PSR/IEEE convention (van Straten et al. 2010, PASA 27, 104). */
#pragma once
#include "pipeline/stream.h"

/* A stream that gives all four to any sink that can take them; or else total intensity to every sink. */
ws_stream *ws_stream_stokes(ws_stream *input, bool all, ws_error *err);

/* Parameter 0 to 3 in terms of four recorded products. */
ws_mix ws_stokes_mix(const ws_polarisation *pol, int parameter);
