/* A stream as raw spectra. A file that is only sliced in time or masked keeps its own packed bytes; anything
 * else is computed on the host, as floats. */
#pragma once
#include "backend/backend.h"
#include "stages/stream.h"

typedef struct {
    const ws_header *header;
    ws_sample_format format;
    uint8_t *masked;         /* [channel]: masks that the bytes do not show */
    const ws_source *source; /* NULL if the spectra are computed */
    int64_t offset;          /* of the stream within the source */
    bool serial;             /* only the run's own thread may read */
    int readers;
    ws_cursor *cursors[WS_MAX_READERS];
} ws_input;

/* Steps down through time slices and masks, adding them to `offset` and `masked` (which may be NULL, to stop
 * at a mask), and returns the stream below them. */
const ws_stream *ws_peel(const ws_stream *stream, int64_t *offset, uint8_t *masked);

/* For up to `readers` threads. Close it even if this fails. */
bool ws_input_open(ws_input *input, const ws_stream *stream, int readers, const ws_run *run, ws_error *err);
void ws_input_close(ws_input *input);

bool ws_input_read_bytes(const ws_input *input, int reader, int64_t first, int count, uint8_t *bytes,
                         ws_error *err);

/* The part of a ws_raw that is not bytes, for up to `count` spectra. */
typedef struct {
    int32_t *row;
    float *scale, *offset;
    size_t row_bytes, scale_bytes, offset_bytes;
} ws_rows;

/* Sets only the sizes. */
ws_rows ws_rows_for(const ws_input *input, int count);
bool ws_rows_alloc(ws_rows *rows); /* on the host; free them even if this fails */
void ws_rows_free(ws_rows *rows);
bool ws_input_read_rows(const ws_input *input, int64_t first, int count, const ws_rows *rows, ws_error *err);
