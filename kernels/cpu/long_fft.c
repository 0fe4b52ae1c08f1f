#include "cpu/long_fft.h"

#include <fftw3.h>
#include <stdlib.h>
#include <string.h>

#include "common/array_ops.h"
#include "core/cloned.h"

#define SHORTEST (1 << 14) /* complex elements */
#define SHORTEST_PASS 64
#define STRIP_BYTES 256 /* of each row, when columns are gathered */
#define AHEAD 16        /* rows that are prefetched */
#define RUN 32          /* twiddles that come from one look-up */

struct ws_long_fft {
    ws_fft_shape shape;
    ws_fft_passes passes;
    ws_short_ffts shorter;
    int64_t length; /* in complex elements, each of which is two samples of a real row */
    int shift;
    /* Powers of exp(-+ pi i / length): those below 2^shift, and then the multiples of that. */
    ws_complex powers[];
};

static bool is_real(const ws_fft_shape *shape) {
    return shape->kind == WS_FFT_REAL_FORWARD || shape->kind == WS_FFT_REAL_INVERSE;
}

ws_fft_passes ws_long_fft_passes(const ws_fft_shape *shape) {
    const int64_t length = !is_real(shape) ? shape->length : shape->length % 2 ? 0 : shape->length / 2;
    for (int64_t first = (int64_t)sqrt((double)length); length >= SHORTEST && first >= SHORTEST_PASS; first--)
        if (length % first == 0) return (ws_fft_passes){first, length / first};
    return (ws_fft_passes){0, 0};
}

ws_long_fft *ws_long_fft_new(const ws_fft_shape *shape, ws_short_ffts shorter) {
    const ws_fft_passes passes = ws_long_fft_passes(shape);
    const int64_t length = passes.first * passes.second;
    const int shift = ilogb((double)length) / 2 + 1;
    const int64_t fine = (int64_t)1 << shift, count = fine + (2 * length >> shift) + 1;
    ws_long_fft *fft = malloc(sizeof *fft + count * sizeof *fft->powers);
    if (!fft) return NULL;
    *fft = (ws_long_fft){*shape, passes, shorter, length, shift};
    const int sign = shape->kind == WS_FFT_FORWARD || shape->kind == WS_FFT_REAL_FORWARD ? -1 : 1;
    for (int64_t i = 0; i < count; i++) {
        const long double angle = sign * M_PIl * (i < fine ? i : (i - fine) << shift) / length;
        fft->powers[i] = ws_cartesian((double)cosl(angle), (double)sinl(angle));
    }
    return fft;
}

/* For n below 2 * length. */
WS_SHARED ws_complex power(const ws_long_fft *fft, int64_t n) {
    const int64_t fine = (int64_t)1 << fft->shift;
    return ws_complex_mul(fft->powers[n & (fine - 1)], fft->powers[fine + (n >> fft->shift)]);
}

/* Multiplies element k by exp(-+ 2 pi i row k / length). */
#define DEFINE_TWIDDLE(name, real)                                                                           \
    WS_SHARED void name(const ws_long_fft *fft, int64_t row, const real *restrict in, real *restrict out) {  \
        real re[RUN], im[RUN];                                                                               \
        for (int i = 0; i < RUN; i++) {                                                                      \
            const ws_complex w = power(fft, 2 * row * i);                                                    \
            re[i] = (real)w.re, im[i] = (real)w.im;                                                          \
        }                                                                                                    \
        for (int64_t k = 0; k < fft->passes.first; k += RUN) {                                               \
            const ws_complex base = power(fft, 2 * row * k);                                                 \
            const real a = (real)base.re, b = (real)base.im;                                                 \
            const int64_t count = WS_MIN(RUN, fft->passes.first - k);                                        \
            _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                                        \
                const real c = a * re[i] - b * im[i], s = a * im[i] + b * re[i];                             \
                const real x = in[2 * (k + i)], y = in[2 * (k + i) + 1];                                     \
                out[2 * (k + i)] = x * c - y * s, out[2 * (k + i) + 1] = x * s + y * c;                      \
            }                                                                                                \
        }                                                                                                    \
    }
DEFINE_TWIDDLE(twiddle_floats, float)
DEFINE_TWIDDLE(twiddle_doubles, double)

/* Copies `count` columns of a matrix of elements of `size` bytes into rows, or back. */
WS_SHARED void move_columns(size_t size, bool back, char *matrix, int64_t height, int64_t width,
                            int64_t count, char *rows, size_t pitch) {
    for (int64_t y = 0; y < height; y++) {
        char *row = matrix + y * width * size;
        for (int at = 0; y + AHEAD < height && at < STRIP_BYTES; at += 64)
            __builtin_prefetch(row + AHEAD * width * size + at, 0, 2);
        WS_UNROLL
        for (int64_t x = 0; x < count; x++) {
            char *here = row + x * size, *there = rows + x * pitch + y * size;
            memcpy(back ? here : there, back ? there : here, size);
        }
    }
}

WS_SHARED void move_strip(size_t size, bool back, char *matrix, int64_t height, int64_t width, int64_t count,
                          char *rows, size_t pitch) {
    if (count * size == STRIP_BYTES)
        move_columns(size, back, matrix, height, width, (int64_t)(STRIP_BYTES / size), rows, pitch);
    else
        move_columns(size, back, matrix, height, width, count, rows, pitch);
}

/* The first pass transforms columns of in[first][second] into rows of out[second][first]. The second
 * transforms the columns of that, where they are. Each result goes to the row of `rows` before its own. */
