/* The first stage: reads an observation's bytes and decodes them. */
#include <stdlib.h>

#include "pipeline/stream.h"

typedef struct {
    int64_t length; /* spectra that `bytes` holds */
    uint8_t *bytes;
    int64_t rows_length, rows_first, rows_end; /* the same for the rest, which outlasts a read */
    int32_t *row;
    float *scale, *offset;
} buffers;

static ws_source *source_of(const ws_stream *stream) {
    return ((const ws_source_settings *)stream->settings)->source;
}

/* A file's row is often many blocks long, and its scales are not worth reading again for each. */
static int64_t choose_rows_length(const ws_source *source, int64_t length) {
    while (ws_source_format(source)->scaled && length < 1 << 14 &&
           ws_source_max_rows(source, 2 * length) <= 3)
        length *= 2;
    return length;
}

static bool open_source(ws_cursor *cursor, ws_error *err) {
    const ws_source *source = source_of(cursor->stream);
    const ws_sample_format *format = ws_source_format(source);
    buffers *held = cursor->state = calloc(1, sizeof *held);
    if (!held) return ws_fail_memory(err);
    held->length = ws_stream_block_length(cursor->stream, cursor->run);
    held->bytes = malloc(held->length * ws_spectrum_bytes(format));
    held->rows_length = choose_rows_length(source, held->length);
    held->row = malloc(held->rows_length * sizeof *held->row);
    if (!held->bytes || !held->row) return ws_fail_memory(err);
    if (!format->scaled) return true;
    size_t vector_bytes = ws_source_max_rows(source, held->rows_length) * format->nchan * sizeof(float);
    held->scale = malloc(vector_bytes * format->nproducts);
    held->offset = malloc(vector_bytes);
    return (held->scale && held->offset) || ws_fail_memory(err);
}

static bool hold_rows(const ws_source *source, buffers *held, int64_t first, int64_t count, ws_error *err) {
    if (first >= held->rows_first && first + count <= held->rows_end) return true;
    int64_t left = ws_source_header(source)->nsamp - first;
    int64_t length = left < held->rows_length ? left : held->rows_length;
    held->rows_first = held->rows_end = first;
    if (!ws_source_read_rows(source, first, length, held->row, held->scale, held->offset, err)) return false;
    held->rows_end += length;
    return true;
}

static bool read_source(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    const ws_source *source = source_of(cursor->stream);
    buffers *held = cursor->state;
    for (int64_t end = first + count; first < end; first += held->length) {
        int64_t length = end - first < held->length ? end - first : held->length;
        if (!ws_source_read_bytes(source, first, length, held->bytes, err) ||
            !hold_rows(source, held, first, length, err))
            return false;
        ws_raw raw = {*ws_source_format(source), held->bytes, held->row + (first - held->rows_first),
                      held->scale, held->offset};
        for (int64_t t = 0; t < length; t++, dst += raw.format.nchan)
            ws_raw_decode(&raw, t, 0, raw.format.nchan, cursor->absent, dst);
    }
    return true;
}

static void close_source(ws_cursor *cursor) {
    buffers *held = cursor->state;
    if (!held) return;
    free(held->bytes);
    free(held->row);
    free(held->scale);
    free(held->offset);
    free(held);
}

static void free_source(ws_stream *stream) {
    ws_source_close(source_of(stream));
}

const ws_stage ws_source_stage = {
    .name = "open", .open = open_source, .read = read_source, .close = close_source, .free = free_source};

ws_stream *ws_stream_open(const char *const *paths, int npaths, const ws_open_options *options,
                          const ws_run *run, ws_error *err) {
    ws_source *source = ws_source_open(paths, npaths, options, run, err);
    if (!source) return NULL;
    const ws_stage *stage =
        ws_source_header(source)->sampling == WS_INTENSITIES ? &ws_source_stage : &ws_voltages_stage;
    ws_stream *stream = ws_stream_derive(stage, NULL, sizeof(ws_source_settings), err);
    if (!stream) {
        ws_source_close(source);
        return NULL;
    }
    ((ws_source_settings *)stream->settings)->source = source;
    stream->header = *ws_source_header(source);
    return stream;
}

const ws_source *ws_stream_source(const ws_stream *stream) {
    stream = ws_stream_root(stream);
    return stream->stage == &ws_source_stage || stream->stage == &ws_voltages_stage ? source_of(stream)
                                                                                    : NULL;
}
