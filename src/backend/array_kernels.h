/* The kernels behind arrays. All are queued on WS_QUEUE_MAIN, and none is given an empty job.
 *
 * Elements are widened to double, combined, and rounded once to the output's type. That keeps each back end
 * to one loop for real numbers and one for complex, and rounds + - * / and sqrt as single precision would. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "core/error.h"

#define WS_MAX_DIMS 8
#define WS_MAX_OPERANDS 3

typedef struct ws_device ws_device;

/* A bool is a byte, 0 or 1. A complex number is its real part, then its imaginary part. */
typedef enum { WS_BOOL, WS_INT64, WS_FLOAT32, WS_FLOAT64, WS_COMPLEX64, WS_COMPLEX128, WS_TYPES } ws_type;

/* X(constant, name, operands, what the result is, whether complex operands are allowed) */
#define WS_OPS(X)                                                                                            \
    X(COPY, "copy", 1, SAME, true)                                                                           \
    X(NEG, "-", 1, NUMBER, true)                                                                             \
    X(ABS, "abs", 1, REAL, true)                                                                             \
    X(ABS2, "abs2", 1, REAL, true)                                                                           \
    X(ANGLE, "angle", 1, REAL, true)                                                                         \
    X(CONJ, "conj", 1, NUMBER, true)                                                                         \
    X(SQRT, "sqrt", 1, NUMBER, true)                                                                         \
    X(EXP, "exp", 1, NUMBER, true)                                                                           \
    X(LOG, "log", 1, NUMBER, true)                                                                           \
    X(LOG10, "log10", 1, NUMBER, false)                                                                      \
    X(SIN, "sin", 1, NUMBER, false)                                                                          \
    X(COS, "cos", 1, NUMBER, false)                                                                          \
    X(TAN, "tan", 1, NUMBER, false)                                                                          \
    X(FLOOR, "floor", 1, NUMBER, false)                                                                      \
    X(CEIL, "ceil", 1, NUMBER, false)                                                                        \
    X(ROUND, "round", 1, NUMBER, false)                                                                      \
    X(ISNAN, "isnan", 1, TRUTH, true)                                                                        \
    X(ISFINITE, "isfinite", 1, TRUTH, true)                                                                  \
    X(NOT, "~", 1, LOGIC, false)                                                                             \
    X(ADD, "+", 2, NUMBER, true)                                                                             \
    X(SUB, "-", 2, NUMBER, true)                                                                             \
    X(MUL, "*", 2, NUMBER, true)                                                                             \
    X(DIV, "/", 2, NUMBER, true)                                                                             \
    X(POW, "^", 2, NUMBER, true)                                                                             \
    X(MOD, "%", 2, NUMBER, false)                                                                            \
    X(IDIV, "//", 2, NUMBER, false)                                                                          \
    X(MINIMUM, "minimum", 2, NUMBER, false)                                                                  \
    X(MAXIMUM, "maximum", 2, NUMBER, false)                                                                  \
    X(COMPLEX, "complex", 2, COMPLEX, false)                                                                 \
    X(LT, "lt", 2, TRUTH, false)                                                                             \
    X(LE, "le", 2, TRUTH, false)                                                                             \
    X(GT, "gt", 2, TRUTH, false)                                                                             \
    X(GE, "ge", 2, TRUTH, false)                                                                             \
    X(EQ, "eq", 2, TRUTH, true)                                                                              \
    X(NE, "ne", 2, TRUTH, true)                                                                              \
    X(AND, "&", 2, LOGIC, false)                                                                             \
    X(OR, "|", 2, LOGIC, false)                                                                              \
    X(XOR, "~", 2, LOGIC, false)                                                                             \
    X(WHERE, "where", 3, SAME, true)

#define WS_OP_CONSTANT(constant, ...) WS_OP_##constant,
typedef enum { WS_OPS(WS_OP_CONSTANT) } ws_op;

typedef struct {
    double re, im;
} ws_complex;

typedef struct {
    void *data; /* NULL if every element is `constant` */
    ws_type type;
    int64_t stride[WS_MAX_DIMS]; /* in elements */
    ws_complex constant;
} ws_map_operand;

