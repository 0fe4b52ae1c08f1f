#include "timing/toa.h"

#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "timing/harmonics.h"

#define OVERSAMPLING 8 /* of the correlation, in which the highest peak is found */
#define SIGNAL_POWER 3 /* over the noise's, which a template's harmonics must average to be kept */

static int run_start(int count, int run, int nruns) {
    return (int)((int64_t)run * count / nruns);
}

/* Adds a channel of one sub-integration, rotated. Returns its weight, which is 0 if it cannot be used. */
static double add_profile(const ws_profiles *from, size_t subint, size_t channel, ws_transform *transform,
                          ws_phasor *sum) {
    const size_t cell = subint * from->nchan + channel, nbin = from->nbin;
    const double weight = from->weights[cell];
    if (!(weight > 0 && isfinite(from->turns[cell]))) return 0;
    memset(transform->profile, 0, nbin * sizeof(float));
    for (size_t p = 0; p < (size_t)from->nproducts; p++) {
        const float *profile = from->profiles + ((subint * from->npol + p) * from->nchan + channel) * nbin;
        for (size_t bin = 0; bin < nbin; bin++)
            transform->profile[bin] += (float)weight * profile[bin];
    }
    fftwf_execute(transform->forward);
    if (!isfinite(transform->harmonics[0].re)) return 0;
    ws_phasor *ramp = transform->harmonics + transform->nharm;
    ws_ramp(-from->turns[cell], transform->nharm, ramp);
    ws_add_rotated(sum, transform->harmonics, ramp, transform->nharm);
    return weight;
}

bool ws_scrunch(const ws_profiles *from, const ws_scrunched *to, ws_error *err) {
    ws_transform transform;
    ws_phasor *sum = malloc((from->nbin / 2 + 1) * sizeof *sum);
    const bool ok = (ws_transform_open(&transform, from->nbin) && sum) || ws_fail_memory(err);
    for (size_t cell = 0; ok && cell < (size_t)to->nrows * to->nbands; cell++) {
        const int row = (int)(cell / to->nbands), band = (int)(cell % to->nbands);
        double total = 0, moment = 0;
        memset(sum, 0, transform.nharm * sizeof *sum);
        for (int s = run_start(from->nsubint, row, to->nrows);
             s < run_start(from->nsubint, row + 1, to->nrows); s++)
            for (int c = run_start(from->nchan, band, to->nbands);
                 c < run_start(from->nchan, band + 1, to->nbands); c++) {
                const double weight = add_profile(from, s, c, &transform, sum);
                if (weight > 0)
                    total += weight, moment += weight * from->freqs_mhz[(size_t)s * from->nchan + c];
            }
        float *profile = to->profiles + cell * from->nbin;
        ws_to_profile(&transform, sum, profile);
        for (int bin = 0; total > 0 && bin < from->nbin; bin++)
            profile[bin] /= (float)total;
        to->weights[cell] = total, to->freqs_mhz[cell] = total > 0 ? moment / total : NAN;
    }
    ws_transform_close(&transform);
    free(sum);
    return ok;
}

/* ---- Matching ---- */

static double power_of(ws_phasor value) {
    return (double)value.re * value.re + (double)value.im * value.im;
}

/* Into the transform's harmonics, scaled so that no power overflows. Phases refer to the start of the first
 * bin, so profiles of any number of bins compare. */
static void analyse(ws_transform *transform, const float *profile) {
    const double mean = ws_sum_floats(profile, transform->nbin) / transform->nbin;
    double largest = 0;
    for (int bin = 0; bin < transform->nbin; bin++)
        largest = fmax(largest, fabs(profile[bin] - mean));
    for (int bin = 0; bin < transform->nbin; bin++)
        transform->profile[bin] = largest > 0 ? (float)((profile[bin] - mean) / largest) : 0;
    fftwf_execute(transform->forward);
    ws_phasor *ramp = transform->harmonics + transform->nharm;
    ws_ramp(0.5 / transform->nbin, transform->nharm, ramp);
    for (int k = 0; k < transform->nharm; k++)
        transform->harmonics[k] = ws_times(transform->harmonics[k], ramp[k]);
}

