/* Cleaning as a stage that can be read. The search takes a faster way to the same values. */
#include "rfi/clean.h"

#include <stdlib.h>

#include "rfi/cleaner.h"

typedef struct {
    ws_input input;
    ws_cleaner cleaner;
    void *device_memory;
    ws_model *model; /* of the window last read */
    int64_t window;
} clean_state;

static bool open_clean(ws_cursor *cursor, ws_error *err) {
    const ws_run *run = cursor->run;
    const ws_clean_options *options = cursor->stream->settings;
    clean_state *state = cursor->state = calloc(1, sizeof *state);
    if (!state) return ws_fail_memory(err);
    ws_cursor_set_absent(cursor->input, NAN);
    if (!ws_input_open(&state->input, cursor->stream->input, run->threads, run, err)) return false;
    state->cleaner =
        (ws_cleaner){.rules = {*options, .visible_to = INT64_MAX},
                     .feed = {&state->input, run, ws_windows_for(&cursor->stream->header, options->window_s),
                              .nslots = 1}};
    ws_arena sizes = {0};
    ws_cleaner_lay_out(&state->cleaner, &sizes);
    state->device_memory = ws_budget_alloc(run, "cleaning", sizes.used, err);
    if (!state->device_memory) return false;
    ws_cleaner_lay_out(&state->cleaner, &(ws_arena){state->device_memory, 0});
    return true;
}

static bool find_model(clean_state *state, int64_t window, ws_error *err) {
    if (state->model && state->window == window) return true;
    ws_clean_window unused;
    ws_model_free(state->model);
    state->model = ws_cleaner_take(&state->cleaner, window, &unused, err);
    state->window = window;
    return state->model;
}

static bool read_clean(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    clean_state *state = cursor->state;
    const int nchan = cursor->stream->header.nchan, length = state->cleaner.feed.windows.length;
    for (int64_t from = first, to; from < first + count; from = to) {
        to = WS_MIN((from / length + 1) * length, first + count);
        if (!find_model(state, from / length, err) ||
            !ws_cursor_read(cursor->input, from, to - from, dst + (from - first) * nchan, err))
            return false;
#pragma omp parallel for num_threads(cursor->run->threads)
        for (int64_t t = from; t < to; t++)
            ws_model_apply(state->model, t, 0, nchan, cursor->absent, dst + (t - first) * nchan);
    }
    return true;
}

static void close_clean(ws_cursor *cursor) {
    clean_state *state = cursor->state;
    if (!state) return;
    ws_model_free(state->model);
    ws_cleaner_close(&state->cleaner);
    cursor->run->device->backend->release(cursor->run->device, state->device_memory);
    ws_input_close(&state->input);
    free(state);
}

const ws_stage ws_clean_stage = {
    .name = "clean", .serial = true, .open = open_clean, .read = read_clean, .close = close_clean};

ws_stream *ws_stream_clean(ws_stream *input, const ws_clean_options *options, ws_error *err) {
    if (!(options->threshold > 0 && options->window_s > 0)) {
        ws_fail(err, "threshold and window_s must be above 0");
        return NULL;
    }
    ws_stream *stream = ws_stream_derive(&ws_clean_stage, input, sizeof *options, err);
    if (!stream) return NULL;
    *(ws_clean_options *)stream->settings = *options;
    stream->header.nbits = 32;
    return stream;
}
