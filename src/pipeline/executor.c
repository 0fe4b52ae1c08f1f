#include "pipeline/executor.h"

#include <omp.h>
#include <stdlib.h>

#include "backend/budget.h"
#include "backend/devices.h"
#include "core/team.h"

/* Floats in a buffer: within a core's cache, enough for every core, and enough to hide a GPU's launches. */
#define LIGHT_FLOATS (1 << 17)
#define CPU_FLOATS (1 << 21)
#define GPU_FLOATS (1 << 24)
#define LEAST_FLOATS (1 << 10)
#define BUDGET_PER_FLOAT 256 /* bytes: the stages leave most of the memory to the sink */
#define SHALLOW 8            /* more stages than this share the buffers' size */

typedef struct {
    ws_worker worker; /* first, so that a cursor leads to the rest */
    ws_cpu_device core;
    ws_cursor *last;
    void *scratch;
    float *floats;
} chain;

struct ws_pipeline {
    const ws_stream *stream;
    ws_request request;
    const ws_run *run;
    bool light, out_of_memory;
    ws_pool *pool;
    void *device_memory, *host_memory;
    size_t device_bytes, host_bytes;
    double done_s;
    int nworkers, nchains; /* in use, and planned */
    chain chains[];
};

static int64_t floats_per_time(const ws_cursor *cursor) {
    return (int64_t)cursor->encoding.nproducts * cursor->encoding.format.nchan;
}

/* ---- Workers and their memory ---- */

static void report(void *user, double time_s) {
    ws_pipeline *self = user;
    const ws_header *header = &self->stream->header;
    const double total_s = (double)header->nsamp * header->tsamp_s;
    self->done_s = WS_CLAMP(time_s - header->start_s, self->done_s, total_s);
    ws_run_step(self->run, self->request.task, self->done_s,
                ws_stream_pipe(self->stream) ? INFINITY : total_s, &(ws_error){0});
}

static void size_blocks(ws_pipeline *self, int64_t floats) {
    for (int i = 0; i < self->nchains; i++)
        self->chains[i].worker.block_floats = WS_MAX(floats, LEAST_FLOATS);
}

ws_pipeline *ws_pipeline_plan(const ws_stream *stream, const ws_request *request, const ws_run *run,
                              ws_error *err) {
    if (!request->forward && !ws_need_file(stream, err)) return NULL;
    const bool light = run && !stream->heavy && !request->on_device;
    const bool on_gpu = run && !light && !run->device->backend->host_memory;
    const bool alone = stream->serial || request->aside;
    const int count = light              ? run->threads
                      : on_gpu && !alone ? WS_MIN(WS_QUEUES_AHEAD, (run->threads + 1) / 2)
                                         : 1;
    /* With a GPU, the run's own thread needs a core to keep it busy. */
    const int helpers =
        light || !run ? 0 : WS_MIN(run->threads - (on_gpu && run->threads > 2), WS_MAX_READERS);
    ws_pipeline *self = calloc(1, sizeof *self + count * sizeof *self->chains);
    bool ok = self;
    if (self)
        *self = (ws_pipeline){stream, *request, run, light, .pool = ws_pool_open(helpers > 1 ? helpers : 0)};
    for (int i = 0; ok && i < count; i++) {
        chain *own = self->chains + self->nchains++;
        own->core = ws_cpu_here();
        own->worker =
            (ws_worker){run, light || !run ? &own->core.base : run->device, .pool = self->pool, .user = self};
        own->worker.queue = light || stream->serial ? WS_QUEUE_MAIN
                            : alone                 ? WS_QUEUE_ASIDE
                                                    : WS_QUEUE_AHEAD + i;
        ok = self->pool && (own->last = ws_chain_plan(stream, request, &own->worker));
    }
    if (!ok) {
        ws_pipeline_close(self);
        ws_fail_memory(err);
        return NULL;
    }
    const int64_t floats = (light    ? LIGHT_FLOATS
                            : on_gpu ? GPU_FLOATS
                                     : CPU_FLOATS) >>
                           ilogb(1 + stream->depth / (double)SHALLOW);
    size_blocks(self, light || !run || !run->memory
                          ? floats
                          : WS_MIN(floats, (int64_t)run->memory / BUDGET_PER_FLOAT));
    return self;
}

