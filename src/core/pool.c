#include "core/pool.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/run.h"

typedef struct call {
    ws_piece *work;
    void *user;
    int64_t count, begun, ended;
    bool failed;
    ws_error *err;
    pthread_cond_t done;
    struct call *later;
} call;

struct ws_pool {
    pthread_mutex_t lock; /* over everything, and the calls too */
    pthread_cond_t has_work;
    call *waiting; /* those with pieces that are not begun, oldest first */
    int calls;
    double busy_s;
    bool stop;
    int wanted, started, numbered;
    pthread_t threads[];
};

static void *serve(void *argument) {
    ws_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    for (const int thread = pool->numbered++; !pool->stop;) {
        call *job = pool->waiting;
        if (!job) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        const int64_t piece = job->begun++;
        if (job->begun == job->count) pool->waiting = job->later;
        const bool skip = job->failed, more = pool->waiting;
        pthread_mutex_unlock(&pool->lock);
        if (more) pthread_cond_signal(&pool->has_work); /* waking all at once would delay the caller */
        ws_error own;
        const bool ok = skip || job->work(job->user, thread, piece, &own);
        pthread_mutex_lock(&pool->lock);
        if (!ok && !job->failed) job->failed = true, *job->err = own;
        if (++job->ended == job->count) pthread_cond_signal(&job->done);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

ws_pool *ws_pool_open(int threads) {
    ws_pool *pool = malloc(sizeof *pool + threads * sizeof *pool->threads);
    if (pool) *pool = (ws_pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .wanted = threads};
    return pool;
}

void ws_pool_close(ws_pool *pool) {
    if (!pool) return;
    pthread_mutex_lock(&pool->lock);
    pool->stop = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool);
}

bool ws_pool_run(ws_pool *pool, int64_t count, ws_piece *work, void *user, ws_error *err) {
    call job = {work, user, count, .err = err, .done = PTHREAD_COND_INITIALIZER}, **last = &pool->waiting;
    pthread_mutex_lock(&pool->lock);
    if (pool->calls++ == 0) pool->busy_s -= ws_now_s();
    while (count > 1 && pool->started < pool->wanted && pool->started < count &&
           pthread_create(pool->threads + pool->started, NULL, serve, pool) == 0)
        pool->started++;
    if (count > 1 && pool->started) {
        while (*last)
            last = &(*last)->later;
        *last = &job;
        pthread_cond_signal(&pool->has_work);
        while (job.ended < count)
            pthread_cond_wait(&job.done, &pool->lock);
    } else {
        pthread_mutex_unlock(&pool->lock);
        for (int64_t piece = 0; piece < count && !job.failed; piece++)
            job.failed = !work(user, 0, piece, err);
        pthread_mutex_lock(&pool->lock);
    }
    if (--pool->calls == 0) pool->busy_s += ws_now_s();
    pthread_mutex_unlock(&pool->lock);
    return !job.failed;
}

double ws_pool_busy_s(ws_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    const double busy_s = pool->busy_s + (pool->calls ? ws_now_s() : 0);
    pthread_mutex_unlock(&pool->lock);
    return busy_s;
}
