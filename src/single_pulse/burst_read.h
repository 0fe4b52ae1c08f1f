/* Cut-outs for measuring bursts. A cleaned stream's weights are found once for each window and remembered, so
 * a burst costs only the samples along its track. */
#pragma once
#include "core/list.h"
#include "pipeline/weights.h"
#include "sinks/dynspec.h"

/* Zero it but for `stream`, which must outlive it. */
typedef struct {
    ws_stream *stream;
    WS_LIST(ws_weights *) windows;
} ws_burst_reader;

/* As ws_dynspec_read, with `take` equal to `bin`, and it also notes saturated samples. Masks that cover only
 * the track's columns [spare_first, spare_end) are lifted, since a bright burst may have caused them. */
bool ws_burst_read(ws_dynspec *cut, ws_burst_reader *reader, ws_dynspec_request request, int spare_first,
                   int spare_end, const ws_run *run, ws_error *err);
void ws_burst_reader_free(ws_burst_reader *reader);
