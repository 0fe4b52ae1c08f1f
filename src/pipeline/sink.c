#include "pipeline/sink.h"
#include "core/team.h"

#include <math.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct {
    const ws_stream *stream;
    const ws_run *run;
    const char *task;
    float absent;
    float *whole; /* where every spectrum goes; if NULL, blocks go to `visit` */
    ws_block_visitor *visit;
    void *user;
    int64_t length; /* of a block */
    _Atomic int64_t next, done;
    ws_team team;
} pull;

/* After heavy downsampling one block of output could be the whole file, with no threads and no progress. */
static int64_t choose_length(const ws_stream *stream, const ws_run *run) {
    const ws_stream *root = ws_stream_root(stream);
    double cost = (double)ws_floats_per_time(&root->header) * (stream->header.tsamp_s / root->header.tsamp_s);
    double most_samples_read = ws_stream_is_serial(stream) ? 0x1p28 : 0x1p22;
    return (int64_t)fmin((double)ws_stream_block_length(stream, run), ceil(most_samples_read / cost));
}

static bool report(const pull *job, int64_t done, ws_error *err) {
    const ws_header *header = &job->stream->header;
    return ws_run_step(job->run, job->task, (double)done * header->tsamp_s,
                       (double)header->nsamp * header->tsamp_s, err);
}

static bool pull_blocks(pull *job, ws_cursor *cursor, float *block, ws_error *err) {
    const ws_header *header = &job->stream->header;
    for (int64_t first;
         !job->team.failed && (first = atomic_fetch_add(&job->next, job->length)) < header->nsamp;) {
        int64_t count = header->nsamp - first < job->length ? header->nsamp - first : job->length;
        if (omp_get_thread_num() == 0 && !report(job, job->done, err)) return false;
        if (!ws_cursor_read(cursor, first, count,
                            job->whole ? job->whole + first * ws_floats_per_time(header) : block, err))
            return false;
        if (job->visit && !job->visit(job->user, first, count, block, err)) return false;
        job->done += count;
    }
    return true;
}

static void work(pull *job) {
    ws_error own;
    ws_cursor *cursor = ws_cursor_open(job->stream, job->run, job->absent, &own);
    float *block =
        job->whole ? NULL : malloc(job->length * ws_floats_per_time(&job->stream->header) * sizeof *block);
    bool ok = cursor && (job->whole || block ? pull_blocks(job, cursor, block, &own) : ws_fail_memory(&own));
    ws_team_check(&job->team, ok, &own);
    free(block);
    ws_cursor_close(cursor);
}

static bool pull_all(pull *job, ws_error *err) {
    int64_t nsamp = job->stream->header.nsamp;
    job->team.err = err;
    job->length = choose_length(job->stream, job->run);
    int64_t nblocks = (nsamp + job->length - 1) / job->length;
    int threads = nblocks < job->run->threads ? (int)nblocks : job->run->threads;
    if (threads <= 1 || ws_stream_is_serial(job->stream)) {
        work(job); /* outside a parallel region, so that the stages can start their own */
    } else {
#pragma omp parallel num_threads(threads)
        work(job);
    }
    return !job->team.failed && report(job, nsamp, err);
}

bool ws_stream_visit(const ws_stream *stream, const ws_run *run, const char *task, float absent,
                     ws_block_visitor *visit, void *user, ws_error *err) {
    pull job = {.stream = stream, .run = run, .task = task, .absent = absent, .visit = visit, .user = user};
    return pull_all(&job, err);
}

bool ws_stream_read_all(const ws_stream *stream, const ws_run *run, float *dst, ws_error *err) {
    return pull_all(&(pull){.stream = stream, .run = run, .task = "read", .whole = dst}, err);
}
