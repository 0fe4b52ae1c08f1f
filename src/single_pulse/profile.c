#include "single_pulse/profile.h"

#include <string.h>

#include "core/cloned.h"

#define FILTER_REACH 1.5  /* FWHM */
#define TAIL_REACH 3      /* scattering times */
#define MEDIAN_ERROR 1.25 /* times that of a mean */
#define MOST_BLOCKS 256

bool ws_profile_open(ws_profile *profile, const ws_cutout *cutout, const ws_sweep *sweep, int window) {
    const size_t cells = (size_t)sweep->nsub * cutout->nbins;
    float *memory = malloc(2 * (cells + cutout->nbins) * sizeof *memory);
    *profile =
        (ws_profile){cutout, sweep, memory, .window = window / cutout->bin, cutout->event.variance_ratio};
    if (!memory) return false;
    profile->weights = memory + cells;
    profile->sum = memory + 2 * cells;
    profile->weight = profile->sum + cutout->nbins;
    for (size_t i = 0; i < cells; i++) {
        profile->values[i] = (float)cutout->sums[i] / WS_FIXED_ONE;
        profile->weights[i] = (float)cutout->counts[i];
    }
    ws_profile_set_band(profile, cutout->event.first_sub, cutout->event.end_sub);
    return true;
}

void ws_profile_free(ws_profile *profile) {
    free(profile->values);
}

double ws_profile_set_band(ws_profile *profile, int first_sub, int end_sub) {
    const int nbins = profile->cutout->nbins;
    double total = 0, delays = 0, before = profile->pivot;
    for (int sub = first_sub; sub < end_sub; sub++) {
        const int32_t *middle = profile->cutout->counts + (size_t)sub * nbins + nbins / 2;
        const double weight = middle[0] + middle[1] + 1e-3;
        total += weight, delays += weight * profile->sweep->sub[sub].mean;
    }
    profile->first_sub = first_sub;
    profile->end_sub = end_sub;
    profile->pivot = delays / total;
    return profile->pivot - before;
}

static int shift_of(const ws_profile *profile, int sub) {
    const double bins = profile->dm * (profile->sweep->sub[sub].mean - profile->pivot) / profile->cutout->bin;
    return (int)lrint(WS_CLAMP(bins, -profile->cutout->nbins, profile->cutout->nbins));
}

WS_CLONED static void add_subbands(const ws_profile *profile) {
    const int nbins = profile->cutout->nbins;
    float *restrict sum = profile->sum, *restrict weight = profile->weight;
    memset(sum, 0, nbins * sizeof *sum);
    memset(weight, 0, nbins * sizeof *weight);
    for (int sub = profile->first_sub; sub < profile->end_sub; sub++) {
        const int shift = shift_of(profile, sub), end = WS_MIN(nbins, nbins - shift);
        const float *values = profile->values + (size_t)sub * nbins,
                    *weights = profile->weights + (size_t)sub * nbins;
#pragma omp simd
        for (int bin = WS_MAX(-shift, 0); bin < end; bin++)
            sum[bin] += values[bin + shift], weight[bin] += weights[bin + shift];
    }
}

void ws_profile_set_dm(ws_profile *profile, double dm) {
    profile->dm = dm;
    add_subbands(profile);
}

void ws_profile_blank(ws_profile *profile, const ws_pulse *pulse) {
    const ws_cutout *cutout = profile->cutout;
    const double later = pulse->event.time - cutout->start, steeper = pulse->event.dm - cutout->event.dm;
    /* A band is fitted to the bright part of a spectrum. A burst may be anywhere else along its track too. */
    const int wings =
        pulse->evidence.reason ? (pulse->event.end_sub - pulse->event.first_sub) / 2 : WS_SUBBANDS;
    const int end_sub = WS_MIN(pulse->event.end_sub + wings, profile->sweep->nsub);
    for (int sub = WS_MAX(pulse->event.first_sub - wings, 0); sub < end_sub; sub++) {
        const double one = steeper * profile->sweep->sub[sub].least,
                     other = steeper * profile->sweep->sub[sub].most;
        const double from = fmax(floor((later + fmin(one, other) - pulse->before) / cutout->bin), 0);
        const double to = fmin(ceil((later + fmax(one, other) + pulse->after) / cutout->bin), cutout->nbins);
        if (from >= to) continue;
        const size_t first = (size_t)sub * cutout->nbins + (size_t)from;
        memset(profile->values + first, 0, (size_t)(to - from) * sizeof(float));
        memset(profile->weights + first, 0, (size_t)(to - from) * sizeof(float));
    }
}

