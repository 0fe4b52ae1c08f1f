/* Signals are scaled to the noise of each interval of the stream, measured when it is first read. Intervals
 * are fixed to sample numbers, so any range of the stream has the same values alone as in the whole. */
#include "stages/inject.h"

#include <pthread.h>

#include "core/list.h"
#include "pipeline/executor.h"

#define INTERVAL_S 8.0
#define SHORTEST_INTERVAL 16384
#define MOST_INTERVALS 65536

typedef struct {
    ws_emitter emitter;
    ws_lifespan reach;
    double snr;
} planned;

typedef struct {
    bool ready;
    ws_levels *levels;        /* unmeasured if there are no signals */
    WS_LIST(planned) signals; /* those that reach it, calibrated */
} interval;

/* Kept with the input, since a test of completeness injects into the same one in every pass. */
typedef struct {
    pthread_mutex_t lock; /* over these, and the intervals of each injection */
    int count;
    ws_levels levels[]; /* [interval][whether the samples stay packed] */
} input_noise;

typedef struct {
    ws_sky sky;
    planned *signals;
    int count;
    double *lags; /* every signal's */
    size_t nlags;
    uint64_t seed;
    int64_t interval_length; /* the last takes the remainder too */
    int nintervals;
    interval *intervals;
    input_noise *noise;
} injection;

typedef struct {
    ws_block cell;        /* for measuring the noise */
    ws_inject_job tables; /* with room on the device for each that it points to */
    double *lags;         /* and for these */
} injector;

/* ---- Noise intervals ---- */

static int interval_of(const injection *self, double time) {
    return (int)WS_CLAMP(time / (double)self->interval_length, 0, self->nintervals - 1);
}

static int64_t interval_end(const injection *self, int k) {
    return k + 1 < self->nintervals ? (k + 1) * self->interval_length : self->sky.header->nsamp;
}

static bool reaches(const planned *signal, int64_t first, int64_t end) {
    return signal->reach.to >= (double)first && signal->reach.from < (double)end;
}

/* Stored samples are measured without the signals of earlier injections. */
static bool measure_interval(injection *self, ws_cursor *cursor, int k, ws_error *err) {
    ws_levels *levels = self->intervals[k].levels;
    if (levels->sigmas) return true;
    const int64_t until = cursor->input->until;
    cursor->worker->bare = cursor->stream->stored;
    const bool ok = ws_levels_measure(levels, cursor->input, &((injector *)cursor->state)->cell,
                                      (ws_range){k * self->interval_length, interval_end(self, k)}, err);
    cursor->worker->bare = false;
    cursor->input->until = until;
    if (!ok) ws_levels_free(levels), *levels = (ws_levels){0};
    return ok;
}

static bool fill_interval(injection *self, ws_cursor *cursor, int k, ws_error *err) {
    interval *part = self->intervals + k;
    part->signals.count = 0;
    for (int i = 0; i < self->count; i++) {
        planned signal = self->signals[i];
        if (!reaches(&signal, k * self->interval_length, interval_end(self, k))) continue;
        if (!measure_interval(self, cursor, k, err)) return false;
        if (!ws_emitter_calibrate(&signal.emitter, signal.snr, &self->sky, part->levels, NULL) ||
            !WS_APPEND(&part->signals, signal))
            return ws_fail_memory(err);
    }
    return true;
}

static const interval *ready_interval(injection *self, ws_cursor *cursor, int k, ws_error *err) {
    interval *part = self->intervals + k;
    if (__atomic_load_n(&part->ready, __ATOMIC_ACQUIRE)) return part;
    pthread_mutex_lock(&self->noise->lock);
    const bool ok = part->ready || fill_interval(self, cursor, k, err);
    __atomic_store_n(&part->ready, ok, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&self->noise->lock);
    return ok ? part : NULL;
}

static bool find_outcomes(void *outcomes, ws_cursor *cursor, int64_t task, ws_error *err) {
    injection *self = cursor->stream->settings;
    for (int i = 0; i < self->count; i++) {
        planned signal = self->signals[i];
        const double middle =
            (fmax(signal.reach.from, 0) + fmin(signal.reach.to, (double)self->sky.header->nsamp)) / 2;
        const interval *part = ready_interval(self, cursor, interval_of(self, middle), err);
        if (!part) return false;
        if (ws_run_interrupted(cursor->worker->run)) return ws_fail(err, "interrupted");
        if (!ws_emitter_calibrate(&signal.emitter, signal.snr, &self->sky, part->levels,
                                  (ws_injected *)outcomes + i))
            return ws_fail_memory(err);
    }
    return true;
}

