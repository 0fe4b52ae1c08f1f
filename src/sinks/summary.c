#include "sinks/summary.h"
#include "common/shared.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW_SAMPLES 0x1p22
#define SHORTEST_WINDOW 16
#define CACHED_SAMPLES (1 << 16)
#define LANES 16

/* Sums of floats depend on their order, so threads take windows that the stream alone fixes, go through each
 * in order, and take turns to merge them. */
typedef struct pass pass;
struct pass {
    const ws_stream *stream;
    const ws_run *run;
    const char *task;
    int64_t first, end, window;
    size_t state_bytes; /* a window's own, zeroed at its start */
    void (*take)(const pass *job, void *state, int64_t time, const float *spectrum);
    void (*merge)(const pass *job, void *state); /* optional */
    const void *user;

    _Atomic int64_t next; /* the first sample that no thread has taken */
    int64_t merged;       /* the first that is not merged */
    atomic_bool failed;
    pthread_mutex_t lock;
    pthread_cond_t turn;
};

typedef struct {
    ws_cursor *cursor;
    float *block;
    int64_t block_length;
    void *state;
} reader;

/* Counted in the source's samples, so that a downsampled stream is still shared among threads. */
static int64_t window_length(const ws_stream *stream) {
    const ws_stream *root = ws_stream_root(stream);
    double cost = root->header.nchan * (stream->header.tsamp_s / root->header.tsamp_s);
    return (int64_t)fmax(SHORTEST_WINDOW, WINDOW_SAMPLES / fmax(1, cost));
}

static bool open_reader(reader *own, const pass *job, ws_error *err) {
    int nchan = job->stream->header.nchan;
    own->block_length = ws_stream_block_length(job->stream, job->run);
    if (!ws_stream_is_serial(job->stream))
        own->block_length = WS_MIN(own->block_length, 1 + (CACHED_SAMPLES - 1) / nchan);
    own->block_length = WS_MIN(own->block_length, job->window);
    own->block = malloc((size_t)(own->block_length * nchan) * sizeof(float));
    own->state = malloc(job->state_bytes);
    if (!own->block || !own->state) return ws_fail_memory(err);
    own->cursor = ws_cursor_open(job->stream, job->run, NAN, err);
    return own->cursor != NULL;
}

static bool report(const pass *job, int64_t time, ws_error *err) {
    const ws_header *header = &job->stream->header;
    return ws_run_step(job->run, job->task, (double)time * header->tsamp_s,
                       (double)header->nsamp * header->tsamp_s, err);
}

static bool read_window(pass *job, const reader *own, int64_t first, bool reports, ws_error *err) {
    int64_t end = WS_MIN(first + job->window, job->end);
    memset(own->state, 0, job->state_bytes);
    for (; first < end && !job->failed; first += own->block_length) {
        int64_t count = WS_MIN(own->block_length, end - first);
        if (ws_run_interrupted(job->run)) return ws_fail(err, "interrupted");
        if (reports && !report(job, first, err)) return false;
        if (!ws_cursor_read(own->cursor, first, count, own->block, err)) return false;
        for (int64_t t = 0; t < count; t++)
            job->take(job, own->state, first + t, own->block + t * job->stream->header.nchan);
    }
    return true;
}

static void merge_in_turn(pass *job, int64_t first, void *state) {
    pthread_mutex_lock(&job->lock);
    while (job->merged != first && !job->failed)
        pthread_cond_wait(&job->turn, &job->lock);
    job->merge(job, state);
    job->merged += job->window;
    pthread_cond_broadcast(&job->turn);
    pthread_mutex_unlock(&job->lock);
}

/* Of several threads that fail, the first sets `err`. */
static void stop(pass *job, const ws_error *why, ws_error *err) {
    pthread_mutex_lock(&job->lock);
    if (!job->failed) *err = *why;
    job->failed = true;
    pthread_cond_broadcast(&job->turn);
    pthread_mutex_unlock(&job->lock);
}

static void work(pass *job, bool reports, ws_error *err) {
    ws_error why;
    reader own = {0};
    bool ok = open_reader(&own, job, &why);
    for (int64_t first;
         ok && !job->failed && (first = atomic_fetch_add(&job->next, job->window)) < job->end;) {
        ok = read_window(job, &own, first, reports, &why);
        if (ok && job->merge) merge_in_turn(job, first, own.state);
    }
    if (!ok) stop(job, &why, err);
    ws_cursor_close(own.cursor);
    free(own.block);
    free(own.state);
}

static bool run_pass(pass *job, ws_error *err) {
    job->next = job->merged = job->first;
    job->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    job->turn = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    int threads = (int)WS_MIN(job->run->threads, 1 + (job->end - job->first - 1) / job->window);
    if (threads <= 1 || ws_stream_is_serial(job->stream)) {
        work(job, true, err); /* outside a parallel region, so that the stages can start their own */
    } else {
#pragma omp parallel num_threads(threads)
        work(job, omp_get_thread_num() == 0, err);
    }
    return !job->failed && report(job, job->end, err);
}

