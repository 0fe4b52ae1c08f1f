/* The residuals are cosine-transformed over time, into rows that hold the noise at growing distances in
 * frequency from each harmonic. A pulsar that drifts or fades raises only the near rows, and the ends of
 * short sub-integrations in red noise only the far ones, so the noise is that of the quieter rows. */
#include "timing/noise.h"

#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/list.h"
#include "timing/drift.h"

#define ON_WIDTHS 1.5      /* either side of the peak */
#define ON_SIGMA 5         /* above which any other bin is part of the pulse */
#define MOST_ON_SHARE 0.35 /* with more left out, the rest would not show red noise */
#define ZONES 4            /* of rows, from near to far */
#define LOUD_SIGMA 3       /* by which a zone must stand out to be left out... */
#define LOUD_RATIO 1.5     /* ...and the least ratio of powers */
#define MOST_LEVELS 32     /* enough for WS_FOLD_MAX_BINS */
#define RED_ROUNDS 3
#define MOST_STEPS 6 /* refinement can line up three, each on the edge of two sub-integrations */
#define STEP_SIGMA 2
#define DEEPEST_SIDELOBE 0.7 /* of the filter's response to a pulse */
#define CLEAR_PULSE_SIGMA 5
#define FOLLOWED_ROWS 15 /* the fewest through which a drift can be followed */

/* Pulses vary, and that is not noise. So residuals keep only the `off` bins, less their projection on
 * `shape`, which is the mean profile there. They are whitened first, since a gap in red noise has steps at
 * its edges. */
typedef struct {
    ws_fold_noise *noise;
    ws_transform *transform;
    int nbin, nharm, nzones;
    int nrows;                                      /* of residuals that count, after row 0, which is empty */
    double row_weight;                              /* the samples whose noise a row holds */
    double row_freedom;                             /* below 1 if sub-integrations differ in weight */
    float *residuals, *row_weights;                 /* [subint][bin] */
    float *sums, *weights, *off, *shape, *whitened; /* [bin] */
    float *gains;                                   /* [harmonic]: that whiten */
    float *share;    /* [harmonic]: of white noise's power that survives removing the pulse */
    float *measured; /* [harmonic]: variance */
    float *freedom;  /* [harmonic] */
    float *power;    /* [zone][harmonic] */
} workspace;

static void set_spectrum(ws_fold_noise *noise, ws_noise_spectrum spectrum) {
    noise->spectrum = spectrum;
    for (int k = 0; k < noise->sums.nharm; k++)
        noise->variances[k] = (float)ws_noise_spectrum_at(&spectrum, WS_MAX(k, 1));
}

bool ws_fold_noise_open(ws_fold_noise *noise, const ws_fold *fold) {
    *noise = (ws_fold_noise){.variances = malloc(2 * fold->nbin * sizeof(float))};
    if (!noise->variances || !ws_cells_open(&noise->sums, fold, WS_SUMS) ||
        !ws_cells_open(&noise->weights, fold, WS_WEIGHTS))
        return false;
    noise->filter = noise->variances + fold->nbin;
    set_spectrum(noise, (ws_noise_spectrum){.white = 1});
    return true;
}

void ws_fold_noise_close(ws_fold_noise *noise) {
    ws_cells_close(&noise->sums);
    ws_cells_close(&noise->weights);
    free(noise->variances);
}

