#include "timing/noise.h"

#include <stdlib.h>

#include "common/shared.h"

#define ON_WIDTHS 1.5      /* either side of the peak */
#define ON_SIGMA 5         /* above which any other bin is part of the pulse */
#define MOST_ON_SHARE 0.35 /* with more left out, the rest would not show red noise */
#define CLEAR_SIGMA 2      /* by which a measured variance must differ from the expected to count for half */

/* Pulses vary, and that is not noise. So residuals keep only the `off` bins, less their projection on
 * `shape`: a constant, or the mean profile if the pulse is too wide to leave enough off-pulse bins. */
typedef struct {
    float *sums, *weights; /* [subint][bin] */
    float *mean, *off, *shape, *slope;
    ws_transform transform;
} workspace;

static void normalise(float *values, int count) {
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += (double)values[i] * values[i];
    for (int i = 0; squares > 0 && i < count; i++)
        values[i] = (float)(values[i] / sqrt(squares));
}

static void make_slope(float *slope, int nbin, const ws_fold_fit *fit) {
    for (int bin = 0; bin < nbin; bin++) {
        const double away = (bin + 0.5) / nbin - fit->phase, step = fit->duty / 16;
        slope[bin] =
            (float)(ws_pulse_at(fit->duty, nbin, away + step) - ws_pulse_at(fit->duty, nbin, away - step));
    }
    normalise(slope, nbin);
}

/* The profile's robust sigma comes from the steps between bins, which a wide pulse hardly changes. */
static int mark_off_pulse(workspace *work, int nbin, const ws_fold_fit *fit) {
    float *scratch = work->shape;
    for (int bin = 0; bin < nbin; bin++)
        scratch[bin] = fabsf(work->mean[bin] - work->mean[(bin + 2) % nbin]);
    const float sigma = WS_SIGMA_PER_MAD * ws_median(scratch, nbin) / (float)M_SQRT2;
    for (int bin = 0; bin < nbin; bin++)
        scratch[bin] = work->mean[bin];
    const float highest = ws_median(scratch, nbin) + ON_SIGMA * sigma;
    int count = 0;
    for (int bin = 0; bin < nbin; bin++) {
        const double away = fabs(remainder((bin + 0.5) / nbin - fit->phase, 1));
        const bool off = away > ON_WIDTHS * fit->duty && work->mean[bin] <= highest;
        work->off[bin] = off, count += off;
    }
    return count;
}

static void choose_pulse_terms(workspace *work, int nbin, const ws_fold_fit *fit) {
    const bool narrow = mark_off_pulse(work, nbin, fit) >= (1 - MOST_ON_SHARE) * nbin;
    const float level = (float)(ws_sum_floats(work->mean, nbin) / nbin);
    for (int bin = 0; bin < nbin; bin++) {
        if (!narrow) work->off[bin] = 1;
        work->shape[bin] = narrow ? work->off[bin] : work->mean[bin] - level;
    }
    normalise(work->shape, nbin);
}

static double power_of(ws_phasor x) {
    return (double)x.re * x.re + (double)x.im * x.im;
}

static void add_residuals(ws_fold_noise *noise, workspace *work, size_t subint, double total_weight) {
    const int nbin = noise->fold->nbin;
    const float *sums = work->sums + subint * nbin, *weights = work->weights + subint * nbin;
    float *x = work->transform.profile;
    const double weight = ws_sum_floats(weights, nbin);
    double along = 0, shift = 0;
    for (int bin = 0; bin < nbin; bin++) {
        const float difference = sums[bin] - weights[bin] * work->mean[bin];
        shift += (double)difference * work->slope[bin];
        x[bin] = difference * work->off[bin];
        along += (double)x[bin] * work->shape[bin];
    }
    for (int bin = 0; bin < nbin; bin++)
        x[bin] -= (float)along * work->shape[bin];
    fftwf_execute(work->transform.forward);
    for (int k = 0; k < noise->nharm; k++)
        noise->power[k] += power_of(work->transform.harmonics[k]);
    noise->shifts += shift * shift * nbin;
    noise->weight += weight * (1 - weight / total_weight);
    noise->repeats += weight * weight;
}

static void find_shares(ws_fold_noise *noise, workspace *work) {
    const int nbin = noise->fold->nbin;
    const double off = ws_sum_floats(work->off, nbin);
    for (int bin = 0; bin < nbin; bin++)
        work->transform.profile[bin] = work->shape[bin];
    fftwf_execute(work->transform.forward);
    for (int k = 0; k < noise->nharm; k++)
        noise->share[k] = fmax(off - power_of(work->transform.harmonics[k]), 0) / nbin;
}

/* Shrinks a variance with that many degrees of freedom toward the expected one, unless they clearly differ.
 */
