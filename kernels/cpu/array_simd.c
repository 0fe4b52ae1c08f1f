/* Element-wise operations and reductions, in tiles of doubles that stay in the first-level cache. Every
 * switch is made once a tile, so that the loops inside it vectorise. */
#include "common/array_ops.h"
#include "cpu/kernels.h"

#define TILE 256
#define NARROWEST_VECTOR_FOLD 8

#define EACH_TYPE(X) X(WS_BOOL) X(WS_INT64) X(WS_FLOAT32) X(WS_FLOAT64) X(WS_COMPLEX64) X(WS_COMPLEX128)

typedef struct {
    _Alignas(64) double re[TILE], im[TILE];
} tile;

/* `im` may be NULL. */
WS_SHARED void load_as(ws_type type, const void *data, int64_t at, int64_t stride, int count,
                       double *restrict re, double *restrict im) {
    for (int i = 0; i < count; i++)
        re[i] = ws_load(data, type, at + i * stride);
    for (int i = 0; im && i < count; i++)
        im[i] = ws_load_imaginary(data, type, at + i * stride);
}

static void load(ws_type type, const void *data, int64_t at, int64_t stride, int count, double *re,
                 double *im) {
#define LOAD(T)                                                                                              \
    case T:                                                                                                  \
        if (stride == 1)                                                                                     \
            load_as(T, data, at, 1, count, re, im);                                                          \
        else                                                                                                 \
            load_as(T, data, at, stride, count, re, im);                                                     \
        break;
    switch (type) {
        EACH_TYPE(LOAD)
    default: break;
    }
}

WS_SHARED void store_as(ws_type type, void *data, int64_t at, int64_t stride, int count,
                        const double *restrict re, const double *restrict im) {
    for (int i = 0; i < count; i++)
        ws_store(data, type, at + i * stride, re[i], type >= WS_COMPLEX64 ? im[i] : 0);
}

static void store(ws_type type, void *data, int64_t at, int64_t stride, int count, const double *re,
                  const double *im) {
#define STORE(T)                                                                                             \
    case T:                                                                                                  \
        if (stride == 1)                                                                                     \
            store_as(T, data, at, 1, count, re, im);                                                         \
        else                                                                                                 \
            store_as(T, data, at, stride, count, re, im);                                                    \
        break;
    switch (type) {
        EACH_TYPE(STORE)
    default: break;
    }
}

static int64_t offset_of(const ws_map_job *job, const int64_t *stride, int64_t index) {
    int64_t offset = 0;
    for (int axis = job->ndim - 1; axis > 0; axis--) {
        offset += index % job->shape[axis] * stride[axis];
        index /= job->shape[axis];
    }
    return offset + index * stride[0];
}

/* Moves a tile from or to an operand, a piece of a row at a time. */
static void transfer(const ws_map_job *job, const ws_map_operand *operand, int64_t first, int count,
                     tile *t) {
    int64_t row = job->shape[job->ndim - 1], stride = operand->stride[job->ndim - 1];
    for (int done = 0, run; done < count; done += run) {
        run = (int)WS_MIN(count - done, row - (first + done) % row);
        int64_t at = offset_of(job, operand->stride, first + done);
        if (operand == &job->out)
            store(operand->type, operand->data, at, stride, run, t->re + done, t->im + done);
        else
            load(operand->type, operand->data, at, stride, run, t->re + done,
                 job->is_complex ? t->im + done : NULL);
    }
}

WS_SHARED void apply_as(ws_op op, bool is_complex, int count, const tile *restrict in, tile *restrict out) {
    for (int i = 0; !is_complex && i < count; i++)
        out->re[i] = ws_real_op(op, in[0].re[i], in[1].re[i], in[2].re[i]);
    for (int i = 0; is_complex && i < count; i++) {
        ws_complex z =
            ws_complex_op(op, ws_cartesian(in[0].re[i], in[0].im[i]), ws_cartesian(in[1].re[i], in[1].im[i]),
                          ws_cartesian(in[2].re[i], in[2].im[i]));
        out->re[i] = z.re;
        out->im[i] = z.im;
    }
}

static void apply(const ws_map_job *job, int count, const tile *restrict in, tile *restrict out) {
#define APPLY(constant, ...)                                                                                 \
    case WS_OP_##constant: apply_as(WS_OP_##constant, job->is_complex, count, in, out); break;
    switch (job->op) {
        WS_OPS(APPLY)
    default: break;
    }
}

/* Elements [first, end) of the job's output, counted as if it were packed. */
static void map_piece(const ws_map_job *job, int64_t first, int64_t end) {
    tile in[WS_MAX_OPERANDS], out;
    for (int k = 0; k < WS_MAX_OPERANDS; k++)
        for (int i = 0; i < TILE; i++) {
            in[k].re[i] = job->in[k].constant.re;
            in[k].im[i] = job->in[k].constant.im;
        }
    for (; first < end; first += TILE) {
        int count = (int)WS_MIN(TILE, end - first);
        for (int k = 0; k < WS_MAX_OPERANDS; k++)
            if (job->in[k].data) transfer(job, &job->in[k], first, count, &in[k]);
        if (job->op != WS_OP_COPY) apply(job, count, in, &out);
        transfer(job, &job->out, first, count, job->op == WS_OP_COPY ? &in[0] : &out);
    }
}

