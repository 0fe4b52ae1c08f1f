/* A band's changes are compared with those of a lower band, a moment later and a moment earlier. For anything
 * that comes at once the two agree, however large it is. */
#include "rfi/travel.h"

#include "core/cloned.h"

#define PARTS 8  /* of the window, which must all show it */
#define SURE 4.5 /* errors of their mean */
#define LANES 8
#define POWER 0.25 /* in a scale of the trend, for each band and unit of that difference, at most */

/* Summed over moments [first, end). */
WS_CLONED static float lead_of(const float *upper, const float *lower, int first, int end) {
    float sums[LANES] = {0}, total = 0;
    for (int i = first; i < end; i += LANES)
#pragma omp simd
        for (int k = i; k < WS_MIN(i + LANES, end); k++)
            sums[k - i] += (upper[k + 1] - upper[k]) * (lower[k + 2] - lower[k + 1]) -
                           (upper[k + 2] - upper[k + 1]) * (lower[k + 1] - lower[k]);
    for (int k = 0; k < LANES; k++)
        total += sums[k];
    return total;
}

/* The mean for bands so far apart; 0 unless it is sure. A fast pulsar's can have either sign. */
static double steady_lead(const float *rows, int stride, int nbands, int count, int apart) {
    double mean = 0, squares = 0;
    for (int part = 0; part < PARTS; part++) {
        const int first = (count - 2) * part / PARTS, end = (count - 2) * (part + 1) / PARTS;
        double own = 0;
        for (size_t band = 0; band + apart < (size_t)nbands; band++)
            own += lead_of(rows + band * stride, rows + (band + apart) * stride, first, end);
        own /= (double)(end - first) * (nbands - apart);
        mean += own / PARTS, squares += own * own / PARTS;
    }
    return mean * mean * (PARTS - 1) > SURE * SURE * (squares - mean * mean) ? fabs(mean) : 0;
}

void ws_allow_for_travel(const ws_bands *bands, const float *runs, float *scratch, float *sigmas,
                         int nscales) {
    const int nbands = bands->nbands, half = bands->nruns / 2;
    int stride = bands->nruns;
    for (int scale = 0, count = bands->nruns; scale < nscales && count >= 2 * PARTS; scale++, count /= 2) {
        double lead = 0;
        for (int apart = 1; 2 * apart <= nbands; apart *= 2)
            lead = fmax(lead, steady_lead(runs, stride, nbands, count, apart));
        for (int near = WS_MAX(scale - 1, 0); near < WS_MIN(scale + 3, nscales); near++)
            sigmas[near] = fmaxf(sigmas[near], (float)sqrt(POWER * nbands * lead));
        for (size_t band = 0; band < (size_t)nbands; band++)
            for (size_t i = 0; i < (size_t)count / 2; i++)
                scratch[band * half + i] =
                    (runs[band * stride + 2 * i] + runs[band * stride + 2 * i + 1]) / 2;
        runs = scratch, stride = half;
    }
}