/* The mean of the highest quarter of the harmonics, where a resolved pulse has none. */
static double noise_power(const ws_phasor *harmonics, int count) {
    const int first = WS_MAX(3 * count / 4, 1);
    double sum = 0;
    for (int k = first; k < count; k++)
        sum += power_of(harmonics[k]);
    return sum / (count - first);
}

/* How many harmonics hold the pulse, the mean included. All do, unless the power levels off, as noise does.
 */
static int count_signal(const ws_phasor *harmonics, int count) {
    const double noise = noise_power(harmonics, count);
    double excess = 0, most = -INFINITY;
    int kept = count;
    for (int k = 1; k < count; k++)
        if ((excess += power_of(harmonics[k]) - SIGNAL_POWER * noise) > most) most = excess, kept = k + 1;
    return 2 * kept > count ? count : kept;
}

typedef struct {
    double value, slope,
        bend; /* of the correlation, and its derivatives by the angle with their signs changed */
} correlation;

static correlation correlate(const ws_phasor *products, int count, double turns) {
    correlation sum = {0};
    for (int k = 1; k < count; k++) {
        const double cosine = cos(2 * M_PI * k * turns), sine = sin(2 * M_PI * k * turns);
        const double re = products[k].re * cosine - products[k].im * sine;
        sum.value += re, sum.bend += re * k * k;
        sum.slope += (products[k].re * sine + products[k].im * cosine) * k;
    }
    return sum;
}

static ws_shift find_shift(const ws_phasor *profile, const ws_phasor *template, int count,
                           ws_transform *fine) {
    ws_phasor *products = fine->harmonics + fine->nharm;
    double power = 0, template_power = 0, turns;
    memset(products, 0, fine->nharm * sizeof *products);
    for (int k = 1; k < count; k++) {
        products[k] = ws_times(profile[k], (ws_phasor){template[k].re, -template[k].im});
        power += power_of(profile[k]), template_power += power_of(template[k]);
    }
    ws_to_profile(fine, products, fine->profile);
    ws_find_peak(fine->profile, fine->nbin, &turns);
    correlation peak = correlate(products, count, turns);
    for (int round = 0; round < 3 && peak.bend > 0; round++) {
        turns -= peak.slope / peak.bend / (2 * M_PI);
        peak = correlate(products, count, turns);
    }
    if (!(peak.value > 0 && peak.bend > 0)) return (ws_shift){NAN, NAN, 0};
    const double scale = peak.value / template_power, left = power - scale * peak.value;
    /* A profile that is its own template leaves no residual, and yet has noise. */
    const double variance = left > 1e-6 * power ? left / WS_MAX(2 * count - 4, 1)
                                                : fmax(noise_power(profile, count) / 2, 1e-14 * power);
    return (ws_shift){remainder(turns, 1), sqrt(variance / (scale * peak.bend)) / (2 * M_PI),
                      sqrt(scale * peak.value / variance)};
}

bool ws_match_template(const ws_template *template, const float *profiles, int count, int nbin,
                       ws_shift *shifts, double *noise_share, ws_error *err) {
    const int nharm = (WS_MIN(nbin, template->nbin) + 1) / 2;
    ws_transform standard = {0}, observed = {0}, fine = {0};
    const bool ok = (ws_transform_open(&standard, template->nbin) && ws_transform_open(&observed, nbin) &&
                     ws_transform_open(&fine, 2 * OVERSAMPLING * nharm)) ||
                    ws_fail_memory(err);
    if (ok) {
        analyse(&standard, template->profile);
        const int kept = count_signal(standard.harmonics, (template->nbin + 1) / 2);
        double slopes[2] = {0};
        for (int k = 1; k < nharm; k++) {
            slopes[k >= kept] += power_of(standard.harmonics[k]) * k * k;
            if (template->smooth && k >= kept) standard.harmonics[k] = (ws_phasor){0};
        }
        *noise_share = slopes[1] / (slopes[0] + slopes[1]);
    }
    for (int i = 0; ok && i < count; i++) {
        analyse(&observed, profiles + (size_t)i * nbin);
        shifts[i] = find_shift(observed.harmonics, standard.harmonics, nharm, &fine);
    }
    ws_transform_close(&standard), ws_transform_close(&observed), ws_transform_close(&fine);
    return ok;
}
