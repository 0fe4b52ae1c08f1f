#include "backend/array_reduce.h"

#include "backend/array_math.h"

#define FAN_IN 128  /* elements that one pass combines into each output */
#define FULL_ROW 32 /* neighbouring outputs that fill a warp, or a few vectors */

const char *const ws_reduction_names[] = {"sum",    "mean",   "std",    "min", "max",
                                          "argmin", "argmax", "median", NULL};

/* Everything below reduces packed real `data` of shape [outer][length][inner] to float64 [outer][1][inner].
 * On failure `out` may hold an array, which the caller releases. */

static int64_t parts_for(int64_t length, int64_t inner) {
    if (length < 2 * FULL_ROW) return 1;
    int64_t parts = (length + FAN_IN - 1) / FAN_IN, filling = (FULL_ROW + inner - 1) / inner;
    return parts > filling ? parts : filling;
}

static bool fold_pass(ws_array *out, const ws_array *data, ws_fold_job job, ws_error *err) {
    job.type = data->type;
    job.outer = data->shape[0];
    job.length = data->shape[1];
    job.inner = data->shape[2];
    job.parts = ws_array_size(data) ? parts_for(job.length, job.inner) : 1;
    if (!ws_array_new(out, data->heap, WS_FLOAT64, 3, (int64_t[]){job.outer, job.parts, job.inner}, err))
        return false;
    job.in = data->data;
    job.out = out->data;
    if (ws_array_size(out)) ws_heap_kernels(data->heap)->fold(data->heap->device, &job);
    return true;
}

static bool fold(ws_array *out, const ws_array *data, ws_fold_job job, ws_error *err) {
    bool ok = fold_pass(out, data, job, err);
    /* A partial sum that is NaN came from infinities, and counts. A partial extreme that is NaN saw no
     * number. */
    ws_fold_job later = {.kind = job.kind, .skip_nan = job.skip_nan && job.kind != WS_FOLD_SUM};
    while (ok && out->shape[1] > 1) {
        ws_array partial = *out;
        ok = fold_pass(out, &partial, later, err);
        ws_array_release(&partial);
    }
    return ok;
}

static void update(const ws_array *array, ws_op op, ws_operand other) {
    ws_array_compute(array, op, (ws_operand[]){{.array = array}, other});
}

/* The sum of the job's terms, over their count less `ddof`. */
static bool average(ws_array *out, const ws_array *data, ws_fold_job job, double ddof, ws_error *err) {
    if (!fold(out, data, job, err)) return false;
    if (!job.skip_nan) {
        double count = (double)data->shape[1] - ddof;
        update(out, WS_OP_DIV, ws_constant(count > 0 ? count : 0));
        return true;
    }
    ws_array count;
    bool ok =
        fold(&count, data, (ws_fold_job){.kind = WS_FOLD_SUM, .term = WS_TERM_ONE, .skip_nan = true}, err);
    if (ok) {
        update(&count, WS_OP_SUB, ws_constant(ddof));
        update(&count, WS_OP_MAXIMUM, ws_constant(0));
        update(out, WS_OP_DIV, (ws_operand){.array = &count});
    }
    ws_array_release(&count);
    return ok;
}

static bool deviation(ws_array *out, const ws_array *data, const ws_reduce_options *options, ws_error *err) {
    ws_array mean;
    ws_fold_job job = {.kind = WS_FOLD_SUM, .skip_nan = options->skip_nan};
    bool ok = average(&mean, data, job, 0, err);
    job.term = WS_TERM_SQUARED_DEVIATION;
    job.reference = mean.data;
    ok = ok && average(out, data, job, options->ddof, err);
    if (ok) ws_array_compute(out, WS_OP_SQRT, &(ws_operand){.array = out});
    ws_array_release(&mean);
    return ok;
}

static bool can_locate(const ws_array *data) {
    return ws_heap_kernels(data->heap)->locate && data->shape[2] == 1 &&
           (data->type == WS_FLOAT32 || data->type == WS_FLOAT64);
}

static bool locate(ws_array *out, const ws_array *data, ws_fold_job job, ws_fold_term term, ws_error *err) {
    if (!ws_array_new(out, data->heap, WS_FLOAT64, 3, (int64_t[]){data->shape[0], 1, 1}, err)) return false;
    job.term = term, job.type = data->type, job.in = data->data, job.out = out->data;
    job.outer = data->shape[0], job.length = data->shape[1], job.inner = job.parts = 1;
    if (job.outer) ws_heap_kernels(data->heap)->locate(data->heap->device, &job);
    return true;
}

static bool position(ws_array *out, const ws_array *data, ws_fold_job extreme, ws_error *err) {
    if (can_locate(data)) return locate(out, data, extreme, WS_TERM_POSITION, err);
    ws_array value;
    bool ok =
        fold(&value, data, extreme, err) &&
        fold(out, data, (ws_fold_job){.kind = WS_FOLD_MIN, .term = WS_TERM_POSITION, .reference = value.data},
             err);
    ws_array_release(&value);
    return ok;
}