static double dot(const float *a, const float *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static double power_of(ws_phasor x) {
    return (double)x.re * x.re + (double)x.im * x.im;
}

/* ---- Residuals ---- */

static bool transform_over_time(float *rows, int nsubint, int nbin) {
    const fftwf_r2r_kind cosine = FFTW_REDFT10;
    fftwf_plan plan;
#pragma omp critical(fold_planner)
    plan = fftwf_plan_many_r2r(1, &nsubint, nbin, rows, NULL, nbin, 1, rows, NULL, nbin, 1, &cosine,
                               FFTW_ESTIMATE | FFTW_UNALIGNED);
    if (!plan) return false;
    fftwf_execute(plan);
#pragma omp critical(fold_planner)
    fftwf_destroy_plan(plan);
    return true;
}

static bool make_residuals(workspace *work, const ws_offsets *offsets) {
    const ws_fold *fold = work->noise->sums.fold;
    const size_t nbin = work->nbin, nsubint = fold->nsubint;
    if (!ws_cells_align(&work->noise->sums, WS_BY_SUBINT, offsets, work->residuals) ||
        !ws_cells_align(&work->noise->weights, WS_BY_SUBINT, offsets, work->row_weights))
        return false;
    double squares = 0;
    for (size_t s = 0; s < nsubint; s++) {
        squares += pow(ws_sum_floats(work->row_weights + s * nbin, nbin) / fold->weight, 2);
        for (size_t bin = 0; bin < nbin; bin++)
            work->sums[bin] += work->residuals[s * nbin + bin],
                work->weights[bin] += work->row_weights[s * nbin + bin];
    }
    const float few = (float)(1e-3 * fold->weight / (double)nbin), scale = 1 / sqrtf(2 * (float)nsubint);
    for (size_t bin = 0; bin < nbin; bin++) {
        const float weight = work->weights[bin],
                    mean = work->sums[bin] * weight / (weight * weight + few * few);
        for (size_t i = bin; i < nsubint * nbin; i += nbin)
            work->residuals[i] = (work->residuals[i] - work->row_weights[i] * mean) * scale;
    }
    /* Rows beyond the number of turns would repeat those of the next harmonic. */
    const double turns = ws_fold_phase(fold, fold->times_s[0], 1) / ws_fold_units(fold).turns[WS_FREQ];
    work->nrows = squares < 0.99 ? (int)fmin((double)nsubint, ceil(turns)) - 1 : 0;
    work->row_weight = fold->weight * (1 - squares) / (double)(nsubint - 1);
    work->row_freedom = (1 / squares - 1) / (double)(nsubint - 1);
    return !work->nrows || transform_over_time(work->residuals, fold->nsubint, work->nbin);
}

/* ---- Leaving the pulse out ---- */

/* Leaves it in the transform's profile. */
static void whiten(workspace *work, const float *profile) {
    ws_transform *transform = work->transform;
    memcpy(transform->profile, profile, work->nbin * sizeof(float));
    fftwf_execute(transform->forward);
    for (int k = 0; k < work->nharm; k++)
        transform->harmonics[k].re *= work->gains[k], transform->harmonics[k].im *= work->gains[k];
    fftwf_execute(transform->backward);
}

/* The profile's robust sigma comes from the steps between bins, which a wide pulse hardly changes. */
static int mark_off_pulse(workspace *work, const ws_fold_fit *fit) {
    const int nbin = work->nbin;
    const float *profile = work->whitened;
    float *scratch = work->shape;
    for (int bin = 0; bin < nbin; bin++)
        scratch[bin] = fabsf(profile[bin] - profile[(bin + 2) % nbin]);
    const float sigma = WS_SIGMA_PER_MAD * ws_median(scratch, nbin) / (float)M_SQRT2;
    memcpy(scratch, profile, nbin * sizeof(float));
    const float highest = ws_median(scratch, nbin) + ON_SIGMA * sigma;
    int count = 0;
    for (int bin = 0; bin < nbin; bin++) {
        const double away = fabs(remainder((bin + 0.5) / nbin - fit->phase, 1));
        const bool off = away > ON_WIDTHS * fit->duty && profile[bin] <= highest;
        work->off[bin] = off, count += off;
    }
    return count;
}

static void choose_pulse_terms(workspace *work, const ws_fold_fit *fit) {
    const int nbin = work->nbin;
    whiten(work, work->sums);
    memcpy(work->whitened, work->transform->profile, nbin * sizeof(float));
    const bool narrow = mark_off_pulse(work, fit) >= (1 - MOST_ON_SHARE) * nbin;
    for (int bin = 0; bin < nbin; bin++) {
        if (!narrow) work->off[bin] = 1;
        work->shape[bin] = work->off[bin] * work->whitened[bin];
    }
    const double norm = sqrt(dot(work->shape, work->shape, nbin)), off = ws_sum_floats(work->off, nbin);
    for (int bin = 0; bin < nbin; bin++)
        work->transform->profile[bin] = work->shape[bin] = norm > 0 ? (float)(work->shape[bin] / norm) : 0;
    fftwf_execute(work->transform->forward);
    for (int k = 0; k < work->nharm; k++)
        work->share[k] = (float)(fmax(off - power_of(work->transform->harmonics[k]), 0) / nbin);
}

/* ---- The spectrum ---- */

static int zone_start(const workspace *work, int zone) {
    return 1 + work->nrows * zone / work->nzones;
}

static void add_powers(workspace *work, int zone) {
    float *x = work->transform->profile, *power = work->power + zone * work->nharm;
    memset(power, 0, work->nharm * sizeof *power);
    for (int row = zone_start(work, zone); row < zone_start(work, zone + 1); row++) {
        whiten(work, work->residuals + (size_t)row * work->nbin);
        const float along = (float)dot(x, work->shape, work->nbin);
        for (int bin = 0; bin < work->nbin; bin++)
            x[bin] = x[bin] * work->off[bin] - along * work->shape[bin];
        fftwf_execute(work->transform->forward);
        for (int k = 0; k < work->nharm; k++)
            power[k] += (float)(power_of(work->transform->harmonics[k]) / work->row_weight);
    }
}

/* The whitened variance of harmonics [first, end): of the quietest zone, and of any that is not clearly
 * louder. */
static ws_noise_level quiet_level(const workspace *work, int first, int end) {
    const double share = ws_sum_floats(work->share + first, end - first);
    ws_noise_level zones[ZONES], level = {sqrt(first * (end - 1.0)), 1, 0};
    int count = 0;
    for (int zone = 0; zone < work->nzones; zone++) {
        const double rows = zone_start(work, zone + 1) - zone_start(work, zone);
        const double power = ws_sum_floats(work->power + zone * work->nharm + first, end - first);
        if (!(power > 0 && share > 0.1)) continue;
        int i = count++;
        for (; i > 0 && zones[i - 1].variance > power / (rows * share); i--)
            zones[i] = zones[i - 1];
        zones[i] = (ws_noise_level){0, power / (rows * share), 2 * rows * share * work->row_freedom};
    }
    for (int i = 0; i < count; i++) {
        const double scatter = sqrt(2 / level.freedom + 2 / zones[i].freedom);
        if (i && zones[i].variance > level.variance * fmax(LOUD_RATIO, exp(LOUD_SIGMA * scatter))) break;
        level.freedom += zones[i].freedom;
        level.variance += (zones[i].variance - level.variance) * zones[i].freedom / level.freedom;
    }
    return level;
}

/* Measures the residuals as the present spectrum whitens them, and fits a better one. */
static void refit(workspace *work, const ws_fold_fit *fit) {
    ws_fold_noise *noise = work->noise;
    ws_noise_level levels[MOST_LEVELS];
    int count = 0;
    for (int k = 0; k < work->nharm; k++)
        work->gains[k] = k ? 1 / (sqrtf(noise->variances[k]) * (float)work->nbin) : 0;
    choose_pulse_terms(work, fit);
    for (int zone = 0; zone < work->nzones; zone++)
        add_powers(work, zone);
    const int nharm = ws_pulse_harmonics(0, work->nbin);
    for (int first = 1, end; first < nharm; first = end) {
        end = WS_MIN(first + first / 3 + 1, nharm);
        ws_noise_level level = quiet_level(work, first, end);
        for (int k = first; k < end; k++) {
            work->measured[k] = (float)level.variance * noise->variances[k];
            work->freedom[k] = (float)(level.freedom / (end - first));
        }
        level.variance *= ws_noise_spectrum_at(&noise->spectrum, level.harmonic);
        levels[count++] = level;
    }
    set_spectrum(noise, ws_noise_spectrum_fit(levels, count));
}

/* ---- The fit ---- */

/* Makes the matched filter, or its derivative by phase, and returns its variance for samples of that spectrum
 * over that for unit white noise. */
static double make_filter(workspace *work, const ws_fold_fit *fit, bool slope, float *filter) {
    ws_phasor *harmonics = work->noise->sums.sum;
    const int count = ws_pulse_harmonics(fit->duty, work->nbin);
    double squares = 0, variance = 0;
    memset(harmonics, 0, work->nharm * sizeof *harmonics);
    ws_ramp(fit->phase - 0.5 / work->nbin, count, harmonics); /* a bin stands for its middle */
    for (int k = 0; k < count; k++) {
        const float gain = (float)ws_pulse_harmonic(fit->duty, k) / work->noise->variances[k];
        harmonics[k] = ws_times(harmonics[k], slope ? (ws_phasor){0, gain * (float)k} : (ws_phasor){gain, 0});
        squares += power_of(harmonics[k]), variance += power_of(harmonics[k]) * work->noise->variances[k];
    }
    ws_to_profile(work->transform, harmonics, filter);
    return variance / squares;
}

/* The variance of the matched filter as measured, over that which the spectrum predicts. */
static double filter_excess(const workspace *work, double duty) {
    double ratios = 0, total = 0, squares = 0;
    for (int k = 1; k < ws_pulse_harmonics(duty, work->nbin); k++) {
        const double variance = work->noise->variances[k],
                     part = pow(ws_pulse_harmonic(duty, k), 2) / variance;
        if (!(work->freedom[k] > 0)) continue;
        ratios += part * work->measured[k] / variance, total += part,
            squares += part * part / work->freedom[k];
    }
    return ws_shrunk_variance(ratios / total, total * total / squares, 1);
}

/* The same along the pulse's slope, and with the pulse left in, which shows its jitter. */
static double slope_excess(workspace *work, const ws_fold_fit *fit, double expected) {
    float *slope = work->shape;
    const double variance = make_filter(work, fit, true, slope) * dot(slope, slope, work->nbin) / work->nbin;
    double shifts = 0;
    for (int row = 1; row <= work->nrows; row++)
        shifts += pow(dot(work->residuals + (size_t)row * work->nbin, slope, work->nbin), 2);
    return ws_shrunk_variance(shifts / (work->nrows * work->row_weight * variance),
                              work->nrows * work->row_freedom, expected);
}

/* Allows for bins that hold unequal numbers of samples. */
static void set_snr(workspace *work, ws_fold_fit *fit) {
    const int nbin = work->nbin;
    const float *filter = work->noise->filter;
    const double excess = filter_excess(work, fit->duty), weight = ws_sum_floats(work->weights, nbin);
    fit->noise = sqrt(make_filter(work, fit, false, work->noise->filter) * excess);
    fit->jitter = fit->noise * sqrt(slope_excess(work, fit, excess) / excess);
    fit->white = sqrt(ws_sum_floats(work->noise->variances + 1, work->nharm - 1) / (work->nharm - 1));
    const double level = dot(filter, work->weights, nbin);
    double squares = 0;
    for (int bin = 0; bin < nbin; bin++)
        squares += (double)filter[bin] * filter[bin] * work->weights[bin];
    /* If few samples fall on the pulse, a variance near 0 would inflate the S/N. */
    const double variance =
        fmax(squares - level * level / weight, dot(filter, filter, nbin) * weight / nbin / 4);
    const double signal = dot(filter, work->sums, nbin) - level / weight * ws_sum_floats(work->sums, nbin);
    fit->snr = signal / (sqrt(variance) * fit->noise);
}

static void measure_rows(workspace *work, ws_fold_fit *fit) {
    for (int round = 0; work->nrows && round < RED_ROUNDS; round++) {
        const bool was_white = !work->noise->spectrum.knee;
        refit(work, fit);
        if (was_white && !work->noise->spectrum.knee) break;
    }
    set_snr(work, fit);
}

/* What seems to be red noise may be the pulse itself, drifting through every zone. The errors still allow for
 * it. */
static bool follow_drift(workspace *work, ws_fold_fit *fit) {
    ws_fold_noise *noise = work->noise;
    const ws_noise_spectrum spectrum = noise->spectrum;
    const ws_fold_fit still = *fit;
    work->nrows = ws_drift_differences(&noise->sums, &noise->weights, fit, work->residuals);
    if (work->nrows < FOLLOWED_ROWS) return work->nrows >= 0;
    work->nzones = 1, work->row_weight = 1;
    work->row_freedom = 2.0 / 3; /* neighbours share half their data */
    measure_rows(work, fit);
    fit->jitter = fmax(still.jitter, fit->noise);
    if (fit->snr > still.snr * sqrt(LOUD_RATIO)) return true;
    *fit = still;
    set_spectrum(noise, spectrum);
    make_filter(work, fit, false, noise->filter);
    return true;
}

static int largest_first(const void *a, const void *b) {
    return WS_ORDER(*(const float *)b, *(const float *)a);
}

/* Beside its peak, the filter gives a step a trough as deep. This is what a row has beyond that. */
static float signal_beyond_step(const workspace *work, const float *row, double duty) {
    const float *filter = work->noise->filter;
    const int nbin = work->nbin, reach = (int)fmin(ceil(4 * duty * nbin), nbin / 2.0);
    double trough = 0;
    for (int shift = nbin - reach; shift <= nbin + reach; shift++) {
        const int at = shift % nbin;
        trough = fmin(trough, dot(row + at, filter, nbin - at) + dot(row, filter + nbin - at, at));
    }
    return (float)(dot(row, filter, nbin) + trough / DEEPEST_SIDELOBE);
}

/* Red noise has steps where the data end and where their baseline changes, and in one sub-integration a step
 * passes for a pulse. So the brightest few count no more than the next, or than noise could make them. Steps
 * also open between sub-integrations that are turned against each other. Unlike pulses, half are negative.
 * One row that is clearly no step shows a pulsar, which may be off in the rest. */
static bool discount_steps(workspace *work, ws_fold_fit *fit) {
    const int count = work->noise->sums.fold->nsubint, few = WS_MIN(MOST_STEPS, count / 4);
    float *signals = work->row_weights;
    if (!ws_cells_align(&work->noise->sums, WS_BY_SUBINT, &fit->offsets, work->residuals)) return false;
    for (int s = 0; s < count; s++)
        signals[s] = (float)dot(work->residuals + (size_t)s * work->nbin, work->noise->filter, work->nbin);
    const double total = ws_sum_floats(signals, count), sigma = total / fit->snr / sqrt(count);
    for (int s = 0; s < count; s++)
        if (sigma > 0 && signals[s] > CLEAR_PULSE_SIGMA * sigma &&
            signal_beyond_step(work, work->residuals + (size_t)s * work->nbin, fit->duty) >
                CLEAR_PULSE_SIGMA * sigma)
            return true;
    qsort(signals, count, sizeof *signals, largest_first);
    const double most = fmax(signals[few], signals[count / 2] + STEP_SIGMA * sigma);
    const double turned = fmin(fabs(fit->offsets.turns[WS_FREQ]) / (count * fit->duty), 1);
    double excess = 0, variance = 0;
    for (int s = 0; s < count; s++)
        excess += fmax(signals[s] - most, 0), variance += 2 * pow(fmin(signals[s], 0) / sigma, 2) / count;
    if (total > 0 && fit->snr > 0)
        fit->snr *= fmax(1 - excess / total, 0) / sqrt(1 + turned * fmax(variance - 1, 0));
    return true;
}

static size_t lay_out(workspace *work, void *base) {
    ws_arena memory = {base, 0};
    const size_t profile = work->nbin * sizeof(float), harmonics = work->nharm * sizeof(float);
    work->residuals = ws_arena_take(&memory, work->noise->sums.fold->nsubint * profile);
    work->row_weights = ws_arena_take(&memory, work->noise->sums.fold->nsubint * profile);
    work->sums = ws_arena_take(&memory, profile), work->weights = ws_arena_take(&memory, profile);
    work->off = ws_arena_take(&memory, profile), work->shape = ws_arena_take(&memory, profile);
    work->whitened = ws_arena_take(&memory, profile);
    work->gains = ws_arena_take(&memory, harmonics), work->share = ws_arena_take(&memory, harmonics);
    work->measured = ws_arena_take(&memory, harmonics), work->freedom = ws_arena_take(&memory, harmonics);
    work->power = ws_arena_take(&memory, ZONES * harmonics);
    return memory.used;
}

bool ws_fold_noise_measure(ws_fold_noise *noise, ws_fold_fit *fit) {
    const ws_fold *fold = noise->sums.fold;
    fit->snr = 0, fit->noise = fit->white = fit->jitter = 1;
    if (!(fold->weight > 0)) return true;
    workspace work = {.noise = noise, &noise->sums.transform, fold->nbin, noise->sums.nharm, ZONES};
    void *memory = calloc(lay_out(&work, NULL), 1);
    if (!memory) return false;
    lay_out(&work, memory);
    bool ok = make_residuals(&work, &fit->offsets);
    if (ok) measure_rows(&work, fit);
    const double still_snr = fit->snr;
    if (ok && noise->spectrum.knee && work.nrows >= FOLLOWED_ROWS) ok = follow_drift(&work, fit);
    if (ok && noise->spectrum.knee && fit->snr == still_snr) ok = discount_steps(&work, fit);
    free(memory);
    return ok;
}
