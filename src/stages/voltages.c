/* The first stage of recorded voltages: reads their blocks and decodes them. */
#include <stdlib.h>

#include "common/unpack.h"
#include "formats/voltage_source.h"
#include "pipeline/stream.h"

typedef struct {
    int64_t length;
    uint8_t bytes[];
} buffer;

static bool open_voltages(ws_cursor *cursor, ws_error *err) {
    const ws_voltage_format *format = ws_source_voltage_format(ws_stream_source(cursor->stream));
    int64_t length = ws_stream_block_length(cursor->stream, cursor->run);
    buffer *held = cursor->state = malloc(sizeof *held + ws_voltage_block_bytes(format, length));
    if (!held) return ws_fail_memory(err);
    held->length = length;
    return true;
}

static void decode(ws_voltages block, const uint8_t *bytes, const ws_signal *signals, int nsignals,
                   int64_t count, float absent, float *dst) {
    for (int64_t t = 0; t < count; t++)
        for (int s = 0; s < nsignals; s++) {
            ws_voltage value = ws_voltage_absent(&block, bytes, signals[s].lane, t)
                                   ? (ws_voltage){absent, absent}
                                   : ws_unpack(&block, bytes, signals[s], t);
            *dst++ = value.re;
            *dst++ = value.im;
        }
}

static bool read_voltages(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    const ws_source *source = ws_stream_source(cursor->stream);
    const ws_header *header = &cursor->stream->header;
    buffer *held = cursor->state;
    for (int64_t done = 0; done < count; done += held->length) {
        int64_t length = WS_MIN(count - done, held->length);
        ws_voltages block;
        if (!ws_source_read_voltages(source, first + done, length, 1, held->bytes, &block, err)) return false;
        decode(block, held->bytes, ws_source_signals(source), header->npol * header->nchan, length,
               cursor->absent, dst + done * ws_floats_per_time(header));
    }
    return true;
}

static void close_voltages(ws_cursor *cursor) {
    free(cursor->state);
}

static void free_voltages(ws_stream *stream) {
    ws_source_stage.free(stream);
}

const ws_stage ws_voltages_stage = {.name = "open",
                                    .open = open_voltages,
                                    .read = read_voltages,
                                    .close = close_voltages,
                                    .free = free_voltages};

const ws_source *ws_stream_recording(const ws_stream *stream, ws_slice_settings *start) {
    stream = ws_peel_slices(stream, start);
    return stream->stage == &ws_voltages_stage ? ws_stream_source(stream) : NULL;
}
