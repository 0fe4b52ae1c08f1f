/* Reductions of arrays. Each kind of fold has a loop of its own for each type, so that it vectorises. */
#include <string.h>

#include "common/array_ops.h"
#include "cpu/kernels.h"
#include "cpu/vector.h"

#define COLUMNS 2048 /* whose totals stay in the first-level cache */
#define ROWS 4       /* that join a total between its load and its store */
#define BLOCK 1024   /* elements that are read again to find an extreme's position */

/* What the compiler must know of a job. */
typedef struct {
    ws_type type;
    ws_fold_kind kind;
    ws_fold_term term;
    bool skip_nan;
} variant;

typedef struct {
    _Alignas(64) double total[COLUMNS], reference[COLUMNS], position[COLUMNS];
} columns;

WS_SHARED void add_rows(variant as, const void *restrict in, int64_t at, int64_t width, int rows, int count,
                        double skipped, double parts, columns *restrict c) {
    const float *floats = in;
    const bool narrow = as.type == WS_FLOAT32 && as.kind != WS_FOLD_SUM && as.term == WS_TERM_VALUE;
    for (int i = 0; narrow && i < count; i++) { /* the extreme of floats is found before it is widened */
        float best = floats[at + i];
        WS_UNROLL
        for (int row = 1; row < rows; row++) {
            const float x = floats[at + row * width + i];
            best = (as.kind == WS_FOLD_MIN ? x < best : x > best) | isnan(as.skip_nan ? best : x) ? x : best;
        }
        c->total[i] = ws_fold_step(as.kind, as.skip_nan, c->total[i], best, best);
    }
    for (int i = 0; !narrow && i < count; i++) {
        double total = c->total[i];
        WS_UNROLL
        for (int row = 0; row < rows; row++) {
            const double x = ws_load(in, as.type, at + row * width + i);
            const double term =
                ws_term(as.term, x, c->reference[i], c->position[i] + (skipped + row * parts));
            total = ws_fold_step(as.kind, as.skip_nan, total, x, term);
        }
        c->total[i] = total;
    }
}

/* out[outer] is `width` elements, and in[outer] is rows of that width, the last perhaps short. */
WS_SHARED void fold_columns(variant as, const ws_fold_job *job, int64_t outer, int64_t column, int count,
                            columns *restrict c) {
    const int64_t width = job->parts * job->inner, end = (outer + 1) * job->length * job->inner;
    const double parts = (double)job->parts;
    for (int i = 0; i < count; i++)
        c->total[i] = ws_fold_start(as.kind, as.skip_nan);
    if (as.term == WS_TERM_SQUARED_DEVIATION || as.term == WS_TERM_POSITION) {
        const double *references = job->reference + outer * job->inner;
        for (int i = 0; job->inner == 1 && i < count; i++)
            c->reference[i] = references[0], c->position[i] = (double)column + (i + 1);
        int64_t part = column / job->inner, inner = column % job->inner;
        for (int i = 0; job->inner > 1 && i < count; i++) {
            c->reference[i] = references[inner], c->position[i] = (double)(part + 1);
            if (++inner == job->inner) inner = 0, part++;
        }
    }
    int64_t at = outer * job->length * job->inner + column;
    double skipped = 0;
    for (; at + (ROWS - 1) * width + count <= end; at += ROWS * width, skipped += ROWS * parts)
        add_rows(as, job->in, at, width, ROWS, count, skipped, parts, c);
    for (; at < end; at += width, skipped += parts)
        add_rows(as, job->in, at, width, 1, (int)WS_MIN(count, end - at), skipped, parts, c);
    for (int i = 0; i < count; i++)
        job->out[outer * width + column + i] = c->total[i];
}

/* Outputs [first, end). */
WS_SHARED void fold_as(variant as, const ws_fold_job *given, int64_t first, int64_t end, columns *c) {
    ws_fold_job job = *given;
    job.type = as.type, job.kind = as.kind, job.term = as.term, job.skip_nan = as.skip_nan;
    const int64_t width = job.parts * job.inner;
    for (; width == 1 && first < end; first++) {
        job.parts = job.inner = 1; /* which spares the divisions */
        job.out[first] = ws_fold_one(&job, first);
    }
    for (int count; first < end; first += count) {
        count = (int)WS_MIN(end - first, width - first % width);
        fold_columns(as, &job, first / width, first % width, count, c);
    }
}

