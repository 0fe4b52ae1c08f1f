#include "single_pulse/burst_scintles.h"

#include <fftw3.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/shared.h"

#define BINS 48
#define TRIAL_RATIO 1.3
#define NARROWEST 0.3     /* rows */
#define LEAST_WIDTHS 10   /* across the spectrum, or its own shape passes for scintles */
#define SMOOTH_DELAYS 1.5 /* cycles across the spectrum that its smooth shape has absorbed */
#define LEAST_DEPTH 0.4   /* modulation index */
#define LEAST_GAIN 16     /* in -2 ln likelihood */
#define FLOOR_SHARE 0.05  /* of the periodogram's peak: real scintles are Lorentzian only so far */
#define SCINTLE_SCATTER 1.0

typedef struct {
    int rows, length; /* of the spectrum, and of its transform */
    double *series, *taper_lags;
    fftw_complex *transform;
    fftw_plan plan;
    double noise;    /* its power at every delay */
    double used;     /* the rows that count, given the taper */
    double freq_mhz; /* their middle */
    int nbins, edges[BINS + 1];
    double power[BINS], count[BINS];
} periodogram;

/* Each row's area, less the smooth spectrum's, weighted for its noise; and what those weights make of that.
 */
static void take_spectrum(const ws_burst_data *data, const ws_burst_model *smooth, ws_indices subbands,
                          periodogram *p) {
    const ws_burst_bands *bands = data->bands;
    const ws_dynspec *cut = bands->cut;
    float *own = bands->scratch, *others = own + cut->columns;
    double squares = 0, fourths = 0;
    for (int b = subbands.first; b < subbands.end; b++) {
        const ws_subband *band = bands->band + b;
        ws_burst_signal(data, smooth, b, WS_OWN_PARTS, 0, own);
        ws_burst_signal(data, smooth, b, WS_NEIGHBOURS, 0, others);
        for (int r = band->rows.first; r < band->rows.end; r++) {
            const ws_dynspec_row *row = cut->row + r;
            const double shift = round(row->lag + (bands->dm - cut->dm) * row->sweep);
            double overlap = 0, power = 0, here = 0, middle = 0;
            for (int i = data->window.first; i < data->window.end; i++) {
                if (!(i + shift >= 0 && i + shift < cut->columns && band->gain[i] > 0) ||
                    band->clipped[i] > 0)
                    continue;
                const float value = ws_dynspec_values(cut, r)[i + (int)shift];
                if (value == value) overlap += own[i] * (value - others[i]), power += own[i] * own[i];
            }
            for (int k = 0; k < smooth->count; k++)
                if (!smooth->parts[k].neighbour)
                    here += ws_burst_spectrum(smooth, k, row->freq_mhz),
                        middle += ws_burst_spectrum(smooth, k, band->freq_mhz);
            if (!(power > 0 && here > 0)) continue;
            const double slope = here / middle, snr2 = power * slope * slope, weight = snr2 / (1 + snr2);
            const int at = r - bands->band[subbands.first].rows.first;
            p->series[at] = weight * (overlap * slope / snr2 - 1), p->taper_lags[at] = weight;
            p->noise += weight * weight * (1 / snr2 + 1.0 / bands->quiet);
            p->freq_mhz += weight * weight * row->freq_mhz;
            squares += weight * weight, fourths += pow(weight, 4);
        }
    }
    p->freq_mhz /= squares, p->used = squares * squares / fourths;
}

static void bin_transform(const periodogram *p, bool squared, double *means) {
    for (int j = 0; j < p->nbins; j++) {
        means[j] = 0;
        for (int i = p->edges[j]; i < p->edges[j + 1]; i++) {
            const double *z = p->transform[i];
            means[j] += (squared ? z[0] * z[0] + z[1] * z[1] : z[0]) / (p->edges[j + 1] - p->edges[j]);
        }
    }
}

static void make_periodogram(periodogram *p) {
    const int half = p->length / 2;
    p->edges[0] = (int)ceil(SMOOTH_DELAYS * p->length / p->used);
    const double ratio = pow((double)half / p->edges[0], 1.0 / BINS);
    for (int *edge = p->edges; p->nbins < BINS && *edge < half; edge++) {
        edge[1] = WS_MIN(WS_MAX((int)ceil(*edge * ratio), *edge + 2), half);
        p->count[p->nbins++] = (edge[1] - *edge) * p->used / p->length;
    }
    fftw_execute(p->plan);
    bin_transform(p, true, p->power);
    memcpy(p->series, p->taper_lags, sizeof(double) * p->rows);
    fftw_execute(p->plan);
    for (int i = 0; i <= half; i++)
        p->series[i] = p->series[(p->length - i) % p->length] =
            (pow(p->transform[i][0], 2) + pow(p->transform[i][1], 2)) / p->length;
    fftw_execute(p->plan);
    for (int lag = 0; lag < p->rows; lag++)
        p->taper_lags[lag] = p->transform[lag][0];
}

static double twice_integrated(double lag, double width) {
    return width * (lag * atan(lag / width) - width / 2 * log1p(pow(lag / width, 2)));
}

/* The periodogram that fully modulated scintles of that half width, in rows, should give. */
static void expect(const periodogram *p, double width, double *means) {
    memset(p->series, 0, sizeof(double) * p->length);
    for (int lag = 0; lag < p->rows; lag++) { /* near lags feel that a row is a mean over its width */
        const double correlation = lag > 8
                                       ? width * width / (width * width + (double)lag * lag)
                                       : twice_integrated(lag + 1, width) - 2 * twice_integrated(lag, width) +
                                             twice_integrated(lag - 1, width);
        p->series[lag] = p->series[(p->length - lag) % p->length] = correlation * p->taper_lags[lag];
    }
    fftw_execute(p->plan);
    bin_transform(p, false, means);
}

