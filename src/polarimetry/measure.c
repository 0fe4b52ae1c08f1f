#include "polarimetry/measure.h"

#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/arena.h"
#include "core/physics.h"
#include "core/robust.h"
#include "polarimetry/faraday.h"

#define MOST_GROUPS 128
#define FALSE_ALARMS 1e-3
#define PART_COST 9 /* in chi squared: what a further position angle must gain */
#define OTHER_PULSE_SIGMA 4
#define LEAST_SNR 3
#define FURTHER 4 /* times the usual reach */
#define FURTHER_STEPS 8
#define ALIAS_SHARE 0.4 /* of I's S/N: an alias has less */
#define DEGREES (180 / M_PI)

enum { STOKES_I, STOKES_Q, STOKES_U, STOKES_V };

typedef struct {
    double level[4], variance[4]; /* off the pulse; the variance is that after the gain */
    double gain;                  /* gives Q and U unit noise; 0 if the channel is not used */
    double i, v;                  /* sums over the pulse */
    double model;                 /* of `i` */
    double kept;                  /* the share of L that survives rotation within the channel */
} channel;

/* The pulse's columns make up to MOST_GROUPS groups, and runs of those make the parts. */
typedef struct {
    const ws_stokes_pulse *pulse;
    channel *channels;
    bool *is_off;   /* [column] */
    float *series;  /* [column] */
    double redness; /* the variance of a sum of columns, over that if they were independent */
    int non, noff, nlive, ngroups;
    double sizes[MOST_GROUPS], variances[MOST_GROUPS], baselines[MOST_GROUPS];
    int ends[MOST_GROUPS]; /* of each part, in groups */
    double complex *groups, *parts;
    double *lambda2_m2, *weights, *sums;
    ws_faraday data;
} polarimeter;

static const float *row_of(const ws_stokes_pulse *pulse, int product, int c) {
    return pulse->values + ((size_t)product * pulse->nchan + c) * pulse->ncolumns;
}

/* In units of the noise, and 0 if absent. */
static double value(const polarimeter *self, int product, int c, int column) {
    const channel *at = self->channels + c;
    const double x = (row_of(self->pulse, product, c)[column] - at->level[product]) * at->gain;
    return isfinite(x) ? x : 0;
}

/* ---- Noise ---- */

static void measure_channel(polarimeter *self, int c) {
    const ws_stokes_pulse *pulse = self->pulse;
    channel *at = self->channels + c;
    *at = (channel){.kept = 1};
    if (!(pulse->freqs_mhz[c] > 0 && pulse->freqs_mhz[c] >= pulse->freq_lo_mhz &&
          pulse->freqs_mhz[c] <= pulse->freq_hi_mhz))
        return;
    for (int p = 0; p < 4; p++) {
        const float *row = row_of(pulse, p, c);
        double sum = 0, squares = 0, count = 0, on = 0;
        for (int t = 0; t < pulse->ncolumns; t++) {
            if (!ws_finite(row[t])) continue;
            on += pulse->roles[t] == WS_ON_PULSE;
            if (self->is_off[t]) sum += row[t], squares += (double)row[t] * row[t], count++;
        }
        if (2 * on <= self->non || count < 3 || 4 * count < self->noff) return;
        at->level[p] = sum / count, at->variance[p] = fmax(squares - sum * sum / count, 0) / (count - 1);
    }
    const double variance = (at->variance[STOKES_Q] + at->variance[STOKES_U]) / 2;
    if (!(variance > 1e-12 * at->variance[STOKES_I] && variance > 0)) return;
    at->gain = 1 / sqrt(variance);
    for (int p = 0; p < 4; p++)
        at->variance[p] /= variance;
}

static void measure_channels(polarimeter *self) {
    self->noff = self->nlive = 0;
    for (int t = 0; t < self->pulse->ncolumns; t++)
        self->noff += self->is_off[t];
    for (int c = 0; c < self->pulse->nchan; c++) {
        measure_channel(self, c);
        self->nlive += self->channels[c].gain > 0;
    }
}

