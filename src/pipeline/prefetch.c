#include "pipeline/prefetch.h"

#include <pthread.h>
#include <stdlib.h>

struct ws_prefetch {
    ws_pipeline *pipeline;
    ws_cursor *last;
    int size, nworkers, nthreads; /* with no threads, a window is made when it is taken */
    bool in_turn;                 /* there are to be none: the sink keeps pace with its source */
    pthread_t threads[WS_QUEUES_AHEAD];
    ws_block blocks[WS_MAX_PREFETCH]; /* window k is at k mod size */
    ws_prefetch_costs costs;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    int64_t made[WS_MAX_PREFETCH]; /* the window that each block holds, plus 1 */
    int64_t released, next;
    int64_t end; /* brought forward to a window that fails */
    int numbered, busy;
    bool stop;
    ws_error failure;
};

ws_prefetch *ws_prefetch_plan(const ws_stream *normalised, const ws_request *request, const ws_run *run,
                              ws_error *err) {
    ws_request own = *request;
    own.on_device = true, own.absent = NAN;
    ws_pipeline *pipeline = ws_pipeline_plan(normalised, &own, run, err);
    ws_prefetch *self = pipeline ? malloc(sizeof *self) : NULL;
    if (self) {
        *self =
            (ws_prefetch){pipeline, ws_pipeline_cursor(pipeline, 0), .in_turn = request->longest_window_s > 0,
                          .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    } else if (pipeline) {
        ws_pipeline_close(pipeline);
        ws_fail_memory(err);
    }
    return self;
}

const ws_encoding *ws_prefetch_encoding(const ws_prefetch *self) {
    return &self->last->encoding;
}

ws_range ws_prefetch_visible(const ws_prefetch *self) {
    return (ws_range){self->last->lead, self->last->lead + self->last->stream->header.nsamp};
}

ws_pool *ws_prefetch_pool(const ws_prefetch *self) {
    return self->last->worker->pool;
}

void ws_prefetch_lay_out(ws_prefetch *self, int size, ws_arena *device_memory) {
    self->size = size;
    self->nworkers = ws_pipeline_lay_out(self->pipeline, self->in_turn ? 1 : size - 1, device_memory);
    for (int i = 0; i < size; i++)
        ws_block_lay_out(self->blocks + i, &self->last->encoding, self->last->length, device_memory);
}

static bool make(ws_prefetch *self, ws_cursor *cursor, int64_t k, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const int64_t first = WS_MAX(k * cursor->encoding.windows.length - cursor->lead, 0);
    return ws_cursor_read(cursor, first, 1, self->blocks + k % self->size, err) &&
           worker->device->backend->wait(worker->device, worker->queue, err);
}

static bool has_work(const ws_prefetch *self) {
    return self->next < WS_MIN(self->end, self->released + self->size);
}

static void *work(void *argument) {
    ws_prefetch *self = argument;
    pthread_mutex_lock(&self->lock);
    for (ws_cursor *cursor = ws_pipeline_cursor(self->pipeline, self->numbered++); !self->stop;) {
        if (!has_work(self)) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        const int64_t k = self->next++;
        self->busy++;
        pthread_mutex_unlock(&self->lock);
        ws_error err;
        const bool ok = make(self, cursor, k, &err);
        pthread_mutex_lock(&self->lock);
        self->busy--;
        if (ok) self->made[k % self->size] = k + 1;
        if (!ok && k < self->end) self->end = k, self->failure = err;
        pthread_cond_broadcast(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

bool ws_prefetch_start(ws_prefetch *self, int64_t first, int64_t end, ws_error *err) {
    const ws_worker *worker = self->last->worker;
    self->released = self->next = first, self->end = end;
    if (!ws_pipeline_start(self->pipeline, err)) return false;
    const bool one_core = worker->device->backend->host_memory && worker->run->threads == 1;
    while (self->size > 1 && !self->last->stream->serial && !one_core && !self->in_turn &&
           self->nthreads < self->nworkers &&
           pthread_create(self->threads + self->nthreads, NULL, work, self) == 0)
        self->nthreads++;
    return true;
}

static bool await(ws_prefetch *self, int64_t k, ws_error *err) {
    pthread_mutex_lock(&self->lock);
    while (k < self->end && self->made[k % self->size] != k + 1)
        pthread_cond_wait(&self->changed, &self->lock);
    const bool ok = k < self->end;
    if (!ok) *err = self->failure;
    pthread_mutex_unlock(&self->lock);
    return ok;
}

ws_weights *ws_prefetch_take(ws_prefetch *self, int64_t k, ws_plane *window, ws_error *err) {
    const double started_s = ws_now_s();
    if (!(self->nthreads ? await(self, k, err) : make(self, self->last, k, err))) return NULL;
    ws_block *block = self->blocks + k % self->size;
    ws_weights *weights = block->weights;
    self->costs.waiting_s += ws_now_s() - started_s;
    self->costs.bytes += (double)block->count * (double)ws_spectrum_bytes(&self->last->encoding.format);
    block->weights = NULL;
    for (int p = 0; p < self->last->encoding.nproducts; p++)
        window[p] = block->planes[p];
    return weights;
}

int64_t ws_prefetch_reach(ws_prefetch *self, int64_t count) {
    ws_pipeline_lay_out(self->pipeline, 1, &(ws_arena){0});
    return ws_chain_reach(self->last, count);
}

bool ws_prefetch_find_end(ws_prefetch *self, ws_error *err) {
    const ws_run *run = self->last->worker->run;
    ws_pipe *pipe = ws_stream_pipe(self->last->stream);
    if (!pipe || ws_pipe_length(pipe, run) < 0) return false; /* or a worker might wait for ever */
    ws_prefetch_pause(self);
    if (!ws_stream_find_end(self->last->stream, run, err)) return false;
    ws_pipeline_shorten(self->pipeline);
    return true;
}

void ws_prefetch_resume(ws_prefetch *self, int64_t first, int64_t end) {
    pthread_mutex_lock(&self->lock);
    self->next = first, self->end = end, self->failure.message[0] = '\0';
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

void ws_prefetch_release(ws_prefetch *self, int64_t k) {
    pthread_mutex_lock(&self->lock);
    self->released = k;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

ws_prefetch_costs ws_prefetch_pause(ws_prefetch *self) {
    pthread_mutex_lock(&self->lock);
    while (self->nthreads && (self->busy || has_work(self)))
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    ws_prefetch_costs costs = self->costs;
    costs.reading_s = ws_pool_busy_s(self->last->worker->pool);
    for (int i = 0; i < self->nworkers; i++) {
        const ws_rfi_costs *own = &ws_pipeline_cursor(self->pipeline, i)->worker->costs;
        costs.rfi.device_s[0] += own->device_s[0], costs.rfi.deciding_s += own->deciding_s;
    }
    return costs;
}

void ws_prefetch_close(ws_prefetch *self) {
    if (!self) return;
    pthread_mutex_lock(&self->lock);
    self->stop = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    for (int i = 0; i < self->nthreads; i++)
        pthread_join(self->threads[i], NULL);
    /* A failure that a worker met on the device would otherwise be blamed on its next work too. */
    const ws_worker *worker = self->last->worker;
    if (self->failure.message[0])
        worker->device->backend->wait(worker->device, worker->queue, &(ws_error){0});
    for (int i = 0; i < self->size; i++)
        ws_weights_free(self->blocks[i].weights);
    ws_pipeline_close(self->pipeline);
    free(self);
}
