/* Cut-outs for measuring bursts. A cleaned stream's weights are remembered, and one pass over the data can
 * serve many bursts, so each costs only the samples along its track. */
#pragma once
#include "single_pulse/burst_weights.h"
#include "sinks/dynspec.h"

#define WS_BURSTS_AHEAD 32

/* Zero it but for `stream`, which must outlive it and have at most WS_DYNSPEC_MAX_ROWS channels. */
typedef struct {
    ws_stream *stream;
    ws_known_weights weights;
    int nahead;
    struct {
        ws_dynspec_request request;
        ws_dynspec cut;
    } ahead[WS_BURSTS_AHEAD];
} ws_burst_reader;

/* As ws_dynspec_read, with `take` equal to `bin`, and it also notes saturated samples. Masks that cover only
 * the track's columns [spare_first, spare_end) are lifted, since a bright burst may have caused them. */
bool ws_burst_read(ws_dynspec *cut, ws_burst_reader *reader, const ws_dynspec_request *request,
                   int spare_first, int spare_end, const ws_run *run, ws_error *err);

/* Reads cut-outs that will be asked for, in the place of any that have not been. It changes no value. */
bool ws_burst_read_ahead(ws_burst_reader *reader, const ws_dynspec_request *requests, int count,
                         const ws_run *run, ws_error *err);
void ws_burst_reader_free(ws_burst_reader *reader);
