#include "timing/spectrum.h"

#include <math.h>

#define CLEAR_SIGMA 2 /* by which a measured variance must differ from the expected to count for half */
#define CLEAR_RED 8   /* in twice the log likelihood, for two more parameters */
#define LOWEST_KNEE 0.5
#define KNEE_STEP 1.15

double ws_noise_spectrum_at(const ws_noise_spectrum *spectrum, double harmonic) {
    return spectrum->white * (spectrum->knee > 0 ? 1 + pow(spectrum->knee / harmonic, spectrum->index) : 1);
}

double ws_shrunk_variance(double measured, double freedom, double expected) {
    if (!(measured > 0 && freedom > 1)) return expected;
    const double excess = log(measured / expected), clarity = pow(excess * excess * freedom / 2, 2);
    return expected * exp(excess * clarity / (clarity + pow(CLEAR_SIGMA, 4)));
}

/* Scales the spectrum to the levels, and returns -2 log likelihood, less a constant. */
static double scale_to(ws_noise_spectrum *spectrum, const ws_noise_level *levels, int count, double freedom) {
    double ratios = 0, logs = 0;
    spectrum->white = 1;
    for (int i = 0; i < count; i++) {
        const double shape = ws_noise_spectrum_at(spectrum, levels[i].harmonic);
        ratios += levels[i].freedom * levels[i].variance / shape;
        logs += levels[i].freedom * log(shape);
    }
    spectrum->white = ratios / freedom;
    return logs + freedom * log(spectrum->white);
}

ws_noise_spectrum ws_noise_spectrum_fit(const ws_noise_level *levels, int count) {
    static const double indices[] = {1, 1.5, 2, 3, 4};
    double freedom = 0;
    for (int i = 0; i < count; i++)
        freedom += levels[i].freedom;
    ws_noise_spectrum best = {.white = 1};
    if (!(freedom > 1)) return best;
    double least = scale_to(&best, levels, count, freedom) - CLEAR_RED;
    best.white = ws_shrunk_variance(best.white, freedom, 1); /* samples were scaled to unit variance */
    for (unsigned i = 0; i < sizeof indices / sizeof *indices; i++)
        for (int step = 0; LOWEST_KNEE * pow(KNEE_STEP, step) < 4 * levels[count - 1].harmonic; step++) {
            ws_noise_spectrum tried = {.knee = LOWEST_KNEE * pow(KNEE_STEP, step), .index = indices[i]};
            const double misfit = scale_to(&tried, levels, count, freedom);
            if (misfit < least) least = misfit, best = tried;
        }
    return best;
}
