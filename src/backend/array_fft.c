#include "backend/array_fft.h"

#include <math.h>

#include "backend/array_math.h"

static void zero(const ws_array *array) {
    ws_operand nothing = ws_constant(0);
    ws_array_compute(array, WS_OP_COPY, &nothing);
}

static bool new_rows(ws_array *out, const ws_array *like, ws_type type, int64_t length, ws_error *err) {
    ws_array extent = *like;
    extent.shape[like->ndim - 1] = length;
    return ws_array_new(out, like->heap, type, like->ndim, extent.shape, err);
}

static bool copy_rows(ws_array *out, const ws_array *rows, ws_type type, int64_t length, ws_error *err) {
    if (!new_rows(out, rows, type, length, err)) return false;
    int last = rows->ndim - 1;
    int64_t kept = rows->shape[last] < length ? rows->shape[last] : length;
    ws_array from = *rows, to = *out, padding = *out;
    ws_array_slice(&from, last, 0, kept, 1);
    ws_array_slice(&to, last, 0, kept, 1);
    ws_array_slice(&padding, last, kept, length - kept, 1);
    ws_array_compute(&to, WS_OP_COPY, &(ws_operand){.array = &from});
    zero(&padding);
    return true;
}

/* A real series has no imaginary part at zero frequency or at Nyquist's. NumPy ignores what is there, but
 * cuFFT's result would be undefined. */
static void make_ends_real(const ws_array *spectra, int64_t length) {
    ws_array ends = *spectra;
    ws_array_complex_part(&ends, true);
    ws_array_slice(&ends, ends.ndim - 1, 0, length % 2 ? 1 : 2, length / 2);
    zero(&ends);
}

/* The rows as the kernel wants them, copied only if they must be. */
static bool prepare(ws_array *out, const ws_array *rows, const ws_fft_shape *shape, ws_error *err) {
    ws_type type = ws_type_floating(!shape->is_double, shape->kind != WS_FFT_REAL_FORWARD);
    if (shape->kind == WS_FFT_REAL_INVERSE) {
        if (!copy_rows(out, rows, type, shape->length / 2 + 1, err)) return false;
        make_ends_real(out, shape->length);
        return true;
    }
    if (rows->type != type || rows->shape[rows->ndim - 1] != shape->length || !ws_array_is_packed(rows) ||
        (uintptr_t)rows->data % 16)
        return copy_rows(out, rows, type, shape->length, err);
    *out = ws_array_retain(rows);
    return true;
}

static bool transform(const ws_array *out, const ws_array *in, ws_fft_shape shape, ws_error *err) {
    if (shape.length == 1 || ws_array_size(out) == 0) {
        ws_array_compute(out, WS_OP_COPY, &(ws_operand){.array = in});
        return true;
    }
    ws_heap *heap = in->heap;
    shape.rows = ws_array_size(in) / in->shape[in->ndim - 1];
    const ws_cached_fft *fft = ws_heap_fft(heap, &shape, err);
    void *work = fft ? ws_heap_alloc(heap, fft->work_bytes, err) : NULL;
    if (!work) return false;
    bool ok = ws_heap_kernels(heap)->fft_run(heap->device, fft->plan, in->data, out->data, work, err);
    ws_heap_release(heap, work, fft->work_bytes);
    return ok;
}

static void normalise(const ws_array *out, const ws_fft_options *options, int64_t length) {
    bool inverse = options->kind == WS_FFT_INVERSE || options->kind == WS_FFT_REAL_INVERSE;
    if (options->norm == (inverse ? WS_NORM_FORWARD : WS_NORM_BACKWARD)) return;
    double scale = 1 / (options->norm == WS_NORM_ORTHO ? sqrt((double)length) : (double)length);
    if (ws_type_is_single(out->type)) scale = (float)scale;
    ws_array reals = *out;
    int64_t count = ws_array_size(out) * (ws_type_is_complex(out->type) ? 2 : 1);
    reals.type = ws_type_floating(ws_type_is_single(out->type), false);
    ws_array_set_shape(&reals, 1, &count);
    ws_array_compute(&reals, WS_OP_MUL, (ws_operand[]){{.array = &reals}, ws_constant(scale)});
}

