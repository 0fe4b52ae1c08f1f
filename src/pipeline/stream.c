#include "pipeline/stream.h"

#include <stdlib.h>

bool ws_need_intensities(const ws_header *header, ws_error *err) {
    return header->sampling == WS_INTENSITIES ||
           ws_fail(err, "this needs intensities, and the stream holds voltages: use :coherent and :detect "
                        "first, as in obs:coherent{dm = 56.77, nchan = 64}:detect{tsamp_s = 64e-6}");
}

ws_stream *ws_stream_derive(const ws_stage *stage, ws_stream *input, size_t settings_bytes, ws_error *err) {
    if (input && !stage->takes_voltages && !ws_need_intensities(&input->header, err)) return NULL;
    if (input && input->depth + 1 >= WS_MAX_STAGES) {
        ws_fail(err, "a stream can have at most %d stages", WS_MAX_STAGES);
        return NULL;
    }
    ws_stream *stream = malloc(sizeof *stream);
    void *settings = calloc(1, settings_bytes ? settings_bytes : 1);
    if (!stream || !settings) {
        free(stream);
        free(settings);
        ws_fail_memory(err);
        return NULL;
    }
    *stream = (ws_stream){.stage = stage, .settings = settings, .references = 1};
    if (input) {
        stream->input = ws_stream_retain(input);
        stream->header = input->header;
        stream->depth = input->depth + 1;
    }
    return stream;
}

ws_stream *ws_stream_retain(ws_stream *stream) {
    __atomic_add_fetch(&stream->references, 1, __ATOMIC_RELAXED);
    return stream;
}

void ws_stream_release(ws_stream *stream) {
    while (stream && __atomic_sub_fetch(&stream->references, 1, __ATOMIC_ACQ_REL) == 0) {
        ws_stream *input = stream->input;
        if (stream->stage->free) stream->stage->free(stream);
        free(stream->settings);
        free(stream);
        stream = input;
    }
}

const ws_stream *ws_stream_root(const ws_stream *stream) {
    while (stream->input)
        stream = stream->input;
    return stream;
}

const ws_stream *ws_peel_slices(const ws_stream *stream, ws_slice_settings *start) {
    *start = (ws_slice_settings){0};
    for (; stream->stage == &ws_slice_stage; stream = stream->input) {
        const ws_slice_settings *slice = stream->settings;
        start->first += slice->first;
        start->first_channel += slice->first_channel;
    }
    return stream;
}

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

bool ws_stream_is_serial(const ws_stream *stream) {
    while (stream && !stream->stage->serial)
        stream = stream->input;
    return stream != NULL;
}

/* Threads work on blocks that stay in their own cache; a serial stage has a halo to pay for on every read.
 * Each stage may hold a block of its input, and a sink two of its own. */
int64_t ws_stream_block_length(const ws_stream *stream, const ws_run *run) {
    bool serial = ws_stream_is_serial(stream);
    size_t bytes = serial ? 64 << 20 : 512 << 10;
    size_t share = run->memory / (serial ? 4 : (size_t)run->threads) / (size_t)(stream->depth + 4);
    if (run->memory && share < bytes) bytes = share;
    int64_t length = (int64_t)(bytes / sizeof(float)) / ws_floats_per_time(&stream->header);
    if (length > stream->header.nsamp) length = stream->header.nsamp;
    return length > 1 ? length : 1;
}

ws_cursor *ws_cursor_open(const ws_stream *stream, const ws_run *run, float absent, ws_error *err) {
    ws_cursor *input = stream->input ? ws_cursor_open(stream->input, run, absent, err) : NULL;
    if (stream->input && !input) return NULL;
    ws_cursor *cursor = malloc(sizeof *cursor);
    if (!cursor) {
        ws_cursor_close(input);
        ws_fail_memory(err);
        return NULL;
    }
    *cursor = (ws_cursor){.stream = stream, .run = run, .input = input, .absent = absent};
    if (!stream->stage->open || stream->stage->open(cursor, err)) return cursor;
    ws_cursor_close(cursor);
    return NULL;
}

void ws_cursor_set_absent(ws_cursor *cursor, float absent) {
    cursor->absent_chosen = true;
    do {
        cursor->absent = absent;
        cursor = cursor->input;
    } while (cursor && !cursor->absent_chosen);
}

bool ws_cursor_read(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    const ws_stream *stream = cursor->stream;
    if (first < 0 || count < 0 || count > stream->header.nsamp - first)
        return ws_fail(err, "%s: cannot read %lld samples from sample %lld of %lld", stream->stage->name,
                       (long long)count, (long long)first, (long long)stream->header.nsamp);
    if (ws_run_interrupted(cursor->run)) return ws_fail(err, "interrupted");
    return count == 0 || stream->stage->read(cursor, first, count, dst, err);
}

void ws_cursor_close(ws_cursor *cursor) {
    while (cursor) {
        ws_cursor *input = cursor->input;
        if (cursor->stream->stage->close) cursor->stream->stage->close(cursor);
        free(cursor);
        cursor = input;
    }
}
