/* Measures a noise diode that is switched on and off: regularly or not, throughout a stream or in part of it.
 */
#pragma once
#include "core/list.h"
#include "pipeline/stream.h"

typedef struct {
    double *stokes;       /* [4][channel], from the caller: on less off; NAN where there are no data */
    double *errors;       /* [channel], likewise: of that I */
    WS_LIST(double) on_s; /* when it came on and went off, in turn; the caller frees the items */
} ws_diode_signal;

/* The stream holds I, Q, U and V. If nothing switches, `on_s` is left empty. */
bool ws_diode_measure(ws_diode_signal *signal, ws_stream *stream, const ws_run *run, ws_error *err);