static void lay_out(ws_pipeline *self, ws_memory *memory) {
    for (int i = 0; i < self->nworkers; i++)
        self->out_of_memory |= !ws_chain_lay_out(self->chains[i].last, memory);
    self->host_bytes = memory->host.used;
}

int ws_pipeline_lay_out(ws_pipeline *self, int workers, ws_arena *device_memory) {
    ws_memory memory = {*device_memory, {0}};
    self->nworkers = WS_CLAMP(workers, 1, self->nchains);
    lay_out(self, &memory);
    if (device_memory->base) {
        memory = (ws_memory){*device_memory, {self->host_memory = malloc(self->host_bytes + 1), 0}};
        self->out_of_memory |= !self->host_memory;
        lay_out(self, &memory);
    }
    *device_memory = memory.device;
    return self->nworkers;
}

bool ws_pipeline_start(ws_pipeline *self, ws_error *err) {
    if (self->out_of_memory) return ws_fail_memory(err);
    for (int i = 0; i < self->nworkers; i++)
        if (!ws_chain_start(self->chains[i].last, err)) return false;
    return true;
}

static size_t lay_out_for_tasks(ws_pipeline *self, int workers, void *base) {
    ws_arena memory = {base, 0};
    ws_pipeline_lay_out(self, workers, &memory);
    for (chain *own = self->chains; own < self->chains + self->nworkers; own++) {
        ws_cursor *last = own->last;
        ws_block_lay_out(&last->block, &last->encoding, last->length, &memory);
        own->scratch = ws_arena_take(&memory, self->request.scratch_bytes);
        own->floats =
            ws_arena_take(&memory, WS_MAX(own->worker.block_floats, floats_per_time(last)) * sizeof(float));
    }
    return memory.used;
}

/* Short of memory, it first shortens the blocks a little, then drops workers, then shortens them all it can.
 */
static bool take_memory(ws_pipeline *self, ws_error *err) {
    const ws_worker *worker = &self->chains->worker;
    const size_t budget = !self->light        ? ws_device_budget(self->run)
                          : self->run->memory ? self->run->memory
                                              : SIZE_MAX;
    const int64_t short_floats = worker->block_floats / 4;
    int workers = self->nchains;
    while ((self->device_bytes = lay_out_for_tasks(self, workers, NULL)) > budget) {
        if (workers > 1 && worker->block_floats <= WS_MAX(short_floats, LEAST_FLOATS))
            workers--;
        else if (worker->block_floats > LEAST_FLOATS)
            size_blocks(self, worker->block_floats / 2);
        else if (self->light)
            break;
        else
            return ws_fail_budget(self->run, self->request.task, self->device_bytes, err);
    }
    self->device_memory = ws_device_alloc(worker->device, self->request.task, self->device_bytes, err);
    if (self->device_memory) lay_out_for_tasks(self, workers, self->device_memory);
    return self->device_memory;
}

ws_pipeline *ws_pipeline_open(const ws_stream *stream, const ws_request *request, const ws_run *run,
                              ws_error *err) {
    ws_pipeline *self = ws_pipeline_plan(stream, request, run, err);
    if (self && take_memory(self, err) && ws_pipeline_start(self, err)) {
        if (!request->aside) self->chains->worker.progress = report;
        return self;
    }
    ws_pipeline_close(self);
    return NULL;
}

void ws_pipeline_close(ws_pipeline *self) {
    if (!self) return;
    ws_device *device = self->chains->worker.device;
    for (int i = 0; i < self->nchains; i++)
        ws_chain_close(self->chains[i].last);
    if (self->device_memory) device->backend->release(device, self->device_memory);
    ws_pool_close(self->pool);
    free(self->host_memory);
    free(self);
}

ws_cursor *ws_pipeline_cursor(const ws_pipeline *self, int worker) {
    return self->chains[worker].last;
}

void ws_pipeline_shorten(ws_pipeline *self) {
    for (int i = 0; i < self->nchains; i++)
        ws_chain_shorten(self->chains[i].last);
}

