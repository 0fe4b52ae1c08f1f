#include "core/conveyor.h"

#include <omp.h>

#include "core/run.h"

#define ITEM(conveyor, item) ((conveyor)->items + (item) % WS_CONVEYOR_DEPTH)

static bool can_make(const ws_conveyor *self) {
    return self->to_make < self->end && self->to_make < self->released + self->depth;
}

static int free_bench(const ws_conveyor *self) {
    return __builtin_ctz(~self->busy_benches);
}

static bool can_finish(const ws_conveyor *self) {
    const int64_t item = self->to_finish;
    return free_bench(self) < self->benches && item < self->to_make && item < self->end &&
           ITEM(self, item)->made == ITEM(self, item)->pieces;
}

static bool has_work(const ws_conveyor *self) {
    return can_finish(self) || can_make(self);
}

static bool is_idle(const ws_conveyor *self) {
    return !self->making && !self->busy_benches && !has_work(self);
}

/* Each thread wakes the next, for waking them all would delay the owner. */
static void leave_lock(ws_conveyor *self) {
    const bool more = has_work(self);
    pthread_mutex_unlock(&self->lock);
    if (more) pthread_cond_signal(&self->has_work);
}

static void note_outcome(ws_conveyor *self, int64_t item, bool ok, const ws_error *err) {
    if (!ok && item < self->end) self->end = item, self->failed = true, self->failure = *err;
    if (!ok || ITEM(self, item)->done || is_idle(self)) pthread_cond_signal(&self->has_news);
}

static void make_next(ws_conveyor *self) {
    const int64_t item = self->to_make;
    const int piece = self->next_piece++;
    if (piece == 0) {
        ITEM(self, item)->pieces = self->count_pieces(self->user, item);
        ITEM(self, item)->made = 0;
        ITEM(self, item)->done = false;
    }
    if (self->next_piece == ITEM(self, item)->pieces) self->to_make++, self->next_piece = 0;
    if (self->making++ == 0) self->making_since_s = ws_now_s();
    leave_lock(self);
    ws_error err;
    const bool ok = self->make_piece(self->user, omp_get_thread_num(), item, piece, &err);
    pthread_mutex_lock(&self->lock);
    if (--self->making == 0) self->making_s += ws_now_s() - self->making_since_s;
    ITEM(self, item)->done = ++ITEM(self, item)->made == ITEM(self, item)->pieces && !self->benches;
    note_outcome(self, item, ok, &err);
}

static void finish_next(ws_conveyor *self) {
    const int64_t item = self->to_finish++;
    const int bench = free_bench(self);
    self->busy_benches |= 1u << bench;
    leave_lock(self);
    ws_error err;
    const bool ok = self->finish(self->user, bench, item, &err);
    pthread_mutex_lock(&self->lock);
    self->busy_benches &= ~(1u << bench);
    ITEM(self, item)->done = true;
    note_outcome(self, item, ok, &err);
}

/* As an OpenMP team, so that parallel loops within a piece stay on its thread. */
static void *work(void *argument) {
    ws_conveyor *self = argument;
#pragma omp parallel num_threads(self->threads)
    {
        pthread_mutex_lock(&self->lock);
        while (!self->stop) {
            if (can_finish(self))
                finish_next(self);
            else if (can_make(self))
                make_next(self);
            else
                pthread_cond_wait(&self->has_work, &self->lock);
        }
        pthread_mutex_unlock(&self->lock);
    }
    return NULL;
}

void ws_conveyor_start(ws_conveyor *self, int64_t first, int64_t end) {
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->has_work = self->has_news = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    self->released = self->to_finish = self->to_make = first;
    self->end = end;
    self->running = pthread_create(&self->leader, NULL, work, self) == 0;
}

bool ws_conveyor_await(ws_conveyor *self, int64_t item, ws_error *err) {
    pthread_mutex_lock(&self->lock);
    while (item < self->end && !(item < self->to_make && ITEM(self, item)->done))
        pthread_cond_wait(&self->has_news, &self->lock);
    const bool ok = item < self->end;
    if (!ok) *err = self->failure;
    pthread_mutex_unlock(&self->lock);
    return ok;
}

void ws_conveyor_release(ws_conveyor *self, int64_t item) {
    pthread_mutex_lock(&self->lock);
    self->released = item;
    leave_lock(self);
}

void ws_conveyor_await_idle(ws_conveyor *self) {
    pthread_mutex_lock(&self->lock);
    while (!is_idle(self))
        pthread_cond_wait(&self->has_news, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

void ws_conveyor_stop(ws_conveyor *self) {
    pthread_mutex_lock(&self->lock);
    self->stop = true;
    pthread_cond_broadcast(&self->has_work);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->leader, NULL);
    self->running = false;
}