/* Other bursts, and a bright one's wings, are no part of the baseline. */
static void measure_noise(polarimeter *self) {
    const ws_stokes_pulse *pulse = self->pulse;
    const int ncolumns = pulse->ncolumns;
    for (int t = 0; t < ncolumns; t++) {
        self->non += pulse->roles[t] == WS_ON_PULSE;
        self->is_off[t] = pulse->roles[t] == WS_OFF_PULSE;
        self->series[t] = self->is_off[t] ? 0 : NAN;
    }
    measure_channels(self);
    for (int c = 0; c < pulse->nchan; c++)
        for (int t = 0; t < ncolumns; t++)
            self->series[t] += (float)value(self, STOKES_I, c, t);
    const ws_robust usual = ws_robust_moments(self->series, ncolumns);
    bool changed = false;
    for (int t = 0; usual.count >= 32 && t < ncolumns; t++) {
        if (!(self->series[t] > usual.mean + OTHER_PULSE_SIGMA * usual.sigma)) continue;
        for (int near = WS_MAX(t - 2, 0); near <= WS_MIN(t + 2, ncolumns - 1); near++)
            self->is_off[near] = false;
        changed = true;
    }
    if (changed) measure_channels(self);
}

/* A fold's bins share samples if they are finer than those. */
static double measure_redness(const polarimeter *self) {
    const int length = WS_MIN(self->non, 8);
    double squares = 0, count = 0;
    for (int t = 0, run = 0; t < self->pulse->ncolumns; t++) {
        run = self->is_off[t] ? run + 1 : 0;
        for (int c = 0; run && run % length == 0 && c < self->pulse->nchan; c++)
            for (int p = STOKES_Q; self->channels[c].gain && p <= STOKES_U; p++) {
                double sum = 0;
                for (int i = 0; i < length; i++)
                    sum += value(self, p, c, t - i);
                squares += sum * sum, count++;
            }
    }
    const double ratio = squares / count / length / (1 - (double)length / self->noff);
    return self->noff > 2 * length && ratio > 1 + 3 * sqrt(2 / count) ? ratio : 1;
}

/* Of a sum of that many columns, with the error of their baseline. */
static double variance_of(const polarimeter *self, double columns) {
    return self->redness * columns * (1 + columns / self->noff);
}

/* ---- Sums over the pulse ---- */

static void sum_pulse(polarimeter *self) {
    const ws_stokes_pulse *pulse = self->pulse;
    for (int64_t t = 0, done = 0; t < pulse->ncolumns; t++) {
        if (pulse->roles[t] != WS_ON_PULSE) continue;
        const size_t group = done++ * self->ngroups / self->non;
        self->sizes[group]++;
        for (int c = 0; c < pulse->nchan; c++) {
            self->channels[c].i += value(self, STOKES_I, c, (int)t);
            self->channels[c].v += value(self, STOKES_V, c, (int)t);
            self->groups[group * pulse->nchan + c] +=
                value(self, STOKES_Q, c, (int)t) + I * value(self, STOKES_U, c, (int)t);
        }
    }
}

/* Sets each channel's model to the mean of its neighbours within `reach`, and returns the sum of squared
 * errors. */
static double predict_spectrum(polarimeter *self, int reach) {
    const int nchan = self->pulse->nchan;
    const double *sums = self->sums, *counts = sums + nchan + 1;
    double squares = 0;
    for (int c = 0; c < nchan; c++) {
        channel *at = self->channels + c;
        const int first = WS_MAX(c - reach, 0), end = WS_MIN(c + reach + 1, nchan);
        const double others = counts[end] - counts[first] - 1;
        at->model = at->gain && others > 0 ? fmax((sums[end] - sums[first] - at->i) / others, 0) : 0;
        squares += pow(at->i - at->model, 2);
    }
    return squares;
}

/* The spectrum weights the channels. Leaving each out of its own weight keeps the sums unbiased, and shows
 * how much smoothing suits the S/N and the scintles. */
static void model_spectrum(polarimeter *self) {
    const int nchan = self->pulse->nchan;
    double *sums = self->sums, *counts = sums + nchan + 1;
    for (int c = 0; c < nchan; c++)
        sums[c + 1] = sums[c] + self->channels[c].i, counts[c + 1] = counts[c] + (self->channels[c].gain > 0);
    int best = nchan;
    double least = predict_spectrum(self, best);
    for (int reach = nchan / 2; reach >= 1; reach /= 2) {
        const double squares = predict_spectrum(self, reach);
        if (squares < least) least = squares, best = reach;
    }
    predict_spectrum(self, best);
    for (int c = 0; c < nchan; c++) {
        channel *at = self->channels + c;
        if (self->nlive == 1) at->model = at->gain > 0;
        self->weights[c] = at->model;
        self->lambda2_m2[c] = at->gain ? ws_lambda2_m2(self->pulse->freqs_mhz[c]) : 0;
    }
}

