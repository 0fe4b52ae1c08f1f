/* Element-wise operations, a tile at a time. Each has a loop of its own for each working type, which takes
 * packed elements of that type where they lie. Other operands are converted in the first-level cache. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/array.h"
#include "common/array_ops.h"
#include "cpu/kernels.h"
#include "cpu/power.h"
#include "cpu/vector.h"

#define TILE 512         /* elements; more, of the narrow types */
#define SHORTEST_ROW 128 /* a tile takes several rows if they are shorter */
#define STRIP 64 /* rows of a transposed operand whose cache lines can be kept until they are used up */
#define PIECE (1 << 15) /* for a thread */

typedef struct {
    _Alignas(64) double values[2 * TILE];
} tile;

typedef float floats __attribute__((vector_size(VECTOR)));
typedef float half_floats __attribute__((vector_size(VECTOR / 2)));
typedef double doubles __attribute__((vector_size(VECTOR)));

/* ---- Conversion ---- */

typedef struct {
    void *data;
    ws_type type;
    int64_t stride;
} row;

WS_SHARED void convert_as(ws_type to_type, void *restrict to, int64_t to_stride, ws_type type,
                          const void *restrict from, int64_t stride, int count) {
    for (int64_t i = 0; i < count; i++)
        ws_store(to, to_type, i * to_stride, ws_load(from, type, i * stride),
                 ws_load_imaginary(from, type, i * stride));
}

WS_SHARED void convert_between(ws_type to_type, ws_type type, row to, row from, int count) {
    if (to.stride == 1 && from.stride == 1)
        convert_as(to_type, to.data, 1, type, from.data, 1, count);
    else if (to.stride == 1 && from.stride == 0)
        convert_as(to_type, to.data, 1, type, from.data, 0, count);
    else if (to.stride == 1 && from.stride == 2) /* a part of complex numbers */
        convert_as(to_type, to.data, 1, type, from.data, 2, count);
    else
        convert_as(to_type, to.data, to.stride, type, from.data, from.stride, count);
}

#define EACH_TYPE(X) X(WS_BOOL) X(WS_INT64) X(WS_FLOAT32) X(WS_FLOAT64) X(WS_COMPLEX64) X(WS_COMPLEX128)

WS_SHARED void convert_to(ws_type to_type, row to, row from, int count) {
#define FROM(T)                                                                                              \
    if (from.type == T) convert_between(to_type, T, to, from, count);
    EACH_TYPE(FROM)
}

static void convert(row to, row from, int count) {
#define TO(T)                                                                                                \
    if (to.type == T) convert_to(T, to, from, count);
    EACH_TYPE(TO)
}

/* ---- Arithmetic ---- */

/* Faster than ws_real_op and ws_complex_op, and the same, or else NaN. */
WS_SHARED double quick_modulus(ws_complex z) {
    const double square = z.re * z.re + z.im * z.im;
    return ((square > 1e-280) & (square <= DBL_MAX)) ? sqrt(square) : (double)NAN;
}

/* The quotient is right or one too large, and the remainder of either is exact. */
WS_SHARED double quick_modulo(double a, double b) {
    const double quotient = trunc(a / b), left = fma(-quotient, b, a);
    const bool too_large = (left != 0) & ((left < 0) != (a < 0));
    const double rest = copysign(too_large ? left + copysign(b, a) : left, a);
    const bool opposite = (rest != 0) & ((rest < 0) != (b < 0));
    return fabs(quotient) < 0x1p52 ? rest + (opposite ? b : -0.0) : (double)NAN;
}

typedef struct {
    ws_op op;
    ws_type type;       /* of the operands, but for the condition of `where` */
    ws_type out;        /* of the result */
    bool takes_complex; /* the operation does */
} variant;

