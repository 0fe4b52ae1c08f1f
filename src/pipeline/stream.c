#include "pipeline/stream.h"

#include <stdlib.h>

#include "pipeline/stage.h"

#define MOST_PEEKED 16 /* times the samples that are asked about */

bool ws_need_intensities(const ws_header *header, ws_error *err) {
    return header->sampling == WS_INTENSITIES ||
           ws_fail(err, "this needs intensities, and the stream holds voltages: use :coherent and :detect "
                        "first, as in obs:coherent{dm = 56.77, nchan = 64}:detect{tsamp_s = 64e-6}");
}

static void inherit(ws_stream *stream, ws_stream *input) {
    const ws_stage *stage = stream->stage;
    const bool in_place = stage->takes != WS_OWN_BLOCKS;
    stream->input = ws_stream_retain(input);
    stream->header = input->header;
    stream->source = input->source;
    stream->heavy = input->heavy, stream->serial = input->serial, stream->excerpt = input->excerpt;
    stream->depth = input->depth + 1;
    stream->stored = input->stored && in_place && stage->takes != WS_FLOATS;
    if (stage->takes == WS_ANY_BLOCK) stream->unweighted = input->unweighted;
    stream->nproducts = input->nproducts;
    if (!in_place) stream->header.masked = NULL;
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
    *stream = (ws_stream){stage,          .settings = settings, .factor = 1,
                          .nproducts = 1, .stored = true,       .references = 1};
    if (input) inherit(stream, input);
    stream->heavy |= stage->heavy, stream->serial |= stage->serial;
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
        if (stream->noise) stream->free_noise(stream->noise);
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

ws_pipe *ws_stream_pipe(const ws_stream *stream) {
    return stream->source && !stream->excerpt ? ws_source_pipe(stream->source) : NULL;
}

bool ws_need_file(const ws_stream *stream, ws_error *err) {
    const ws_pipe *pipe = ws_stream_pipe(stream);
    return !pipe || ws_fail(err,
                            "%s: is a pipe, and this needs to know its length or to go back. Only :pulses, "
                            ":each_pulse, :read, and "
                            ":save to .fil or .tim without rescaling take a pipe; save it to a file first",
                            ws_pipe_name(pipe));
}

static int64_t shorten(ws_stream *stream, int64_t length) {
    if (stream->input) length = (shorten(stream->input, length) - stream->offset) / stream->factor;
    if (length > 0) stream->header.nsamp = WS_MIN(stream->header.nsamp, length);
    return WS_MIN(stream->header.nsamp, length);
}

bool ws_stream_find_end(const ws_stream *stream, const ws_run *run, ws_error *err) {
    ws_pipe *pipe = ws_stream_pipe(stream);
    const int64_t length = pipe ? ws_pipe_length(pipe, run) : -1;
    return length >= 0 &&
           (shorten((ws_stream *)stream, length) > 0 ||
            ws_fail(err, "%s: ends after %.6g s, too soon for a sample of this stream", ws_pipe_name(pipe),
                    (double)length * ws_stream_root(stream)->header.tsamp_s));
}

bool ws_stream_peek(const ws_stream *stream, int64_t count, const ws_run *run, ws_error *err) {
    ws_pipe *pipe = ws_stream_pipe(stream);
    int64_t end = count;
    for (const ws_stream *at = stream; at; at = at->input)
        end = at->offset + end * at->factor, count *= at->factor;
    if (!pipe || end > MOST_PEEKED * count) return true;
    return ws_pipe_hold(pipe, end, run, err) &&
           (ws_pipe_await(pipe, end, err) || ws_stream_find_end(stream, run, err));
}