/* The median of the blocks that are off the event, and how many samples those have; 0 if they are too few. */
static double level_around(const ws_cutout *cutout, const float *values, const float *weights, float *level) {
    const int length = WS_MAX((int)ceil(cutout->event.fwhm / cutout->bin), cutout->nbins / MOST_BLOCKS + 1);
    float means[MOST_BLOCKS];
    double samples = 0;
    int count = 0;
    for (int first = 0; first + length <= cutout->nbins; first += length) {
        double sum = 0, weight = 0;
        for (int bin = first; bin < first + length; bin++)
            sum += values[bin], weight += weights[bin];
        const bool on_pulse = fabs(first + (length - cutout->nbins) / 2.0) < 2 * length;
        if (weight > 0 && !on_pulse) means[count++] = (float)(sum / weight), samples += weight;
    }
    *level = count < 8 ? 0 : ws_median(means, count);
    return count < 8 ? 0 : samples;
}

/* Sub-bands drift apart too, which matters only to a wide filter. False if they have not. */
static bool find_own_levels(const ws_profile *profile, float *levels) {
    const ws_cutout *cutout = profile->cutout;
    float own[WS_SUBBANDS];
    double squares = 0, count = 0;
    for (int sub = 0; sub < profile->sweep->nsub; sub++) {
        const size_t row = (size_t)sub * cutout->nbins;
        const double samples = level_around(cutout, profile->values + row, profile->weights + row, own + sub);
        if (samples) squares += pow((own[sub] - levels[sub]) / MEDIAN_ERROR, 2) * samples, count++;
    }
    const bool apart = squares > count + 4 * sqrt(2 * count);
    if (apart) memcpy(levels, own, profile->sweep->nsub * sizeof *own);
    return apart;
}

void ws_profile_level(ws_profile *profile) {
    const ws_cutout *cutout = profile->cutout;
    float levels[WS_SUBBANDS], level;
    const double samples = level_around(cutout, profile->sum, profile->weight, &level);
    const bool raised = fabsf(level) * sqrt(samples) > 3 * MEDIAN_ERROR * sqrt(cutout->event.variance_ratio);
    for (int sub = 0; sub < profile->sweep->nsub; sub++)
        levels[sub] = raised ? level : 0;
    if (!(ws_is_wide(&cutout->event, profile->window * cutout->bin) && find_own_levels(profile, levels)) &&
        !raised)
        return;
    for (int sub = 0; sub < profile->sweep->nsub; sub++)
        for (size_t i = (size_t)sub * cutout->nbins; i < (size_t)(sub + 1) * cutout->nbins; i++)
            profile->values[i] -= levels[sub] * profile->weights[i];
    profile->window = INFINITY;
    ws_profile_set_dm(profile, profile->dm);
}

/* Bin i is centred on i + 1/2. The Gaussian comes by recurrence: each tap is the last times a ratio. */
static ws_response respond(const float *sum, const float *weight, int nbins, double centre, double fwhm,
                           double tail) {
    const int first = (int)WS_CLAMP(centre - FILTER_REACH * fwhm, 0, nbins),
              end = (int)WS_CLAMP(centre + FILTER_REACH * fwhm + 1, 0, nbins);
    const double curve = -4 * M_LN2 / (fwhm * fwhm), x = first + 0.5 - centre, growth = exp(2 * curve);
    const double decay = tail > 0 ? exp(-1 / tail) : 0;
    double tap = exp(curve * x * x) * (1 - decay), ratio = exp(curve * (2 * x + 1)), y = 0, signal = 0,
           variance = 0;
    for (int bin = first; bin < end; bin++, tap *= ratio, ratio *= growth)
        y = y * decay + tap, signal += y * sum[bin], variance += y * y * weight[bin];
    for (int bin = end; bin < WS_MIN(end + TAIL_REACH * tail, nbins); bin++)
        y *= decay, signal += y * sum[bin], variance += y * y * weight[bin];
    return (ws_response){(float)signal, (float)variance};
}

/* Over that of white noise. Taking out each window's mean takes a little of a wide filter's noise with it. */
static double variance_ratio(const ws_profile *profile, double fwhm) {
    return fmax(1 - 1.5 * fwhm / profile->window, 0.5) * profile->variance_ratio;
}

double ws_profile_snr(const ws_profile *profile, double centre, double fwhm) {
    const ws_response response =
        respond(profile->sum, profile->weight, profile->cutout->nbins, centre, fwhm, 0);
    return response.variance > 0.25
               ? response.signal / sqrt(response.variance * variance_ratio(profile, fwhm))
               : 0;
}

