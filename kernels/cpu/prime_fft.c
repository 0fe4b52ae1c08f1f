#include "cpu/prime_fft.h"

#include <stdlib.h>
#include <string.h>

#include "common/array_ops.h"
#include "core/cloned.h"

#define LANES 4

typedef double lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double)), may_alias));

/* A row is a matrix of `factor` by `width`. Its columns are transformed, in double precision, and all the
 * rows' columns are taken as one list, so that vectors are full even if the rows are short. */
struct ws_prime_fft {
    ws_fft_shape shape;
    int factor, kept; /* of a real column's frequencies, only the first half are kept */
    int64_t width;
    double *twiddles;   /* [kept][real, imaginary][width + 2 * LANES], starting again after `width` */
    ws_complex turns[]; /* [frequency][position], each up to factor / 2, and one frequency to spare */
};

static bool is_real(const ws_fft_shape *shape) {
    return shape->kind == WS_FFT_REAL_FORWARD || shape->kind == WS_FFT_REAL_INVERSE;
}

ws_fft_shape ws_prime_fft_rest(const ws_fft_shape *shape) {
    const int factor = ws_summed_factor(shape->kind, shape->length),
              kept = is_real(shape) ? factor / 2 + 1 : factor;
    return (ws_fft_shape){is_real(shape) ? WS_FFT_FORWARD : shape->kind, shape->is_double,
                          shape->length / factor, shape->rows * kept};
}

/* exp(-+ 2 pi i part / whole), corrected for the angle's rounding. */
static ws_complex turn(const ws_fft_shape *shape, int64_t part, int64_t whole) {
    const long double angle = (shape->kind == WS_FFT_INVERSE ? 2 : -2) * M_PIl * (part % whole) / whole;
    const double c = cos((double)angle), s = sin((double)angle), lost = (double)(angle - (double)angle);
    return ws_cartesian(c - lost * s, s + lost * c);
}

ws_prime_fft *ws_prime_fft_new(const ws_fft_shape *shape) {
    const ws_fft_shape rest = ws_prime_fft_rest(shape);
    const int64_t width = rest.length, kept = rest.rows / shape->rows, pitch = width + 2 * LANES;
    const int64_t factor = shape->length / width, half = factor / 2 + 1, nturns = (half + 1) * half;
    ws_prime_fft *fft = malloc(sizeof *fft + (nturns + kept * pitch) * sizeof *fft->turns);
    if (!fft) return NULL;
    *fft = (ws_prime_fft){*shape, (int)factor, (int)kept, width, &fft->turns[nturns].re};
    for (int64_t i = 0; i < nturns; i++)
        fft->turns[i] = turn(shape, i / half * (i % half), factor);
    for (int64_t k = 0; k < kept; k++)
        for (int64_t j = 0; j < pitch; j++) {
            const ws_complex w = turn(shape, k * (j % width), shape->length);
            fft->twiddles[2 * k * pitch + j] = w.re, fft->twiddles[(2 * k + 1) * pitch + j] = w.im;
        }
    return fft;
}

/* Twiddles frequency `k` of the columns from `first`, which is at `place` in its row, and stores it. */
WS_SHARED void put(ws_type type, const ws_prime_fft *fft, void *work, int64_t k, int64_t first, int64_t place,
                   const lanes *x, const lanes *y) {
    const int64_t pitch = fft->width + 2 * LANES, ncolumns = fft->shape.rows * fft->width;
    const double *twiddle = fft->twiddles + 2 * k * pitch + place;
    const lanes c = *(const lanes *)twiddle, s = *(const lanes *)(twiddle + pitch);
    const lanes re = *x * c - *y * s, im = *x * s + *y * c;
    char *to = (char *)work + (k * ncolumns + WS_MIN(first, ncolumns)) * (type == WS_COMPLEX64 ? 8 : 16);
    if (first + LANES <= ncolumns) {
        const lanes low = {re[0], im[0], re[1], im[1]}, high = {re[2], im[2], re[3], im[3]};
        typedef float narrow __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));
        if (type == WS_COMPLEX128)
            ((lanes *)to)[0] = low, ((lanes *)to)[1] = high;
        else
            ((narrow *)to)[0] = __builtin_convertvector(low, narrow),
                     ((narrow *)to)[1] = __builtin_convertvector(high, narrow);
    } else {
        for (int i = 0; i < ncolumns - first; i++)
            ws_store(to, type, i, re[i], im[i]);
    }
}

/* Two vectors at a time: the two parts of complex columns, or twice as many real ones. Sums of mirrored
 * elements meet only cosines, and their differences only sines. */