/* Each channel's distances from its first value in the window, so that a large offset does not swamp its
 * variance. */
typedef struct {
    double *sum, *squares;
    float *origin;
    int32_t *count;
} moments;

#define MOMENT_BYTES (2 * sizeof(double) + sizeof(float) + sizeof(int32_t))

static moments moments_in(void *state, size_t nchan) {
    double *sum = state;
    float *origin = (float *)(sum + 2 * nchan);
    return (moments){sum, sum + nchan, origin, (int32_t *)(origin + nchan)};
}

static void take_moments(const pass *job, void *state, int64_t time, const float *spectrum) {
    size_t nchan = (size_t)job->stream->header.nchan;
    moments m = moments_in(state, nchan);
#pragma omp simd
    for (size_t c = 0; c < nchan; c++) {
        float x = spectrum[c], origin = m.origin[c];
        int32_t present = ws_finite(x), count = m.count[c];
        origin = count < present ? x : origin;
        double distance = (double)(present ? x : origin) - origin;
        m.origin[c] = origin;
        m.count[c] = count + present;
        m.sum[c] += distance;
        m.squares[c] += distance * distance;
    }
}

/* Chan, Golub and LeVeque's update. Until the end, `std` holds the sum of squared deviations. */
static void merge_moments(const pass *job, void *state) {
    const ws_bandpass *out = job->user;
    size_t nchan = (size_t)job->stream->header.nchan;
    moments m = moments_in(state, nchan);
    for (size_t c = 0; c < nchan; c++) {
        if (m.count[c] == 0) continue;
        double count = m.count[c], share = count / (out->count[c] + count);
        double shift = m.origin[c] + m.sum[c] / count - out->mean[c];
        out->std[c] +=
            fmax(0, m.squares[c] - m.sum[c] * m.sum[c] / count) + shift * shift * out->count[c] * share;
        out->mean[c] += shift * share;
        out->count[c] += count;
    }
}

bool ws_stream_bandpass(const ws_stream *stream, const ws_run *run, const ws_bandpass *out, ws_error *err) {
    int nchan = stream->header.nchan;
    for (int c = 0; c < nchan; c++)
        out->count[c] = out->mean[c] = out->std[c] = 0;
    pass job = {.stream = stream,
                .run = run,
                .task = "bandpass",
                .end = stream->header.nsamp,
                .window = window_length(stream),
                .state_bytes = (size_t)nchan * MOMENT_BYTES,
                .take = take_moments,
                .merge = merge_moments,
                .user = out};
    if (!run_pass(&job, err)) return false;
    for (int c = 0; c < nchan; c++) {
        out->std[c] = out->count[c] > 0 ? sqrt(out->std[c] / out->count[c]) : NAN;
        if (out->count[c] == 0) out->mean[c] = NAN;
    }
    return true;
}

typedef struct {
    int64_t factor;
    double *means;
} series;

typedef struct {
    double sum;
    int64_t count, spectra;
} bin;

/* Separate lanes let the loop vectorise without changing its result. */
static void add_band(bin *total, const float *spectrum, int nchan) {
    int whole = nchan - nchan % LANES;
    if (whole) {
        double sums[LANES] = {0};
        int counts[LANES] = {0};
        for (int c = 0; c < whole; c += LANES) {
#pragma omp simd
            for (int lane = 0; lane < LANES; lane++) {
                float x = spectrum[c + lane];
                sums[lane] += ws_finite(x) ? x : 0.0f;
                counts[lane] += ws_finite(x);
            }
        }
        for (int lane = 0; lane < LANES; lane++) {
            total->sum += sums[lane];
            total->count += counts[lane];
        }
    }
    for (int c = whole; c < nchan; c++) {
        total->sum += ws_finite(spectrum[c]) ? spectrum[c] : 0.0f;
        total->count += ws_finite(spectrum[c]);
    }
}

static void take_band(const pass *job, void *state, int64_t time, const float *spectrum) {
    const series *out = job->user;
    bin *total = state;
    add_band(total, spectrum, job->stream->header.nchan);
    if (++total->spectra < out->factor && time + 1 < job->end) return;
    out->means[(time - job->first) / out->factor] = total->count ? total->sum / (double)total->count : NAN;
    *total = (bin){0};
}

bool ws_stream_band_means(const ws_stream *stream, const ws_run *run, const char *task, int64_t first,
                          int64_t count, int64_t factor, double *means, ws_error *err) {
    series out = {factor, means};
    int64_t bins_in_window = 1 + (window_length(stream) - 1) / factor;
    pass job = {.stream = stream,
                .run = run,
                .task = task,
                .first = first,
                .end = first + count,
                .window = bins_in_window * factor,
                .state_bytes = sizeof(bin),
                .take = take_band,
                .user = &out};
    return run_pass(&job, err);
}
