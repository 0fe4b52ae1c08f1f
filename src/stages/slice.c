#include <stdlib.h>
#include <string.h>

#include "pipeline/stream.h"

/* A block of the input, needed only when channels are left out. */
typedef struct {
    int64_t length;
    float spectra[];
} block;

static bool open_slice(ws_cursor *cursor, ws_error *err) {
    const ws_stream *input = cursor->stream->input;
    if (cursor->stream->header.nchan == input->header.nchan) return true;
    int64_t length = ws_stream_block_length(input, cursor->run);
    block *wide = cursor->state =
        malloc(sizeof *wide + length * ws_floats_per_time(&input->header) * sizeof(float));
    if (!wide) return ws_fail_memory(err);
    wide->length = length;
    return true;
}

static bool read_slice(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    const ws_slice_settings *slice = cursor->stream->settings;
    block *wide = cursor->state;
    if (!wide) return ws_cursor_read(cursor->input, slice->first + first, count, dst, err);
    const ws_header *header = &cursor->stream->header;
    int64_t parts = header->sampling == WS_INTENSITIES ? 1 : 2, kept = parts * header->nchan;
    int64_t given = parts * cursor->stream->input->header.nchan, rows = ws_floats_per_time(header) / kept;
    for (int64_t done = 0; done < count; done += wide->length) {
        int64_t length = count - done < wide->length ? count - done : wide->length;
        if (!ws_cursor_read(cursor->input, slice->first + first + done, length, wide->spectra, err))
            return false;
        for (int64_t row = 0; row < length * rows; row++, dst += kept)
            memcpy(dst, wide->spectra + row * given + parts * slice->first_channel, kept * sizeof *dst);
    }
    return true;
}

static void close_slice(ws_cursor *cursor) {
    free(cursor->state);
}

const ws_stage ws_slice_stage = {
    .name = "slice", .takes_voltages = true, .open = open_slice, .read = read_slice, .close = close_slice};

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
    ws_stream *stream = ws_stream_derive(&ws_slice_stage, input, sizeof(ws_slice_settings), err);
    if (!stream) return NULL;
    *(ws_slice_settings *)stream->settings = (ws_slice_settings){first, first_channel};
    ws_header *header = &stream->header;
    header->nsamp = count;
    header->start_s += (double)first * header->tsamp_s;
    header->nchan = nchan;
    header->freqs_mhz += first_channel;
    if (header->sidebands) header->sidebands += first_channel;
    return stream;
}
