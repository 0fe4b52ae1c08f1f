#include "timing/repeats.h"

#include <stdlib.h>

#include "common/shared.h"
#include "timing/views.h"

#define STRONG_SIGMA 5
#define OTHER_TRIALS 10 /* octaves of periods, and counts of pulses */

/* A boxcar less half of each of its neighbours, which leaves little red noise. */
static void filter(const float *profile, int nbin, int width, float *filtered) {
    for (int bin = 0; bin < nbin; bin++) {
        filtered[bin] = 0;
        for (int i = 0; i < 3 * width; i++)
            filtered[bin] +=
                profile[(bin + i + 2 * nbin - width - width / 2) % nbin] * (i / width == 1 ? 2.0f : -1.0f);
    }
}

/* The distances in turns of the strong pulses from the fit's phase. `scratch` is as large as `filtered`. */
static int find_offsets(const ws_fold *fold, const float *filtered, float *scratch) {
    int live = 0, count = 0;
    for (int i = 0; i < fold->nsubint * fold->nbin; i++)
        if (filtered[i]) scratch[live++] = fabsf(filtered[i]);
    const float least = live ? STRONG_SIGMA * WS_SIGMA_PER_MAD * ws_median(scratch, live) : INFINITY;
    for (int row = 0; row < fold->nsubint; row++, filtered += fold->nbin) {
        int peak = 0;
        for (int bin = 1; bin < fold->nbin; bin++)
            if (filtered[bin] > filtered[peak]) peak = bin;
        if (filtered[peak] > least)
            scratch[count++] = (float)fabs(remainder((peak + 0.5) / fold->nbin - fold->fit.phase, 1));
    }
    return count;
}

/* Any two pulses fix a period and a phase. */
static double chance_of(const ws_fold *fold, float *offsets, int count) {
    const double turns = ws_fold_phase(fold, fold->times_s[0], 1) / ws_fold_units(fold).turns[WS_FREQ];
    double least = 1, choices = 1;
    for (int k = count; k > 2 && 2 * k > count; choices *= k / (count - k + 1.0), k--) {
        const double spread = fmax(2 * ws_select(offsets, count, k - 1), fold->fit.duty / 2);
        least = fmin(least, OTHER_TRIALS * turns * choices * pow(spread, k - 2));
    }
    return least;
}

bool ws_fold_repeats(const ws_fold *fold, double *chance, ws_error *err) {
    const size_t nbin = fold->nbin, plane = fold->nsubint * nbin;
    float *profiles = calloc(2 * plane, sizeof *profiles);
    double *weights = malloc(fold->nsubint * sizeof *weights);
    const bool ok = profiles && weights ? ws_fold_profiles(fold, WS_BY_SUBINT, profiles, weights, err)
                                        : ws_fail_memory(err);
    const int width = (int)WS_CLAMP(fold->fit.duty * fold->nbin, 1, fold->nbin / 3.0);
    for (size_t first = 0; ok && first < plane; first += nbin)
        filter(profiles + first, fold->nbin, width, profiles + plane + first);
    if (ok) *chance = chance_of(fold, profiles, find_offsets(fold, profiles + plane, profiles));
    free(profiles);
    free(weights);
    return ok;
}
