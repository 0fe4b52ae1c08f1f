#include "stages/inject_bytes.h"

#include <stdlib.h>

#include "common/shared.h"
#include "pipeline/input.h"

typedef struct {
    ws_input input;
    int length; /* spectra that the rest hold */
    uint8_t *bytes;
    ws_rows rows;
} decoder;

bool ws_bytes_open(ws_cursor *cursor, ws_error *err) {
    decoder *self = cursor->state = calloc(1, sizeof *self);
    if (!self) return ws_fail_memory(err);
    if (!ws_input_open(&self->input, cursor->stream, 1, cursor->run, err)) return false;
    self->length = (int)ws_stream_block_length(cursor->stream, cursor->run);
    self->rows = ws_rows_for(&self->input, self->length);
    self->bytes = malloc(self->length * ws_spectrum_bytes(&self->input.format));
    return (self->bytes && ws_rows_alloc(&self->rows)) || ws_fail_memory(err);
}

static void decode(const decoder *self, int count, float absent, float *dst) {
    const ws_raw raw = {self->input.format, self->bytes, self->rows.row, self->rows.scale, self->rows.offset};
    const uint8_t *masked = self->input.masked;
    for (int t = 0; t < count; t++, dst += raw.format.nchan) {
        ws_raw_decode(&raw, t, 0, raw.format.nchan, absent, dst);
#pragma omp simd
        for (int c = 0; c < raw.format.nchan; c++) {
            const float value = dst[c];
            dst[c] = masked[c] ? absent : value;
        }
    }
}

bool ws_bytes_read(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    const decoder *self = cursor->state;
    for (int64_t done = 0; done < count; done += self->length) {
        const int length = (int)WS_MIN(count - done, self->length);
        if (!ws_input_read_bytes(&self->input, 0, first + done, length, self->bytes, err) ||
            !ws_input_read_rows(&self->input, first + done, length, &self->rows, err))
            return false;
        decode(self, length, cursor->absent, dst + done * self->input.format.nchan);
    }
    return true;
}

void ws_bytes_close(ws_cursor *cursor) {
    decoder *self = cursor->state;
    if (!self) return;
    ws_input_close(&self->input);
    ws_rows_free(&self->rows);
    free(self->bytes);
    free(self);
}