static bool median(ws_array *out, const ws_array *data, bool skip_nan, ws_error *err) {
    ws_array turned = *data, rows;
    ws_array_move_axis_last(&turned, 1);
    ws_type type = ws_type_floating(data->type == WS_FLOAT32, false);
    bool ok =
        ws_array_copy(&rows, &turned, type, err) &&
        ws_array_new(out, data->heap, WS_FLOAT64, 3, (int64_t[]){data->shape[0], 1, data->shape[2]}, err);
    if (ok && ws_array_size(out)) {
        ws_median_job job = {skip_nan, type, ws_array_size(out), data->shape[1], rows.data, out->data};
        ws_heap_kernels(data->heap)->median(data->heap->device, &job);
    }
    ws_array_release(&rows);
    return ok;
}

static bool reduce(ws_array *out, const ws_array *data, ws_reduction reduction,
                   const ws_reduce_options *options, ws_error *err) {
    ws_fold_job job = {.kind = WS_FOLD_SUM, .skip_nan = options->skip_nan};
    if (reduction == WS_REDUCE_MIN || reduction == WS_REDUCE_ARGMIN) job.kind = WS_FOLD_MIN;
    if (reduction == WS_REDUCE_MAX || reduction == WS_REDUCE_ARGMAX) job.kind = WS_FOLD_MAX;
    if ((reduction == WS_REDUCE_MIN || reduction == WS_REDUCE_MAX) && data->shape[1] >= FULL_ROW &&
        can_locate(data))
        return locate(out, data, job, WS_TERM_VALUE, err);
    switch (reduction) {
    case WS_REDUCE_MEAN: return average(out, data, job, 0, err);
    case WS_REDUCE_STD: return deviation(out, data, options, err);
    case WS_REDUCE_ARGMIN:
    case WS_REDUCE_ARGMAX: return position(out, data, job, err);
    case WS_REDUCE_MEDIAN: return median(out, data, options->skip_nan, err);
    default: return fold(out, data, job, err);
    }
}

static bool is_reduced(int axis, const ws_reduce_options *options) {
    return options->axis == WS_ALL_AXES || axis == options->axis;
}

/* Regroups a packed array as [outer][length][inner], with a complex number's parts along `inner`. */
static void regroup(ws_array *data, const ws_reduce_options *options) {
    bool is_complex = ws_type_is_complex(data->type);
    int64_t shape[3] = {1, 1, is_complex ? 2 : 1};
    for (int axis = 0; axis < data->ndim; axis++)
        shape[is_reduced(axis, options) ? 1 : axis < options->axis ? 0 : 2] *= data->shape[axis];
    if (is_complex) ws_array_complex_part(data, false);
    ws_array_set_shape(data, 3, shape);
}

static void ungroup(ws_array *result, const ws_array *array, const ws_reduce_options *options) {
    int64_t shape[WS_MAX_DIMS];
    int ndim = 0;
    for (int axis = 0; axis < array->ndim; axis++) {
        if (!is_reduced(axis, options))
            shape[ndim++] = array->shape[axis];
        else if (options->keep_axis)
            shape[ndim++] = 1;
    }
    if (ws_type_is_complex(array->type)) result->type = WS_COMPLEX128;
    ws_array_set_shape(result, ndim, shape);
}

static ws_type result_type(ws_reduction reduction, ws_type type, const ws_array *result) {
    if (reduction == WS_REDUCE_ARGMIN || reduction == WS_REDUCE_ARGMAX) return WS_INT64;
    if (type != WS_BOOL && type != WS_INT64) return result->ndim ? type : result->type;
    return reduction == WS_REDUCE_SUM                                 ? WS_INT64
           : reduction == WS_REDUCE_MIN || reduction == WS_REDUCE_MAX ? type
                                                                      : WS_FLOAT64;
}

static bool check(const ws_array *array, ws_reduction reduction, const ws_reduce_options *options,
                  ws_error *err) {
    const char *name = ws_reduction_names[reduction];
    bool is_linear = reduction == WS_REDUCE_SUM || reduction == WS_REDUCE_MEAN;
    if (ws_type_is_complex(array->type) && (!is_linear || options->skip_nan))
        return ws_fail(err, "'%s' needs real values: take :real(), :imag() or :abs()",
                       is_linear ? "skip_nan" : name);
    int64_t length = options->axis == WS_ALL_AXES ? ws_array_size(array) : array->shape[options->axis];
    if (length == 0 && reduction != WS_REDUCE_SUM) return ws_fail(err, "there is no %s of no elements", name);
    if (reduction == WS_REDUCE_MEDIAN && length > UINT32_MAX)
        return ws_fail(err, "a median takes at most %u elements", UINT32_MAX);
    return true;
}

bool ws_array_reduce(ws_array *out, const ws_array *array, ws_reduction reduction,
                     const ws_reduce_options *options, ws_error *err) {
    ws_array data, result;
    ws_array_clear(&result);
    ws_array_clear(out);
    if (!check(array, reduction, options, err) || !ws_array_pack(&data, array, array->type, array->heap, err))
        return false;
    regroup(&data, options);
    bool ok = reduce(&result, &data, reduction, options, err);
    ws_array_release(&data);
    if (ok) ungroup(&result, array, options);
    ok = ok && ws_array_pack(out, &result, result_type(reduction, array->type, &result), array->heap, err);
    ws_array_release(&result);
    return ok;
}