WS_SHARED void do_columns(ws_type type, bool real, const ws_prime_fft *given, const void *in, void *work) {
    const ws_prime_fft own = *given, *fft = &own;
    const ws_type part = type == WS_COMPLEX64 ? WS_FLOAT32 : WS_FLOAT64;
    const int64_t width = fft->width, ncolumns = fft->shape.rows * width, factor = fft->factor;
    const int64_t half = factor / 2 + 1, step = real ? width : 2 * width, count = real ? 2 * LANES : LANES;
    for (int64_t first = 0, row = 0, column = 0; first < ncolumns; first += count) {
        const int64_t place = column;
        int64_t at[2][LANES];
        for (int i = 0; i < count; i++) {
            const int64_t start = first + i < ncolumns ? row * fft->shape.length + column : 0;
            if (real)
                at[i / LANES][i % LANES] = start;
            else
                at[0][i] = 2 * start, at[1][i] = 2 * start + 1;
            if (++column == width) column = 0, row++;
        }
        lanes sums[WS_SUMMED_FACTOR / 2 + 1][2], differences[WS_SUMMED_FACTOR / 2 + 1][2];
#define LANE(v, lane, i) ws_load(in, part, at[v][lane] + (i)*step)
#define GATHER(v, i) ((lanes){LANE(v, 0, i), LANE(v, 1, i), LANE(v, 2, i), LANE(v, 3, i)})
        for (int v = 0; v < 2; v++) {
            sums[0][v] = GATHER(v, 0);
            for (int64_t i = 1; i < half; i++) {
                const lanes a = GATHER(v, i), b = GATHER(v, factor - i);
                sums[i][v] = a + b, differences[i][v] = a - b;
            }
        }
        for (int64_t k = 0; k < half; k += 2) {
            lanes even[2][2] = {{sums[0][0], sums[0][1]}, {sums[0][0], sums[0][1]}}, odd[2][2] = {0};
            for (int64_t i = 1; i < half; i++) {
                WS_UNROLL
                for (int n = 0; n < 4; n++) {
                    const ws_complex w = given->turns[(k + n / 2) * half + i];
                    even[n / 2][n % 2] += w.re * sums[i][n % 2],
                        odd[n / 2][n % 2] += w.im * differences[i][n % 2];
                }
            }
            WS_UNROLL
            for (int n = 0; n < 2; n++) {
                const lanes *a = even[n], *b = odd[n];
                const lanes up[] = {a[0] - b[1], a[1] + b[0]}, down[] = {a[0] + b[1], a[1] - b[0]};
                if (k + n == half) break;
                put(type, fft, work, k + n, first, place, real ? a : up, real ? b : up + 1);
                if (real) put(type, fft, work, k + n, first + LANES, place + LANES, a + 1, b + 1);
                if (!real && k + n > 0) put(type, fft, work, factor - k - n, first, place, down, down + 1);
            }
        }
    }
}

/* Bin k + factor * j of a row is work[k][row][j], or the conjugate of its mirror image if k was not kept. */
WS_SHARED void put_in_order(ws_type type, bool real, const ws_prime_fft *fft, const void *restrict work,
                            void *restrict out) {
    const int64_t length = fft->shape.length, bins = real ? length / 2 + 1 : length, rows = fft->shape.rows;
    const int64_t width = fft->width, factor = fft->factor, kept = fft->kept,
                  size = type == WS_COMPLEX64 ? 8 : 16;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t j = 0; j * factor < bins; j++) {
            const int64_t at = row * bins + j * factor, count = WS_MIN(factor, bins - j * factor);
            for (int64_t k = 0; k < WS_MIN(kept, count); k++)
                memcpy((char *)out + (at + k) * size,
                       (const char *)work + ((k * rows + row) * width + j) * size, size);
            for (int64_t k = kept; real && k < count; k++) {
                const int64_t from = ((factor - k) * rows + row + 1) * width - 1 - j;
                ws_store(out, type, at + k, ws_load(work, type, from), -ws_load_imaginary(work, type, from));
            }
        }
        const int64_t last = (row + 1) * bins - 1;
        if (real && length % 2 == 0) ws_store(out, type, last, ws_load(out, type, last), 0);
    }
}

/* Real less imaginary parts, over all frequencies. That turns Fourier's transform into Hartley's, which is
 * its own inverse (Bracewell 1983, J. Opt. Soc. Am. 73, 1832), so a real inverse is done as a forward
 * transform. */
WS_SHARED void to_hartley(ws_type type, const ws_fft_shape *shape, const void *restrict in,
                          void *restrict out) {
    const ws_type part = type == WS_COMPLEX64 ? WS_FLOAT32 : WS_FLOAT64;
    const int64_t length = shape->length, bins = length / 2 + 1;
    for (int64_t row = 0; row < shape->rows; row++) {
#pragma omp simd
        for (int64_t k = 0; k < bins; k++)
            ws_store(out, part, row * length + k,
                     ws_load(in, type, row * bins + k) - ws_load_imaginary(in, type, row * bins + k), 0);
#pragma omp simd
        for (int64_t k = 1; k <= length - bins; k++)
            ws_store(out, part, (row + 1) * length - k,
                     ws_load(in, type, row * bins + k) + ws_load_imaginary(in, type, row * bins + k), 0);
    }
}

WS_SHARED void begin_as(ws_type type, const ws_prime_fft *fft, void *in, void *out, void *work) {
    const bool turned = fft->shape.kind == WS_FFT_REAL_INVERSE;
    if (turned) to_hartley(type, &fft->shape, in, out);
    if (is_real(&fft->shape))
        do_columns(type, true, fft, turned ? out : in, work);
    else
        do_columns(type, false, fft, in, work);
}

WS_SHARED void end_as(ws_type type, const ws_prime_fft *fft, void *in, void *out, const void *work) {
    const bool turned = fft->shape.kind == WS_FFT_REAL_INVERSE;
    put_in_order(type, is_real(&fft->shape), fft, work, turned ? in : out);
    if (turned) to_hartley(type, &fft->shape, in, out);
}

WS_CLONED static void take_step(const ws_prime_fft *fft, bool first, void *in, void *out, void *work) {
    if (fft->shape.is_double)
        first ? begin_as(WS_COMPLEX128, fft, in, out, work) : end_as(WS_COMPLEX128, fft, in, out, work);
    else
        first ? begin_as(WS_COMPLEX64, fft, in, out, work) : end_as(WS_COMPLEX64, fft, in, out, work);
}

void ws_prime_fft_begin(const ws_prime_fft *fft, void *in, void *out, void *work) {
    take_step(fft, true, in, out, work);
}

void ws_prime_fft_end(const ws_prime_fft *fft, void *in, void *out, void *work) {
    take_step(fft, false, in, out, work);
}
