/* What array operations do to one element, shared by the CPU and CUDA kernels. */
#pragma once
#include "backend/array_kernels.h"
#include "common/shared.h"

/* The real part, of a complex element. */
WS_SHARED double ws_load(const void *data, ws_type type, int64_t at) {
    switch (type) {
    case WS_BOOL: return ((const uint8_t *)data)[at];
    case WS_INT64: return (double)((const int64_t *)data)[at];
    case WS_FLOAT32: return ((const float *)data)[at];
    case WS_COMPLEX64: return ((const float *)data)[2 * at];
    case WS_COMPLEX128: return ((const double *)data)[2 * at];
    default: return ((const double *)data)[at];
    }
}

WS_SHARED double ws_load_imaginary(const void *data, ws_type type, int64_t at) {
    if (type == WS_COMPLEX64) return ((const float *)data)[2 * at + 1];
    return type == WS_COMPLEX128 ? ((const double *)data)[2 * at + 1] : 0;
}

/* C leaves the conversion of NaN and of huge values undefined. */
WS_SHARED int64_t ws_truncate(double x) {
    if (x != x) return 0;
    return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

WS_SHARED void ws_store(void *data, ws_type type, int64_t at, double re, double im) {
    switch (type) {
    case WS_BOOL: ((uint8_t *)data)[at] = re != 0; break;
    case WS_INT64: ((int64_t *)data)[at] = ws_truncate(re); break;
    case WS_FLOAT32: ((float *)data)[at] = (float)re; break;
    case WS_COMPLEX64:
        ((float *)data)[2 * at] = (float)re;
        ((float *)data)[2 * at + 1] = (float)im;
        break;
    case WS_COMPLEX128:
        ((double *)data)[2 * at] = re;
        ((double *)data)[2 * at + 1] = im;
        break;
    default: ((double *)data)[at] = re;
    }
}

/* Takes the divisor's sign, as in Lua and NumPy. */
WS_SHARED double ws_modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

WS_SHARED double ws_real_op(ws_op op, double a, double b, double c) {
    switch (op) {
    case WS_OP_NEG: return -a;
    case WS_OP_ABS: return fabs(a);
    case WS_OP_ABS2: return a * a;
    case WS_OP_ANGLE: return a != a ? a : copysign(1.0, a) < 0 ? M_PI : 0;
    case WS_OP_SQRT: return sqrt(a);
    case WS_OP_EXP: return exp(a);
    case WS_OP_LOG: return log(a);
    case WS_OP_LOG10: return log10(a);
    case WS_OP_SIN: return sin(a);
    case WS_OP_COS: return cos(a);
    case WS_OP_TAN: return tan(a);
    case WS_OP_FLOOR: return floor(a);
    case WS_OP_CEIL: return ceil(a);
    case WS_OP_ROUND: return rint(a);
    case WS_OP_ISNAN: return a != a;
    case WS_OP_ISFINITE: return fabs(a) <= DBL_MAX;
    case WS_OP_NOT: return a == 0;
    case WS_OP_ADD: return a + b;
    case WS_OP_SUB: return a - b;
    case WS_OP_MUL: return a * b;
    case WS_OP_DIV: return a / b;
    case WS_OP_POW: return pow(a, b);
    case WS_OP_MOD: return ws_modulo(a, b);
    case WS_OP_IDIV: return floor(a / b);
    case WS_OP_MINIMUM: return a < b || a != a ? a : b;
    case WS_OP_MAXIMUM: return a > b || a != a ? a : b;
    case WS_OP_LT: return a < b;
    case WS_OP_LE: return a <= b;
    case WS_OP_GT: return a > b;
    case WS_OP_GE: return a >= b;
    case WS_OP_EQ: return a == b;
    case WS_OP_NE: return a != b;
    case WS_OP_AND: return a != 0 && b != 0;
    case WS_OP_OR: return a != 0 || b != 0;
    case WS_OP_XOR: return (a != 0) != (b != 0);
    case WS_OP_WHERE: return a != 0 ? b : c;
    default: return a;
    }
}

WS_SHARED ws_complex ws_cartesian(double re, double im) {
    ws_complex z = {re, im};
    return z;
}

/* hypot is slow, and CUDA's can round the largest number up to infinity. */
WS_SHARED double ws_modulus(ws_complex z) {
    double square = z.re * z.re + z.im * z.im;
    if (square > 1e-280 && square <= DBL_MAX) return sqrt(square);
    if (fabs(z.re) > DBL_MAX || fabs(z.im) > DBL_MAX) return INFINITY;
    const double scale = square > 1 ? 0x1p-600 : 0x1p600, re = z.re * scale, im = z.im * scale;
    return sqrt(re * re + im * im) / scale;
}

WS_SHARED ws_complex ws_complex_mul(ws_complex a, ws_complex b) {
    return ws_cartesian(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/* Smith's method: scaling by the divisor's larger part avoids overflow. */
WS_SHARED ws_complex ws_complex_div(ws_complex a, ws_complex b) {
    if (b.im == 0) return ws_cartesian(a.re / b.re, a.im / b.re);
    if (fabs(b.re) < fabs(b.im)) {
        a = ws_cartesian(a.im, -a.re);
        b = ws_cartesian(b.im, -b.re);
    }
    double ratio = b.im / b.re, scale = b.re + b.im * ratio;
    return ws_cartesian((a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale);
}

WS_SHARED ws_complex ws_complex_sqrt(ws_complex z) {
    double larger = sqrt(0.5 * ws_modulus(z) + 0.5 * fabs(z.re));
    double smaller = larger == 0 ? 0 : fabs(z.im) / (2 * larger);
    return ws_cartesian(z.re >= 0 ? larger : smaller, copysign(z.re >= 0 ? smaller : larger, z.im));
}

WS_SHARED ws_complex ws_complex_exp(ws_complex z) {
    double modulus = exp(z.re);
    return ws_cartesian(modulus * cos(z.im), z.im == 0 ? z.im : modulus * sin(z.im));
}

WS_SHARED ws_complex ws_complex_log(ws_complex z) {
    return ws_cartesian(log(ws_modulus(z)), atan2(z.im, z.re));
}

WS_SHARED ws_complex ws_complex_pow(ws_complex a, ws_complex b) {
    if (b.re == 0 && b.im == 0) return ws_cartesian(1, 0);
    if (a.re == 0 && a.im == 0 && b.re > 0) return ws_cartesian(0, 0);
    return ws_complex_exp(ws_complex_mul(b, ws_complex_log(a)));
}

WS_SHARED ws_complex ws_complex_op(ws_op op, ws_complex a, ws_complex b, ws_complex c) {
    switch (op) {
    case WS_OP_NEG: return ws_cartesian(-a.re, -a.im);
    case WS_OP_ABS: return ws_cartesian(ws_modulus(a), 0);
    case WS_OP_ABS2: return ws_cartesian(a.re * a.re + a.im * a.im, 0);
    case WS_OP_ANGLE: return ws_cartesian(atan2(a.im, a.re), 0);
    case WS_OP_CONJ: return ws_cartesian(a.re, -a.im);
    case WS_OP_SQRT: return ws_complex_sqrt(a);
    case WS_OP_EXP: return ws_complex_exp(a);
    case WS_OP_LOG: return ws_complex_log(a);
    case WS_OP_ISNAN: return ws_cartesian(a.re != a.re || a.im != a.im, 0);
    case WS_OP_ISFINITE: return ws_cartesian(fabs(a.re) <= DBL_MAX && fabs(a.im) <= DBL_MAX, 0);
    case WS_OP_ADD: return ws_cartesian(a.re + b.re, a.im + b.im);
    case WS_OP_SUB: return ws_cartesian(a.re - b.re, a.im - b.im);
    case WS_OP_MUL: return ws_complex_mul(a, b);
    case WS_OP_DIV: return ws_complex_div(a, b);
    case WS_OP_POW: return ws_complex_pow(a, b);
    case WS_OP_COMPLEX: return ws_cartesian(a.re, b.re);
    case WS_OP_EQ: return ws_cartesian(a.re == b.re && a.im == b.im, 0);
    case WS_OP_NE: return ws_cartesian(a.re != b.re || a.im != b.im, 0);
    case WS_OP_WHERE: return a.re != 0 ? b : c;
    default: return a;
    }
}

WS_SHARED double ws_fold_start(ws_fold_kind kind, bool skip_nan) {
    if (kind == WS_FOLD_SUM) return 0;
    return skip_nan ? (double)NAN : kind == WS_FOLD_MIN ? (double)INFINITY : -(double)INFINITY;
}

WS_SHARED double ws_term(ws_fold_term term, double x, double reference, double position) {
    switch (term) {
    case WS_TERM_ONE: return 1;
    case WS_TERM_SQUARED_DEVIATION: return (x - reference) * (x - reference);
    case WS_TERM_POSITION:
        return x == reference || (x != x && reference != reference) ? position : (double)INFINITY;
    default: return x;
    }
}

/* Takes `term`, made from the element `x`, into `total`. */
WS_SHARED double ws_fold_step(ws_fold_kind kind, bool skip_nan, double total, double x, double term) {
    if (kind == WS_FOLD_SUM) return total + (skip_nan && x != x ? 0 : term);
    bool better = kind == WS_FOLD_MIN ? term < total : term > total;
    double doubtful = skip_nan ? total : term;
    return better || doubtful != doubtful ? term : total;
}

/* Element `index` of the job's output. */
WS_SHARED double ws_fold_one(const ws_fold_job *job, int64_t index) {
    int64_t inner = index % job->inner, part = index / job->inner % job->parts;
    int64_t outer = index / job->inner / job->parts;
    double reference = job->reference ? job->reference[outer * job->inner + inner] : 0;
    double total = ws_fold_start(job->kind, job->skip_nan);
    for (int64_t at = part; at < job->length; at += job->parts) {
        double x = ws_load(job->in, job->type, (outer * job->length + at) * job->inner + inner);
        total = ws_fold_step(job->kind, job->skip_nan, total, x,
                             ws_term(job->term, x, reference, (double)(at + 1)));
    }
    return total;
}

WS_SHARED double ws_midpoint(double low, double high) {
    return low == high ? low : 0.5 * low + 0.5 * high;
}