static void fold_piece(const ws_fold_job *job, int64_t first, int64_t end) {
    columns c;
#define TRY(T, KIND, TERM, SKIP)                                                                             \
    if (job->type == T && job->kind == WS_FOLD_##KIND && job->term == WS_TERM_##TERM &&                      \
        job->skip_nan == SKIP) {                                                                             \
        fold_as((variant){T, WS_FOLD_##KIND, WS_TERM_##TERM, SKIP}, job, first, end, &c);                    \
        return;                                                                                              \
    }
#define TRY_FLOATS(...) TRY(WS_FLOAT32, __VA_ARGS__) TRY(WS_FLOAT64, __VA_ARGS__)
#define TRY_ALL(...) TRY_FLOATS(__VA_ARGS__) TRY(WS_BOOL, __VA_ARGS__) TRY(WS_INT64, __VA_ARGS__)
    TRY_ALL(SUM, VALUE, false)
    TRY_ALL(MIN, VALUE, false)
    TRY_ALL(MAX, VALUE, false)
    TRY_FLOATS(SUM, SQUARED_DEVIATION, false)
    TRY_FLOATS(MIN, POSITION, false)
    TRY_FLOATS(SUM, VALUE, true)
    TRY_FLOATS(SUM, ONE, true)
    TRY_FLOATS(SUM, SQUARED_DEVIATION, true)
    TRY_FLOATS(MIN, VALUE, true)
    TRY_FLOATS(MAX, VALUE, true)
    fold_as((variant){job->type, job->kind, job->term, job->skip_nan}, job, first, end, &c);
}

void WS_SIMD(ws_cpu_array_fold)(ws_device *device, const ws_fold_job *job) {
    const int64_t size = job->outer * job->parts * job->inner, read = job->outer * job->length * job->inner;
    const int threads = read > WS_PARALLEL_ELEMENTS ? device->threads : 1;
    const int64_t piece = WS_CLAMP(size / threads, COLUMNS / 8, COLUMNS);
    if (threads == 1 && size <= piece) {
        fold_piece(job, 0, size);
        return;
    }
#pragma omp parallel for num_threads(threads)
    for (int64_t first = 0; first < size; first += piece)
        fold_piece(job, first, WS_MIN(first + piece, size));
}

/* For vectors of floats (ps) or doubles (pd). GREATER passes over NaN in `x`. The others give a bit a lane.
 */
#ifdef X86
#define GREATER(p, x, y) X86(max_##p)(x, y)
#if VECTOR == 64
#define COMPARE(p, x, y, how) _mm512_cmp_##p##_mask(x, y, how)
#else
#define COMPARE(p, x, y, how) _mm256_movemask_##p(_mm256_cmp_##p(x, y, how))
#endif
#define EQUAL(p, x, y) COMPARE(p, x, y, _CMP_EQ_OQ)
#define IS_NAN(p, x) COMPARE(p, x, x, _CMP_UNORD_Q)
#else
#define GREATER(p, x, y) (vector)(((__typeof__(x > y))x & (x > y)) | ((__typeof__(x > y))y & ~(x > y)))
#define LANES_ps(is) (((is)[0] & 1) | ((is)[1] & 2) | ((is)[2] & 4) | ((is)[3] & 8))
#define LANES_pd(is) (int)(((is)[0] & 1) | ((is)[1] & 2))
#define EQUAL(p, x, y) LANES_##p(x == y)
#define IS_NAN(p, x) LANES_##p(x != x)
#endif

/* The position of the first extreme among `count` elements. Only its block is read again to find it. The
 * last vector overlaps the one before, and a row shorter than one is filled up with its first element. */
#define DEFINE_LOCATE(name, real, p)                                                                         \
    WS_SHARED int64_t name(const real *in, int64_t count, real sign, bool skip_nan) {                        \
        typedef real vector __attribute__((vector_size(VECTOR), aligned(sizeof(real)), may_alias));          \
        enum { LANES = VECTOR / sizeof(real) };                                                              \
        real padded[LANES];                                                                                  \
        for (int i = 0; count < LANES && i < LANES; i++)                                                     \
            padded[i] = in[i < count ? i : 0];                                                               \
        if (count < LANES) in = padded, count = LANES;                                                       \
        vector best = (vector){0} - INFINITY;                                                                \
        int64_t block = 0;                                                                                   \
        int nans = 0;                                                                                        \
        for (int64_t first = 0; first < count && (skip_nan || !nans); first += BLOCK) {                      \
            vector top = best, other;                                                                        \
            for (int64_t i = first; i < WS_MIN(first + BLOCK, count); i += LANES) {                          \
                const vector x = *(const vector *)(in + WS_MIN(i, count - LANES)) * sign;                    \
                top = GREATER(p, x, top), nans |= IS_NAN(p, x);                                              \
            }                                                                                                \
            WS_UNROLL                                                                                        \
            for (int apart = LANES / 2; apart > 0; apart /= 2) {                                             \
                WS_UNROLL                                                                                    \
                for (int i = 0; i < LANES; i++)                                                              \
                    other[i] = top[i ^ apart];                                                               \
                top = GREATER(p, other, top);                                                                \
            }                                                                                                \
            if (top[0] > best[0] || (nans && !skip_nan)) best = top, block = first;                          \
        }                                                                                                    \
        best *= sign;                                                                                        \
        for (int64_t i = block; i < count; i += LANES) {                                                     \
            const int64_t at = WS_MIN(i, count - LANES);                                                     \
            const vector x = *(const vector *)(in + at);                                                     \
            const int found = nans && !skip_nan ? IS_NAN(p, x) : EQUAL(p, x, best);                          \
            if (found) return at + __builtin_ctz(found);                                                     \
        }                                                                                                    \
        return 0;                                                                                            \
    }
DEFINE_LOCATE(locate_floats, float, ps)
DEFINE_LOCATE(locate_doubles, double, pd)

WS_SHARED int64_t locate(const ws_fold_job *job, int64_t first, int64_t count) {
    const float sign = job->kind == WS_FOLD_MAX ? 1 : -1;
    return first + (job->type == WS_FLOAT32
                        ? locate_floats((const float *)job->in + first, count, sign, job->skip_nan)
                        : locate_doubles((const double *)job->in + first, count, sign, job->skip_nan));
}

static int64_t locate_together(const ws_fold_job *job, int64_t first, int threads) {
    const int64_t end = first + job->length, piece = job->length / threads + 1;
    int64_t best = first;
#pragma omp parallel for num_threads(threads) ordered
    for (int64_t at = first; at < end; at += piece) {
        const int64_t own = locate(job, at, WS_MIN(piece, end - at));
#pragma omp ordered
        {
            const double both[] = {ws_load(job->in, job->type, best), ws_load(job->in, job->type, own)};
            if (locate_doubles(both, 2, job->kind == WS_FOLD_MAX ? 1 : -1, job->skip_nan)) best = own;
        }
    }
    return best;
}

WS_SHARED void give(const ws_fold_job *job, int64_t row, int64_t at) {
    job->out[row] = job->term == WS_TERM_POSITION ? (double)(at - row * job->length + 1)
                                                  : ws_load(job->in, job->type, at);
}

static void locate_rows(const ws_fold_job *job, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; row++)
        give(job, row, locate(job, row * job->length, job->length));
}

void WS_SIMD(ws_cpu_array_locate)(ws_device *device, const ws_fold_job *job) {
    const int threads = job->outer * job->length > WS_PARALLEL_ELEMENTS ? device->threads : 1;
    if (threads == 1) {
        locate_rows(job, 0, job->outer);
        return;
    }
    const int64_t alone = job->length > WS_PARALLEL_ELEMENTS ? job->outer / threads * threads : job->outer;
#pragma omp parallel for num_threads(threads) if (alone > 0)
    for (int i = 0; i < threads; i++)
        locate_rows(job, alone * i / threads, alone * (i + 1) / threads);
    for (int64_t row = alone; row < job->outer; row++)
        give(job, row, locate_together(job, row * job->length, threads));
}

WS_SHARED void swap(void *row, ws_type type, int64_t i, int64_t j) {
    double kept = ws_load(row, type, i);
    ws_store(row, type, i, ws_load(row, type, j), 0);
    ws_store(row, type, j, kept, 0);
}

/* Moves the elements of [first, end) that are below the pivot, or also equal to it, to the front, and returns
 * where they end. It always swaps, because a branch on noise is mispredicted half the time. */
WS_SHARED int64_t partition(void *row, ws_type type, int64_t first, int64_t end, double pivot,
                            bool or_equal) {
    for (int64_t i = first; i < end; i++) {
        double x = ws_load(row, type, i);
        swap(row, type, i, first);
        first += or_equal ? x <= pivot : x < pivot;
    }
    return first;
}

/* Quickselect, which leaves nothing greater before `rank`. Pseudo-random pivots keep ordered data linear. */
WS_SHARED double select_rank(void *row, ws_type type, int64_t end, int64_t rank) {
    for (uint64_t first = 0, random = 1;;) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        double pivot = ws_load(row, type, (int64_t)(first + (random >> 16) % ((uint64_t)end - first)));
        int64_t below = partition(row, type, (int64_t)first, end, pivot, false);
        if (rank < below) {
            end = below;
        } else if (below > (int64_t)first) {
            first = (uint64_t)below;
        } else {
            first = (uint64_t)partition(row, type, below, end, pivot, true);
            if (rank < (int64_t)first) return pivot;
        }
    }
}

WS_SHARED double median_of(void *row, ws_type type, int64_t length, bool skip_nan) {
    int has_nan = false;
    for (int64_t i = 0; i < length; i++)
        has_nan |= isnan(ws_load(row, type, i));
    const int64_t count = !has_nan ? length : skip_nan ? partition(row, type, 0, length, INFINITY, true) : 0;
    if (count == 0) return NAN;
    double high = select_rank(row, type, count, count / 2), low = -INFINITY;
    if (count % 2) return high;
    for (int64_t i = 0; i < count / 2; i++)
        low = WS_MAX(low, ws_load(row, type, i));
    return ws_midpoint(low, high);
}

void WS_SIMD(ws_cpu_array_median)(ws_device *device, const ws_median_job *job) {
    int64_t length = job->length;
#pragma omp parallel for num_threads(device->threads) if (job->rows * length > WS_PARALLEL_ELEMENTS)
    for (int64_t row = 0; row < job->rows; row++)
        job->out[row] = job->type == WS_FLOAT32
                            ? median_of((float *)job->in + row * length, WS_FLOAT32, length, job->skip_nan)
                            : median_of((double *)job->in + row * length, WS_FLOAT64, length, job->skip_nan);
}
