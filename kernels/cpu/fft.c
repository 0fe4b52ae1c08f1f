/* FFTs through FFTW. Threads share out groups of rows, and neither the groups nor the plans (which are
 * estimated, not timed) depend on the number of threads, so results repeat exactly. */
#include <fftw3.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>

#include "common/shared.h"
#include "core/limits.h"
#include "cpu/kernels.h"
#include "cpu/long_fft.h"
#include "cpu/prime_fft.h"

#define GROUP_ELEMENTS (1 << 14)
#define FFTW_ALIGNMENT 16
#define MAX_STEPS 5              /* 17 to this power is within WS_SUMMED_LENGTH */
#define STEPPED_LENGTH (1 << 18) /* up to this, steps are quicker than two passes */
#define CHECKED_LENGTH (1 << 16) /* shorter plans take less time than asking what memory is free */

/* Rows that one thread transforms together: each step takes out a prime factor, and FFTW does the rest. */
typedef struct {
    ws_prime_fft *steps[MAX_STEPS];
    int nsteps;
    size_t work_bytes; /* of each of the two buffers that steps need */
    ws_fft_shape rest;
    void *fftw;
} batch;

struct ws_fft_plan {
    ws_fft_shape shape;
    size_t in_bytes, out_bytes; /* of a row */
    int64_t group;              /* rows */
    batch whole, left_over;     /* a group, and the rows after the last one */
    ws_long_fft *passes;        /* if there are two, the batches are a row of each */
};

/* Only FFTW's execution is thread-safe. */
static pthread_mutex_t planner = PTHREAD_MUTEX_INITIALIZER;

