#include "dedisperse/dedisperse.h"

#include <stdlib.h>
#include <string.h>

#include "backend/backend.h"
#include "backend/budget.h"
#include "common/shared.h"
#include "core/arena.h"
#include "core/list.h"
#include "core/physics.h"

#define INPUT_BYTES ((size_t)32 << 20)
#define SUMS_BYTES ((size_t)256 << 20)

typedef struct {
    ws_plan plan; /* first, as the header promises */
    double *freqs_mhz;
} dedisperse_settings;

/* Sums are made a block at a time, and kept: each block reads a whole sweep beyond its own length. */
typedef struct {
    ws_direct_job job;
    int least_delay, most_delay;
    int input_rows, sum_rows;
    void *device_memory;
    float *spectra, *sums; /* on the host */
    int64_t first, count;  /* of the sums that are held */
} dedisperse_state;

static int by_falling_frequency(const void *a, const void *b, void *freqs_mhz) {
    return WS_ORDER(((double *)freqs_mhz)[*(const int32_t *)b], ((double *)freqs_mhz)[*(const int32_t *)a]);
}

static double delay_samples(const ws_header *input, const ws_plan *plan, double dm, int c) {
    if (!isnan(input->dm)) return 0;
    const double constant_dm = plan->options.dispersion_constant * dm;
    return rint(ws_delay_s(constant_dm, input->freqs_mhz[c], input->ref_freq_mhz) / input->tsamp_s);
}

static bool upload_delays(const ws_cursor *cursor, dedisperse_state *state) {
    const ws_header *input = &cursor->stream->input->header;
    const ws_plan *plan = cursor->stream->settings;
    ws_device *device = cursor->run->device;
    const size_t bytes = input->nchan * sizeof(int32_t);
    int32_t *order = malloc(2 * bytes);
    if (!order) return false;
    int32_t *delays = order + input->nchan;
    for (int c = 0; c < input->nchan; c++)
        order[c] = c;
    qsort_r(order, input->nchan, sizeof *order, by_falling_frequency, (void *)input->freqs_mhz);
    device->backend->upload(device, WS_QUEUE_MAIN, (void *)state->job.order, order, bytes);
    state->least_delay = INT32_MAX;
    for (int trial = 0; trial < plan->ntrials; trial++) {
        for (int place = 0; place < input->nchan; place++)
            delays[place] =
                (int32_t)fmin(delay_samples(input, plan, plan->dms[trial], order[place]), INT32_MAX);
        state->least_delay = WS_MIN(state->least_delay, delays[0]);
        state->most_delay = WS_MAX(state->most_delay, delays[input->nchan - 1]);
        device->backend->upload(device, WS_QUEUE_MAIN, (char *)state->job.delays + trial * bytes, delays,
                                bytes);
    }
    free(order);
    return true;
}

static void lay_out(dedisperse_state *state, ws_arena *memory) {
    ws_direct_job *job = &state->job;
    job->order = ws_arena_take(memory, job->nchan * sizeof(int32_t));
    job->delays = ws_arena_take(memory, (size_t)job->ndms * job->nchan * sizeof(int32_t));
    job->spectra = ws_arena_take(memory, (size_t)state->input_rows * job->nchan * sizeof(float));
    job->sums = ws_arena_take(memory, (size_t)state->sum_rows * job->ndms * sizeof(float));
}

static bool open_dedisperse(ws_cursor *cursor, ws_error *err) {
    const ws_run *run = cursor->run;
    const ws_header *input = &cursor->stream->input->header;
    dedisperse_state *state = cursor->state = calloc(1, sizeof *state);
    if (!state) return ws_fail_memory(err);
    ws_cursor_set_absent(cursor->input, NAN);
    const size_t share = WS_MIN(ws_device_budget(run), ws_run_host_memory(run)) / 8;
    const size_t spectrum = input->nchan * sizeof(float), row = cursor->stream->header.nchan * sizeof(float);
    state->job = (ws_direct_job){.nchan = input->nchan, .ndms = cursor->stream->header.nchan};
    state->input_rows = (int)WS_CLAMP(WS_MIN(share, INPUT_BYTES) / spectrum, 1, (size_t)input->nsamp);
    state->sum_rows = (int)WS_CLAMP(WS_MIN(share, SUMS_BYTES) / row, 1, (size_t)input->nsamp);
    ws_arena sizes = {0};
    lay_out(state, &sizes);
    state->device_memory = ws_budget_alloc(run, "dedispersion", sizes.used, err);
    if (!state->device_memory) return false;
    lay_out(state, &(ws_arena){state->device_memory, 0});
    state->spectra = malloc(state->input_rows * spectrum);
    state->sums = malloc(state->sum_rows * row);
    return (state->spectra && state->sums && upload_delays(cursor, state)) || ws_fail_memory(err);
}

