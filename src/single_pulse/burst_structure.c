#include "single_pulse/burst_structure.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#define MAX_HARMONICS 256
#define SIGNAL_POWER 4 /* times the noise: harmonics count while their mean power is above this */
#define TRIAL_STEP 0.5 /* columns of sweep */

typedef struct {
    const ws_burst_bands *bands;
    int harmonics;
    double omega;                        /* of the first harmonic, in radians a column */
    double noise[WS_MAX_BURST_SUBBANDS]; /* each sub-band's power in a harmonic, as a share of their sum */
    double lever[WS_MAX_BURST_SUBBANDS]; /* its share of the sweep, from the weighted middle */
    double complex (*spectra)[MAX_HARMONICS];
} transforms;

static void transform(transforms *t, ws_indices window) {
    const ws_burst_bands *bands = t->bands;
    double total = 0, middle = 0, sweep = fabs(bands->band[bands->count - 1].sweep - bands->band[0].sweep);
    for (int b = 0; b < bands->count; b++) {
        const ws_subband *band = &bands->band[b];
        for (int i = window.first; i < window.end; i++)
            t->noise[b] += band->gain[i] * band->gain[i];
        total += t->noise[b];
        middle += t->noise[b] * band->sweep;
    }
    for (int b = 0; b < bands->count; b++) {
        const ws_subband *band = &bands->band[b];
        t->noise[b] /= total;
        t->lever[b] = (band->sweep - middle / total) / sweep;
        for (int i = window.first; i < window.end; i++) {
            double complex turn = cexp(-I * t->omega * (i - band->lag));
            double complex term = band->gain[i] * band->values[i] / sqrt(total);
            for (int h = 0; h < t->harmonics; h++)
                t->spectra[b][h] += term *= turn;
        }
    }
}

/* The profile's harmonics with `offset` more columns of sweep taken out, weighting by lever if asked. */
static void align(const transforms *t, double offset, bool levered, double complex *sum) {
    for (int h = 0; h < t->harmonics; h++)
        sum[h] = 0;
    for (int b = 0; b < t->bands->count; b++) {
        double complex turn = cexp(I * t->omega * offset * t->lever[b]), phase = levered ? t->lever[b] : 1;
        for (int h = 0; h < t->harmonics; h++)
            sum[h] += t->spectra[b][h] * (phase *= turn);
    }
}

static double power(double complex z) {
    return creal(z) * creal(z) + cimag(z) * cimag(z);
}

static int harmonics_with_signal(const transforms *t, double offset) {
    double complex sum[MAX_HARMONICS];
    align(t, offset, false, sum);
    int best = 0;
    double excess = 0, highest = 0;
    for (int h = 0; h < t->harmonics; h++) {
        excess += power(sum[h]) - SIGNAL_POWER;
        if (excess > highest) {
            highest = excess;
            best = h + 1;
        }
    }
    return best;
}

static double sharpness(const transforms *t, double offset) {
    double complex sum[MAX_HARMONICS];
    align(t, offset, false, sum);
    double total = 0;
    for (int h = 0; h < t->harmonics; h++)
        total += pow((h + 1) * t->omega, 2) * power(sum[h]);
    return total;
}

/* The variance that noise gives to the slope of sharpness against offset. */
static double slope_variance(const transforms *t, double offset) {
    double complex sum[MAX_HARMONICS], levered[MAX_HARMONICS];
    align(t, offset, false, sum);
    align(t, offset, true, levered);
    double spread = 0, variance = 0;
    for (int b = 0; b < t->bands->count; b++)
        spread += t->noise[b] * t->lever[b] * t->lever[b];
    for (int h = 0; h < t->harmonics; h++)
        variance += 2 * pow((h + 1) * t->omega, 6) * (spread * power(sum[h]) + power(levered[h]));
    return variance;
}

static ws_measure best_offset(transforms *t, int trials) {
    int harmonics = 0;
    for (int i = -trials; i <= trials; i += 2) {
        int here = harmonics_with_signal(t, i * TRIAL_STEP);
        if (here > harmonics) harmonics = here;
    }
    t->harmonics = harmonics;
    int best = -trials;
    double highest = 0;
    for (int i = -trials; i <= trials; i++) {
        double here = sharpness(t, i * TRIAL_STEP);
        if (here > highest) {
            highest = here;
            best = i;
        }
    }
    if (abs(best) == trials) return (ws_measure){NAN, NAN};

    double offset = best * TRIAL_STEP, curvature = 0;
    for (double step = TRIAL_STEP; step > TRIAL_STEP / 20; step /= 4) {
        double before = sharpness(t, offset - step), after = sharpness(t, offset + step);
        curvature = (2 * sharpness(t, offset) - before - after) / (step * step);
        offset += (after - before) / (2 * step * curvature);
    }
    return (ws_measure){offset, sqrt(slope_variance(t, offset)) / curvature};
}

bool ws_structure_dm(const ws_burst_bands *bands, ws_indices window, double reach, ws_measure *dm,
                     ws_error *err) {
    *dm = (ws_measure){NAN, NAN};
    double sweep = fabs(bands->band[bands->count - 1].sweep - bands->band[0].sweep);
    if (sweep == 0) return true;
    int length = window.end - window.first;
    transforms t = {bands, length / 2 < MAX_HARMONICS ? length / 2 : MAX_HARMONICS, 2 * M_PI / length,
                    .spectra = calloc((size_t)bands->count, sizeof *t.spectra)};
    if (!t.spectra) return ws_fail_memory(err);
    transform(&t, window);
    ws_measure offset = best_offset(&t, (int)ceil(reach / TRIAL_STEP));
    if (offset.error > 0) *dm = (ws_measure){bands->dm + offset.value / sweep, offset.error / sweep};
    free(t.spectra);
    return true;
}
