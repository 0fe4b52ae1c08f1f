#include "backend/array_math.h"

typedef enum {
    RESULT_SAME,
    RESULT_NUMBER,
    RESULT_REAL,
    RESULT_COMPLEX,
    RESULT_TRUTH,
    RESULT_LOGIC
} result_kind;

#define OP_RULE(constant, name, operands, result, takes_complex)                                             \
    {name, operands, RESULT_##result, takes_complex},
static const struct {
    const char *name;
    int operands;
    result_kind result;
    bool takes_complex;
} rules[] = {WS_OPS(OP_RULE)};

ws_operand ws_constant(double value) {
    return (ws_operand){.constant = {value, 0}, .constant_type = WS_FLOAT64};
}

const char *ws_op_name(ws_op op) {
    return rules[op].name;
}

int ws_op_operands(ws_op op) {
    return rules[op].operands;
}

static ws_type type_of(const ws_operand *operand) {
    return operand->array ? operand->array->type : operand->constant_type;
}

/* The kernel's view of an array broadcast to the job's shape. */
static void broadcast_operand(ws_map_operand *operand, const ws_array *array, int ndim) {
    operand->data = array->data, operand->type = array->type;
    for (int axis = 0; axis < array->ndim; axis++)
        operand->stride[ndim - array->ndim + axis] = array->shape[axis] == 1 ? 0 : array->stride[axis];
}

static ws_map_operand *operand_of(ws_map_job *job, int k) {
    return k < WS_MAX_OPERANDS ? &job->in[k] : &job->out;
}

static bool continues(ws_map_job *job, int outer, int inner) {
    for (int k = 0; k <= WS_MAX_OPERANDS; k++)
        if (operand_of(job, k)->stride[outer] != operand_of(job, k)->stride[inner] * job->shape[inner])
            return false;
    return true;
}

/* Joins the axes that every operand runs straight through, so that kernels see long rows. */
static void merge_axes(ws_map_job *job) {
    int last = 0;
    for (int axis = 1; axis < job->ndim; axis++) {
        if (job->shape[axis] == 1) continue;
        if (job->shape[last] == 1 || continues(job, last, axis))
            job->shape[last] *= job->shape[axis];
        else
            job->shape[++last] = job->shape[axis];
        for (int k = 0; k <= WS_MAX_OPERANDS; k++)
            operand_of(job, k)->stride[last] = operand_of(job, k)->stride[axis];
    }
    job->ndim = last + 1;
}

void ws_array_compute(const ws_array *dst, ws_op op, const ws_operand *operands) {
    ws_map_job job = {.op = op, .ndim = dst->ndim, .shape = {1}, .size = ws_array_size(dst)};
    if (job.size == 0) return;
    for (int axis = 0; axis < dst->ndim; axis++)
        job.shape[axis] = dst->shape[axis];
    broadcast_operand(&job.out, dst, dst->ndim);
    job.is_complex = ws_type_is_complex(dst->type);
    for (int k = 0; k < rules[op].operands; k++) {
        if (operands[k].array) broadcast_operand(job.in + k, operands[k].array, dst->ndim);
        job.in[k].constant = operands[k].constant;
        job.is_complex |= ws_type_is_complex(type_of(&operands[k]));
    }
    /* Integers beyond 2^53 survive a copy by travelling as bits. */
    if (op == WS_OP_COPY && job.in[0].type == WS_INT64 && dst->type == WS_INT64)
        job.in[0].type = job.out.type = WS_FLOAT64;
    merge_axes(&job);
    ws_heap_kernels(dst->heap)->map(dst->heap->device, &job);
}

static bool check_conversion(ws_type from, ws_type to, ws_error *err) {
    if (!ws_type_is_complex(from) || ws_type_is_complex(to)) return true;
    return ws_fail(err, "complex values do not fit in %s: take :real(), :imag() or :abs()",
                   ws_type_names[to]);
}

bool ws_array_copy(ws_array *out, const ws_array *array, ws_type type, ws_error *err) {
    ws_array_clear(out);
    if (!check_conversion(array->type, type, err)) return false;
    if (!ws_array_new(out, array->heap, type, array->ndim, array->shape, err)) return false;
    ws_array_compute(out, WS_OP_COPY, &(ws_operand){.array = array});
    return true;
}

/* From one packed array to another like it, on another heap. */
static bool transfer(const ws_array *dst, const ws_array *src, ws_error *err) {
    ws_device *from = src->heap->device, *to = dst->heap->device;
    size_t bytes = (size_t)ws_array_size(src) * ws_type_bytes(src->type);
    if (bytes == 0) return true;
    if (ws_array_on_host(dst))
        return from->backend->download(from, WS_QUEUE_MAIN, dst->data, src->data, bytes, err);
    if (!ws_array_on_host(src))
        return ws_fail(err, "the arrays are on different GPUs: move one with :to \"cpu\"");
    ws_device_upload(to, dst->data, src->data, bytes);
    return true;
}

bool ws_array_pack(ws_array *out, const ws_array *array, ws_type type, ws_heap *heap, ws_error *err) {
    ws_array packed;
    ws_array_clear(out);
    if (array->type == type && ws_array_is_packed(array))
        packed = ws_array_retain(array);
    else if (!ws_array_copy(&packed, array, type, err))
        return false;
    if (packed.heap == heap) {
        *out = packed;
        return true;
    }
    bool ok = ws_array_new(out, heap, type, array->ndim, array->shape, err) && transfer(out, &packed, err);
    if (!ok) ws_array_release(out);
    ws_array_release(&packed);
    return ok;
}

static bool fits(const ws_array *src, const ws_array *dst) {
    for (int back = 1; back <= src->ndim; back++) {
        int64_t length = src->shape[src->ndim - back];
        if (back > dst->ndim || (length != 1 && length != dst->shape[dst->ndim - back])) return false;
    }
    return true;
}

bool ws_array_assign(const ws_array *dst, const ws_operand *src, ws_error *err) {
    if (!check_conversion(type_of(src), dst->type, err)) return false;
    const ws_array *array = src->array;
    if (array && !fits(array, dst))
        return ws_fail(err, "cannot put shape %s into shape %s",
                       ws_shape_format(array->ndim, array->shape).text,
                       ws_shape_format(dst->ndim, dst->shape).text);
    ws_array apart;
    ws_array_clear(&apart);
    if (array && array->storage == dst->storage && !ws_array_copy(&apart, array, array->type, err))
        return false;
    if (array && array->heap != dst->heap && !ws_array_pack(&apart, array, array->type, dst->heap, err))
        return false;
    ws_array_compute(dst, WS_OP_COPY, apart.storage ? &(ws_operand){.array = &apart} : src);
    ws_array_release(&apart);
    return true;
}

/* Grows a shape to take in `array`'s. They are matched from their last axes, so it ends at `end`. */
static bool broadcast_shape(int64_t *end, int *ndim, const ws_array *array, ws_error *err) {
    for (int back = 1; back <= array->ndim && back <= *ndim; back++) {
        const int64_t length = array->shape[array->ndim - back];
        if (length != 1 && end[-back] != 1 && length != end[-back])
            return ws_fail(
                err, "shapes %s and %s do not match: counting from the last axis, lengths must be equal or 1",
                ws_shape_format(*ndim, end - *ndim).text, ws_shape_format(array->ndim, array->shape).text);
    }
    for (int back = 1; back <= array->ndim; back++)
        if (back > *ndim || end[-back] == 1) end[-back] = array->shape[array->ndim - back];
    if (array->ndim > *ndim) *ndim = array->ndim;
    return true;
}

static bool check_types(ws_op op, const ws_operand *operands, ws_error *err) {
    for (int k = 0; k < rules[op].operands; k++) {
        ws_type type = type_of(&operands[k]);
        if ((rules[op].result == RESULT_LOGIC || (op == WS_OP_WHERE && k == 0)) && type != WS_BOOL)
            return ws_fail(err, "'%s' needs bool values, such as a:gt(0), but got %s", rules[op].name,
                           ws_type_names[type]);
        if (ws_type_is_complex(type) && !rules[op].takes_complex)
            return ws_fail(err, "'%s' needs real values: take :real(), :imag() or :abs()", rules[op].name);
    }
    return true;
}

/* The type that holds all the operands' values. Constants and bools do not raise its precision. */
static ws_type common_type(const ws_operand *operands, int count, bool keep_exact_types) {
    bool has_single = false, has_double = false, has_complex = false, same = true;
    for (int k = 0; k < count; k++) {
        ws_type type = type_of(&operands[k]);
        has_single |= ws_type_is_single(type);
        has_double |= operands[k].array && type != WS_BOOL && !ws_type_is_single(type);
        has_complex |= ws_type_is_complex(type);
        same &= type == type_of(&operands[0]);
    }
    return same && keep_exact_types ? type_of(&operands[0])
                                    : ws_type_floating(has_single && !has_double, has_complex);
}

static ws_type result_type(result_kind result, ws_type common) {
    switch (result) {
    case RESULT_TRUTH:
    case RESULT_LOGIC: return WS_BOOL;
    case RESULT_REAL:
    case RESULT_COMPLEX: return ws_type_floating(ws_type_is_single(common), result == RESULT_COMPLEX);
    default: return common;
    }
}

/* Without `volatile`, GCC 12 vectorises two of these into no rounding at all. */
static double to_single(double x) {
    volatile float rounded = (float)x;
    return rounded;
}

/* Computes into `out`, moving operands to its heap. Constants are rounded to the precision of the arrays, so
 * that a float32 0.1 equals 0.1. */
static bool compute_beside(const ws_array *out, ws_op op, const ws_operand *operands, ws_type common,
                           ws_error *err) {
    ws_operand ready[WS_MAX_OPERANDS];
    ws_array moved[WS_MAX_OPERANDS], *end = moved;
    ready[1] = ws_constant(0);
    bool ok = true;
    for (int k = 0; ok && k < rules[op].operands; k++) {
        const ws_array *array = operands[k].array;
        ws_complex constant = operands[k].constant;
        ready[k] = operands[k];
        if (ws_type_is_single(common))
            ready[k].constant = (ws_complex){to_single(constant.re), to_single(constant.im)};
        if (array && array->heap != out->heap) {
            ok = ws_array_pack(end, array, array->type, out->heap, err);
            ready[k].array = end++;
        }
    }
    /* Squares and their roots are common, and pow is far slower. */
    const double power =
        op == WS_OP_POW && !ready[1].array && ready[1].constant.im == 0 ? ready[1].constant.re : 0;
    if (power == 2) op = WS_OP_MUL, ready[1] = ready[0];
    if (power == 0.5) op = WS_OP_SQRT;
    if (ok) ws_array_compute(out, op, ready);
    while (end > moved)
        ws_array_release(--end);
    return ok;
}

bool ws_array_map(ws_array *out, ws_op op, const ws_operand *operands, ws_heap *host, ws_error *err) {
    ws_array_clear(out);
    if (!check_types(op, operands, err)) return false;
    int64_t shape[WS_MAX_DIMS], *end = shape + WS_MAX_DIMS;
    int ndim = 0;
    ws_heap *heap = host;
    for (int k = 0; k < rules[op].operands; k++) {
        const ws_array *array = operands[k].array;
        if (array && !broadcast_shape(end, &ndim, array, err)) return false;
        if (array && !ws_array_on_host(array)) heap = array->heap;
    }
    int conditions = op == WS_OP_WHERE;
    ws_type common =
        common_type(operands + conditions, rules[op].operands - conditions, rules[op].result == RESULT_SAME);
    bool ok = ws_array_new(out, heap, result_type(rules[op].result, common), ndim, end - ndim, err) &&
              compute_beside(out, op, operands, common, err);
    if (!ok) ws_array_release(out);
    return ok;
}