/* The span of a channel in wavelength squared. */
static double span_m2(const polarimeter *self, int c) {
    return 2 * self->lambda2_m2[c] * self->pulse->chan_width_mhz / self->pulse->freqs_mhz[c];
}

static void allow_for_channels(polarimeter *self, double rm) {
    for (int c = 0; c < self->pulse->nchan; c++) {
        channel *at = self->channels + c;
        const double half_turn = at->gain ? (rm + self->pulse->removed_rm) * span_m2(self, c) : 0;
        at->kept = half_turn ? sin(half_turn) / half_turn : 1;
        self->weights[c] = at->model * at->kept;
    }
}

/* ---- Parts ---- */

static void sum_parts(polarimeter *self, int nparts) {
    const size_t nchan = self->pulse->nchan;
    memset(self->parts, 0, nparts * nchan * sizeof *self->parts);
    for (int part = 0, group = 0; part < nparts; part++) {
        double size = 0;
        for (; group < self->ends[part]; size += self->sizes[group++])
            for (size_t c = 0; c < nchan; c++)
                self->parts[part * nchan + c] += self->groups[group * nchan + c];
        self->variances[part] = variance_of(self, size);
        self->baselines[part] = size * sqrt(self->redness / self->noff);
    }
    self->data = (ws_faraday){(int)nchan,  nparts,          self->lambda2_m2, self->weights,
                              self->parts, self->variances, self->baselines};
}

static void split_evenly(polarimeter *self, int nparts) {
    for (int part = 0; part < nparts; part++)
        self->ends[part] = (part + 1) * self->ngroups / nparts;
    sum_parts(self, nparts);
}

static double weight_squares(const polarimeter *self) {
    double squares = 0;
    for (int c = 0; c < self->pulse->nchan; c++)
        squares += pow(self->weights[c], 2);
    return squares;
}

/* Chi squared of one position angle for groups [first, end), each with any amplitude that is not negative. */
static double bend(const polarimeter *self, const double complex *sums, int first, int end) {
    double complex all = 0;
    for (int g = first; g < end; g++)
        all += sums[g];
    const double complex back = cexp(-I * carg(all));
    double squares = 0;
    for (int g = first; g < end; g++)
        squares += (pow(cimag(sums[g] * back), 2) + pow(fmin(creal(sums[g] * back), 0), 2)) / self->sizes[g];
    return squares;
}

/* Summing across a swing or a jump of the angle loses L, and summing L from faint parts is biased. So the
 * pulse is cut only where the angle is seen to change, at the best places that dynamic programming finds. */
static void split_by_angle(polarimeter *self, double rm, double misfit) {
    double complex sums[MOST_GROUPS];
    double costs[MOST_GROUPS + 1] = {0};
    int starts[MOST_GROUPS + 1] = {0}, counts[MOST_GROUPS + 1] = {0};
    ws_faraday groups = self->data;
    groups.qu = self->groups;
    const double sigma = misfit * sqrt(self->redness * weight_squares(self));
    for (int end = 1; end <= self->ngroups; end++) {
        sums[end - 1] = ws_faraday_sum(&groups, end - 1, rm) / sigma;
        costs[end] = INFINITY;
        for (int first = 0; first < end; first++) {
            const double cost = costs[first] + PART_COST + bend(self, sums, first, end);
            if (cost < costs[end]) costs[end] = cost, starts[end] = first;
        }
        counts[end] = counts[starts[end]] + 1;
    }
    for (int end = self->ngroups; end > 0; end = starts[end])
        self->ends[counts[end] - 1] = end;
    sum_parts(self, counts[self->ngroups]);
}

/* ---- The RM ---- */

/* As far as the highest channel that holds the pulse tells RMs apart. */
static double usual_reach(const polarimeter *self) {
    double most = 0, least_m2 = INFINITY;
    for (int c = 0; c < self->pulse->nchan; c++)
        most = fmax(most, self->weights[c]);
    for (int c = 0; c < self->pulse->nchan; c++)
        if (self->weights[c] > most / 4) least_m2 = fmin(least_m2, span_m2(self, c));
    return fmin(M_PI / 2 / least_m2, 5e4 * ws_faraday_width(&self->data));
}