size_t ws_pipeline_bytes(const ws_pipeline *self) {
    return self->device_bytes;
}

/* ---- Tasks ---- */

void *ws_task_scratch(const ws_cursor *cursor) {
    return ((const chain *)cursor->worker)->scratch;
}

float *ws_task_floats(const ws_cursor *cursor) {
    return ((const chain *)cursor->worker)->floats;
}

typedef struct {
    int64_t count;
    ws_task *task;
    void *user;
    _Atomic int64_t next;
    ws_team team;
} tasks;

static void take_tasks(tasks *all, ws_cursor *cursor) {
    ws_error own;
    for (int64_t index; !all->team.failed && (index = all->next++) < all->count;) {
        cursor->until = 0;
        ws_team_check(&all->team, all->task(all->user, cursor, index, &own), &own);
    }
}

bool ws_pipeline_run(ws_pipeline *self, int64_t count, ws_task *task, void *user, ws_error *err) {
    tasks all = {count, task, user, .team.err = err};
    const int workers = (int)WS_CLAMP(count, 1, self->nworkers);
    if (workers == 1) {
        take_tasks(&all,
                   self->chains->last); /* outside a parallel region, so that kernels can start their own */
    } else {
#pragma omp parallel num_threads(workers)
        take_tasks(&all, self->chains[omp_get_thread_num()].last);
    }
    for (int i = 0; i < workers; i++) {
        const ws_worker *worker = &self->chains[i].worker;
        ws_error own;
        ws_team_check(&all.team, worker->device->backend->wait(worker->device, worker->queue, &own), &own);
    }
    return !all.team.failed;
}

/* ---- Sinks on the host ---- */

typedef struct {
    const ws_cursor *cursor;
    const ws_sink *sink;
    float *floats; /* on the device */
    int64_t first, count, piece_length;
} delivery;

static bool deliver(void *user, int thread, int64_t piece, ws_error *err) {
    const delivery *job = user;
    const ws_worker *worker = job->cursor->worker;
    const ws_backend *backend = worker->device->backend;
    const ws_sink *sink = job->sink;
    const int64_t per_time = floats_per_time(job->cursor), at = piece * job->piece_length;
    const int64_t first = job->first + at, count = WS_MIN(job->piece_length, job->count - at);
    const size_t bytes = count * per_time * sizeof(float);
    float *spectra = job->floats + at * per_time;
    if (backend->host_memory) return sink->visit(sink->user, first, count, spectra, err);
    float *copy = sink->whole ? sink->whole + first * per_time : malloc(bytes);
    if (!copy) return ws_fail_memory(err);
    const bool ok = backend->receive(worker->device, thread, worker->queue, copy, spectra, bytes, err) &&
                    (sink->whole || sink->visit(sink->user, first, count, copy, err));
    if (!sink->whole) free(copy);
    return ok;
}

bool ws_cursor_visit(ws_cursor *cursor, ws_range range, const ws_sink *sink, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const int64_t per_time = floats_per_time(cursor), length = WS_MAX(worker->block_floats / per_time, 1);
    const int columns = cursor->encoding.format.nchan;
    const bool direct = sink->whole && worker->device->backend->host_memory;
    delivery job = {cursor, sink, ws_task_floats(cursor),
                    .piece_length = WS_MAX((int64_t)(WS_STAGING_BYTES / sizeof(float)) / per_time, 1)};
    cursor->until = WS_MAX(cursor->until, range.end);
    for (job.first = range.first; job.first < range.end; job.first += length) {
        job.count = WS_MIN(length, range.end - job.first);
        float *dst = direct ? sink->whole + job.first * per_time : job.floats;
        const ws_floats to = {dst, per_time, columns, 0, columns, cursor->absent};
        if (!ws_cursor_decode(cursor, job.first, job.count, to, err)) return false;
        const int64_t pieces = direct ? 0 : (job.count + job.piece_length - 1) / job.piece_length;
        for (int64_t piece = 0; sink->in_order && piece < pieces; piece++)
            if (!deliver(&job, 0, piece, err)) return false;
        if (!sink->in_order && !ws_pool_run(worker->pool, pieces, deliver, &job, err)) return false;
    }
    return true;
}