WS_SHARED void do_strip_as(size_t size, const ws_long_fft *fft, int pass, int64_t column, char *in, char *out,
                           char *rows, size_t pitch) {
    const int64_t height = pass ? fft->passes.second : fft->passes.first, width = fft->length / height;
    const int64_t count = WS_MIN((int64_t)(STRIP_BYTES / size), width - column);
    move_strip(size, false, (pass ? out : in) + column * size, height, width, count, rows + pitch, pitch);
    for (int64_t x = 0; x < count; x++) {
        void *from = rows + (x + 1) * pitch, *to = rows + x * pitch;
        fft->shorter.run(fft->shorter.plans[pass], from, to, rows + (STRIP_BYTES / size + 1) * pitch);
        if (pass) continue;
        if (size == sizeof(fftw_complex))
            twiddle_doubles(fft, column + x, to, (double *)out + 2 * (column + x) * height);
        else
            twiddle_floats(fft, column + x, to, (float *)out + 2 * (column + x) * height);
    }
    if (pass) move_strip(size, true, out + column * size, height, width, count, rows, pitch);
}

WS_CLONED static void do_strip(const ws_long_fft *fft, int pass, int64_t column, char *in, char *out,
                               char *rows, size_t pitch) {
    if (fft->shape.is_double)
        do_strip_as(sizeof(fftw_complex), fft, pass, column, in, out, rows, pitch);
    else
        do_strip_as(sizeof(fftwf_complex), fft, pass, column, in, out, rows, pitch);
}

/* Turns the spectrum of a real row's samples, paired as complex numbers, into the row's own, or back. Each
 * bin from `first` is done with its mirror image, which may be itself. */
WS_SHARED void unpair_as(ws_type type, const ws_long_fft *fft, void *bins, int64_t first) {
    const bool forward = fft->shape.kind == WS_FFT_REAL_FORWARD;
    const double scale = forward ? 0.5 : 1;
    const ws_complex base = ws_complex_mul(power(fft, first), ws_cartesian(0, forward ? -1 : 1));
    const int64_t length = fft->length, end = WS_MIN(first + ((int64_t)1 << fft->shift), length / 2 + 1);
    for (int64_t from = WS_MAX(first, 1); from < end; from += RUN) {
        const int64_t count = WS_MIN(RUN, end - from);
        double re[RUN], im[RUN]; /* of the mirror images, which only vectorise when they run forwards */
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            re[i] = ws_load(bins, type, length - from - i),
            im[i] = ws_load_imaginary(bins, type, length - from - i);
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            const double x = ws_load(bins, type, from + i), y = ws_load_imaginary(bins, type, from + i);
            const ws_complex turn = ws_complex_mul(base, fft->powers[from - first + i]);
            const ws_complex even = {x + re[i], y - im[i]},
                             odd = ws_complex_mul(turn, ws_cartesian(x - re[i], y + im[i]));
            ws_store(bins, type, from + i, scale * (even.re + odd.re), scale * (even.im + odd.im));
            re[i] = scale * (even.re - odd.re), im[i] = scale * (odd.im - even.im);
        }
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            ws_store(bins, type, length - from - i, re[i], im[i]);
    }
}

/* Zero frequency and Nyquist's share the first complex bin. */
static void unpair_ends(ws_type type, const ws_long_fft *fft, void *bins) {
    const bool forward = fft->shape.kind == WS_FFT_REAL_FORWARD;
    const double a = ws_load(bins, type, 0),
                 b = forward ? ws_load_imaginary(bins, type, 0) : ws_load(bins, type, fft->length);
    ws_store(bins, type, 0, a + b, forward ? 0 : a - b);
    if (forward) ws_store(bins, type, fft->length, a - b, 0);
}

/* The whole team calls this. */
WS_CLONED static void unpair(const ws_long_fft *fft, void *bins) {
#pragma omp for
    for (int64_t first = 0; first <= fft->length / 2; first += (int64_t)1 << fft->shift) {
        if (first == 0) unpair_ends(fft->shape.is_double ? WS_COMPLEX128 : WS_COMPLEX64, fft, bins);
        if (fft->shape.is_double)
            unpair_as(WS_COMPLEX128, fft, bins, first);
        else
            unpair_as(WS_COMPLEX64, fft, bins, first);
    }
}

bool ws_long_fft_run(const ws_long_fft *fft, void *in, void *out, int threads) {
    const size_t size = fft->shape.is_double ? sizeof(fftw_complex) : sizeof(fftwf_complex);
    const int64_t strip = (int64_t)(STRIP_BYTES / size);
    const size_t pitch = (fft->passes.second * size + 127) / 128 * 128 + 64; /* odd in cache lines */
    bool ok = true;
#pragma omp parallel num_threads(threads) reduction(&& : ok)
    {
        char *rows = aligned_alloc(64, (strip + 1) * pitch + fft->shorter.work_bytes);
        ok = rows;
        if (fft->shape.kind == WS_FFT_REAL_INVERSE) unpair(fft, in);
        for (int pass = 0; pass < 2; pass++) {
#pragma omp for
            for (int64_t column = 0; column < (pass ? fft->passes.first : fft->passes.second);
                 column += strip)
                if (rows) do_strip(fft, pass, column, in, out, rows, pitch);
        }
        if (fft->shape.kind == WS_FFT_REAL_FORWARD) unpair(fft, out);
        free(rows);
    }
    return ok;
}
