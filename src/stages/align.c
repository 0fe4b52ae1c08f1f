#include "stages/align.h"

#include "core/physics.h"
#include "stages/downsample.h"

typedef struct {
    int64_t least, most;
    int64_t delays[];
} alignment;

typedef struct {
    ws_averaging room;
    int64_t *delays; /* on the device */
} aligner;

static void plan(ws_cursor *cursor) {
    const alignment *self = cursor->stream->settings;
    cursor->reach = self->most - self->least;
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    aligner *state = cursor->state;
    state->room = ws_averaging_lay_out(cursor, &memory->device);
    state->delays = ws_arena_take(&memory->device, cursor->stream->header.nchan * sizeof *state->delays);
    return true;
}

static bool read_aligned(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const alignment *self = cursor->stream->settings;
    const aligner *state = cursor->state;
    const ws_floats out = ws_block_floats(block);
    const ws_range range = {WS_MAX(block->first + self->least, 0),
                            WS_MIN(block->first + block->count + self->most, cursor->stream->header.nsamp)};
    for (int p = 0; p < cursor->encoding.nproducts; p++) /* 0xff makes NANs */
        worker->device->backend->fill(worker->device, worker->queue, out.data + p * out.product_stride, 0xff,
                                      block->count * out.stride * sizeof(float));
    ws_upload(worker, state->delays, self->delays, out.columns * sizeof *state->delays);
    const ws_average_job job = {.nchan = out.columns,
                                .channels = 1,
                                .delays = state->delays,
                                .start = block->first,
                                .step = 1,
                                .take = 1,
                                .nbins = block->count,
                                .from = range.first,
                                .to = range.end,
                                .least = 1,
                                .means = out.data,
                                .bin_stride = out.stride,
                                .channel_stride = 1};
    return ws_average(cursor->input, range, job, out.product_stride, state->room, err);
}

static const ws_stage stage = {.name = "align",
                               .keeps_products = true,
                               .state_bytes = sizeof(aligner),
                               .plan = plan,
                               .lay_out = lay_out,
                               .read = read_aligned};

ws_stream *ws_stream_align(ws_stream *input, double constant_dm, ws_error *err) {
    const ws_header *header = &input->header;
    ws_stream *stream =
        ws_stream_derive(&stage, input, sizeof(alignment) + header->nchan * sizeof(int64_t), err);
    if (!stream) return NULL;
    alignment *self = stream->settings;
    for (int c = 0; c < header->nchan; c++) {
        const double delay =
            ws_delay_s(constant_dm, header->freqs_mhz[c], header->ref_freq_mhz) / header->tsamp_s;
        self->delays[c] = llrint(fmax(-(double)header->nsamp, fmin(delay, (double)header->nsamp)));
        self->least = WS_MIN(self->least, self->delays[c]), self->most = WS_MAX(self->most, self->delays[c]);
    }
    stream->header.masked = header->masked;
    stream->header.nbits = 32;
    return stream;
}
