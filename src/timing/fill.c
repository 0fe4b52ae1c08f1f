#include "timing/fill.h"

#include <stdlib.h>

#include "timing/harmonics.h"

/* The participation ratio of the rows' amplitudes: their mean squared, over their mean square. Noise alone
 * scatters them by a chi-squared, which is taken off with one standard deviation to spare. */
static double participation(const ws_fold *fold, int nrows, const float *sums, const float *weights,
                            const float *pulse) {
    const int nbin = fold->nbin;
    const double noise = pow(fmax(fold->fit.noise, fold->fit.white), 2);
    const double least = 1e-3 * fold->weight / nrows;
    double signal = 0, variance = 0, powers = 0;
    int live = 0;
    for (int row = 0; row < nrows; row++, sums += nbin, weights += nbin) {
        double own_signal = 0, own_variance = 0;
        for (int bin = 0; bin < nbin; bin++) {
            own_signal += (double)pulse[bin] * sums[bin];
            own_variance += (double)pulse[bin] * pulse[bin] * weights[bin];
        }
        if (!(ws_sum_floats(weights, nbin) > least && own_variance > 0)) continue;
        signal += own_signal, variance += own_variance, live++;
        powers += own_signal * own_signal / (own_variance * noise);
    }
    if (live < 2 || !(signal > 0)) return NAN;
    const double steady = signal * signal / (variance * noise), freedom = live - 1;
    const double excess = fmax(powers - steady - freedom - sqrt(2 * freedom), 0);
    const bool uneven = excess > 4 * sqrt(2 * freedom);
    return uneven || fold->fit.snr > WS_FOLD_NOISE_SNR ? steady / (steady + excess) : NAN;
}

static bool measure(const ws_fold *fold, ws_fold_rows_by by, double *fill) {
    const size_t nbin = fold->nbin, nrows = ws_fold_count_rows(fold, by);
    float *sums = malloc((2 * nrows + 1) * nbin * sizeof(float));
    if (!sums) return false;
    float *weights = sums + nrows * nbin, *pulse = weights + nrows * nbin;
    for (int bin = 0; bin < fold->nbin; bin++)
        pulse[bin] =
            (float)ws_pulse_at(fold->fit.duty, fold->nbin, (bin + 0.5) / fold->nbin - fold->fit.phase);
    const bool ok = ws_fold_align(fold, WS_SUMS, by, &fold->fit.offsets, sums) &&
                    ws_fold_align(fold, WS_WEIGHTS, by, &fold->fit.offsets, weights);
    if (ok) *fill = participation(fold, (int)nrows, sums, weights, pulse);
    free(sums);
    return ok;
}

bool ws_fold_measure_fill(const ws_fold *fold, ws_fold_fill *fill) {
    return measure(fold, WS_BY_BAND, &fill->band) && measure(fold, WS_BY_SUBINT, &fill->time);
}