typedef struct {
    const ws_sink *sink;
    ws_range range;
    int64_t origin, step, length; /* of the tasks' stretches */
    int64_t each;                 /* stretches in a task */
} visit;

static bool visit_stretches(void *user, ws_cursor *cursor, int64_t index, ws_error *err) {
    const visit *job = user;
    for (int64_t i = index * job->each; i < (index + 1) * job->each; i++) {
        const int64_t first = job->origin + i * job->step;
        const ws_range part = {WS_MAX(first, job->range.first), WS_MIN(first + job->length, job->range.end)};
        if (!ws_cursor_visit(cursor, part, job->sink, err)) return false;
    }
    return true;
}

bool ws_pipeline_visit(ws_pipeline *self, ws_range range, const ws_sink *sink, ws_error *err) {
    const ws_cursor *last = self->chains->last;
    const ws_header *header = &self->stream->header;
    const int64_t grain = sink->in_order || self->nworkers == 1 ? range.end + last->lead : last->grain;
    visit job = {sink, range, (range.first + last->lead) / grain * grain - last->lead, grain, grain, 1};
    if (!ws_pipeline_run(self, (range.end - job.origin + grain - 1) / grain, visit_stretches, &job, err))
        return false;
    if (!self->request.aside) report(self, header->start_s + (double)range.end * header->tsamp_s);
    return true;
}

typedef struct {
    const ws_sink *sink;
    int64_t done;
    bool resumed;
} relay;

static bool pass_on(void *user, int64_t first, int64_t count, float *spectra, ws_error *err) {
    relay *job = user;
    if (!job->sink->visit(job->sink->user, first, count, spectra, err)) return false;
    job->done = first + count;
    return true;
}

/* It is planned again once its length is known, since a short stream may have shorter windows. */
static bool visit_pipe(const ws_stream *stream, const ws_request *request, const ws_run *run, relay *job,
                       ws_error *err) {
    ws_pipeline *self = ws_pipeline_open(stream, request, run, err);
    if (!self) return false;
    const ws_cursor *last = self->chains->last;
    const int64_t nsamp = stream->header.nsamp,
                  piece = last->worker->block_floats / floats_per_time(last) + 1;
    const bool held =
        ws_pipe_hold(ws_stream_pipe(stream), ws_chain_reach(last, piece + 2L * last->length), run, err);
    const bool ok =
        held && (job->done == nsamp || ws_pipeline_visit(self, (ws_range){job->done, nsamp},
                                                         &(ws_sink){pass_on, job, .in_order = true}, err));
    ws_pipeline_close(self);
    const bool again = held && !ok && !job->resumed && ws_stream_find_end(stream, run, err);
    job->resumed = true;
    if (ok) ws_pipe_finish(ws_stream_pipe(stream));
    return again ? visit_pipe(stream, request, run, job, err) : ok;
}

bool ws_stream_visit(const ws_stream *stream, const ws_request *request, const ws_run *run,
                     const ws_sink *sink, ws_error *err) {
    if (ws_stream_pipe(stream)) return visit_pipe(stream, request, run, &(relay){.sink = sink}, err);
    ws_pipeline *self = ws_pipeline_open(stream, request, run, err);
    const bool ok = self && ws_pipeline_visit(self, (ws_range){0, stream->header.nsamp}, sink, err);
    ws_pipeline_close(self);
    return ok;
}

bool ws_stream_sample(const ws_stream *stream, const ws_request *request, const ws_run *run, int count,
                      int64_t length, const ws_sink *sink, ws_error *err) {
    const int64_t nsamp = stream->header.nsamp, step = (nsamp + count - 1) / count;
    ws_sink in_order = *sink;
    in_order.in_order = true;
    visit job = {&in_order, {0, nsamp}, 0, step, WS_MIN(length, step), count};
    ws_pipeline *self = ws_pipeline_open(stream, request, run, err);
    if (self) self->chains->worker.progress = NULL;
    const bool ok = self && ws_pipeline_run(self, 1, visit_stretches, &job, err);
    ws_pipeline_close(self);
    return ok;
}
