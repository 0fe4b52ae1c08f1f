/* No sample is touched: the mask goes into a block's weights, or travels beside it until it is decoded. */
#include "stages/mask.h"

#include "pipeline/stage.h"

static void ask(ws_cursor *cursor) {
    cursor->input->absent = cursor->absent;
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    *(uint8_t **)cursor->state = ws_arena_take(&memory->device, cursor->stream->header.nchan);
    return true;
}

static bool start(ws_cursor *cursor, ws_error *err) {
    const ws_header *header = &cursor->stream->header;
    ws_upload(cursor->worker, *(uint8_t **)cursor->state, header->masked, header->nchan);
    return true;
}

static bool read_masked(ws_cursor *cursor, ws_block *block, ws_error *err) {
    if (!ws_cursor_read(cursor->input, block->first, block->count, block, err)) return false;
    if (block->weights) {
        ws_weights_mask(block->weights, cursor->stream->header.masked);
        ws_upload_alive(cursor->worker, block);
    } else {
        block->masked = *(uint8_t **)cursor->state;
    }
    return true;
}

static const ws_stage stage = {.name = "mask",
                               .takes = WS_ANY_BLOCK,
                               .keeps_products = true,
                               .state_bytes = sizeof(uint8_t *),
                               .ask = ask,
                               .lay_out = lay_out,
                               .start = start,
                               .read = read_masked};

ws_stream *ws_stream_mask(ws_stream *input, const uint8_t *masked, ws_error *err) {
    const ws_header *header = &input->header;
    ws_stream *stream = ws_stream_derive(&stage, input, header->nchan, err);
    if (!stream) return NULL;
    uint8_t *all = stream->settings;
    for (int c = 0; c < header->nchan; c++)
        all[c] = masked[c] || (header->masked && header->masked[c]);
    stream->header.masked = all;
    return stream;
}

const ws_stream *ws_unmasked(const ws_stream *stream) {
    while (stream->stage == &stage)
        stream = stream->input;
    return stream;
}
