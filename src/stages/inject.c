/* Signals are scaled to the noise of each era of the stream, measured when the era is first read. Eras are
 * fixed to sample numbers, so any range of the stream has the same values alone as in the whole. */
#include "stages/inject.h"

#include <pthread.h>

#include "common/shared.h"
#include "core/arena.h"
#include "core/list.h"
#include "cpu/cpu.h"
#include "stages/inject_bytes.h"
#include "stages/inject_emitters.h"

#define ERA_S 8.0
#define SHORTEST_ERA 16384
#define MOST_ERAS 65536

typedef struct {
    ws_emitter emitter;
    ws_lifespan reach;
    double snr;
} planned;

typedef struct {
    bool ready;
    ws_levels levels;         /* unmeasured if there are no signals */
    WS_LIST(planned) signals; /* those that reach it, calibrated */
} era;

typedef struct {
    ws_sky sky;
    planned *signals;
    int count;
    uint64_t seed;
    ws_input bytes;     /* the input, if the signals go into its packed bytes */
    int64_t era_length; /* the last takes the remainder too */
    int neras;
    era *eras;
    pthread_mutex_t lock; /* over the eras */
} injection;

static const ws_stage into_bytes;

bool ws_injects_bytes(const ws_stream *stream) {
    return stream->stage == &into_bytes;
}

/* ---- Eras ---- */

static int era_of(const injection *self, double time) {
    return (int)WS_CLAMP(time / (double)self->era_length, 0, self->neras - 1);
}

static int64_t era_end(const injection *self, int k) {
    return k + 1 < self->neras ? (k + 1) * self->era_length : self->sky.header->nsamp;
}

static bool reaches(const planned *signal, int64_t first, int64_t end) {
    return signal->reach.to >= (double)first && signal->reach.from < (double)end;
}

static void clear_era(era *part) {
    ws_levels_free(&part->levels);
    free(part->signals.items);
    *part = (era){0};
}

static bool measure_era(injection *self, ws_cursor *input, int k, ws_error *err) {
    const int nchan = self->sky.header->nchan;
    const int64_t first = k * self->era_length, count = era_end(self, k) - first;
    if (!input) return ws_levels_measure(&self->eras[k].levels, &self->bytes, first, count, err);
    const ws_input floats = {
        .format = ws_float_format(nchan), .masked = calloc(nchan, 1), .cursors = {input}};
    const bool ok = floats.masked ? ws_levels_measure(&self->eras[k].levels, &floats, first, count, err)
                                  : ws_fail_memory(err);
    free(floats.masked);
    return ok;
}

static bool fill_era(injection *self, ws_cursor *input, int k, ws_error *err) {
    era *part = self->eras + k;
    clear_era(part);
    for (int i = 0; i < self->count; i++) {
        planned signal = self->signals[i];
        if (!reaches(&signal, k * self->era_length, era_end(self, k))) continue;
        if (!part->signals.count && !measure_era(self, input, k, err)) return false;
        if (!ws_emitter_calibrate(&signal.emitter, signal.snr, &self->sky, &part->levels, NULL) ||
            !WS_APPEND(&part->signals, signal))
            return ws_fail_memory(err);
    }
    return true;
}

static const era *ready_era(injection *self, ws_cursor *input, int k, ws_error *err) {
    era *part = self->eras + k;
    if (__atomic_load_n(&part->ready, __ATOMIC_ACQUIRE)) return part;
    pthread_mutex_lock(&self->lock);
    const bool ok = part->ready || fill_era(self, input, k, err);
    __atomic_store_n(&part->ready, ok, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&self->lock);
    return ok ? part : NULL;
}

bool ws_inject_outcomes(const ws_stream *stream, const ws_run *run, ws_injected *outcomes, ws_error *err) {
    injection *self = stream->settings;
    ws_cursor *input = ws_injects_bytes(stream) ? NULL : ws_cursor_open(stream->input, run, NAN, err);
    bool ok = input || ws_injects_bytes(stream);
    for (int i = 0; ok && i < self->count; i++) {
        planned signal = self->signals[i];
        const double middle =
            (fmax(signal.reach.from, 0) + fmin(signal.reach.to, (double)stream->header.nsamp)) / 2;
        const era *part = ready_era(self, input, era_of(self, middle), err);
        ok = part && (!ws_run_interrupted(run) || ws_fail(err, "interrupted")) &&
             (ws_emitter_calibrate(&signal.emitter, signal.snr, &self->sky, &part->levels, outcomes + i) ||
              ws_fail_memory(err));
    }
    ws_cursor_close(input);
    return ok;
}

/* ---- Adding the signals ---- */

/* With no workplace, only counts the bytes. */
static const void *place_table(const ws_workplace *place, ws_arena *scratch, const void *table,
                               size_t bytes) {
    void *copy = ws_arena_take(scratch, bytes);
    if (place && table) place->device->backend->upload(place->device, place->queue, copy, table, bytes);
    return table ? copy : NULL;
}

static size_t place_tables(ws_inject_job *job, const ws_workplace *place) {
    const size_t nchan = job->raw.format.nchan;
    ws_arena scratch = {place ? place->scratch : NULL, 0};
    job->channels = place_table(place, &scratch, job->channels, nchan * sizeof *job->channels);
    job->sigmas = place_table(place, &scratch, job->sigmas, nchan * sizeof(float));
    job->room = place_table(place, &scratch, job->room, nchan * WS_FEW_LEVELS * sizeof(float));
    job->emitters = place_table(place, &scratch, job->emitters, job->nemitters * sizeof *job->emitters);
    return scratch.used;
}