typedef struct {
    _Alignas(64) double x[TILE], term[TILE], total[TILE], reference[TILE], position[TILE];
} fold_tile;

WS_SHARED void terms_as(ws_fold_term term, int count, double skipped, fold_tile *t) {
    for (int i = 0; i < count; i++)
        t->term[i] = ws_term(term, t->x[i], t->reference[i], t->position[i] + skipped);
}

WS_SHARED void steps_as(ws_fold_kind kind, bool skip_nan, int count, fold_tile *t) {
    for (int i = 0; i < count; i++)
        t->total[i] = ws_fold_step(kind, skip_nan, t->total[i], t->x[i], t->term[i]);
}

static void fold_row(const ws_fold_job *job, int count, double skipped, fold_tile *t) {
    switch (job->term) {
    case WS_TERM_VALUE: terms_as(WS_TERM_VALUE, count, skipped, t); break;
    case WS_TERM_ONE: terms_as(WS_TERM_ONE, count, skipped, t); break;
    case WS_TERM_SQUARED_DEVIATION: terms_as(WS_TERM_SQUARED_DEVIATION, count, skipped, t); break;
    case WS_TERM_POSITION: terms_as(WS_TERM_POSITION, count, skipped, t); break;
    }
    switch (job->kind) {
    case WS_FOLD_SUM: steps_as(WS_FOLD_SUM, job->skip_nan, count, t); break;
    case WS_FOLD_MIN: steps_as(WS_FOLD_MIN, job->skip_nan, count, t); break;
    case WS_FOLD_MAX: steps_as(WS_FOLD_MAX, job->skip_nan, count, t); break;
    }
}

/* out[outer] is `width` elements, and in[outer] is rows of that width, the last perhaps short. */
static void fold_columns(const ws_fold_job *job, int64_t outer, int64_t column, int count) {
    int64_t width = job->parts * job->inner, size = job->length * job->inner;
    int64_t part = column / job->inner, inner = column % job->inner;
    fold_tile t;
    for (int i = 0; i < count; i++) {
        t.total[i] = ws_fold_start(job->kind, job->skip_nan);
        t.reference[i] = job->reference ? job->reference[outer * job->inner + inner] : 0;
        t.position[i] = (double)(part + 1);
        if (++inner == job->inner) inner = 0, part++;
    }
    for (int64_t at = column, skipped = 0; at < size; at += width, skipped += job->parts) {
        int present = (int)WS_MIN(count, size - at);
        load(job->type, job->in, outer * size + at, 1, present, t.x, NULL);
        fold_row(job, present, (double)skipped, &t);
    }
    store(WS_FLOAT64, job->out, outer * width + column, 1, count, t.total, NULL);
}

static void fold_piece(const ws_fold_job *job, int64_t first, int64_t end) {
    int64_t width = job->parts * job->inner;
    for (int count; first < end; first += count) {
        count = (int)WS_MIN(WS_MIN(TILE, end - first), width - first % width);
        if (count >= NARROWEST_VECTOR_FOLD)
            fold_columns(job, first / width, first % width, count);
        else
            for (int i = 0; i < count; i++)
                job->out[first + i] = ws_fold_one(job, first + i);
    }
}

/* Less than this is done before a sleeping thread wakes. */
#define PARALLEL_ELEMENTS (1 << 17)
#define MAP_PIECE (1 << 14)
#define FOLD_PIECE (1 << 9)

static void map(ws_device *device, const ws_map_job *job) {
#pragma omp parallel for num_threads(device->threads) if (job->size > PARALLEL_ELEMENTS)
    for (int64_t first = 0; first < job->size; first += MAP_PIECE)
        map_piece(job, first, WS_MIN(first + MAP_PIECE, job->size));
}

static void fold(ws_device *device, const ws_fold_job *job) {
    int64_t size = job->outer * job->parts * job->inner, read = job->outer * job->length * job->inner;
#pragma omp parallel for num_threads(device->threads) if (read > PARALLEL_ELEMENTS)
    for (int64_t first = 0; first < size; first += FOLD_PIECE)
        fold_piece(job, first, WS_MIN(first + FOLD_PIECE, size));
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

static void median(ws_device *device, const ws_median_job *job) {
    int64_t length = job->length;
#pragma omp parallel for num_threads(device->threads) if (job->rows * length > PARALLEL_ELEMENTS)
    for (int64_t row = 0; row < job->rows; row++)
        job->out[row] = job->type == WS_FLOAT32
                            ? median_of((float *)job->in + row * length, WS_FLOAT32, length, job->skip_nan)
                            : median_of((double *)job->in + row * length, WS_FLOAT64, length, job->skip_nan);
}

const ws_array_kernels WS_SIMD(ws_cpu_array_kernels) = {
    .map = map,
    .fold = fold,
    .median = median,
    .fft_plan = ws_cpu_fft_plan,
    .fft_run = ws_cpu_fft_run,
    .fft_free = ws_cpu_fft_free,
};