static bool make_sums(ws_cursor *cursor, int64_t first, int count, ws_error *err) {
    dedisperse_state *state = cursor->state;
    ws_device *device = cursor->run->device;
    const ws_backend *backend = device->backend;
    ws_direct_job job = state->job;
    const size_t bytes = (size_t)count * job.ndms * sizeof(float);
    const int64_t end = WS_MIN(first + count + state->most_delay, cursor->stream->header.nsamp);
    state->count = 0;
    backend->fill(device, WS_QUEUE_MAIN, job.sums, 0, bytes);
    for (int64_t at = WS_MAX(first + state->least_delay, 0); at < end; at += job.count) {
        if (ws_run_interrupted(cursor->run)) return ws_fail(err, "interrupted");
        job.count = (int)WS_MIN(state->input_rows, end - at);
        if (!ws_cursor_read(cursor->input, at, job.count, state->spectra, err)) return false;
        backend->upload(device, WS_QUEUE_MAIN, (void *)job.spectra, state->spectra,
                        (size_t)job.count * job.nchan * sizeof(float));
        /* Only the sums whose sweeps cross these spectra. */
        const int64_t from = WS_MAX(at - state->most_delay, first);
        job.nsums = (int)(WS_MIN(at + job.count - state->least_delay, first + count) - from);
        job.sums = state->job.sums + (from - first) * job.ndms;
        job.first = from - at;
        backend->search->direct_sum(device, WS_QUEUE_MAIN, &job);
    }
    if (!backend->download(device, WS_QUEUE_MAIN, state->sums, state->job.sums, bytes, err)) return false;
    state->first = first;
    state->count = count;
    return true;
}

static bool read_dedisperse(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    dedisperse_state *state = cursor->state;
    const ws_header *header = &cursor->stream->header;
    for (int64_t at = first, end = first + count, to; at < end; at = to) {
        if (at < state->first || at >= state->first + state->count) {
            /* A reader that comes back for the next samples is likely to go on. */
            const bool onward = state->count && at == state->first + state->count;
            const int64_t wanted = WS_MAX(end - at, onward ? 4 * (int64_t)state->most_delay : 0);
            if (!make_sums(cursor, at, (int)WS_MIN(WS_MIN(wanted, state->sum_rows), header->nsamp - at), err))
                return false;
        }
        to = WS_MIN(end, state->first + state->count);
        memcpy(dst + (at - first) * header->nchan, state->sums + (at - state->first) * header->nchan,
               (to - at) * header->nchan * sizeof *dst);
    }
    return true;
}

static void close_dedisperse(ws_cursor *cursor) {
    dedisperse_state *state = cursor->state;
    if (!state) return;
    cursor->run->device->backend->release(cursor->run->device, state->device_memory);
    free(state->spectra);
    free(state->sums);
    free(state);
}

static void free_dedisperse(ws_stream *stream) {
    dedisperse_settings *settings = stream->settings;
    ws_plan_free(&settings->plan);
    free(settings->freqs_mhz);
}

const ws_stage ws_dedisperse_stage = {.name = "dedisperse",
                                      .serial = true,
                                      .open = open_dedisperse,
                                      .read = read_dedisperse,
                                      .close = close_dedisperse,
                                      .free = free_dedisperse};

/* Whether the stream's "channels" come from several DM trials. */
static bool holds_trials(const ws_stream *stream) {
    for (; stream; stream = stream->input)
        if (stream->stage == &ws_dedisperse_stage) return stream->header.nchan > 1;
    return false;
}

static bool check_input(const ws_stream *input, const ws_plan *plan, ws_error *err) {
    const double own_dm = input->header.dm;
    if (holds_trials(input)) return ws_fail(err, "the stream is dedispersed already");
    if (!isnan(own_dm) && (plan->ntrials != 1 || plan->dms[0] != own_dm))
        return ws_fail(err, "a time series has only its own DM, %g", own_dm);
    return true;
}

static bool describe(ws_stream *stream, const ws_plan *plan, ws_error *err) {
    dedisperse_settings *settings = stream->settings;
    ws_header *header = &stream->header;
    if (!ws_plan_copy(&settings->plan, plan, err)) return false;
    settings->freqs_mhz = malloc(plan->ntrials * sizeof *settings->freqs_mhz);
    if (!settings->freqs_mhz) return ws_fail_memory(err);
    for (int trial = 0; trial < plan->ntrials; trial++)
        settings->freqs_mhz[trial] = header->ref_freq_mhz;
    header->summed = ws_header_band(header);
    header->chan_width_mhz *= header->nchan;
    header->freqs_mhz = settings->freqs_mhz;
    header->nchan = plan->ntrials;
    header->nbits = 32;
    header->dm = plan->ntrials == 1 ? plan->dms[0] : NAN;
    return true;
}

ws_stream *ws_stream_dedisperse(ws_stream *input, const ws_plan *plan, ws_error *err) {
    if (!check_input(input, plan, err)) return NULL;
    ws_stream *stream = ws_stream_derive(&ws_dedisperse_stage, input, sizeof(dedisperse_settings), err);
    if (!stream || describe(stream, plan, err)) return stream;
    ws_stream_release(stream);
    return NULL;
}