#define FOR_PRECISION(shape, function, ...)                                                                  \
    ((shape)->is_double ? (void *)fftw_##function(__VA_ARGS__) : (void *)fftwf_##function(__VA_ARGS__))
#define DO_FOR_PRECISION(shape, function, ...)                                                               \
    ((shape)->is_double ? fftw_##function(__VA_ARGS__) : fftwf_##function(__VA_ARGS__))

/* The elements of a row's input, or of its output. */
static int64_t row_length(const ws_fft_shape *shape, bool out) {
    return shape->kind == (out ? WS_FFT_REAL_FORWARD : WS_FFT_REAL_INVERSE) ? shape->length / 2 + 1
                                                                            : shape->length;
}

static size_t row_bytes(const ws_fft_shape *shape, bool out) {
    const bool real = shape->kind == (out ? WS_FFT_REAL_INVERSE : WS_FFT_REAL_FORWARD);
    return (size_t)row_length(shape, out) * (shape->is_double ? sizeof(double) : sizeof(float)) *
           (real ? 1 : 2);
}

static void *plan_rows(const ws_fft_shape *shape) {
    /* An estimate looks at the addresses but never touches them. */
    _Alignas(64) char arrays[2][64];
    void *in = arrays[0], *out = arrays[1];
    fftw_iodim64 row = {shape->length, 1, 1},
                 rows = {shape->rows, row_length(shape, false), row_length(shape, true)};
    switch (shape->kind) {
    case WS_FFT_REAL_FORWARD:
        return FOR_PRECISION(shape, plan_guru64_dft_r2c, 1, &row, 1, &rows, in, out, FFTW_ESTIMATE);
    case WS_FFT_REAL_INVERSE:
        return FOR_PRECISION(shape, plan_guru64_dft_c2r, 1, &row, 1, &rows, in, out, FFTW_ESTIMATE);
    default: {
        int sign = shape->kind == WS_FFT_FORWARD ? FFTW_FORWARD : FFTW_BACKWARD;
        return FOR_PRECISION(shape, plan_guru64_dft, 1, &row, 1, &rows, in, out, sign, FFTW_ESTIMATE);
    }
    }
}

static bool plan_batch(batch *self, ws_fft_shape shape, int64_t rows) {
    shape.rows = rows;
    while (self->nsteps < MAX_STEPS && ws_summed_factor(shape.kind, shape.length)) {
        self->steps[self->nsteps] = ws_prime_fft_new(&shape);
        if (!self->steps[self->nsteps++]) return false;
        shape = ws_prime_fft_rest(&shape);
        self->work_bytes = ((size_t)shape.rows * row_bytes(&shape, false) + 63) / 64 * 64;
    }
    pthread_mutex_lock(&planner);
    self->rest = shape, self->fftw = plan_rows(&shape);
    pthread_mutex_unlock(&planner);
    return self->fftw;
}

static void execute(const batch *self, void *in, void *out) {
    switch (self->rest.kind) {
    case WS_FFT_REAL_FORWARD: DO_FOR_PRECISION(&self->rest, execute_dft_r2c, self->fftw, in, out); break;
    case WS_FFT_REAL_INVERSE: DO_FOR_PRECISION(&self->rest, execute_dft_c2r, self->fftw, in, out); break;
    default: DO_FOR_PRECISION(&self->rest, execute_dft, self->fftw, in, out);
    }
}

/* Each stage reads one of the two buffers in `work`, and writes the other. */
static void run_batch(const void *plan, void *in, void *out, char *work) {
    const batch *self = plan;
    if (!self->nsteps) {
        execute(self, in, out);
        return;
    }
    void *buffers[] = {work, work + self->work_bytes};
    ws_prime_fft_begin(self->steps[0], in, out, buffers[0]);
    for (int i = 1; i < self->nsteps; i++)
        ws_prime_fft_begin(self->steps[i], buffers[1 - i % 2], NULL, buffers[i % 2]);
    execute(self, buffers[1 - self->nsteps % 2], buffers[self->nsteps % 2]);
    for (int i = self->nsteps - 1; i > 0; i--)
        ws_prime_fft_end(self->steps[i], NULL, buffers[i % 2], buffers[1 - i % 2]);
    ws_prime_fft_end(self->steps[0], in, out, buffers[1]);
}

static bool plan_passes(ws_fft_plan *plan, ws_fft_passes passes) {
    const bool forward = plan->shape.kind == WS_FFT_FORWARD || plan->shape.kind == WS_FFT_REAL_FORWARD;
    ws_fft_shape first = {forward ? WS_FFT_FORWARD : WS_FFT_INVERSE, plan->shape.is_double, passes.first, 1};
    ws_fft_shape second = first;
    second.length = passes.second;
    if (!plan_batch(&plan->whole, first, 1) || !plan_batch(&plan->left_over, second, 1)) return false;
    const size_t work_bytes = 2 * WS_MAX(plan->whole.work_bytes, plan->left_over.work_bytes);
    plan->passes = ws_long_fft_new(&plan->shape,
                                   (ws_short_ffts){run_batch, {&plan->whole, &plan->left_over}, work_bytes});
    return plan->passes;
}

static bool plan_groups(ws_fft_plan *plan) {
    const ws_fft_shape *shape = &plan->shape;
    /* Every group must start as well aligned as the first. */
    plan->group = 1 + (GROUP_ELEMENTS - 1) / shape->length;
    while (((size_t)plan->group * plan->in_bytes | (size_t)plan->group * plan->out_bytes) % FFTW_ALIGNMENT)
        plan->group++;
    if (plan->group > shape->rows) plan->group = shape->rows;
    const int64_t left_over = shape->rows % plan->group;
    return plan_batch(&plan->whole, *shape, plan->group) &&
           (!left_over || plan_batch(&plan->left_over, *shape, left_over));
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
    const bool stepped = shape->length <= STEPPED_LENGTH && ws_summed_factor(shape->kind, shape->length);
    const ws_fft_passes passes = stepped ? (ws_fft_passes){0} : ws_long_fft_passes(shape);
    const ws_fft_shape longer_pass = {WS_FFT_FORWARD, shape->is_double, passes.second, 1};
    if (!check_room(passes.first ? &longer_pass : shape, err)) return NULL;
    ws_fft_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return ws_fail_null(err, "out of memory");
    plan->shape = *shape;
    plan->in_bytes = row_bytes(shape, false), plan->out_bytes = row_bytes(shape, true);
    *work_bytes = 0;
    if (passes.first ? plan_passes(plan, passes) : plan_groups(plan)) return plan;
    ws_cpu_fft_free(device, plan);
    return ws_fail_null(err, "FFTW cannot plan a transform of length %lld", (long long)shape->length);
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
    const int64_t rows = plan->shape.rows;
    bool ok = true;
#pragma omp parallel num_threads(device->threads) reduction(&& : ok) if (rows > plan->group)
    {
        char *own = plan->whole.nsteps ? aligned_alloc(64, 2 * plan->whole.work_bytes) : NULL;
        ok = own || !plan->whole.nsteps;
#pragma omp for nowait
        for (int64_t row = 0; row < rows; row += plan->group)
            if (ok)
                run_batch(rows - row < plan->group ? &plan->left_over : &plan->whole,
                          (char *)in + (size_t)row * plan->in_bytes,
                          (char *)out + (size_t)row * plan->out_bytes, own);
        free(own);
    }
    return ok || ws_fail_memory(err);
}

static void free_batch(const batch *self) {
    for (int i = 0; i < self->nsteps; i++)
        free(self->steps[i]);
    pthread_mutex_lock(&planner);
    if (self->fftw) DO_FOR_PRECISION(&self->rest, destroy_plan, self->fftw);
    pthread_mutex_unlock(&planner);
}

void ws_cpu_fft_free(ws_device *device, ws_fft_plan *plan) {
    free_batch(&plan->whole);
    free_batch(&plan->left_over);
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
