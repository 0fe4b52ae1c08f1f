#include "pipeline/planner.h"

#include <stdlib.h>

#define LONGEST_BLOCK (1 << 20) /* each spectrum also costs a row number */
#define BLOCKS_IN_A_GRAIN 4

static const ws_stage decoder = {.name = "decode", .read = ws_read_decoded};

static bool in_place(const ws_cursor *cursor) {
    return cursor->stage->takes != WS_OWN_BLOCKS;
}

static bool needs_decoder(const ws_stream *stream) {
    const ws_takes takes = stream->stage->takes;
    return takes == WS_FLOATS || (takes == WS_UNWEIGHTED && stream->input->unweighted);
}

/* `asked` has what the cursor's reader asks for. */
static ws_cursor *new_cursor(const ws_cursor *asked, const ws_stream *stream, bool decodes) {
    const ws_stage *stage = decodes ? &decoder : stream->stage;
    ws_cursor *cursor = calloc(1, sizeof *cursor + (decodes ? sizeof *stream : stage->state_bytes));
    if (!cursor) return NULL;
    *cursor = (ws_cursor){stage,
                          stream,
                          asked->worker,
                          .state = cursor + 1,
                          .products = asked->products && stream->nproducts > 1,
                          .stokes = asked->stokes || stream->header.all_stokes,
                          .absent = NAN,
                          .slowest_s = asked->slowest_s,
                          .most_window_bytes = asked->most_window_bytes,
                          .longest_window_s = asked->longest_window_s};
    if (!decodes) return cursor;
    *(ws_stream *)cursor->state =
        (ws_stream){stage, (ws_stream *)stream, stream->header, .factor = 1, .nproducts = stream->nproducts};
    cursor->stream = cursor->state;
    return cursor;
}

/* Requests go up the chain, and then encodings come down it. */
static bool plan(ws_cursor *cursor) {
    const ws_stream *stream = cursor->stream;
    const ws_stage *stage = cursor->stage;
    if (stream->input && !stage->skips_input) {
        cursor->input = new_cursor(cursor, stream->input, needs_decoder(stream));
        if (!cursor->input) return false;
        if (stage->ask) stage->ask(cursor);
        if (!plan(cursor->input)) return false;
        cursor->lead = (cursor->input->lead + stream->offset) / stream->factor;
    }
    if (cursor->input && in_place(cursor))
        cursor->encoding = cursor->input->encoding;
    else
        cursor->encoding = (ws_encoding){ws_float_format(ws_columns(&stream->header)),
                                         .nproducts = cursor->products ? stream->nproducts : 1};
    if (stage->plan) stage->plan(cursor);
    return true;
}

ws_cursor *ws_chain_plan(const ws_stream *stream, const ws_request *request, ws_worker *worker) {
    const ws_cursor sink = {.worker = worker,
                            .products = request->products || stream->header.sampling != WS_INTENSITIES,
                            .slowest_s = request->slowest_s,
                            .most_window_bytes = request->most_window_bytes,
                            .longest_window_s = request->longest_window_s};
    ws_cursor *last = new_cursor(&sink, stream, false);
    if (last) last->absent = request->absent;
    if (!last || plan(last)) return last;
    ws_chain_close(last);
    return NULL;
}

static int own_length(const ws_cursor *cursor) {
    const ws_encoding *encoding = &cursor->encoding;
    if (encoding->windows.length) return ws_window_extent(&encoding->windows);
    const int64_t length = cursor->worker->block_floats * (int64_t)sizeof(float) / encoding->nproducts /
                           (int64_t)ws_spectrum_bytes(&encoding->format);
    return (int)WS_CLAMP(length, 1, WS_MIN(cursor->stream->header.nsamp, LONGEST_BLOCK));
}

static bool lay_out(ws_cursor *cursor, int length, ws_memory *memory) {
    ws_cursor *input = cursor->input;
    cursor->length = length;
    cursor->grain = (int64_t)BLOCKS_IN_A_GRAIN * own_length(cursor);
    if (input) {
        if (!lay_out(input, in_place(cursor) ? length : own_length(input), memory)) return false;
        if (in_place(cursor))
            cursor->encoding.nrows = input->encoding.nrows;
        else
            ws_block_lay_out(&input->block, &input->encoding, input->length, &memory->device);
        cursor->grain = WS_MAX(input->grain / cursor->stream->factor, 1);
    }
    if (cursor->encoding.windows.length) cursor->grain = cursor->encoding.windows.length;
    return !cursor->stage->lay_out || cursor->stage->lay_out(cursor, memory);
}

bool ws_chain_lay_out(ws_cursor *last, ws_memory *memory) {
    return lay_out(last, own_length(last), memory);
}

bool ws_chain_start(ws_cursor *last, ws_error *err) {
    for (ws_cursor *cursor = last; cursor; cursor = cursor->input)
        if (cursor->stage->start && !cursor->stage->start(cursor, err)) return false;
    return true;
}

int64_t ws_chain_reach(const ws_cursor *cursor, int64_t count) {
    for (; cursor->input; cursor = cursor->input)
        count = (count + cursor->reach) * cursor->stream->factor +
                (in_place(cursor) ? 0 : 2L * cursor->input->length);
    count += cursor->reach; /* of a stage that skips its input */
    for (const ws_stream *stream = cursor->stream; stream->input; stream = stream->input)
        count *= stream->factor;
    return count;
}

void ws_chain_shorten(ws_cursor *last) {
    for (ws_cursor *cursor = last; cursor; cursor = cursor->input) {
        const ws_stream *stream = cursor->stream;
        if (cursor->stage == &decoder)
            ((ws_stream *)cursor->state)->header.nsamp = stream->input->header.nsamp;
        if (stream->unweighted) cursor->encoding.windows.nsamp = stream->unweighted->header.nsamp;
    }
}

void ws_chain_close(ws_cursor *last) {
    for (ws_cursor *cursor = last, *input; cursor; cursor = input) {
        input = cursor->input;
        if (cursor->stage->close) cursor->stage->close(cursor);
        ws_weights_free(cursor->block.weights);
        free(cursor);
    }
}
