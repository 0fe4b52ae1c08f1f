/* Sums of floats depend on their order, so each task takes a part that the stream alone fixes, in order. */
#include "sinks/summary.h"

#include <stdlib.h>

#include "core/cloned.h"
#include "pipeline/executor.h"

#define PART_SAMPLES 0x1p22 /* at least */
#define MOST_PARTS 64
#define MOST_MOMENTS (1 << 18)
#define LANES 16

/* Counted in the source's samples, so that a downsampled stream is still shared among threads. */
static int64_t part_length(const ws_stream *stream) {
    const ws_stream *root = ws_stream_root(stream);
    return (int64_t)ceil(PART_SAMPLES /
                         (root->header.nchan * (stream->header.tsamp_s / root->header.tsamp_s)));
}

static bool run_parts(const ws_stream *stream, const ws_run *run, const char *name, int64_t count,
                      ws_task *task, void *user, int64_t end, ws_error *err) {
    const ws_header *header = &stream->header;
    ws_pipeline *pipeline = ws_pipeline_open(stream, &(ws_request){name, .absent = NAN}, run, err);
    const bool ok = pipeline && ws_pipeline_run(pipeline, count, task, user, err);
    ws_pipeline_close(pipeline);
    return ok && ws_run_step(run, name, (double)end * header->tsamp_s,
                             (double)header->nsamp * header->tsamp_s, err);
}

/* Each channel's distances from its first value in the part, so that a large offset does not swamp its
 * variance. */
typedef struct {
    size_t nchan;
    int64_t length;                         /* of a part */
    double *origin, *count, *sum, *squares; /* [part][channel] */
} moments;

WS_CLONED static void add_spectrum(const float *restrict spectrum, size_t nchan, double *restrict origins,
                                   double *restrict counts, double *restrict sums, double *restrict squares) {
#pragma omp simd
    for (size_t c = 0; c < nchan; c++) {
        const double value = spectrum[c], before = origins[c];
        const bool present = fabs(value) <= DBL_MAX;
        const double x = present ? value : before, origin = counts[c] == 0 ? x : before;
        origins[c] = origin;
        counts[c] += present ? 1.0 : 0.0;
        sums[c] += x - origin;
        squares[c] += (x - origin) * (x - origin);
    }
}

static bool add_moments(void *user, int64_t first, int64_t count, float *spectrum, ws_error *err) {
    const moments *m = user;
    const size_t row = first / m->length * m->nchan;
    for (; count > 0; count--, spectrum += m->nchan)
        add_spectrum(spectrum, m->nchan, m->origin + row, m->count + row, m->sum + row, m->squares + row);
    return true;
}

static bool measure_part(void *user, ws_cursor *cursor, int64_t index, ws_error *err) {
    const int64_t length = ((const moments *)user)->length;
    const ws_range part = {index * length, WS_MIN((index + 1) * length, cursor->stream->header.nsamp)};
    return ws_cursor_visit(cursor, part, &(ws_sink){add_moments, user, .in_order = true}, err);
}

/* Chan, Golub and LeVeque's (1979) update. */
static void merge_parts(const moments *m, size_t cells, size_t c, const ws_bandpass *out) {
    double count = 0, mean = 0, squares = 0;
    for (size_t i = c; i < cells; i += m->nchan) {
        if (m->count[i] == 0) continue;
        const double share = m->count[i] / (count + m->count[i]),
                     shift = m->origin[i] + m->sum[i] / m->count[i] - mean;
        squares +=
            fmax(0, m->squares[i] - m->sum[i] * m->sum[i] / m->count[i]) + shift * shift * count * share;
        mean += shift * share;
        count += m->count[i];
    }
    out->count[c] = count, out->mean[c] = count > 0 ? mean : NAN,
    out->std[c] = count > 0 ? sqrt(squares / count) : NAN;
}

bool ws_stream_bandpass(const ws_stream *stream, const ws_run *run, const ws_bandpass *out, ws_error *err) {
    const int64_t nchan = stream->header.nchan, nsamp = stream->header.nsamp;
    const int64_t length =
        WS_MAX(part_length(stream), 1 + (nsamp - 1) / WS_CLAMP(MOST_MOMENTS / nchan, 1, MOST_PARTS));
    const int64_t nparts = 1 + (nsamp - 1) / length, cells = nparts * nchan;
    double *memory = calloc(4 * cells, sizeof *memory);
    if (!memory) return ws_fail_memory(err);
    moments m = {nchan, length, memory, memory + cells, memory + 2 * cells, memory + 3 * cells};
    const bool ok = run_parts(stream, run, "bandpass", nparts, measure_part, &m, nsamp, err);
    for (int64_t c = 0; c < nchan; c++)
        merge_parts(&m, cells, c, out);
    free(memory);
    return ok;
}

typedef struct {
    int nchan;
    int64_t first, end, factor, length;
    double *means;
} series;

typedef struct {
    const series *of;
    double sum;
    int64_t count, spectra;
} bin;

/* Separate lanes let the loop vectorise without changing its result. */
WS_CLONED static void add_band(bin *total, const float *spectrum, int nchan) {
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

static bool add_spectra(void *user, int64_t first, int64_t count, float *spectrum, ws_error *err) {
    bin *total = user;
    const series *out = total->of;
    for (int64_t time = first; time < first + count; time++, spectrum += out->nchan) {
        add_band(total, spectrum, out->nchan);
        if (++total->spectra < out->factor && time + 1 < out->end) continue;
        out->means[(time - out->first) / out->factor] =
            total->count ? total->sum / (double)total->count : NAN;
        *total = (bin){.of = out};
    }
    return true;
}

static bool average_part(void *user, ws_cursor *cursor, int64_t index, ws_error *err) {
    const series *out = user;
    const int64_t first = out->first + index * out->length;
    return ws_cursor_visit(cursor, (ws_range){first, WS_MIN(first + out->length, out->end)},
                           &(ws_sink){add_spectra, .user = &(bin){.of = out}, .in_order = true}, err);
}

/* Here the parts hold whole bins, and so may be of any length. */
bool ws_stream_band_means(const ws_stream *stream, const ws_run *run, const char *task, int64_t first,
                          int64_t count, int64_t factor, double *means, ws_error *err) {
    const int64_t wanted = stream->heavy ? 1 + count / WS_QUEUES_AHEAD : part_length(stream);
    series out = {
        stream->header.nchan, first, first + count, factor, (1 + (wanted - 1) / factor) * factor, means};
    return run_parts(stream, run, task, 1 + (count - 1) / out.length, average_part, &out, out.end, err);
}