/* A swing of the angle can cancel the whole pulse's L, so ever more parts are tried until one way shows it.
 * `reach` is 0 for an RM that is known. */
static bool detect(polarimeter *self, double reach, double *rm, bool *seen, ws_error *err) {
    double least = INFINITY;
    int best = 1;
    for (int wanted = 1; wanted <= 64 && wanted < 2 * self->ngroups && least > 4 * log(FALSE_ALARMS);
         wanted *= 4) {
        split_evenly(self, WS_MIN(wanted, self->ngroups));
        double tried = *rm;
        if (reach && !ws_faraday_search(&self->data, reach, &tried, err)) return false;
        if (reach) tried = ws_faraday_refine(&self->data, tried).rm;
        const double power =
            ws_faraday_power(&self->data, tried) / pow(ws_faraday_misfit(&self->data, tried), 2);
        const double chance = ws_faraday_log_chance(&self->data, power, reach) + (wanted > 1 ? log(10) : 0);
        if (chance < least) least = chance, best = self->data.nparts, *rm = tried;
    }
    *seen = least < log(FALSE_ALARMS);
    split_evenly(self, *seen ? best : 1);
    return true;
}

/* A pulse whose RM is out of reach shows no L within it, or only that of an alias. Channels keep some L at
 * four times the reach, in a pattern that tells the true RM from those. */
static bool look_further(polarimeter *self, double reach, double snr, double *rm, bool *seen, ws_error *err) {
    allow_for_channels(self, *rm);
    const double first = ws_faraday_power(&self->data, *rm);
    if (*seen && ws_faraday_misfit(&self->data, *rm) == 1 && sqrt(first) > ALIAS_SHARE * snr) return true;
    double most = 0, best = 0;
    for (int step = 0; step < FURTHER_STEPS; step++) {
        const double far = reach * pow(FURTHER, (step + 1.0) / FURTHER_STEPS);
        double tried = 0;
        allow_for_channels(self, far / pow(FURTHER, 0.5 / FURTHER_STEPS) - self->pulse->removed_rm);
        if (!ws_faraday_search(&self->data, far, &tried, err)) return false;
        allow_for_channels(self, tried);
        tried = ws_faraday_refine(&self->data, tried).rm;
        const double power = ws_faraday_power(&self->data, tried);
        if (power > most) most = power, best = tried;
    }
    allow_for_channels(self, best);
    const double widened = pow(ws_faraday_misfit(&self->data, best), 2);
    if (*seen ? most > first + 9 * widened
              : ws_faraday_log_chance(&self->data, most / widened, FURTHER * reach) < log(FALSE_ALARMS / 10))
        *rm = best, *seen = true;
    allow_for_channels(self, *seen ? *rm : -self->pulse->removed_rm);
    return true;
}

/* ---- Results ---- */

/* Everett & Weisberg (2001, ApJ 553, 341), with `freedom` angles fitted. */
static double debiased(double length, double sigma, double freedom) {
    return length > 1.57 * sigma ? sqrt(length * length - freedom * sigma * sigma) : 0;
}

typedef struct {
    double sum, sigma;
} total;

/* Over the pulse and the band. For comparing with L, channels count by what they keep of it. */
static total total_of(const polarimeter *self, int product, bool like_linear) {
    double sum = 0, variance = 0;
    for (const channel *at = self->channels; at < self->channels + self->pulse->nchan; at++) {
        const double weight = at->model * (like_linear ? at->kept * at->kept : 1);
        sum += weight * (product == STOKES_V ? at->v : at->i),
            variance += weight * weight * at->variance[product];
    }
    return (total){sum, sqrt(variance * variance_of(self, self->non))};
}

static double ratio_error(total part, total whole) {
    return hypot(part.sigma, part.sum / whole.sum * whole.sigma) / whole.sum;
}

