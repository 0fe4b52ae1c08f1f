#include "periodic/ffa_plan.h"

#include "common/ffa.h"

enum {
    END_BINS = 261, /* where the next resolution takes over */
    LEAST_BINS = 4,
    LEAST_TURNS = 3,
    /* Below this, a fractional factor would blur pulses and leave bins of unequal noise. */
    LEAST_FRACTIONAL_FACTOR = 4,
};

double ws_ffa_fourier_bin(const ws_ffa_plan *plan, int fold, double trial) {
    const double bins = plan->folds.items[fold].bins, drift = trial / (plan->folds.items[fold].rows - 1);
    return (double)plan->length / plan->noise.items[fold].factor * (bins - drift) / (bins * bins);
}

/* A boxcar whose end takes the share x of a sample has x(1 - x) less variance than its length. This is the
 * mean loss at both ends: 0 for a whole factor, and 1/3 for most others. */
static double variance_lost(ws_ffa_scale scale) {
    enum { TRIED = 512 };
    double lost = 0;
    for (int i = 0; i < TRIED; i++) {
        const uint64_t edge = (uint64_t)(fmod(i * (M_SQRT2 - 1), 1) * (double)scale.nedges);
        const double share = (uint32_t)(edge * scale.step) / 0x1p32;
        lost += 2 * share * (1 - share);
    }
    return lost / TRIED;
}

/* Up to a fifth of the period, or half of a very short one. */
static int count_widths(int bins) {
    const int widest = WS_MAX(bins / 5, WS_MIN(bins / 2, 4));
    int count = 1;
    while (count < WS_FFA_WIDTHS && ws_ffa_width(count) <= widest)
        count++;
    return count;
}

/* The share of a width's phases and trials that count as independent, far out in the tail. */
static double independent_share(int width) {
    return 1 / (1 + pow(width / 8.0, 1.5));
}

/* Leaves the widest boxcar room for 16 sigma in 16 bits, unless rounding would then add over 1% to the
 * variance of the narrowest. */
static float choose_gain(const ws_ffa_fold *fold, double factor) {
    const double bin_sigma = fmax(2048 / sqrt((double)fold->rows * ws_ffa_width(fold->nwidths - 1)), 4);
    return (float)fmin(bin_sigma / (WS_FFA_UNITS_PER_SIGMA * sqrt(factor)), 1);
}

static bool add_runs(ws_ffa_plan *plan) {
    const int index = (int)plan->folds.count - 1;
    const ws_ffa_fold fold = plan->folds.items[index];
    for (int first = 0; first < fold.trials; first += fold.bins) {
        const int trials = WS_MIN(fold.bins, fold.trials - first);
        const ws_ffa_run run = {index, trials, plan->ncells,
                                ws_ffa_fourier_bin(plan, index, first + (trials - 1) / 2.0)};
        if (!WS_APPEND(&plan->runs, run)) return false;
        plan->ncells += fold.nwidths;
    }
    return true;
}

static bool add_fold(ws_ffa_plan *plan, ws_ffa_scale scale, int bins, double lost) {
    ws_ffa_noise noise = {.factor = (double)scale.step / 0x1p32};
    const int rows = (int)((scale.nedges - 1) / bins);
    const double end = fmin(bins + 1, plan->max_period_s / plan->tsamp_s / noise.factor);
    const double trials = ceil(bins * (rows - 1.0) * (1 - bins / end));
    if (rows < 2) return true;
    ws_ffa_fold fold = {
        scale.first_edge, plan->ncells, bins, rows, (int)WS_CLAMP(trials, 1, rows), count_widths(bins), 1};
    fold.gain = choose_gain(&fold, noise.factor);
    const double rounding = 2.0 / 12 / (WS_FFA_UNITS_PER_SIGMA * WS_FFA_UNITS_PER_SIGMA);
    for (int w = 0; w < fold.nwidths; w++) {
        const double width = ws_ffa_width(w);
        const double variance = width * noise.factor * (1 - width / bins) - lost;
        noise.sigma[w] = (float)sqrt(rows * (variance * fold.gain * fold.gain + rounding));
        plan->chances += (double)fold.trials * bins * independent_share((int)width);
    }
    plan->largest_fold = WS_MAX(plan->largest_fold, (int64_t)rows * bins);
    return WS_APPEND(&plan->folds, fold) && WS_APPEND(&plan->noise, noise) && add_runs(plan);
}

static bool add_scale(ws_ffa_plan *plan, double factor, int first_bins, int end_bins) {
    ws_ffa_scale scale = {.step = (uint64_t)llround(factor * 0x1p32), .first_edge = plan->nedges};
    scale.nedges = (int64_t)(((uint64_t)plan->length << 32) / scale.step) + 1;
    plan->nedges += scale.nedges;
    const double lost = variance_lost(scale), most_bins = plan->max_period_s / plan->tsamp_s / factor + 1e-9;
    for (int bins = first_bins; bins < end_bins && bins <= most_bins; bins++)
        if (!add_fold(plan, scale, bins, lost)) return false;
    return WS_APPEND(&plan->scales, scale);
}

bool ws_ffa_plan_make(ws_ffa_plan *plan, const ws_ffa_options *options, int64_t length, double tsamp_s) {
    *plan =
        (ws_ffa_plan){.length = length,
                      .tsamp_s = tsamp_s,
                      .min_period_s = fmax(options->min_period_s, LEAST_BINS * tsamp_s),
                      .max_period_s = fmin(options->max_period_s, (double)length * tsamp_s / LEAST_TURNS)};
    if (!(plan->min_period_s <= plan->max_period_s)) return true;
    const double longest = plan->max_period_s / tsamp_s, least_factor = options->least_bin_s / tsamp_s;
    for (double period = plan->min_period_s / tsamp_s; period < longest || !plan->scales.count;) {
        double factor = fmax(period / WS_FFA_USUAL_BINS, least_factor);
        int end_bins = END_BINS;
        if (factor < LEAST_FRACTIONAL_FACTOR) {
            factor = fmax(fmax(floor(period / WS_FFA_USUAL_BINS), rint(least_factor)), 1);
            end_bins = (int)(WS_FFA_USUAL_BINS * (factor + 1) / factor);
        }
        if (!add_scale(plan, factor, (int)(period / factor + 1e-6), end_bins)) return false;
        period = factor * end_bins;
    }
    return true;
}

void ws_ffa_plan_free(ws_ffa_plan *plan) {
    free(plan->scales.items);
    free(plan->folds.items);
    free(plan->noise.items);
    free(plan->runs.items);
}
