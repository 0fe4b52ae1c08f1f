#include <string.h>

#include "pipeline/stream.h"

void ws_blank_masked(float *spectrum, const uint8_t *masked, int nchan, float absent) {
#pragma omp simd
    for (int c = 0; c < nchan; c++) {
        float value = spectrum[c];
        spectrum[c] = masked[c] ? absent : value;
    }
}

static bool read_mask(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    if (!ws_cursor_read(cursor->input, first, count, dst, err)) return false;
    int nchan = cursor->stream->header.nchan;
    for (int64_t t = 0; t < count; t++)
        ws_blank_masked(dst + t * nchan, cursor->stream->settings, nchan, cursor->absent);
    return true;
}

const ws_stage ws_mask_stage = {.name = "mask", .read = read_mask};

ws_stream *ws_stream_mask(ws_stream *input, const uint8_t *masked, ws_error *err) {
    ws_stream *stream = ws_stream_derive(&ws_mask_stage, input, (size_t)input->header.nchan, err);
    if (stream) memcpy(stream->settings, masked, (size_t)input->header.nchan);
    return stream;
}
