#include "stages/apply.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/stage.h"

#define BLOCK_FLOATS (1 << 21)
#define HALOS_PER_BLOCK 8

typedef struct {
    ws_program program;
    ws_launch launch;
    ws_sliding x;
    float *y;     /* [product][time][channel] */
    int64_t held; /* the kernel's block whose output is in `y`, plus 1 */
} applier;

static int64_t block_stride(const ws_header *header, int64_t halo) {
    return WS_MAX(WS_MAX(BLOCK_FLOATS / header->nchan, HALOS_PER_BLOCK * halo), 1);
}

int64_t ws_apply_block_length(const ws_header *header, int64_t halo) {
    return WS_MIN(block_stride(header, halo) + 2 * halo, header->nsamp);
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    const ws_apply_settings *settings = cursor->stream->settings;
    const ws_header *header = &cursor->stream->header;
    applier *self = cursor->state;
    self->launch = settings->launch;
    self->launch.queue = cursor->worker->queue;
    for (int slot = 0; slot < WS_LAUNCH_SLOTS; slot++)
        if (settings->tables[slot].bytes)
            self->launch.slots[slot].pointer = ws_arena_take(&memory->device, settings->tables[slot].size);
    self->x =
        ws_sliding_lay_out(cursor->input, ws_apply_block_length(header, settings->halo), &memory->device);
    self->y = ws_arena_take(&memory->device,
                            cursor->encoding.nproducts * self->x.floats.product_stride * sizeof(float));
    cursor->reach = 2 * ws_apply_block_length(header, settings->halo);
    /* A halo reaches into the neighbouring grains, which are then computed twice. */
    cursor->grain = WS_MAX(cursor->grain, block_stride(header, settings->halo)) * (settings->halo ? 4 : 1);
    return true;
}

static bool start(ws_cursor *cursor, ws_error *err) {
    const ws_apply_settings *settings = cursor->stream->settings;
    applier *self = cursor->state;
    if (cursor->stream->header.nsamp < settings->length)
        return ws_fail(err, "%s: ends within the first block of :apply; save it to a file first",
                       ws_pipe_name(ws_stream_pipe(cursor->stream)));
    for (int slot = 0; slot < WS_LAUNCH_SLOTS; slot++)
        if (settings->tables[slot].bytes)
            ws_upload(cursor->worker, self->launch.slots[slot].pointer, settings->tables[slot].bytes,
                      settings->tables[slot].size);
    ws_bytes log = {0};
    const bool loaded = ws_program_load(&self->program, &settings->text, cursor->worker->device, &log, err);
    if (log.bytes) ws_fail(err, "%s does not compile: %s", settings->text.name, log.bytes);
    free(log.bytes);
    return loaded;
}

/* Runs the kernel on each product of its block at `first`. */
static bool compute(ws_cursor *cursor, int64_t first, float *y, int64_t product_stride, ws_error *err) {
    const ws_apply_settings *settings = cursor->stream->settings;
    const ws_worker *worker = cursor->worker;
    applier *self = cursor->state;
    const ws_floats x = self->x.floats;
    if (!ws_cursor_slide(cursor->input, &self->x, first, x.product_stride / x.stride, err)) return false;
    if (settings->first_slot) self->launch.slots[settings->first_slot].integer = first;
    for (int p = 0; p < cursor->encoding.nproducts; p++, y += product_stride) {
        self->launch.slots[settings->input_slot].pointer = x.data + p * x.product_stride;
        self->launch.slots[settings->output_slot].pointer = y;
        worker->device->backend->fill(worker->device, worker->queue, y, 0, x.product_stride * sizeof *y);
        if (!ws_program_run(&self->program, &self->launch, worker->run, err)) return false;
    }
    return true;
}

static bool read_applied(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_header *header = &cursor->stream->header;
    const ws_worker *worker = cursor->worker;
    applier *self = cursor->state;
    const int64_t halo = ((const ws_apply_settings *)cursor->stream->settings)->halo;
    const int64_t stride = block_stride(header, halo), length = ws_apply_block_length(header, halo);
    const ws_floats out = ws_block_floats(block);
    for (int64_t at = block->first, end = at + block->count, count; at < end; at += count) {
        const int64_t k = at / stride, first = WS_CLAMP(k * stride - halo, 0, header->nsamp - length);
        float *dst = out.data + (at - block->first) * out.stride;
        count = WS_MIN(end, (k + 1) * stride) - at;
        if (count == length) {
            if (!compute(cursor, first, dst, out.product_stride, err)) return false;
            continue;
        }
        if (self->held != k + 1) {
            self->held = 0;
            if (!compute(cursor, first, self->y, length * out.stride, err)) return false;
            self->held = k + 1;
        }
        for (int p = 0; p < cursor->encoding.nproducts; p++)
            worker->device->backend->copy(worker->device, worker->queue, dst + p * out.product_stride,
                                          self->y + (p * length + at - first) * out.stride,
                                          count * out.stride * sizeof *dst);
    }
    return true;
}

static void close_apply(ws_cursor *cursor) {
    ws_program_unload(&((applier *)cursor->state)->program);
}

static void free_apply(ws_stream *stream) {
    ws_apply_settings *settings = stream->settings;
    free((char *)settings->text.name);
    free((char *)settings->text.source);
    free((char *)settings->text.sites);
    for (int slot = 0; slot < WS_LAUNCH_SLOTS; slot++)
        free(settings->tables[slot].bytes);
}

static const ws_stage apply_stage = {.name = "apply",
                                     .heavy = true,
                                     .state_bytes = sizeof(applier),
                                     .lay_out = lay_out,
                                     .start = start,
                                     .read = read_applied,
                                     .close = close_apply,
                                     .free = free_apply};

static char *duplicate(const char *bytes, size_t size, bool *ok) {
    char *copy = bytes ? calloc(size + 1, 1) : NULL;
    if (copy) memcpy(copy, bytes, size);
    *ok = *ok && (copy || !bytes);
    return copy;
}

ws_stream *ws_stream_apply(ws_stream *input, const ws_apply_settings *settings, ws_error *err) {
    ws_stream *stream = ws_stream_derive(&apply_stage, input, sizeof *settings, err);
    if (!stream) return NULL;
    stream->header.nbits = 32;
    ws_apply_settings *own = stream->settings;
    const ws_program_text *text = &settings->text;
    bool ok = true;
    *own = *settings;
    own->length = ws_apply_block_length(&stream->header, settings->halo);
    own->text.name = duplicate(text->name, strlen(text->name), &ok);
    own->text.source = duplicate(text->source, strlen(text->source), &ok);
    own->text.sites = duplicate(text->sites, text->sites ? strlen(text->sites) : 0, &ok);
    for (int slot = 0; slot < WS_LAUNCH_SLOTS; slot++)
        own->tables[slot].bytes = duplicate(settings->tables[slot].bytes, settings->tables[slot].size, &ok);
    if (ok) return stream;
    ws_stream_release(stream);
    return ws_fail_null(err, "out of memory");
}