static void report_linear(const polarimeter *self, ws_faraday_fit fit, bool seen, ws_polarised *found) {
    const ws_faraday *data = &self->data;
    const double misfit = found->polarisation_misfit, squares = weight_squares(self);
    const total whole = total_of(self, STOKES_I, true);
    total linear = {0, sqrt(squares * variance_of(self, self->non))};
    double complex vector = 0;
    for (int part = 0; part < data->nparts; part++) {
        const double complex sum = ws_faraday_sum(data, part, fit.rm);
        const double freedom = 1 + (fit.error > 0 ? 1.0 / data->nparts : 0);
        linear.sum += debiased(cabs(sum), misfit * sqrt(squares * data->variances[part]), freedom);
        vector += sum;
    }
    found->polarised_snr = sqrt(ws_faraday_power(data, fit.rm)) / misfit;
    found->linear_fraction = seen ? linear.sum / whole.sum : 0;
    found->linear_fraction_error = misfit * ratio_error(linear, whole);
    if (!seen) {
        found->linear_fraction_limit = fmin(cabs(vector) / whole.sum + 2 * found->linear_fraction_error, 1);
        return;
    }
    found->rm_rad_m2 = self->nlive >= 3 ? fit.rm : self->pulse->rm;
    found->rm_error_rad_m2 = fit.error > 0 ? misfit * fit.error : NAN;
    found->pa_deg = DEGREES * carg(vector) / 2;
    found->pa_error_deg = DEGREES * misfit * hypot(linear.sigma / cabs(vector) / 2, fit.pivot_m2 * fit.error);
}

/* Of I, without the interference that a stream in Jy still holds. */
static double quiet_sigma(const polarimeter *self, int c) {
    const float *row = row_of(self->pulse, STOKES_I, c);
    for (int t = 0; t < self->pulse->ncolumns; t++)
        self->series[t] = self->is_off[t] ? row[t] : NAN;
    const double sigma = ws_robust_moments(self->series, self->pulse->ncolumns).sigma;
    return sigma > 0 ? sigma : sqrt(self->channels[c].variance[STOKES_I]) / self->channels[c].gain;
}

static void report_others(const polarimeter *self, ws_polarised *found) {
    const total whole = total_of(self, STOKES_I, false), circular = total_of(self, STOKES_V, false);
    found->circular_fraction = circular.sum / whole.sum;
    found->circular_fraction_error = found->polarisation_misfit * ratio_error(circular, whole);
    double sum = 0, weight = 0;
    for (int c = 0; c < self->pulse->nchan; c++) {
        const channel *at = self->channels + c;
        if (at->gain) sum += at->model / at->gain, weight += at->model / at->gain / quiet_sigma(self, c);
    }
    found->noise = sum / weight;
}

static void view_profile(const polarimeter *self, double rm, float *profile) {
    const ws_stokes_pulse *pulse = self->pulse;
    const size_t n = pulse->ncolumns;
    double plain = 0, kept = 0;
    for (const channel *at = self->channels; at < self->channels + pulse->nchan; at++)
        plain += pow(at->model, 2), kept += pow(at->model * at->kept, 2);
    memset(profile, 0, 5 * n * sizeof *profile);
    for (int c = 0; c < pulse->nchan; c++) {
        const double weight = self->channels[c].model / sqrt(plain);
        const double complex turn = self->weights[c] / sqrt(kept) * cexp(-2 * I * rm * self->lambda2_m2[c]);
        for (int t = 0; t < pulse->ncolumns; t++) {
            const double complex qu = turn * (value(self, STOKES_Q, c, t) + I * value(self, STOKES_U, c, t));
            profile[t] += (float)(weight * value(self, STOKES_I, c, t));
            profile[2 * n + t] += (float)(weight * value(self, STOKES_V, c, t));
            profile[3 * n + t] += (float)creal(qu), profile[4 * n + t] += (float)cimag(qu);
        }
    }
    for (size_t t = 0; t < n; t++) {
        const double complex qu = profile[3 * n + t] + I * profile[4 * n + t];
        const double linear = debiased(cabs(qu), 1, 1);
        profile[n + t] = (float)(linear * sqrt(plain / kept));
        profile[3 * n + t] = (float)(DEGREES * carg(qu) / 2),
                        profile[4 * n + t] = (float)(DEGREES / 2 / linear);
    }
}