/* out = op(in...), element by element. Operands past the operation's own are constants. */
typedef struct {
    ws_op op;
    bool is_complex; /* an operand or the output is */
    int ndim;        /* at least 1 */
    int64_t shape[WS_MAX_DIMS];
    int64_t size;
    ws_map_operand out, in[WS_MAX_OPERANDS];
} ws_map_job;

typedef enum {
    WS_TERM_VALUE,
    WS_TERM_ONE,
    WS_TERM_SQUARED_DEVIATION, /* from the reference */
    WS_TERM_POSITION,          /* along the axis, from 1, where the element is the reference; else infinity */
} ws_fold_term;

typedef enum { WS_FOLD_SUM, WS_FOLD_MIN, WS_FOLD_MAX } ws_fold_kind;

/* One pass of a reduction: out[o][j][i] combines the terms of in[o][j][i], in[o][j + parts][i], ... in that
 * order. Interleaving the parts makes neighbouring outputs read neighbouring memory along any axis, and the
 * order depends on the shape alone, so every back end gives the same bits. */
typedef struct {
    ws_fold_kind kind;
    ws_fold_term term;
    bool skip_nan; /* otherwise NaN wins */
    ws_type type;  /* not complex */
    int64_t outer, length, inner, parts;
    const void *in;          /* [outer][length][inner] */
    const double *reference; /* [outer][inner], for the terms that have one */
    double *out;             /* [outer][parts][inner] */
} ws_fold_job;

typedef struct {
    bool skip_nan;
    ws_type type; /* float32 or float64 */
    int64_t rows;
    int64_t length; /* at most UINT32_MAX */
    void *in;       /* [rows][length], which the kernel may reorder */
    double *out;    /* [rows] */
} ws_median_job;

typedef enum { WS_FFT_FORWARD, WS_FFT_INVERSE, WS_FFT_REAL_FORWARD, WS_FFT_REAL_INVERSE } ws_fft_kind;

/* `rows` packed, unnormalised transforms. The spectrum of a real row has length / 2 + 1 elements. */
typedef struct {
    ws_fft_kind kind;
    bool is_double;
    int64_t length, rows;
} ws_fft_shape;

typedef struct ws_fft_plan ws_fft_plan;

/* What is left of a length without the factors that FFTW has code for. */
static inline int64_t ws_awkward_part(int64_t length) {
    for (int factor = 2; factor <= 13; factor++)
        while (length % factor == 0)
            length /= factor;
    return length;
}

#define WS_SUMMED_FACTOR 167       /* for a larger one, FFTW has Rader's method */
#define WS_SUMMED_LENGTH (1 << 22) /* the sums' tables are as long as a row */

/* The factor that the CPU takes out by direct sums, or 0: the least of the others, or else any small one of
 * an odd real length, for which FFTW has no vector code either. */
static inline int ws_summed_factor(ws_fft_kind kind, int64_t length) {
    if (length > WS_SUMMED_LENGTH) return 0;
    const int64_t awkward = ws_awkward_part(length);
    for (int factor = 17; factor <= WS_SUMMED_FACTOR && factor <= awkward; factor += 2)
        if (awkward % factor == 0) return factor;
    for (int factor = 27; kind >= WS_FFT_REAL_FORWARD && length % 2 && length > 64 && factor > 1; factor -= 2)
        if (length % factor == 0) return factor;
    return 0;
}

typedef struct {
    void (*map)(ws_device *device, const ws_map_job *job);
    void (*fold)(ws_device *device, const ws_fold_job *job);
    void (*median)(ws_device *device, const ws_median_job *job);

    /* NULL on failure. Each run of the plan needs `work_bytes` of device memory. */
    ws_fft_plan *(*fft_plan)(ws_device *device, const ws_fft_shape *shape, size_t *work_bytes, ws_error *err);
    /* `in` and `out` are distinct and 16-byte aligned. A real inverse overwrites `in`, whose first element
     * (and last, for an even length) must be real. */
    bool (*fft_run)(ws_device *device, ws_fft_plan *plan, void *in, void *out, void *work, ws_error *err);
    void (*fft_free)(ws_device *device, ws_fft_plan *plan);

    /* Each row's extreme in one pass, or for WS_TERM_POSITION its first position, from 1. The job is of
     * floats, and its `inner` and `parts` are 1. If this is NULL, folds do the work. */
    void (*locate)(ws_device *device, const ws_fold_job *job);
} ws_array_kernels;
