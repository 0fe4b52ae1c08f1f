#include "timing/fill.h"

#include <stdlib.h>

#define EVEN_FILL 0.8
#define LEVER_ERROR 2 /* over the S/N: about one standard deviation */

/* The participation ratio of the rows' amplitudes: their mean squared, over their mean square. Noise alone
 * scatters them by a chi-squared, which is taken off with one standard deviation to spare. */
static double participation(const ws_fold *fold, const ws_fold_fit *fit, int nrows, const float *sums,
                            const float *weights, const float *pulse) {
    const int nbin = fold->nbin;
    const double noise = fit->noise * fit->noise;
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
    return uneven || fit->snr > WS_FOLD_NOISE_SNR ? steady / (steady + excess) : NAN;
}

/* The signal's lever about its own centre fixes the sweep, while the noise of the whole band moves it. */
static double sweep_cost(const ws_fold *fold, const float *sums, const float *pulse, double snr,
                         double band_fill) {
    double total = 0, first = 0, second = 0;
    for (int band = 0; band < fold->nband; band++) {
        const double x = ws_sweep_basis(fold, fold->delays_s[band]);
        double signal = 0;
        for (int bin = 0; bin < fold->nbin; bin++)
            signal += (double)pulse[bin] * *sums++;
        total += signal, first += signal * x, second += signal * x * x;
    }
    const double centre = first / total, lever = 12 * (second / total - centre * centre) - LEVER_ERROR / snr;
    return sqrt(1 + 12 * fmin(centre * centre, 0.25)) / fmin(fmax(lever, band_fill * band_fill), 1);
}

static bool measure(ws_fold_noise *noise, const ws_fold_fit *fit, ws_fold_rows_by by, ws_fold_fill *fill) {
    const ws_fold *fold = noise->sums.fold;
    const size_t nrows = ws_fold_count_rows(fold, by), plane = nrows * fold->nbin;
    float *sums = malloc(2 * plane * sizeof(float));
    const bool ok = sums && ws_cells_align(&noise->sums, by, &fit->offsets, sums) &&
                    ws_cells_align(&noise->weights, by, &fit->offsets, sums + plane);
    if (ok)
        *(by == WS_BY_BAND ? &fill->band : &fill->time) =
            participation(fold, fit, (int)nrows, sums, sums + plane, noise->filter);
    if (ok && by == WS_BY_BAND && fill->band < EVEN_FILL)
        fill->sweep_cost = sweep_cost(fold, sums, noise->filter, fit->snr, fill->band);
    free(sums);
    return ok;
}

bool ws_fold_measure_fill(ws_fold_noise *noise, const ws_fold_fit *fit, ws_fold_fill *fill) {
    *fill = (ws_fold_fill){NAN, NAN, 1};
    return !(fit->snr > 0) ||
           (measure(noise, fit, WS_BY_BAND, fill) && measure(noise, fit, WS_BY_SUBINT, fill));
}