/* The parts are turned to their mean angle before they are added. */
static void view_spectra(const polarimeter *self, double rm, const ws_polarised_views *views) {
    const ws_faraday *data = &self->data;
    const size_t nchan = data->nchan;
    double complex turns[MOST_GROUPS], vector = 0;
    double length = 0;
    for (int part = 0; part < data->nparts; part++) {
        const double complex sum = ws_faraday_sum(data, part, rm);
        turns[part] = cexp(-I * carg(sum)), vector += sum, length += cabs(sum);
    }
    const double complex mean = cexp(I * carg(vector)) / sqrt(variance_of(self, self->non));
    const double amplitude = length / weight_squares(self), width = ws_faraday_width(data);
    for (size_t c = 0; c < nchan; c++) {
        double complex seen = 0,
                       fitted = mean * amplitude * self->weights[c] * cexp(2 * I * rm * self->lambda2_m2[c]);
        for (int part = 0; part < data->nparts; part++)
            seen += mean * turns[part] * data->qu[part * nchan + c];
        const double all[] = {creal(seen), cimag(seen), creal(fitted), cimag(fitted)};
        for (size_t i = 0; i < 4; i++)
            views->spectrum[i * nchan + c] = self->channels[c].gain ? (float)all[i] : NAN;
    }
    for (int i = 0; i < WS_FARADAY_POINTS; i++) {
        const double tried = rm + width * (i - (WS_FARADAY_POINTS - 1) / 2.0) / 20;
        views->faraday[i] = (float)tried;
        views->faraday[WS_FARADAY_POINTS + i] = (float)sqrt(ws_faraday_power(data, tried));
    }
}

static bool measure(polarimeter *self, ws_polarised *found, const ws_polarised_views *views, ws_error *err) {
    const ws_stokes_pulse *pulse = self->pulse;
    self->redness = measure_redness(self);
    sum_pulse(self);
    model_spectrum(self);
    split_evenly(self, 1);
    const total whole = total_of(self, STOKES_I, false);
    if (!(whole.sum > LEAST_SNR * whole.sigma)) return true;
    const bool searched = isnan(pulse->rm) && self->nlive >= 3 && isfinite(ws_faraday_width(&self->data));
    const double reach = !searched ? 0 : isnan(pulse->max_rm) ? usual_reach(self) : pulse->max_rm;
    ws_faraday_fit fit = {.rm = isnan(pulse->rm) ? 0 : pulse->rm};
    bool seen;
    if (!searched) allow_for_channels(self, fit.rm);
    if (!detect(self, reach, &fit.rm, &seen, err)) return false;
    const double snr = whole.sum / whole.sigma;
    if (searched && isnan(pulse->max_rm) && !look_further(self, reach, snr, &fit.rm, &seen, err))
        return false;
    if (seen) {
        allow_for_channels(self, fit.rm);
        split_by_angle(self, fit.rm, ws_faraday_misfit(&self->data, fit.rm));
        if (searched) fit = ws_faraday_refine(&self->data, fit.rm);
    }
    found->polarisation_misfit = ws_faraday_misfit(&self->data, fit.rm);
    report_linear(self, fit, seen, found);
    report_others(self, found);
    if (views) view_profile(self, fit.rm, views->profile), view_spectra(self, fit.rm, views);
    return true;
}

static size_t lay_out(polarimeter *self, void *base) {
    const size_t nchan = self->pulse->nchan, ncolumns = self->pulse->ncolumns;
    ws_arena memory = {base, 0};
    self->channels = ws_arena_take(&memory, nchan * sizeof *self->channels);
    self->is_off = ws_arena_take(&memory, ncolumns * sizeof *self->is_off);
    self->series = ws_arena_take(&memory, ncolumns * sizeof *self->series);
    self->groups = ws_arena_take(&memory, self->ngroups * nchan * sizeof *self->groups);
    self->parts = ws_arena_take(&memory, self->ngroups * nchan * sizeof *self->parts);
    self->lambda2_m2 = ws_arena_take(&memory, nchan * sizeof(double));
    self->weights = ws_arena_take(&memory, nchan * sizeof(double));
    self->sums = ws_arena_take(&memory, 2 * (nchan + 1) * sizeof(double));
    return memory.used;
}

bool ws_measure_polarisation(ws_polarised *found, const ws_stokes_pulse *pulse,
                             const ws_polarised_views *views, ws_error *err) {
    memset(found, 0xff, sizeof *found); /* NANs */
    polarimeter self = {.pulse = pulse};
    for (int t = 0; t < pulse->ncolumns && self.ngroups < MOST_GROUPS; t++)
        self.ngroups += pulse->roles[t] == WS_ON_PULSE;
    void *memory = calloc(1, lay_out(&self, NULL));
    if (!memory) return ws_fail_memory(err);
    lay_out(&self, memory);
    measure_noise(&self);
    const bool ok = !self.nlive || measure(&self, found, views, err);
    free(memory);
    return ok;
}