/* Returns -2 ln likelihood, at the best `depth`: the square of the modulation index. */
static double fit_depth(const periodogram *p, const double *shape, double floor, double *depth) {
    double cost = 0;
    for (int round = 0; *depth > 0 && round < 12; round++) {
        double sum = 0, weight = 0;
        for (int j = 0; j < p->nbins; j++) {
            const double own = p->count[j] * shape[j] / pow(*depth * shape[j] + p->noise + floor, 2);
            sum += own * (p->power[j] - p->noise), weight += own * shape[j];
        }
        *depth = fmax(sum / weight, *depth / 4);
    }
    for (int j = 0; j < p->nbins; j++) {
        const double expected = *depth * shape[j] + p->noise + floor;
        cost += 2 * p->count[j] * (log(expected) + (p->power[j] + floor) / expected);
    }
    return cost;
}

static double cost_at(const periodogram *p, double width, double floor, double *depth, double *shape) {
    expect(p, width, shape);
    *depth = 1;
    return fit_depth(p, shape, floor, depth);
}

/* The variance of the width's logarithm, by the sandwich formula, since the floor changes the weights. */
static double log_variance(const periodogram *p, double width, double floor, double depth,
                           const double *shape) {
    double wider[BINS], bread[3] = {0}, variance = 0;
    expect(p, 1.01 * width, wider);
    for (int pass = 0; pass < 2; pass++)
        for (int j = 0; j < p->nbins; j++) {
            const double by_depth = depth * shape[j], by_width = depth * (wider[j] - shape[j]) / 0.01;
            const double expected = by_depth + p->noise, weight = p->count[j] / pow(expected + floor, 2);
            if (pass == 0) {
                bread[0] += weight * by_depth * by_depth, bread[1] += weight * by_depth * by_width;
                bread[2] += weight * by_width * by_width;
                continue;
            }
            const double pull =
                (bread[0] * by_width - bread[1] * by_depth) / (bread[0] * bread[2] - bread[1] * bread[1]);
            variance += pow(weight * pull * expected, 2) / p->count[j];
        }
    /* Scintles are not Gaussian, and so few of them tell even less. */
    return variance + SCINTLE_SCATTER * width / p->used;
}

static ws_measure fit_width(const periodogram *p) {
    const double widest = p->used / LEAST_WIDTHS;
    double shape[BINS], depth = 0, floor = 0, width = NAN,
                        lowest = fit_depth(p, p->power, 0, &depth) - LEAST_GAIN;
    for (double tried = NARROWEST; tried < 2 * widest; tried *= TRIAL_RATIO * TRIAL_RATIO) {
        const double cost = cost_at(p, tried, 0, &depth, shape);
        if (cost < lowest) lowest = cost, width = tried, floor = FLOOR_SHARE * depth * shape[0];
    }
    if (isnan(width)) return (ws_measure){NAN, NAN};
    for (int round = 0; round < 6; round++) {
        const double ratio = round < 4 ? TRIAL_RATIO : 1.1, here = cost_at(p, width, floor, &depth, shape);
        const double below = cost_at(p, width / ratio, floor, &depth, shape),
                     above = cost_at(p, width * ratio, floor, &depth, shape);
        width *=
            pow(ratio, WS_CLAMP((below - above) / (2 * fmax(below + above - 2 * here, 1e-9)), -1.5, 1.5));
    }
    cost_at(p, width, floor, &depth, shape);
    const double share = sqrt(log_variance(p, width, floor, depth, shape));
    const bool clear =
        width > NARROWEST && width < widest && depth > LEAST_DEPTH * LEAST_DEPTH && share < 0.5;
    return clear ? (ws_measure){width, share * width} : (ws_measure){NAN, NAN};
}

bool ws_burst_scintles(const ws_burst_data *data, const ws_burst_model *model, ws_indices subbands,
                       ws_measure *bandwidth_mhz, double *freq_mhz, ws_error *err) {
    const ws_burst_bands *bands = data->bands;
    periodogram p = {bands->band[subbands.end - 1].rows.end - bands->band[subbands.first].rows.first,
                     .length = 2};
    while (p.length < 2 * p.rows)
        p.length *= 2;
    double *memory = fftw_alloc_real(3 * (size_t)p.length + 2);
    if (!memory) return ws_fail_memory(err);
    memset(memory, 0, sizeof(double) * 2 * p.length);
    p.series = memory, p.taper_lags = memory + p.length,
    p.transform = (fftw_complex *)(p.taper_lags + p.length);
    ws_burst_model smooth = *model;
    for (int k = 0; k < smooth.count; k++)
        for (int b = 0; !smooth.parts[k].neighbour && b < bands->count; b++)
            smooth.parts[k].scintillation[b] = 1;
    take_spectrum(data, &smooth, subbands, &p);
    ws_measure width = {NAN, NAN};
    if (p.used > 2 * LEAST_WIDTHS) {
        p.plan = fftw_plan_dft_r2c_1d(p.length, p.series, p.transform, FFTW_ESTIMATE);
        make_periodogram(&p);
        width = fit_width(&p);
        fftw_destroy_plan(p.plan);
    }
    fftw_free(memory);
    *bandwidth_mhz =
        (ws_measure){width.value * bands->cut->row_width_mhz, width.error * bands->cut->row_width_mhz};
    *freq_mhz = isnan(width.value) ? NAN : p.freq_mhz;
    return true;
}