size_t ws_inject_scratch_bytes(const ws_stream *stream) {
    const injection *self = stream->settings;
    return place_tables(&(ws_inject_job){.raw.format.nchan = stream->header.nchan, .nemitters = self->count},
                        NULL);
}

/* The job lacks only what the era knows. */
static bool inject_in_era(const era *part, ws_inject_job job, const ws_workplace *place, ws_error *err) {
    WS_LIST(ws_emitter) near = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < part->signals.count; i++)
        if (reaches(part->signals.items + i, job.first, job.first + job.count))
            ok = WS_APPEND(&near, part->signals.items[i].emitter) || ws_fail_memory(err);
    job.emitters = near.items, job.nemitters = (int)near.count;
    job.sigmas = part->levels.sigmas, job.room = part->levels.room;
    if (ok && near.count) {
        if (!place->device->backend->host_memory) place_tables(&job, place);
        place->device->backend->simulate->inject(place->device, place->queue, &job);
    }
    free(near.items);
    return ok;
}

bool ws_inject_into(const ws_stream *stream, ws_cursor *input, int64_t first, int count, const ws_raw *raw,
                    const ws_workplace *place, ws_error *err) {
    injection *self = stream->settings;
    for (int64_t from = first, to; from < first + count; from = to) {
        const int k = (int)WS_MIN(from / self->era_length, self->neras - 1);
        const era *part = ready_era(self, input, k, err);
        to = WS_MIN(era_end(self, k), first + count);
        if (!part) return false;
        if (!raw) continue;
        ws_inject_job job = {*raw, from, (int)(to - from), self->seed, .channels = self->sky.channels};
        job.raw.bytes += (from - first) * ws_spectrum_bytes(&raw->format);
        if (raw->format.scaled) job.raw.row += from - first;
        if (!inject_in_era(part, job, place, err)) return false;
    }
    return true;
}

/* ---- The stage ---- */

static bool open_floats(ws_cursor *cursor, ws_error *err) {
    ws_cursor_set_absent(cursor->input, NAN);
    return true;
}

static bool read_floats(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    enum { MOST_AT_ONCE = 1 << 20 };
    const int nchan = cursor->stream->header.nchan;
    ws_cpu_device host = ws_cpu_here();
    if (!ws_cursor_read(cursor->input, first, count, dst, err)) return false;
    for (int64_t done = 0; done < count; done += MOST_AT_ONCE) {
        const ws_raw raw = {.format = ws_float_format(nchan), .bytes = (uint8_t *)(dst + done * nchan)};
        if (!ws_inject_into(cursor->stream, cursor->input, first + done,
                            (int)WS_MIN(count - done, MOST_AT_ONCE), &raw,
                            &(ws_workplace){.device = &host.base}, err))
            return false;
    }
    for (int64_t i = 0; !isnan(cursor->absent) && i < count * nchan; i++)
        dst[i] = isnan(dst[i]) ? cursor->absent : dst[i];
    return true;
}

static void free_injection(ws_stream *stream) {
    injection *self = stream->settings;
    for (int k = 0; self->eras && k < self->neras; k++)
        clear_era(self->eras + k);
    free(self->eras);
    free(self->signals);
    free(self->sky.channels);
    ws_input_close(&self->bytes);
}

static const ws_stage into_floats = {
    .name = "inject", .open = open_floats, .read = read_floats, .free = free_injection};
static const ws_stage into_bytes = {.name = "inject",
                                    .open = ws_bytes_open,
                                    .read = ws_bytes_read,
                                    .close = ws_bytes_close,
                                    .free = free_injection};

static bool plan_signal(planned *plan, const ws_sky *sky, const ws_sky_signal *signal, ws_error *err) {
    ws_error why;
    if (!ws_emitter_make(&plan->emitter, sky, signal, &why))
        return signal->period_s > 0
                   ? ws_fail(err, "cannot inject the pulsar of period %.9g s: %s", signal->period_s,
                             why.message)
                   : ws_fail(err, "cannot inject the burst at %.9g s: %s", signal->time_s, why.message);
    plan->reach = ws_emitter_reach(&plan->emitter, sky);
    plan->snr = signal->snr;
    return true;
}

static bool plan_injection(ws_stream *stream, const ws_inject_options *options, ws_error *err) {
    const ws_header *header = &stream->header;
    injection *self = stream->settings;
    *self = (injection){.count = options->count, .seed = options->seed, .lock = PTHREAD_MUTEX_INITIALIZER};
    const double wanted =
        fmax(fmax(ERA_S / header->tsamp_s, SHORTEST_ERA), (double)header->nsamp / MOST_ERAS);
    self->era_length = (int64_t)fmin(wanted, (double)header->nsamp);
    self->neras = (int)(header->nsamp / self->era_length);
    self->eras = calloc(self->neras, sizeof *self->eras);
    self->signals = calloc(self->count + 1, sizeof *self->signals);
    if (!self->eras || !self->signals || !ws_sky_make(&self->sky, header, options->dispersion_constant))
        return ws_fail_memory(err);
    for (int i = 0; i < self->count; i++)
        if (!plan_signal(self->signals + i, &self->sky, options->signals + i, err)) return false;
    return !ws_injects_bytes(stream) || ws_input_open(&self->bytes, stream->input, 1, NULL, err);
}

ws_stream *ws_stream_inject(ws_stream *input, const ws_inject_options *options, ws_error *err) {
    const bool packed = options->quantise && ws_keeps_bytes(input);
    ws_stream *stream = ws_stream_derive(packed ? &into_bytes : &into_floats, input, sizeof(injection), err);
    if (!stream) return NULL;
    if (!packed) stream->header.nbits = 32;
    if (plan_injection(stream, options, err)) return stream;
    ws_stream_release(stream);
    return NULL;
}