void ws_profile_respond(const ws_profile *profile, ws_template shape, int first, int end,
                        ws_response *responses) {
    const ws_cutout *cutout = profile->cutout;
    const double pivot = profile->pivot + profile->sweep->top;
    const float scale = (float)(1 / sqrt(variance_ratio(profile, shape.fwhm + shape.tail)));
    for (int sub = first; sub < end; sub++) {
        /* Delays go as frequency to the power of -2, and scattering to that of -4. */
        const double delay = profile->sweep->sub[sub].mean + profile->sweep->top, ratio = delay / pivot;
        const double later = shape.straight ? 2 * pivot * (1 - 1 / sqrt(ratio)) : delay - pivot;
        const double shift = (cutout->event.dm + shape.dm) * later - cutout->event.dm * (delay - pivot);
        const size_t row = (size_t)sub * cutout->nbins;
        responses[sub] = respond(profile->values + row, profile->weights + row, cutout->nbins,
                                 shape.centre + shift / cutout->bin, shape.fwhm, shape.tail * ratio * ratio);
        responses[sub].signal *= scale;
    }
}

double ws_profile_share(const ws_profile *profile, double centre, double fwhm) {
    const ws_sweep *sweep = profile->sweep;
    const int channels = ws_band_start(sweep->nchan, profile->end_sub, sweep->nsub) -
                         ws_band_start(sweep->nchan, profile->first_sub, sweep->nsub);
    const int first = (int)fmax(centre - fwhm / 2 - 1, 0);
    const int length = WS_MIN(2 * (int)ceil(fwhm / 2 + 1), (profile->cutout->nbins - first) / 2 * 2);
    double samples = 0;
    for (int bin = first; bin < first + length; bin++)
        samples += profile->weight[bin];
    return length ? fmin(samples / (length * profile->cutout->bin * channels), 1) : 0;
}

#define NOISE_BLOCKS 16
#define NOISE_CLIP 3.5f

/* Appends the blocks of sub-bands [first, end) that are off the pulse, in white sigmas from their median. */
static int add_noise_blocks(const ws_profile *profile, int first, int end, double centre, int length,
                            float *sigmas) {
    const int nbins = profile->cutout->nbins;
    float means[NOISE_BLOCKS], weights[NOISE_BLOCKS];
    int count = 0;
    for (int block = 0; block < NOISE_BLOCKS; block++) {
        const int away = block / 2 + 2, start = (int)centre + (block % 2 ? away : -away - 1) * length;
        float sum = 0, weight = 0;
        for (int sub = first; sub < end; sub++) {
            const int from = start + shift_of(profile, sub);
            for (int bin = WS_MAX(from, 0); bin < WS_MIN(from + length, nbins); bin++)
                sum += profile->values[sub * nbins + bin], weight += profile->weights[sub * nbins + bin];
        }
        if (weight == 0) continue;
        sigmas[count] = means[count] = sum / weight;
        weights[count++] = weight;
    }
    if (count < NOISE_BLOCKS / 2) return 0;
    const float median = ws_median(sigmas, count);
    for (int i = 0; i < count; i++)
        sigmas[i] = fabsf(means[i] - median) * sqrtf(weights[i]);
    return count;
}

/* Parts of the band have noise of their own if the sweep takes them a width apart. */
static int independent_parts(const ws_profile *profile, double fwhm) {
    double least, most;
    ws_sweep_range(profile->sweep, profile->first_sub, profile->end_sub, &least, &most);
    const double widths = profile->cutout->event.dm * (most - least) / (fwhm * profile->cutout->bin);
    return (int)WS_CLAMP(widths, 1, profile->end_sub - profile->first_sub);
}

double ws_profile_noise(const ws_profile *profile, double centre, double fwhm) {
    const int nsub = profile->end_sub - profile->first_sub, parts = independent_parts(profile, fwhm);
    float sigmas[WS_SUBBANDS * NOISE_BLOCKS];
    int count = 0, kept = 0;
    for (int part = 0; part < parts; part++)
        count += add_noise_blocks(profile, profile->first_sub + ws_band_start(nsub, part, parts),
                                  profile->first_sub + ws_band_start(nsub, part + 1, parts), centre,
                                  (int)ceil(fwhm), sigmas + count);
    if (count <= NOISE_BLOCKS) return INFINITY;
    const float limit = NOISE_CLIP * WS_SIGMA_PER_MAD * ws_median(sigmas, count);
    double squares = 0;
    for (int i = 0; i < count; i++)
        if (sigmas[i] <= limit) squares += sigmas[i] * sigmas[i], kept++;
    return fmax(squares / kept / (1 + 1.5 * sqrt(2.0 / kept)), 1);
}
