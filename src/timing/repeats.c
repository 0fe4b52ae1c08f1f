#include "timing/repeats.h"

#include <complex.h>
#include <stdlib.h>

#include "common/shared.h"
#include "timing/views.h"

#define STRONG_SIGMA 5
#define OTHER_TRIALS 10 /* octaves of periods, and counts of pulses */
#define FOLLOWED_HARMONICS 4
#define FOLLOWED_TURNS 20 /* in a sub-integration: with fewer, red noise can keep step too */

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

static double turns_of(const ws_fold *fold) {
    return ws_fold_phase(fold, fold->times_s[0], 1) / ws_fold_units(fold).turns[WS_FREQ];
}

/* Any two pulses fix a period and a phase. */
static double chance_of(const ws_fold *fold, float *offsets, int count) {
    const double turns = turns_of(fold);
    double least = 1, choices = 1;
    for (int k = count; k > 2 && 2 * k > count; choices *= k / (count - k + 1.0), k--) {
        const double spread = fmax(2 * ws_select(offsets, count, k - 1), fold->fit.duty / 2);
        least = fmin(least, OTHER_TRIALS * turns * choices * pow(spread, k - 2));
    }
    return least;
}

/* In an orbit, harmonic k turns about as far between two sub-integrations as between the next two. Only
 * phases count, so no burst outweighs the rest. */
static double chance_of_drift(const ws_fold *fold, const float *profiles, int k) {
    const double complex step = cexp(2 * M_PI * I * k / fold->nbin);
    double complex last[3] = {0};
    double sum = 0, count = 0;
    for (int row = 0; row < fold->nsubint; row++) {
        double complex now = 0;
        for (int bin = 0; bin < fold->nbin; bin++)
            now = now * step + *profiles++;
        const double complex change = now * conj(last[0]) * conj(last[1]) * last[2];
        if (cabs(change) > 0) sum += creal(change) / cabs(change), count++;
        last[2] = last[1], last[1] = last[0], last[0] = now;
    }
    return count ? OTHER_TRIALS * erfc(sum / sqrt(count)) / 2 : 1;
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
    double drifting = 1;
    for (int k = 1; ok && k <= FOLLOWED_HARMONICS && turns_of(fold) > FOLLOWED_TURNS * fold->nsubint; k++)
        drifting = fmin(drifting, chance_of_drift(fold, profiles, k));
    if (ok)
        *chance = fmin(chance_of(fold, profiles, find_offsets(fold, profiles + plane, profiles)), drifting);
    free(profiles);
    free(weights);
    return ok;
}
