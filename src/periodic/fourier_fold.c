#include "periodic/fourier_fold.h"

#include <pthread.h>

#include "common/harmonics.h"
#include "cpu/kernels.h"
#include "periodic/grid.h"

enum { LENGTHS = 15, WIDEST = 4096, GATHERED = 4 * WIDEST };

static fftwf_plan plans[LENGTHS];

static void make_plans(void) {
    for (int i = 0; i < LENGTHS; i++)
        plans[i] = ws_cpu_lasting_plan(1 << i, FFTW_BACKWARD);
}

void ws_small_inverse_fft(int length, float complex *in, float complex *out) {
    static pthread_once_t planned = PTHREAD_ONCE_INIT;
    pthread_once(&planned, make_plans);
    fftwf_execute_dft(plans[__builtin_ctz(length)], (fftwf_complex *)in, (fftwf_complex *)out);
}

static double complex turned(double turns) {
    return cos(2 * M_PI * turns) + I * sin(2 * M_PI * turns);
}

/* exp(-2 pi i (a + b t + c t^2 + d t^3)) for t = 0, 1, 2... */
typedef struct {
    double complex value, step, bend, twist;
} chirp;

static chirp chirp_of(double a, double b, double c, double d) {
    return (chirp){turned(-a), turned(-b - c - d), c || d ? turned(-2 * c - 6 * d) : 1,
                   d ? turned(-6 * d) : 1};
}

/* Undoes a motion, and `turns` besides, at the middles of `count` equal parts of the transform's length. */
static chirp chirp_against(const ws_fourier_fold *fold, ws_motion m, double turns, int count) {
    const double du = fold->padding / count, u = du / 2 - 0.5;
    return chirp_of(turns + m.drift * u + m.curve * u * u + m.cubic * ws_cubic(u, 1),
                    (m.drift + 2 * m.curve * u + m.cubic * (3 * u * u - WS_CUBIC_SLOPE)) * du,
                    (m.curve + 3 * m.cubic * u) * du * du, m.cubic * du * du * du);
}

static double complex times(double complex a, double complex b) {
    return __builtin_complex(creal(a) * creal(b) - cimag(a) * cimag(b),
                             creal(a) * cimag(b) + cimag(a) * creal(b));
}

static double complex advance(chirp *wave) {
    const double complex now = wave->value;
    wave->value = times(now, wave->step), wave->step = times(wave->step, wave->bend);
    wave->bend = times(wave->bend, wave->twist);
    return now;
}

/* The harmonic lies `offset` bins above the first, and has that curve and cubic besides. */
static void make_row(const ws_fourier_fold *fold, const float complex *bins, int width, double offset,
                     ws_motion motion, ws_harmonic_row *row) {
    _Alignas(64) float complex in[WIDEST], out[WIDEST];
    /* Samples fall in the middles of their intervals. */
    chirp half = chirp_of(0, -0.5 / width, 0, 0);
    for (int j = 0; j < width; j++)
        in[j] = (float complex)times(bins[j], advance(&half));
    ws_small_inverse_fft(width, in, out);
    motion.drift = offset / fold->padding;
    chirp model = chirp_against(fold, motion, motion.drift / 2, width);
    for (int t = 0, at = 0; t < WS_SUBINTS; t++) {
        double complex sum = 0;
        for (int i = 0; i < width / WS_SUBINTS; i++)
            sum += times(out[at++], advance(&model));
        row->re[t] = (float)(creal(sum) / width), row->im[t] = (float)(cimag(sum) / width);
    }
}

bool ws_fourier_fold_make(ws_fourier_fold *fold, const ws_spectrum *spectrum, int series, ws_arc arc,
                          ws_error *err) {
    const double span_s = (double)spectrum->count * spectrum->tsamp_s;
    const double drift = ws_drift_bins(arc.accel_m_s2, fold->freq_hz, span_s);
    const double wobble = ws_wobble_bins(arc.jerk_m_s3, fold->freq_hz, span_s);
    fold->turns = fold->freq_hz * span_s, fold->padding = (double)spectrum->length / (double)spectrum->count;
    fold->unaliased = (int)fmin(fmax(0.5 / spectrum->tsamp_s / fold->freq_hz, 1), fold->count);
    int width = WS_SUBINTS;
    while (width < WIDEST && width < ws_spread_bins(drift, wobble) * fold->count + 0.75 * WS_SUBINTS)
        width *= 2;
    free(fold->rows);
    fold->rows = malloc(fold->count * sizeof *fold->rows);
    if (!fold->rows) return ws_fail_memory(err);
    const double bin = fold->turns * fold->padding;
    float complex bins[GATHERED];
    for (int first = 1, count; first <= fold->count; first += count) {
        count = WS_MIN(GATHERED / width, fold->count + 1 - first);
        if (!ws_spectrum_gather(spectrum, series, (ws_comb){bin, first, count, width}, bins, err))
            return false;
        for (int k = first; k < first + count; k++)
            make_row(fold, bins + (k - first) * width, width, k * bin - (double)ws_comb_start(bin, k, width),
                     (ws_motion){0, -k * drift / 2, -k * wobble / 6}, fold->rows + k - 1);
    }
    return true;
}

void ws_aligner_start(ws_aligner *aligner, const ws_fourier_fold *fold, int step, ws_motion motion) {
    const ws_motion own = {step * motion.drift, step * motion.curve, step * motion.cubic};
    chirp wave = chirp_against(fold, own, 0, WS_SUBINTS);
    aligner->next = fold->rows + step - 1, aligner->step = step;
    ws_harmonic_row *by = &aligner->by;
    const int chained = motion.curve || motion.cubic ? WS_SUBINTS : 1;
    for (int t = 0; t < chained; t++) {
        const double complex value = advance(&wave);
        by->re[t] = (float)creal(value), by->im[t] = (float)cimag(value);
    }
    /* A steady turn can be doubled, which waits on fewer products. */
    for (int done = chained; done < WS_SUBINTS; done *= 2, wave.step = times(wave.step, wave.step)) {
        const float c = (float)creal(wave.step), s = (float)cimag(wave.step);
        for (int t = 0; t < done; t++)
            by->re[done + t] = by->re[t] * c - by->im[t] * s,
                          by->im[done + t] = by->re[t] * s + by->im[t] * c;
    }
    aligner->turn = aligner->by;
}

float complex ws_aligned_row(ws_aligner *aligner, ws_harmonic_row *row) {
    const ws_harmonic_row *in = aligner->next, *by = &aligner->by;
    ws_harmonic_row *turn = &aligner->turn;
    float re = 0, im = 0;
#pragma omp simd reduction(+ : re, im)
    for (int t = 0; t < WS_SUBINTS; t++) {
        const float c = turn->re[t], s = turn->im[t];
        re += row->re[t] = in->re[t] * c - in->im[t] * s;
        im += row->im[t] = in->re[t] * s + in->im[t] * c;
        turn->re[t] = c * by->re[t] - s * by->im[t], turn->im[t] = c * by->im[t] + s * by->re[t];
    }
    aligner->next += aligner->step;
    return __builtin_complex(re, im);
}
