#include "stages/cleaning/input.h"

#include <stdlib.h>
#include <string.h>

#include "common/shared.h"

const ws_stream *ws_peel(const ws_stream *stream, int64_t *offset, uint8_t *masked) {
    for (;; stream = stream->input) {
        if (stream->stage == &ws_slice_stage && stream->header.nchan == stream->input->header.nchan) {
            *offset += ((const ws_slice_settings *)stream->settings)->first;
        } else if (stream->stage == &ws_mask_stage && masked) {
            for (int c = 0; c < stream->header.nchan; c++)
                masked[c] |= ((const uint8_t *)stream->settings)[c];
        } else {
            return stream;
        }
    }
}

bool ws_input_open(ws_input *input, const ws_stream *stream, int readers, const ws_run *run, ws_error *err) {
    const int nchan = stream->header.nchan;
    *input = (ws_input){.header = &stream->header, .masked = calloc(nchan, 1)};
    if (!input->masked) return ws_fail_memory(err);
    input->serial = ws_stream_is_serial(stream);
    input->readers = input->serial ? 1 : WS_CLAMP(readers, 1, WS_MAX_READERS);
    const ws_stream *below = ws_peel(stream, &input->offset, input->masked);
    if (below->stage == &ws_source_stage) {
        input->source = ((const ws_source_settings *)below->settings)->source;
        input->format = *ws_source_format(input->source);
        return true;
    }
    input->format = (ws_sample_format){
        .nchan = nchan, .nproducts = 1, .product_bytes = 4 * nchan, .nbits = 32, .kind = WS_SAMPLE_FLOAT};
    for (int reader = 0; reader < input->readers; reader++) {
        input->cursors[reader] = ws_cursor_open(stream, run, NAN, err);
        if (!input->cursors[reader]) return false;
    }
    return true;
}

void ws_input_close(ws_input *input) {
    for (int reader = 0; reader < input->readers; reader++)
        ws_cursor_close(input->cursors[reader]);
    free(input->masked);
    *input = (ws_input){0};
}

bool ws_input_read_bytes(const ws_input *input, int reader, int64_t first, int count, uint8_t *bytes,
                         ws_error *err) {
    if (input->source) return ws_source_read_bytes(input->source, input->offset + first, count, bytes, err);
    return ws_cursor_read(input->cursors[reader], first, count, (float *)bytes, err);
}

ws_rows ws_rows_for(const ws_input *input, int count) {
    size_t nrows = input->source ? (size_t)ws_source_max_rows(input->source, count) : 0;
    size_t offset_bytes = nrows * input->format.nchan * sizeof(float);
    return (ws_rows){.row_bytes = count * sizeof(int32_t),
                     .scale_bytes = offset_bytes * input->format.nproducts,
                     .offset_bytes = offset_bytes};
}

bool ws_rows_alloc(ws_rows *rows) {
    rows->row = calloc(1, rows->row_bytes + rows->scale_bytes + rows->offset_bytes);
    if (!rows->row) return false;
    rows->scale = (float *)rows->row + rows->row_bytes / sizeof(float);
    rows->offset = rows->scale + rows->scale_bytes / sizeof(float);
    return true;
}

void ws_rows_free(ws_rows *rows) {
    free(rows->row);
}

bool ws_input_read_rows(const ws_input *input, int64_t first, int count, const ws_rows *rows, ws_error *err) {
    if (input->source)
        return ws_source_read_rows(input->source, input->offset + first, count, rows->row, rows->scale,
                                   rows->offset, err);
    memset(rows->row, 0, count * sizeof *rows->row);
    return true;
}