bool ws_inject_outcomes(const ws_stream *stream, const ws_run *run, ws_injected *outcomes, ws_error *err) {
    ws_pipeline *pipeline = ws_pipeline_open(stream, &(ws_request){"injecting", .aside = true}, run, err);
    const bool ok = pipeline && ws_pipeline_run(pipeline, 1, find_outcomes, outcomes, err);
    ws_pipeline_close(pipeline);
    return ok;
}

/* ---- The stage ---- */

/* The noise that is measured is kept with the stream, so it must not depend on the sink. */
static void ask(ws_cursor *cursor) {
    cursor->input->slowest_s = 0;
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    const injection *self = cursor->stream->settings;
    const size_t nchan = cursor->stream->header.nchan;
    injector *state = cursor->state;
    ws_block_lay_out(&state->cell, &cursor->encoding, WS_LEVEL_CELL, &memory->device);
    if (cursor->worker->device->backend->host_memory) return true;
    state->tables.channels = ws_arena_take(&memory->device, nchan * sizeof(ws_sky_channel));
    state->tables.sigmas = ws_arena_take(&memory->device, nchan * sizeof(float));
    state->tables.room = ws_arena_take(&memory->device, nchan * WS_FEW_LEVELS * sizeof(float));
    state->tables.emitters = ws_arena_take(&memory->device, self->count * sizeof(ws_emitter));
    state->lags = ws_arena_take(&memory->device, self->nlags * sizeof(double));
    return true;
}

static const void *on_device(const ws_worker *worker, const void *room, const void *table, size_t bytes) {
    if (!table || worker->device->backend->host_memory) return table;
    ws_upload(worker, room, table, bytes);
    return room;
}

/* The job lacks only its tables. */
static bool add_signals(const ws_cursor *cursor, const interval *part, ws_inject_job job, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const injection *self = cursor->stream->settings;
    const ws_inject_job *room = &((const injector *)cursor->state)->tables;
    const size_t nchan = job.raw.format.nchan;
    WS_LIST(ws_emitter) near = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < part->signals.count; i++)
        if (reaches(part->signals.items + i, job.first, job.first + job.count))
            ok = WS_APPEND(&near, part->signals.items[i].emitter) || ws_fail_memory(err);
    if (ok && near.count) {
        const double *lags = on_device(worker, ((const injector *)cursor->state)->lags,
                                       self->nlags ? self->lags : NULL, self->nlags * sizeof *lags);
        for (size_t i = 0; lags && i < near.count; i++)
            near.items[i].lags.values = lags + (near.items[i].lags.values - self->lags);
        job.nemitters = (int)near.count;
        job.emitters = on_device(worker, room->emitters, near.items, near.count * sizeof *near.items);
        job.channels = on_device(worker, room->channels, self->sky.channels, nchan * sizeof(ws_sky_channel));
        job.sigmas = on_device(worker, room->sigmas, part->levels->sigmas, nchan * sizeof(float));
        job.room = on_device(worker, room->room, part->levels->room, nchan * WS_FEW_LEVELS * sizeof(float));
        worker->device->backend->simulate->inject(worker->device, worker->queue, &job);
    }
    free(near.items);
    return ok;
}

/* Signals are unpolarised: they go into the first product alone. */
static bool read_injected(ws_cursor *cursor, ws_block *block, ws_error *err) {
    injection *self = cursor->stream->settings;
    const int64_t first = block->first, end = first + block->count;
    if (!ws_cursor_read(cursor->input, first, block->count, block, err)) return false;
    for (int64_t from = first, to; !cursor->worker->bare && from < end; from = to) {
        const int k = (int)WS_MIN(from / self->interval_length, self->nintervals - 1);
        const interval *part = ready_interval(self, cursor, k, err);
        to = WS_MIN(interval_end(self, k), end);
        ws_inject_job job = {block->planes[0].window.raw, from, (int)(to - from), .seed = self->seed};
        job.raw.bytes += (from - first) * ws_spectrum_bytes(&job.raw.format);
        job.raw.row += from - first;
        if (!part || !add_signals(cursor, part, job, err)) return false;
    }
    return true;
}

