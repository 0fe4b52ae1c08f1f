#include "stages/stokes.h"

#include "pipeline/stage.h"

static bool read_stokes(ws_cursor *cursor, ws_block *block, ws_error *err) {
    return ws_cursor_read(cursor->input, block->first, block->count, block, err);
}

static const ws_stage stage = {
    .name = "stokes", .takes = WS_ANY_BLOCK, .keeps_products = true, .read = read_stokes};

ws_stream *ws_stream_stokes(ws_stream *input, ws_error *err) {
    if (input->nproducts != 4) {
        ws_fail(err, "Stokes parameters need four polarisation products, and the stream has %d",
                input->nproducts);
        return NULL;
    }
    ws_stream *stream = ws_stream_derive(&stage, input, 0, err);
    if (stream) stream->header.all_stokes = true;
    return stream;
}