static double shrunk_variance(double measured, double freedom, double expected) {
    if (!(measured > 0 && freedom > 1)) return expected;
    const double excess = log(measured / expected), clarity = pow(excess * excess * freedom / 2, 2);
    return expected * exp(excess * clarity / (clarity + pow(CLEAR_SIGMA, 4)));
}

static double variance_at(const ws_fold_noise *noise, double duty, double expected) {
    double power = 0, share = 0, squares = 0;
    for (int k = 1; k < ws_pulse_harmonics(duty, noise->fold->nbin); k++) {
        const double gain = pow(ws_pulse_harmonic(duty, k), 2);
        power += gain * noise->power[k];
        share += gain * noise->share[k];
        squares += gain * gain * noise->share[k];
    }
    return shrunk_variance(power / (share * noise->weight), 2 * noise->repeats * share * share / squares,
                           expected);
}

static bool measure(ws_fold_noise *noise, workspace *work, const ws_fold_fit *fit) {
    const ws_fold *fold = noise->fold;
    const int nbin = fold->nbin;
    const double weight = fold->weight;
    if (!ws_fold_align(fold, WS_SUMS, WS_BY_SUBINT, &fit->offsets, work->sums) ||
        !ws_fold_align(fold, WS_WEIGHTS, WS_BY_SUBINT, &fit->offsets, work->weights) ||
        !ws_fold_align(fold, WS_EVENED, WS_WHOLE, &fit->offsets, work->mean))
        return false;
    if (!(weight > 0)) return true;
    for (size_t i = 0; i < (size_t)fold->nsubint * nbin; i++)
        noise->sums[i % nbin] += work->sums[i], noise->weights[i % nbin] += work->weights[i];
    for (int bin = 0; bin < nbin; bin++)
        work->mean[bin] *= (float)(nbin / weight);
    choose_pulse_terms(work, nbin, fit);
    make_slope(work->slope, nbin, fit);
    find_shares(noise, work);
    for (int subint = 0; subint < fold->nsubint; subint++)
        add_residuals(noise, work, subint, weight);
    noise->repeats = weight * weight / noise->repeats - 1;
    noise->white = variance_at(noise, 0, 1);
    return true;
}

bool ws_fold_noise_measure(ws_fold_noise *noise, const ws_fold *fold, const ws_fold_fit *fit) {
    const size_t nbin = fold->nbin, nharm = nbin / 2 + 1, plane = fold->nsubint * nbin;
    *noise = (ws_fold_noise){fold, (int)nharm, .sums = calloc(2 * nbin, sizeof(float)),
                             .power = calloc(2 * nharm, sizeof(double)), .white = 1};
    workspace work = {.sums = malloc((2 * plane + 4 * nbin) * sizeof(float))};
    bool ok = ws_transform_open(&work.transform, fold->nbin) && noise->sums && noise->power && work.sums;
    if (ok) {
        noise->weights = noise->sums + nbin, noise->share = noise->power + nharm;
        work.weights = work.sums + plane, work.mean = work.weights + plane;
        work.off = work.mean + nbin, work.shape = work.off + nbin, work.slope = work.shape + nbin;
        ok = measure(noise, &work, fit);
    }
    ws_transform_close(&work.transform);
    free(work.sums);
    return ok;
}

void ws_fold_noise_free(ws_fold_noise *noise) {
    free(noise->sums);
    free(noise->power);
}

double ws_fold_noise_at(const ws_fold_noise *noise, double duty) {
    return sqrt(variance_at(noise, duty, noise->white));
}

void ws_fold_noise_apply(const ws_fold_noise *noise, ws_fold_fit *fit) {
    const int nbin = noise->fold->nbin;
    const double weight = ws_sum_floats(noise->weights, nbin);
    double signal = 0, level = 0, squares = 0, even_squares = 0;
    for (int bin = 0; bin < nbin; bin++) {
        const double pulse = ws_pulse_at(fit->duty, nbin, (bin + 0.5) / nbin - fit->phase);
        signal += pulse * noise->sums[bin];
        level += pulse * noise->weights[bin];
        squares += pulse * pulse * noise->weights[bin];
        even_squares += pulse * pulse * weight / nbin;
    }
    fit->noise = ws_fold_noise_at(noise, fit->duty);
    fit->white = sqrt(noise->white);
    fit->jitter =
        sqrt(shrunk_variance(noise->shifts / noise->weight, noise->repeats, fit->noise * fit->noise));
    fit->snr = 0;
    if (!(weight > 0)) return;
    /* If few samples fall on the pulse, a variance near 0 would inflate the S/N. */
    const double variance = fmax(squares - level * level / weight, even_squares / 4);
    fit->snr = (signal - level / weight * ws_sum_floats(noise->sums, nbin)) / (sqrt(variance) * fit->noise);
}