/* A real series of odd length is the real part of the inverse of its positive frequencies, doubled. */
static bool invert_as_complex(ws_array *out, const ws_array *array, const ws_fft_options *options,
                              ws_error *err) {
    const int last = array->ndim - 1;
    const int64_t bins = options->length / 2 + 1;
    ws_array rows = *array, padded, whole;
    ws_array_swap_axes(&rows, options->axis, last);
    if (rows.shape[last] > bins) ws_array_slice(&rows, last, 0, bins, 1);
    if (!copy_rows(&padded, &rows, ws_type_floating(ws_type_is_single(rows.type), true), options->length,
                   err))
        return false;
    make_ends_real(&padded, options->length);
    ws_array positive = padded;
    ws_array_slice(&positive, last, 1, bins - 1, 1);
    ws_array_compute(&positive, WS_OP_ADD, (ws_operand[]){{.array = &positive}, {.array = &positive}});
    ws_fft_options inverse = *options;
    inverse.kind = WS_FFT_INVERSE, inverse.axis = last;
    bool ok = ws_array_fft(&whole, &padded, &inverse, err);
    ws_array_release(&padded);
    if (!ok) return false;
    ws_array_complex_part(&whole, false);
    ws_array_swap_axes(&whole, options->axis, last);
    ok = ws_array_copy(out, &whole, whole.type, err);
    ws_array_release(&whole);
    return ok;
}

bool ws_array_fft(ws_array *out, const ws_array *array, const ws_fft_options *options, ws_error *err) {
    ws_array_clear(out);
    bool real_in = options->kind == WS_FFT_REAL_FORWARD, real_out = options->kind == WS_FFT_REAL_INVERSE;
    if (real_in && ws_type_is_complex(array->type))
        return ws_fail(err, "ws.rfft needs real values: use ws.fft, or take :real()");
    int64_t given = array->shape[options->axis];
    int64_t length = options->length ? options->length : real_out ? 2 * (given - 1) : given;
    if (length < 1) return ws_fail(err, "too few elements to transform: the axis has %d", (int)given);

    /* FFTW's real transform of an odd length with a large prime factor takes 2 or 3 times its complex one's
     * time. */
    const bool slow = length % 2 && ws_array_on_host(array) && ws_awkward_part(length) > 1 &&
                      !ws_summed_factor(options->kind, length);
    if (slow && real_out) return invert_as_complex(out, array, options, err);
    if (slow && real_in) {
        ws_fft_options whole = *options;
        whole.kind = WS_FFT_FORWARD;
        if (!ws_array_fft(out, array, &whole, err)) return false;
        ws_array_slice(out, options->axis, 0, length / 2 + 1, 1);
        ws_array spectra = *out;
        ws_array_swap_axes(&spectra, options->axis, out->ndim - 1);
        make_ends_real(&spectra, length);
        return true;
    }

    ws_fft_shape shape = {
        .kind = options->kind, .is_double = !ws_type_is_single(array->type), .length = length};
    ws_array rows = *array, in;
    ws_array_swap_axes(&rows, options->axis, rows.ndim - 1);
    bool ok = prepare(&in, &rows, &shape, err) &&
              new_rows(out, &rows, ws_type_floating(!shape.is_double, !real_out),
                       real_in ? length / 2 + 1 : length, err) &&
              transform(out, &in, shape, err);
    ws_array_release(&in);
    if (!ok) {
        ws_array_release(out);
        return false;
    }
    normalise(out, options, length);
    ws_array_swap_axes(out, options->axis, out->ndim - 1);
    return true;
}