static void free_injection(ws_stream *stream) {
    injection *self = stream->settings;
    for (int k = 0; self->intervals && k < self->nintervals; k++)
        free(self->intervals[k].signals.items);
    free(self->intervals);
    free(self->signals);
    free(self->lags);
    free(self->sky.channels);
}

#define INJECTING_STAGE(input)                                                                               \
    {                                                                                                        \
        .name = "inject", .takes = (input), .state_bytes = sizeof(injector), .ask = ask, .lay_out = lay_out, \
        .read = read_injected, .free = free_injection                                                        \
    }

static const ws_stage into_bytes = INJECTING_STAGE(WS_UNWEIGHTED), into_floats = INJECTING_STAGE(WS_FLOATS);

static bool plan_signal(planned *plan, const ws_sky *sky, const ws_sky_signal *signal, double *room,
                        ws_error *err) {
    ws_error why;
    if (!ws_emitter_make(&plan->emitter, sky, signal, room, &why))
        return signal->period_s > 0
                   ? ws_fail(err, "cannot inject the pulsar of period %.9g s: %s", signal->period_s,
                             why.message)
                   : ws_fail(err, "cannot inject the burst at %.9g s: %s", signal->time_s, why.message);
    plan->reach = ws_emitter_reach(&plan->emitter, sky);
    plan->snr = signal->snr;
    return true;
}

static void free_noise(void *kept) {
    input_noise *noise = kept;
    for (int k = 0; k < noise->count; k++)
        ws_levels_free(noise->levels + k);
    free(noise);
}

static bool share_noise(ws_stream *stream) {
    injection *self = stream->settings;
    ws_stream *input = stream->input;
    self->noise = input->noise;
    if (!self->noise) {
        self->noise = calloc(1, sizeof *self->noise + sizeof(ws_levels) * 2 * self->nintervals);
        if (!self->noise) return false;
        pthread_mutex_init(&self->noise->lock, NULL);
        self->noise->count = 2 * self->nintervals;
        input->noise = self->noise, input->free_noise = free_noise;
    }
    for (int k = 0; k < self->nintervals; k++)
        self->intervals[k].levels = &self->noise->levels[2 * k + (stream->stage == &into_bytes)];
    return true;
}

static bool plan_injection(ws_stream *stream, const ws_inject_options *options, ws_error *err) {
    const ws_header *header = &stream->header;
    injection *self = stream->settings;
    *self = (injection){.count = options->count, .seed = options->seed};
    if (!ws_need_file(stream, err)) return false;
    const double wanted =
        fmax(fmax(INTERVAL_S / header->tsamp_s, SHORTEST_INTERVAL), (double)header->nsamp / MOST_INTERVALS);
    self->interval_length = (int64_t)fmin(wanted, (double)header->nsamp);
    self->nintervals = (int)(header->nsamp / self->interval_length);
    self->intervals = calloc(self->nintervals, sizeof *self->intervals);
    self->signals = calloc(self->count + 1, sizeof *self->signals);
    for (int i = 0; i < self->count; i++)
        self->nlags += options->signals[i].lags.count;
    double *room = self->lags = calloc(self->nlags + 1, sizeof *self->lags);
    if (!self->intervals || !self->signals || !room || !share_noise(stream) ||
        !ws_sky_make(&self->sky, header, options->dispersion_constant))
        return ws_fail_memory(err);
    for (int i = 0; i < self->count; room += options->signals[i++].lags.count)
        if (!plan_signal(self->signals + i, &self->sky, options->signals + i, room, err)) return false;
    return true;
}

ws_stream *ws_stream_inject(ws_stream *input, const ws_inject_options *options, ws_error *err) {
    const bool packed = options->quantise && input->stored;
    ws_stream *stream = ws_stream_derive(packed ? &into_bytes : &into_floats, input, sizeof(injection), err);
    if (!stream) return NULL;
    if (!packed) stream->header.nbits = 32;
    if (plan_injection(stream, options, err)) return stream;
    ws_stream_release(stream);
    return NULL;
}
