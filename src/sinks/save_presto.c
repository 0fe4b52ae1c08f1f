#include "sinks/save_presto.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "core/list.h"
#include "core/outfile.h"
#include "core/place.h"
#include "formats/presto.h"
#include "sinks/save_levels.h"

typedef struct {
    const ws_stream *stream;
    const ws_run *run;
    const char *path;
    ws_outfile *dat, *inf;
    pthread_mutex_t lock; /* for the gaps */
    WS_LIST(ws_gap) gaps;
} saving;

static bool note_gap(saving *job, ws_gap gap, ws_error *err) {
    pthread_mutex_lock(&job->lock);
    bool ok = WS_APPEND(&job->gaps, gap);
    pthread_mutex_unlock(&job->lock);
    return ok || ws_fail_memory(err);
}

static bool write_block(void *user, int64_t first, int64_t count, float *block, ws_error *err) {
    saving *job = user;
    for (int64_t t = 0, end; t < count; t = end + 1) {
        for (end = t; end < count && isnan(block[end]);)
            end++;
        if (end > t && !note_gap(job, (ws_gap){first + t, end - t}, err)) return false;
    }
    return ws_outfile_write_at(job->dat, first * (int64_t)sizeof *block, block, count * sizeof *block, err);
}

static int by_start(const void *a, const void *b) {
    return WS_ORDER(((const ws_gap *)a)->first, ((const ws_gap *)b)->first);
}

static void join_gaps(saving *job) {
    ws_gap *gaps = job->gaps.items;
    qsort(gaps, job->gaps.count, sizeof *gaps, by_start);
    size_t last = 0;
    for (size_t i = 1; i < job->gaps.count; i++)
        if (gaps[last].first + gaps[last].count == gaps[i].first)
            gaps[last].count += gaps[i].count;
        else
            gaps[++last] = gaps[i];
    job->gaps.count = last + 1;
}

/* PRESTO transforms padding along with the data, so it must be their mean, and not 0. */
static bool pad_gaps(saving *job, ws_error *err) {
    enum { PIECE = 4096 };
    float padding[PIECE], gain;
    if (!job->gaps.count) return true;
    if (!ws_choose_levels(job->stream, 1, job->run, 8, padding, &gain, err)) return false;
    for (int t = 1; t < PIECE; t++)
        padding[t] = padding[0];
    join_gaps(job);
    for (const ws_gap *gap = job->gaps.items; gap < WS_END(&job->gaps); gap++)
        for (int64_t t = gap->first, end = t + gap->count; t < end; t += PIECE)
            if (!ws_outfile_write_at(job->dat, t * (int64_t)sizeof(float), padding,
                                     (end - t < PIECE ? end - t : PIECE) * sizeof(float), err))
                return false;
    if (job->gaps.count <= WS_PRESTO_MOST_BREAKS) return true;
    ws_run_warn(job->run, "%s: its %zu gaps are padded, but too many for PRESTO to list", job->path,
                job->gaps.count);
    job->gaps.count = 0;
    return true;
}

static bool write_inf(const saving *job, ws_error *err) {
    char *text = NULL;
    size_t bytes;
    FILE *memory = open_memstream(&text, &bytes);
    if (!memory) return ws_fail_memory(err);
    ws_presto_write_inf(memory, job->path, &job->stream->header, job->gaps.items, job->gaps.count);
    bool ok = fclose(memory) == 0 ? ws_outfile_write(job->inf, text, bytes, err) : ws_fail_memory(err);
    free(text);
    return ok;
}

/* Both are on disk before either is named, so that only a failed rename can part them. */
static bool commit(const saving *job, ws_error *err) {
    if (!ws_outfile_flush(job->inf, err) || !ws_outfile_commit(job->dat, err)) return false;
    if (ws_outfile_commit(job->inf, err)) return true;
    ws_place place;
    if (ws_place_find(job->path, WS_TO_WRITE, &place, &(ws_error){0})) unlink(place.actual);
    return false;
}

bool ws_save_presto(const ws_stream *stream, const char *path, int nbits, const ws_run *run, ws_error *err) {
    if (stream->header.all_stokes)
        return ws_fail(err, "%s: a .dat cannot hold Stokes IQUV; save it as .fil, or take :stokes \"I\"",
                       path);
    if (stream->header.nchan != 1)
        return ws_fail(
            err, "%s: a .dat holds one series but the stream has %d columns; dedisperse it at one DM first",
            path, stream->header.nchan);
    if (nbits && nbits != 32)
        return ws_fail(err, "%s: .dat files are saved as 32-bit floats; leave out nbits", path);
    char inf_path[PATH_MAX];
    ws_presto_sibling(path, inf_path);
    saving job = {.stream = stream, .run = run, .path = path, .lock = PTHREAD_MUTEX_INITIALIZER};
    job.dat = ws_outfile_open(path, err);
    job.inf = job.dat ? ws_outfile_open(inf_path, err) : NULL;
    bool ok = job.inf &&
              ws_stream_visit(stream, &(ws_request){"save", .absent = NAN}, run,
                              &(ws_sink){write_block, .user = &job}, err) &&
              pad_gaps(&job, err) && write_inf(&job, err) && commit(&job, err);
    ws_outfile_close(job.dat);
    ws_outfile_close(job.inf);
    free(job.gaps.items);
    return ok;
}
