#include "stages/apply.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "backend/budget.h"
#include "common/shared.h"
#include "core/team.h"

#define BLOCK_FLOATS (1 << 21)
#define HALOS_PER_BLOCK 8

typedef struct {
    ws_program program;
    ws_launch launch;
    void *owned[WS_LAUNCH_SLOTS];       /* device memory, by slot */
    ws_cursor *readers[WS_MAX_READERS]; /* the first is the cursor's own input */
    int nreaders;
    float *spectra; /* on the host: a block's input, and then its output */
    int64_t length, stride;
    int64_t held; /* the block whose output is in `spectra`, or -1 */
} applier;

static int64_t block_stride(const ws_header *header, int64_t halo) {
    return WS_MAX(WS_MAX(BLOCK_FLOATS / header->nchan, HALOS_PER_BLOCK * halo), 1);
}

int64_t ws_apply_block_length(const ws_header *header, int64_t halo) {
    return WS_MIN(block_stride(header, halo) + 2 * halo, header->nsamp);
}

static size_t block_bytes(const ws_cursor *cursor) {
    const applier *state = cursor->state;
    return (size_t)state->length * (size_t)cursor->stream->header.nchan * sizeof(float);
}

static bool own_slot(applier *state, int slot, size_t bytes, ws_error *err) {
    ws_device *device = state->program.device;
    state->launch.slots[slot].pointer = state->owned[slot] =
        ws_device_alloc(device, state->program.text.name, bytes, err);
    return state->owned[slot];
}

static bool open_readers(ws_cursor *cursor, ws_error *err) {
    applier *state = cursor->state;
    const ws_stream *input = cursor->stream->input;
    int wanted = ws_stream_is_serial(input) ? 1 : WS_MIN(cursor->run->threads, WS_MAX_READERS);
    ws_cursor_set_absent(cursor->input, NAN);
    state->readers[0] = cursor->input;
    for (state->nreaders = 1; state->nreaders < wanted; state->nreaders++)
        if (!(state->readers[state->nreaders] = ws_cursor_open(input, cursor->run, NAN, err))) return false;
    return true;
}

static bool open_apply(ws_cursor *cursor, ws_error *err) {
    const ws_apply_settings *settings = cursor->stream->settings;
    applier *state = cursor->state = calloc(1, sizeof *state);
    if (!state) return ws_fail_memory(err);
    state->launch = settings->launch;
    state->length = ws_apply_block_length(&cursor->stream->header, settings->halo);
    state->stride = block_stride(&cursor->stream->header, settings->halo);
    state->held = -1;
    ws_device *device = cursor->run->device;
    ws_bytes log = {0};
    bool loaded = ws_program_load(&state->program, &settings->text, device, &log, err);
    if (log.bytes) ws_fail(err, "%s does not compile: %s", settings->text.name, log.bytes);
    free(log.bytes);
    if (!loaded) return false;
    for (int slot = 0; slot < WS_LAUNCH_SLOTS; slot++) {
        const ws_bytes *table = &settings->tables[slot];
        if (!table->bytes) continue;
        if (!own_slot(state, slot, table->size, err)) return false;
        device->backend->upload(device, WS_QUEUE_MAIN, state->owned[slot], table->bytes, table->size);
    }
    size_t bytes = block_bytes(cursor);
    state->spectra = malloc(bytes);
    return (state->spectra || ws_fail_memory(err)) && own_slot(state, settings->input_slot, bytes, err) &&
           own_slot(state, settings->output_slot, bytes, err) && open_readers(cursor, err);
}

static bool read_block(const applier *state, int64_t start, int nchan, float *dst, ws_error *err) {
    if (state->nreaders == 1) return ws_cursor_read(state->readers[0], start, state->length, dst, err);
    ws_team team = {.err = err};
#pragma omp parallel for num_threads(state->nreaders)
    for (int reader = 0; reader < state->nreaders; reader++) {
        ws_error own;
        int64_t from = state->length * reader / state->nreaders;
        int64_t to = state->length * (reader + 1) / state->nreaders;
        bool ok = ws_cursor_read(state->readers[reader], start + from, to - from, dst + from * nchan, &own);
        ws_team_check(&team, ok, &own);
    }
    return !team.failed;
}

static bool compute_block(ws_cursor *cursor, int64_t start, ws_error *err) {
    const ws_apply_settings *settings = cursor->stream->settings;
    applier *state = cursor->state;
    ws_device *device = state->program.device;
    const ws_backend *backend = device->backend;
    float *x = state->owned[settings->input_slot], *y = state->owned[settings->output_slot];
    size_t bytes = block_bytes(cursor);
    if (!read_block(state, start, cursor->stream->header.nchan, backend->host_memory ? x : state->spectra,
                    err))
        return false;
    if (!backend->host_memory) backend->upload(device, WS_QUEUE_MAIN, x, state->spectra, bytes);
    backend->fill(device, WS_QUEUE_MAIN, y, 0, bytes);
    if (settings->first_slot) state->launch.slots[settings->first_slot].integer = start;
    return ws_program_run(&state->program, &state->launch, cursor->run, err) &&
           (backend->host_memory || backend->download(device, WS_QUEUE_MAIN, state->spectra, y, bytes, err));
}

static void copy_present(const ws_cursor *cursor, const float *src, int64_t floats, float *dst) {
    float absent = cursor->absent;
#pragma omp parallel for simd num_threads(cursor->run->threads) if (floats > BLOCK_FLOATS / 16)
    for (int64_t i = 0; i < floats; i++) {
        float value = src[i];
        dst[i] = fabsf(value) < INFINITY ? value : absent;
    }
}

static bool read_apply(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    const ws_apply_settings *settings = cursor->stream->settings;
    const ws_header *header = &cursor->stream->header;
    applier *state = cursor->state;
    const float *output =
        state->program.device->backend->host_memory ? state->owned[settings->output_slot] : state->spectra;
    for (int64_t end = first + count; first < end;) {
        int64_t block = first / state->stride, taken = WS_MIN(end, (block + 1) * state->stride) - first;
        int64_t start = WS_CLAMP(block * state->stride - settings->halo, 0, header->nsamp - state->length);
        if (block != state->held) {
            state->held = -1;
            if (!compute_block(cursor, start, err)) return false;
            state->held = block;
        }
        copy_present(cursor, output + (first - start) * header->nchan, taken * header->nchan, dst);
        first += taken;
        dst += taken * header->nchan;
    }
    return true;
}

static void close_apply(ws_cursor *cursor) {
    applier *state = cursor->state;
    if (!state) return;
    for (int reader = 1; reader < state->nreaders; reader++)
        ws_cursor_close(state->readers[reader]);
    for (int slot = 0; slot < WS_LAUNCH_SLOTS; slot++)
        cursor->run->device->backend->release(cursor->run->device, state->owned[slot]);
    ws_program_unload(&state->program);
    free(state->spectra);
    free(state);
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
                                     .serial = true,
                                     .open = open_apply,
                                     .read = read_apply,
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
    own->text.name = duplicate(text->name, strlen(text->name), &ok);
    own->text.source = duplicate(text->source, strlen(text->source), &ok);
    own->text.sites = duplicate(text->sites, text->sites ? strlen(text->sites) : 0, &ok);
    for (int slot = 0; slot < WS_LAUNCH_SLOTS; slot++)
        own->tables[slot].bytes = duplicate(settings->tables[slot].bytes, settings->tables[slot].size, &ok);
    if (ok) return stream;
    ws_stream_release(stream);
    ws_fail_memory(err);
    return NULL;
}