#define RESULT_SAME(T) (T)
#define RESULT_NUMBER(T) (T)
#define RESULT_REAL(T) ((T) == WS_COMPLEX64 ? WS_FLOAT32 : (T) == WS_COMPLEX128 ? WS_FLOAT64 : (T))
#define RESULT_COMPLEX(T) ((T) == WS_FLOAT32 ? WS_COMPLEX64 : WS_COMPLEX128)
#define RESULT_TRUTH(T) WS_BOOL
#define RESULT_LOGIC(T) WS_BOOL
#define VARIANT(T, constant, result, takes_complex)                                                          \
    ((variant){WS_OP_##constant, T, RESULT_##result(T), takes_complex})

WS_SHARED ws_complex element(const void *data, ws_type type, int i) {
    return ws_cartesian(ws_load(data, type, i), ws_load_imaginary(data, type, i));
}

WS_SHARED void apply_one(variant as, bool quickly, const void *a, const void *b, const void *c, void *out,
                         int i) {
    const ws_complex x = element(a, as.op == WS_OP_WHERE ? WS_BOOL : as.type, i), y = element(b, as.type, i);
    const ws_complex z = element(c, as.type, i);
    const ws_complex result = quickly && as.op == WS_OP_MOD ? ws_cartesian(quick_modulo(x.re, y.re), 0)
                              : quickly                     ? ws_cartesian(quick_modulus(x), 0)
                              : as.type >= WS_COMPLEX64 || as.op == WS_OP_COMPLEX
                                  ? ws_complex_op(as.op, x, y, z)
                                  : ws_cartesian(ws_real_op(as.op, x.re, y.re, z.re), 0);
    ws_store(out, as.out, i, result.re, result.im);
}

WS_SHARED bool is_logic(ws_op op) {
    return op == WS_OP_NOT || op == WS_OP_AND || op == WS_OP_OR || op == WS_OP_XOR;
}

/* Products of floats are exact in double precision, so fusing them changes nothing. Returns how many it did.
 */
WS_SHARED int multiply_complex64(const float *a, const float *b, float *out, int count) {
    int i = 0;
#ifdef X86
    for (; i + VECTOR / 16 <= count; i += VECTOR / 16) {
        half_floats u, v;
        memcpy(&u, a + 2 * i, sizeof u);
        memcpy(&v, b + 2 * i, sizeof v);
        const doubles x = X86(cvtps_pd)(u), y = X86(cvtps_pd)(v);
        const doubles crossed = X86(permute_pd)(x, 0x55 >> (8 - VECTOR / 8)) * X86(unpackhi_pd)(y, y);
        u = X86(cvtpd_ps)(X86(fmaddsub_pd)(x, X86(movedup_pd)(y), crossed));
        memcpy(out + 2 * i, &u, sizeof u);
    }
#endif
    return i;
}

/* What GCC would widen floats for. Returns how many it did. */
WS_SHARED int without_widening(variant as, const float *a, void *to, int count) {
    float *out = as.op == WS_OP_ISFINITE ? NULL : to;
    const bool wanted = as.type == WS_FLOAT32 ? as.op == WS_OP_ABS || as.op == WS_OP_ISFINITE
                                              : as.type == WS_COMPLEX64 && as.op == WS_OP_CONJ;
    for (int64_t i = 0; wanted && i < count; i++)
        if (as.op == WS_OP_ABS)
            out[i] = fabsf(a[i]);
        else if (as.op == WS_OP_ISFINITE)
            ((uint8_t *)to)[i] = (uint8_t)ws_finite(a[i]);
        else
            out[2 * i] = a[2 * i], out[2 * i + 1] = -a[2 * i + 1];
    return wanted ? count : 0;
}

WS_SHARED void apply_as(variant as, const void *restrict a, const void *restrict b, const void *restrict c,
                        void *restrict out, int count) {
    if ((as.type >= WS_COMPLEX64 && !as.takes_complex) || (as.type == WS_BOOL) != is_logic(as.op)) return;
    if (as.type == WS_BOOL) {
        const uint8_t *x = a, *y = b;
        for (int i = 0; i < count; i++)
            ((uint8_t *)out)[i] = as.op == WS_OP_NOT   ? x[i] ^ 1
                                  : as.op == WS_OP_AND ? x[i] & y[i]
                                  : as.op == WS_OP_OR  ? x[i] | y[i]
                                                       : x[i] ^ y[i];
        return;
    }
    const bool raises = as.op == WS_OP_POW && as.type < WS_COMPLEX64 && VECTOR > 16;
    const bool quickly = raises || as.op == WS_OP_MOD || (as.op == WS_OP_ABS && as.type >= WS_COMPLEX64);
    int done = without_widening(as, a, out, count);
    if (raises) quick_powers(as.type, a, b, out, done = count);
    if (as.op == WS_OP_MUL && as.type == WS_COMPLEX64)
        done = a == b ? multiply_complex64(a, a, out, count) : multiply_complex64(a, b, out, count);
    for (int i = done; i < count; i++)
        apply_one(as, quickly, a, b, c, out, i);
    int unsure = 0;
    for (int i = 0; quickly && i < count; i++)
        unsure |= as.out == WS_FLOAT32 ? isnan(((float *)out)[i]) : isnan(ws_load(out, as.out, i));
    for (int i = 0; unsure && i < count; i++)
        if (isnan(ws_load(out, as.out, i))) apply_one(as, false, a, b, c, out, i);
}

typedef void loop(const void *a, const void *b, const void *c, void *out, int count);

#define EACH_WORKING_TYPE(X, ...)                                                                            \
    X(WS_BOOL, __VA_ARGS__)                                                                                  \
    X(WS_FLOAT32, __VA_ARGS__)                                                                               \
    X(WS_FLOAT64, __VA_ARGS__) X(WS_COMPLEX64, __VA_ARGS__) X(WS_COMPLEX128, __VA_ARGS__)
#define DEFINE_LOOP(T, constant, name, operands, result, takes_complex)                                      \
    static void constant##_##T(const void *restrict a, const void *restrict b, const void *restrict c,       \
                               void *restrict out, int count) {                                              \
        apply_as(VARIANT(T, constant, result, takes_complex), a, b, c, out, count);                          \
    }
#define DEFINE_LOOPS(...) EACH_WORKING_TYPE(DEFINE_LOOP, __VA_ARGS__)
WS_OPS(DEFINE_LOOPS)

#define LOOP(T, constant, name, operands, result, takes_complex)                                             \
    [T] = {constant##_##T, RESULT_##result(T), operands},
#define LOOPS(...) {EACH_WORKING_TYPE(LOOP, __VA_ARGS__)},
static const struct {
    loop *run;
    ws_type out;
    int operands;
} loops[][WS_TYPES] = {WS_OPS(LOOPS)};

/* ---- glibc's vector functions ---- */

/* Looked up at the first use, since which of them exist depends on glibc's version. */
static void *vector_functions[WS_OP_WHERE + 1][WS_TYPES];

static void find_vector_functions(void) {
    static const char *const names[WS_OP_WHERE + 1] = {
        [WS_OP_EXP] = "v_exp", [WS_OP_LOG] = "v_log", [WS_OP_LOG10] = "v_log10", [WS_OP_SIN] = "v_sin",
        [WS_OP_COS] = "v_cos", [WS_OP_TAN] = "v_tan", [WS_OP_ANGLE] = "vv_atan2"};
    void *library = VECTOR > 16 ? dlopen("libmvec.so.1", RTLD_NOW) : NULL;
    for (int op = 0; library && op <= WS_OP_WHERE; op++)
        for (int single = 0; names[op] && single < 2; single++) {
            char name[32];
            snprintf(name, sizeof name, "_ZGV%cN%d%s%s", VECTOR == 64 ? 'e' : 'd', VECTOR / (single ? 4 : 8),
                     names[op], single ? "f" : "");
            vector_functions[op][single ? WS_FLOAT32 : WS_FLOAT64] = dlsym(library, name);
        }
}

static void *vector_function(ws_op op, ws_type type) {
    static pthread_once_t found = PTHREAD_ONCE_INIT;
    if ((op < WS_OP_EXP || op > WS_OP_TAN) && op != WS_OP_ANGLE) return NULL;
    pthread_once(&found, find_vector_functions);
    return vector_functions[op][type];
}

typedef enum { AS_FLOATS, AS_DOUBLES, WIDENED } calling;

/* A function of one argument ignores the second register. */
WS_SHARED void call_once(void *function, calling how, const char *a, const char *b, char *out, size_t bytes) {
    typedef doubles of_doubles(doubles, doubles);
    union {
        floats single;
        doubles full;
    } x = {(floats){0} + 1}, y = x;
    if (how == WIDENED) {
        half_floats half = {0};
        memcpy(&half, a, bytes);
        x.full = __builtin_convertvector(half, doubles);
        half = __builtin_convertvector(((of_doubles *)function)(x.full, x.full), half_floats);
        memcpy(out, &half, bytes);
        return;
    }
    memcpy(&x, a, bytes);
    memcpy(&y, b, bytes);
    if (how == AS_FLOATS)
        x.single = ((floats(*)(floats, floats))function)(x.single, y.single);
    else
        x.full = ((of_doubles *)function)(x.full, y.full);
    memcpy(out, &x, bytes);
}

/* The last few elements go through the same function, so that no result depends on its place. */
WS_SHARED void call_vector(void *function, calling how, const char *a, const char *b, char *out,
                           size_t bytes) {
    const size_t step = how == WIDENED ? VECTOR / 2 : VECTOR;
    size_t at = 0;
    for (; at + step <= bytes; at += step)
        call_once(function, how, a + at, b + at, out + at, step);
    if (at < bytes) call_once(function, how, a + at, b + at, out + at, bytes - at);
}

/* The logarithm of a power of ten must be whole, or a:log10():floor() would be one too small. */
#define DEFINE_MEND(name, real, round, magnitude, epsilon)                                                   \
    static void name(const real *restrict x, real *restrict out, int count) {                                \
        int near = 0;                                                                                        \
        for (int i = 0; i < count; i++)                                                                      \
            near |= magnitude(out[i] - round(out[i])) < 8 * epsilon * magnitude(out[i]);                     \
        for (int i = 0; near && i < count; i++)                                                              \
            if (magnitude(out[i] - round(out[i])) < 8 * epsilon * magnitude(out[i]))                         \
                out[i] = (real)log10((double)x[i]);                                                          \
    }
DEFINE_MEND(mend_log10f, float, rintf, fabsf, FLT_EPSILON)
DEFINE_MEND(mend_log10, double, rint, fabs, DBL_EPSILON)

/* ---- Tiles ---- */

typedef struct {
    ws_map_job job;
    ws_type type, out; /* that the loop takes and gives */
    int operands;
    void *function; /* from glibc, in place of the loop */
    bool widened;   /* it takes doubles, though the elements are floats */
    bool in_place;
} plan;

static int64_t offset_of(const ws_map_job *job, const int64_t *stride, int64_t index) {
    int64_t offset = 0;
    for (int axis = job->ndim - 1; axis > 0; axis--) {
        offset += index % job->shape[axis] * stride[axis];
        index /= job->shape[axis];
    }
    return offset + index * stride[0];
}

WS_SHARED row row_at(const ws_map_job *job, const ws_map_operand *operand, int64_t index) {
    const int64_t at = offset_of(job, operand->stride, index) * (int64_t)ws_type_bytes(operand->type);
    return (row){(char *)operand->data + at, operand->type, operand->stride[job->ndim - 1]};
}

/* Moves packed elements from or to an operand, a piece of a row at a time. */
static void transfer(const ws_map_job *job, const ws_map_operand *operand, int64_t first, int count,
                     row packed) {
    const int last = job->ndim - 1;
    const int64_t length = job->shape[last];
    int64_t column = last ? first % length : first, rows_left = 0;
    row there = {0};
    for (int run; count > 0; first += run, count -= run, column = 0) {
        if (rows_left-- > 0) { /* stepping to the next row is far quicker than finding it */
            there.data = (char *)there.data + operand->stride[last - 1] * (int64_t)ws_type_bytes(there.type);
        } else {
            there = row_at(job, operand, first);
            rows_left =
                last && !column ? job->shape[last - 1] - 1 - first / length % job->shape[last - 1] : 0;
        }
        run = (int)WS_MIN(count, length - column);
        if (operand == &job->out)
            convert(there, packed, run);
        else
            convert(packed, there, run);
        packed.data = (char *)packed.data + run * ws_type_bytes(packed.type);
    }
}

/* Where a tile of an operand lies, if that is as a loop wants it. */
WS_SHARED void *find_packed(const ws_map_job *job, const ws_map_operand *operand, ws_type type,
                            int64_t first) {
    const int last = job->ndim - 1;
    if (operand->type != type || operand->stride[last] != 1) return NULL;
    int axis = last;
    while (axis > 0 && operand->stride[axis - 1] == operand->stride[axis] * job->shape[axis])
        axis--;
    if (axis == 0) return (char *)operand->data + first * (int64_t)ws_type_bytes(type);
    if (job->shape[last] < SHORTEST_ROW) return NULL;
    return row_at(job, operand, first).data;
}

static ws_type operand_type(const plan *p, int k) {
    return p->job.op == WS_OP_WHERE && k == 0 ? WS_BOOL : p->type;
}

static void map_tile(const plan *p, int64_t first, int count, tile *tiles) {
    const ws_map_job *job = &p->job;
    void *direct = p->in_place ? NULL : find_packed(job, &job->out, p->out, first);
    void *in[WS_MAX_OPERANDS], *out = direct ? direct : tiles + WS_MAX_OPERANDS;
    for (int k = 0; k < WS_MAX_OPERANDS; k++) {
        const ws_map_operand *operand = job->in + k;
        in[k] = k >= p->operands ? in[0]
                : operand->data  ? find_packed(job, operand, operand_type(p, k), first)
                                 : tiles + k;
        if (in[k]) continue;
        in[k] = job->op == WS_OP_COPY ? out : tiles + k;
        transfer(job, operand, first, count, (row){in[k], operand_type(p, k), 1});
    }
    if (p->function && p->widened)
        call_vector(p->function, WIDENED, in[0], in[1], out, count * sizeof(float));
    else if (p->function && p->type == WS_FLOAT32)
        call_vector(p->function, AS_FLOATS, in[0], in[1], out, count * sizeof(float));
    else if (p->function)
        call_vector(p->function, AS_DOUBLES, in[0], in[1], out, count * sizeof(double));
    else if (job->op != WS_OP_COPY)
        loops[job->op][p->type].run(in[0], in[1], in[2], out, count);
    else if (in[0] != out)
        memcpy(out, in[0], count * ws_type_bytes(p->type));
    if (p->function && job->op == WS_OP_LOG10)
        p->type == WS_FLOAT32 ? mend_log10f(in[0], out, count) : mend_log10(in[0], out, count);
    if (!direct) transfer(job, &job->out, first, count, (row){out, p->out, 1});
}

/* Elements [first, end) of the job's output, counted as if it were packed. */
static void map_piece(const plan *p, int64_t first, int64_t end) {
    tile tiles[WS_MAX_OPERANDS + 1];
    const int64_t most =
        sizeof(tile) >> __builtin_ctzl(WS_MAX(ws_type_bytes(p->type), ws_type_bytes(p->out)));
    for (int k = 0; k < p->operands; k++) {
        const row constant = {(void *)&p->job.in[k].constant, WS_COMPLEX128, 0};
        if (!p->job.in[k].data)
            convert((row){tiles + k, operand_type(p, k), 1}, constant, (int)WS_MIN(most, end - first));
    }
    const int64_t length = p->job.shape[p->job.ndim - 1];
    for (int count; first < end; first += count) {
        count = (int)WS_MIN(most, end - first);
        if (p->job.ndim > 1 && length >= SHORTEST_ROW) count = (int)WS_MIN(count, length - first % length);
        map_tile(p, first, count, tiles);
    }
}

static void run(const ws_device *device, plan *p) {
    int64_t size = 1;
    for (int axis = 0; axis < p->job.ndim; axis++)
        size *= p->job.shape[axis];
    if (size <= WS_PARALLEL_ELEMENTS || device->threads == 1) {
        map_piece(p, 0, size);
        return;
    }
#pragma omp parallel for num_threads(device->threads)
    for (int64_t first = 0; first < size; first += PIECE)
        map_piece(p, first, WS_MIN(first + PIECE, size));
}

/* ---- Planning ---- */

static ws_map_operand *operand_of(ws_map_job *job, int k) {
    return k < WS_MAX_OPERANDS ? &job->in[k] : &job->out;
}

/* The narrowest type that changes no result. */
static ws_type working_type(const ws_map_job *job, int operands) {
    if (job->op == WS_OP_COPY) return job->out.type;
    if (is_logic(job->op)) return WS_BOOL;
    bool single = job->out.type == WS_BOOL || ws_type_is_single(job->out.type);
    for (const ws_map_operand *in = job->in; in < job->in + operands; in++) {
        volatile const float re = (float)in->constant.re, im = (float)in->constant.im;
        single &= in->data ? in->type == WS_BOOL || ws_type_is_single(in->type)
                           : (re == in->constant.re || isnan(re)) && im == in->constant.im;
    }
    return ws_type_floating(single, job->is_complex && job->op != WS_OP_COMPLEX);
}

/* A complex number's angle is the arc tangent of its two parts. */
static void split_parts(plan *p) {
    ws_map_operand *re = p->job.in + 1, *im = p->job.in;
    im->type = ws_type_floating(ws_type_is_single(im->type), false);
    for (int axis = 0; axis < p->job.ndim; axis++)
        im->stride[axis] *= 2;
    *re = *im;
    im->data = (char *)im->data + ws_type_bytes(im->type);
    p->type = p->out, p->operands = 2;
}

static void make_plan(plan *p, const ws_map_job *job) {
    p->job = *job, p->operands = loops[job->op][WS_FLOAT64].operands, p->in_place = p->widened = false;
    p->type = working_type(job, p->operands);
    p->out = job->op == WS_OP_COPY ? p->type : loops[job->op][p->type].out;
    for (int k = 0; k < p->operands; k++)
        p->in_place |= job->in[k].data == job->out.data;
    if (job->op == WS_OP_ANGLE) {
        p->function = job->is_complex && job->in[0].data ? vector_function(job->op, p->out) : NULL;
        if (p->function) split_parts(p);
        return;
    }
    /* glibc's sines of floats can pass 1, and are slow for large angles. */
    p->widened = p->type == WS_FLOAT32 && (job->op == WS_OP_SIN || job->op == WS_OP_COS);
    p->function = vector_function(job->op, p->widened ? WS_FLOAT64 : p->type);
}

static bool is_transposed(ws_map_job *job) {
    const int last = job->ndim - 1;
    for (int k = 0; last > 0 && k <= WS_MAX_OPERANDS; k++) {
        const int64_t *stride = operand_of(job, k)->stride;
        if (stride[last - 1] && llabs(stride[last - 1]) < llabs(stride[last])) return true;
    }
    return false;
}

static void map(ws_device *device, const ws_map_job *job) {
    plan p;
    make_plan(&p, job);
    const int last = job->ndim - 1;
    const int64_t nstrips = job->shape[last] / STRIP;
    if (nstrips > 1 && job->ndim < WS_MAX_DIMS && is_transposed(&p.job)) {
        /* Axes [..., y, x] become [..., x / STRIP, y, STRIP], and `p` keeps what is left of x. */
        plan strips = p;
        strips.job.ndim++;
        memcpy(strips.job.shape + last - 1, (int64_t[]){nstrips, job->shape[last - 1], STRIP},
               3 * sizeof(int64_t));
        for (int k = 0; k <= WS_MAX_OPERANDS; k++) {
            ws_map_operand *left = operand_of(&p.job, k);
            const int64_t y = left->stride[last - 1], x = left->stride[last];
            memcpy(operand_of(&strips.job, k)->stride + last - 1, (int64_t[]){STRIP * x, y, x}, 3 * sizeof x);
            if (left->data)
                left->data = (char *)left->data + nstrips * STRIP * x * (int64_t)ws_type_bytes(left->type);
        }
        run(device, &strips);
        p.job.shape[last] %= STRIP;
    }
    run(device, &p);
}

const ws_array_kernels WS_SIMD(ws_cpu_array_kernels) = {
    .map = map,
    .fold = WS_SIMD(ws_cpu_array_fold),
    .median = WS_SIMD(ws_cpu_array_median),
    .fft_plan = ws_cpu_fft_plan,
    .fft_run = ws_cpu_fft_run,
    .fft_free = ws_cpu_fft_free,
    .locate = WS_SIMD(ws_cpu_array_locate),
};
