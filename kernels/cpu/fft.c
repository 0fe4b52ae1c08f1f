/* FFTs through FFTW. Threads share out groups of rows, and neither the groups nor the plans (which are
 * estimated, not timed) depend on the number of threads, so results repeat exactly. */
#include <fftw3.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>

#include "core/limits.h"
#include "cpu/kernels.h"
#include "cpu/long_fft.h"

#define GROUP_ELEMENTS (1 << 14)
#define FFTW_ALIGNMENT 16
#define CHECKED_LENGTH (1 << 16) /* shorter plans take less time than asking what memory is free */

struct ws_fft_plan {
    ws_fft_shape shape;
    int64_t in_length, out_length; /* of a row, in elements */
    size_t in_bytes, out_bytes;    /* of a row */
    int64_t group;                 /* rows */
    void *whole, *rest;            /* FFTW's plans for a group, and for the rows left over */
    ws_long_fft *passes;           /* if there are two, `whole` and `rest` are their plans */
};

/* Only FFTW's execution is thread-safe. */
static pthread_mutex_t planner = PTHREAD_MUTEX_INITIALIZER;

#define FOR_PRECISION(plan, function, ...)                                                                   \
    ((plan)->shape.is_double ? (void *)fftw_##function(__VA_ARGS__) : (void *)fftwf_##function(__VA_ARGS__))
#define DO_FOR_PRECISION(plan, function, ...)                                                                \
    ((plan)->shape.is_double ? fftw_##function(__VA_ARGS__) : fftwf_##function(__VA_ARGS__))

static void *plan_rows(const ws_fft_plan *plan, int64_t rows) {
    /* An estimate looks at the addresses but never touches them. */
    _Alignas(64) char arrays[2][64];
    void *in = arrays[0], *out = arrays[1];
    fftw_iodim64 row = {plan->shape.length, 1, 1}, batch = {rows, plan->in_length, plan->out_length};
    switch (plan->shape.kind) {
    case WS_FFT_REAL_FORWARD:
        return FOR_PRECISION(plan, plan_guru64_dft_r2c, 1, &row, 1, &batch, in, out, FFTW_ESTIMATE);
    case WS_FFT_REAL_INVERSE:
        return FOR_PRECISION(plan, plan_guru64_dft_c2r, 1, &row, 1, &batch, in, out, FFTW_ESTIMATE);
    default: {
        int sign = plan->shape.kind == WS_FFT_FORWARD ? FFTW_FORWARD : FFTW_BACKWARD;
        return FOR_PRECISION(plan, plan_guru64_dft, 1, &row, 1, &batch, in, out, sign, FFTW_ESTIMATE);
    }
    }
}

static void *plan_pass(const ws_fft_shape *shape, int64_t length) {
    const bool forward = shape->kind == WS_FFT_FORWARD || shape->kind == WS_FFT_REAL_FORWARD;
    return plan_rows(
        &(ws_fft_plan){.shape = {forward ? WS_FFT_FORWARD : WS_FFT_INVERSE, shape->is_double, length, 1}}, 1);
}

static void lay_out(ws_fft_plan *plan) {
    const ws_fft_shape *shape = &plan->shape;
    size_t real_bytes = shape->is_double ? sizeof(double) : sizeof(float);
    bool real_in = shape->kind == WS_FFT_REAL_FORWARD, real_out = shape->kind == WS_FFT_REAL_INVERSE;
    plan->in_length = real_out ? shape->length / 2 + 1 : shape->length;
    plan->out_length = real_in ? shape->length / 2 + 1 : shape->length;
    plan->in_bytes = (size_t)plan->in_length * real_bytes * (real_in ? 1 : 2);
    plan->out_bytes = (size_t)plan->out_length * real_bytes * (real_out ? 1 : 2);
    /* Every group must start as well aligned as the first. */
    plan->group = 1 + (GROUP_ELEMENTS - 1) / shape->length;
    while (((size_t)plan->group * plan->in_bytes | (size_t)plan->group * plan->out_bytes) % FFTW_ALIGNMENT)
        plan->group++;
    if (plan->group > shape->rows) plan->group = shape->rows;
}

/* FFTW aborts if it runs out of memory. Its tables and buffers were measured at up to half a complex row for
 * an even real length, one and a half otherwise, and seven for the part of a length that has only large
 * factors. */
static bool check_room(const ws_fft_shape *shape, ws_error *err) {
    if (shape->length < CHECKED_LENGTH) return true;
    const int64_t awkward = ws_awkward_part(shape->length);
    const bool halved = shape->kind >= WS_FFT_REAL_FORWARD && shape->length % 2 == 0;
    const double values = (halved ? 0.6 : 1.5) * (double)shape->length + 7 * (double)awkward;
    const size_t bytes = (size_t)values * (shape->is_double ? sizeof(fftw_complex) : sizeof(fftwf_complex));
    const size_t available = ws_host_memory_available();
    return bytes <= available ||
           ws_fail(err,
                   "an FFT of length %lld needs %zu MiB of host memory for its tables, and %zu MiB is free",
                   (long long)shape->length, (bytes >> 20) + 1, available >> 20);
}

ws_fft_plan *ws_cpu_fft_plan(ws_device *device, const ws_fft_shape *shape, size_t *work_bytes,
                             ws_error *err) {
    const ws_fft_passes passes = ws_long_fft_passes(shape);
    const ws_fft_shape longer_pass = {WS_FFT_FORWARD, shape->is_double, passes.second, 1};
    if (!check_room(passes.first ? &longer_pass : shape, err)) return NULL;
    ws_fft_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return ws_fail_null(err, "out of memory");
    plan->shape = *shape;
    lay_out(plan);
    int64_t left_over = shape->rows % plan->group;
    pthread_mutex_lock(&planner);
    if (passes.first) {
        plan->whole = plan_pass(shape, passes.first);
        plan->rest = plan_pass(shape, passes.second);
    } else {
        plan->whole = plan_rows(plan, plan->group);
        if (left_over) plan->rest = plan_rows(plan, left_over);
    }
    pthread_mutex_unlock(&planner);
    *work_bytes = 0;
    if (passes.first && plan->rest) plan->passes = ws_long_fft_new(shape, plan->whole, plan->rest);
    if (plan->whole && (passes.first ? plan->passes != NULL : plan->rest || !left_over)) return plan;
    ws_cpu_fft_free(device, plan);
    return ws_fail_null(err, "FFTW cannot plan a transform of length %lld", (long long)shape->length);
}

static void execute(const ws_fft_plan *plan, void *rows, void *in, void *out) {
    switch (plan->shape.kind) {
    case WS_FFT_REAL_FORWARD: DO_FOR_PRECISION(plan, execute_dft_r2c, rows, in, out); break;
    case WS_FFT_REAL_INVERSE: DO_FOR_PRECISION(plan, execute_dft_c2r, rows, in, out); break;
    default: DO_FOR_PRECISION(plan, execute_dft, rows, in, out);
    }
}

/* Threads take whole rows, which stay in their own caches, as long as there is one for each. */
static bool run_passes(const ws_fft_plan *plan, char *in, char *out, int threads) {
    const int64_t rows = plan->shape.rows, alone = rows / threads * threads;
    bool ok = true;
#pragma omp parallel for num_threads(threads) reduction(&& : ok) if (alone > 0)
    for (int64_t row = 0; row < alone; row++)
        ok = ok && ws_long_fft_run(plan->passes, in + row * plan->in_bytes, out + row * plan->out_bytes, 1);
    for (int64_t row = alone; row < rows; row++)
        ok = ok &&
             ws_long_fft_run(plan->passes, in + row * plan->in_bytes, out + row * plan->out_bytes, threads);
    return ok;
}

bool ws_cpu_fft_run(ws_device *device, ws_fft_plan *plan, void *in, void *out, void *work, ws_error *err) {
    if (plan->passes)
        return run_passes(plan, in, out, omp_get_level() ? 1 : device->threads) || ws_fail_memory(err);
    int64_t rows = plan->shape.rows;
#pragma omp parallel for num_threads(device->threads) if (rows > plan->group)
    for (int64_t row = 0; row < rows; row += plan->group)
        execute(plan, rows - row < plan->group ? plan->rest : plan->whole,
                (char *)in + (size_t)row * plan->in_bytes, (char *)out + (size_t)row * plan->out_bytes);
    return true;
}

void ws_cpu_fft_free(ws_device *device, ws_fft_plan *plan) {
    pthread_mutex_lock(&planner);
    if (plan->whole) DO_FOR_PRECISION(plan, destroy_plan, plan->whole);
    if (plan->rest) DO_FOR_PRECISION(plan, destroy_plan, plan->rest);
    pthread_mutex_unlock(&planner);
    free(plan->passes);
    free(plan);
}

fftwf_plan ws_cpu_lasting_plan(int length, int sign) {
    _Alignas(64) fftwf_complex arrays[2][8];
    pthread_mutex_lock(&planner);
    fftwf_plan plan = fftwf_plan_dft_1d(length, arrays[0], arrays[1], sign, FFTW_ESTIMATE);
    pthread_mutex_unlock(&planner);
    return plan;
}
