/* Reductions of arrays. Each kind of fold has a loop of its own for each type, so that it vectorises. */
#include <string.h>

#include "common/array_ops.h"
#include "cpu/kernels.h"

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
    for (int i = 0; i < count; i++) {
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

typedef struct {
    int64_t rank, at;
} extreme;

/* The first extreme among elements [first, end). Each is ranked by an integer, since the greatest of those
 * vectorises, and then only the best block is read again. Adding zero makes -0 rank as 0. */
#define DEFINE_LOCATE(name, real, integer, GREATEST)                                                         \
    WS_SHARED integer name##_rank(real x, real sign, integer of_nan) {                                       \
        integer bits;                                                                                        \
        x = x * sign + 0;                                                                                    \
        memcpy(&bits, &x, sizeof bits);                                                                      \
        return x != x ? of_nan : bits < 0 ? bits ^ GREATEST : bits;                                          \
    }                                                                                                        \
    static extreme name(const ws_fold_job *job, int64_t first, int64_t end) {                                \
        const real *in = job->in, sign = job->kind == WS_FOLD_MAX ? 1 : -1;                                  \
        const integer of_nan = job->skip_nan ? -GREATEST : GREATEST;                                         \
        extreme best = {-GREATEST, first};                                                                   \
        for (int64_t at = first; at < end; at += BLOCK) {                                                    \
            integer top = -GREATEST;                                                                         \
            for (int64_t i = at; i < WS_MIN(at + BLOCK, end); i++) {                                         \
                const integer rank = name##_rank(in[i], sign, of_nan);                                       \
                top = WS_MAX(top, rank);                                                                     \
            }                                                                                                \
            if (top > best.rank) best = (extreme){top, at};                                                  \
        }                                                                                                    \
        const integer count = (integer)WS_MIN(BLOCK, end - best.at), top = (integer)best.rank;               \
        integer earliest = BLOCK;                                                                            \
        for (integer i = 0; i < count; i++) {                                                                \
            const integer place = name##_rank(in[best.at + i], sign, of_nan) == top ? i : BLOCK;             \
            earliest = WS_MIN(earliest, place);                                                              \
        }                                                                                                    \
        return (extreme){best.rank, best.at + earliest};                                                     \
    }
DEFINE_LOCATE(locate_floats, float, int32_t, INT32_MAX)
DEFINE_LOCATE(locate_doubles, double, int64_t, INT64_MAX)

static extreme locate(const ws_fold_job *job, int64_t first, int64_t end) {
    return (job->type == WS_FLOAT32 ? locate_floats : locate_doubles)(job, first, end);
}

static extreme locate_together(const ws_fold_job *job, int64_t first, int threads) {
    const int64_t end = first + job->length, piece = job->length / threads + 1;
    extreme best = {INT64_MIN, first};
#pragma omp parallel for num_threads(threads)
    for (int64_t at = first; at < end; at += piece) {
        const extreme own = locate(job, at, WS_MIN(at + piece, end));
#pragma omp critical
        if (own.rank > best.rank || (own.rank == best.rank && own.at < best.at)) best = own;
    }
    return best;
}

static void give(const ws_fold_job *job, int64_t row, extreme found) {
    job->out[row] = job->term == WS_TERM_POSITION ? (double)(found.at - row * job->length + 1)
                                                  : ws_load(job->in, job->type, found.at);
}

void WS_SIMD(ws_cpu_array_locate)(ws_device *device, const ws_fold_job *job) {
    const int threads = job->outer * job->length > WS_PARALLEL_ELEMENTS ? device->threads : 1;
    const int64_t length = job->length,
                  alone = length > WS_PARALLEL_ELEMENTS ? job->outer / threads * threads : job->outer;
#pragma omp parallel for num_threads(threads) if (threads > 1 && alone > 0)
    for (int64_t row = 0; row < alone; row++)
        give(job, row, locate(job, row * length, (row + 1) * length));
    for (int64_t row = alone; row < job->outer; row++)
        give(job, row, locate_together(job, row * length, threads));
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
    int64_t count = partition(row, type, 0, length, INFINITY, true);
    if (count == 0 || (count < length && !skip_nan)) return NAN;
    double high = select_rank(row, type, count, count / 2), low = -INFINITY;
    if (count % 2) return high;
    for (int64_t i = 0; i < count / 2; i++)
        low = ws_real_op(WS_OP_MAXIMUM, low, ws_load(row, type, i), 0);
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
