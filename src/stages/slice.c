#include "stages/slice.h"

#include "pipeline/stage.h"

static void ask(ws_cursor *cursor) {
    cursor->input->absent = cursor->absent;
}

/* A window comes whole, with whatever of it lies outside the slice blanked. */
static bool read_times(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_stream *stream = cursor->stream;
    if (!ws_cursor_read(cursor->input, stream->offset + block->first, block->count, block, err)) return false;
    block->first -= stream->offset;
    if (!block->weights || (block->first >= 0 && block->first + block->count <= stream->header.nsamp))
        return true;
    float *common = block->weights->common;
    for (int t = 0; t < block->count; t++)
        if (block->first + t < 0 || block->first + t >= stream->header.nsamp) common[t] = NAN;
    ws_upload_common(cursor->worker, block);
    return true;
}

static void plan_channels(ws_cursor *cursor) {
    cursor->encoding.verbatim = cursor->input->encoding.verbatim && !isnan(cursor->absent);
}

static const ws_stage times = {.name = "slice",
                               .takes = WS_ANY_BLOCK,
                               .takes_voltages = true,
                               .keeps_products = true,
                               .ask = ask,
                               .read = read_times};
static const ws_stage channels = {.name = "slice",
                                  .takes_voltages = true,
                                  .keeps_products = true,
                                  .ask = ask,
                                  .plan = plan_channels,
                                  .read = ws_read_decoded};

static bool check_range(const char *unit, int64_t first, int64_t count, int64_t available, ws_error *err) {
    if (count < 1) return ws_fail(err, "the slice holds no %s", unit);
    return (first >= 0 && count <= available - first) ||
           ws_fail(err, "the slice reaches outside the stream's %lld %s", (long long)available, unit);
}

ws_stream *ws_stream_slice(ws_stream *input, int64_t first, int64_t count, int first_channel, int nchan,
                           ws_error *err) {
    if (!check_range("samples", first, count, input->header.nsamp, err) ||
        !check_range("channels", first_channel, nchan, input->header.nchan, err))
        return NULL;
    ws_stream *stream = ws_stream_derive(nchan == input->header.nchan ? &times : &channels, input, 0, err);
    if (!stream) return NULL;
    stream->offset = first, stream->first_channel = first_channel;
    ws_header *header = &stream->header;
    header->nsamp = count;
    header->start_s += (double)first * header->tsamp_s;
    header->nchan = nchan;
    header->freqs_mhz += first_channel;
    if (header->sidebands) header->sidebands += first_channel;
    if (input->header.masked) header->masked = input->header.masked + first_channel;
    return stream;
}

ws_stream *ws_unsliced(const ws_stream *stream, int64_t *first, int *first_channel) {
    *first = 0;
    if (first_channel) *first_channel = 0;
    for (; stream->stage == &times || (first_channel && stream->stage == &channels); stream = stream->input) {
        *first += stream->offset;
        if (first_channel) *first_channel += stream->first_channel;
    }
    return (ws_stream *)stream;
}
