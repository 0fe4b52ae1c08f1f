#include "timing/drift.h"

#include <stdlib.h>
#include <string.h>

#define PAIRS_A_SIDE 2

/* In turns, from the peak of the cross-correlation of the neighbouring pairs that share no data with this
 * one. */
static double drift_before(ws_cells *cells, const ws_phasor *subints, int subint, double duty) {
    const int nharm = cells->nharm, count = ws_pulse_harmonics(duty, cells->fold->nbin);
    ws_phasor *cross = cells->transform.harmonics;
    memset(cross, 0, nharm * sizeof *cross);
    for (int s = subint - PAIRS_A_SIDE - 1; s <= subint + PAIRS_A_SIDE + 1; s++) {
        if (s < 1 || s >= cells->fold->nsubint || abs(s - subint) < 2) continue;
        const ws_phasor *later = subints + (size_t)s * nharm, *earlier = later - nharm;
        for (int k = 1; k < count; k++) {
            const ws_phasor product = ws_times(later[k], (ws_phasor){earlier[k].re, -earlier[k].im});
            cross[k].re += product.re, cross[k].im += product.im;
        }
    }
    for (int k = 1; k < count; k++) {
        const float gain = (float)ws_pulse_harmonic(duty, k);
        cross[k].re *= gain, cross[k].im *= gain;
    }
    fftwf_execute(cells->transform.backward);
    double turns;
    ws_find_peak(cells->transform.profile, cells->fold->nbin, &turns);
    return turns;
}

int ws_drift_differences(ws_cells *sums, ws_cells *weights, const ws_fold_fit *fit, float *rows) {
    const ws_fold *fold = sums->fold;
    const size_t nharm = sums->nharm, plane = fold->nsubint * nharm;
    ws_phasor *subints = malloc(2 * plane * sizeof *subints);
    if (!subints) return -1;
    const ws_phasor *totals = subints + plane;
    ws_cells_sum_bands(sums, &(ws_sweep_sum){fit->offsets.turns[WS_SWEEP], sums->nharm, subints}, 1);
    ws_cells_sum_bands(weights, &(ws_sweep_sum){0, 1, subints + plane}, 1);
    int count = 0;
    for (int s = 1; s < fold->nsubint; s++) {
        const float before = totals[(s - 1) * nharm].re, now = totals[s * nharm].re;
        if (!(before > 0 && now > 0)) continue;
        const float scale = 1 / sqrtf(1 / before + 1 / now);
        ws_ramp(drift_before(sums, subints, s, fit->duty), sums->nharm, sums->ramp);
        for (size_t k = 0; k < nharm; k++) {
            const ws_phasor later = subints[s * nharm + k],
                            earlier = ws_times(subints[(s - 1) * nharm + k], sums->ramp[k]);
            sums->sum[k] = (ws_phasor){scale * (later.re / now - earlier.re / before),
                                       scale * (later.im / now - earlier.im / before)};
        }
        ws_to_profile(&sums->transform, sums->sum, rows + (size_t)++count * fold->nbin);
    }
    free(subints);
    return count;
}
