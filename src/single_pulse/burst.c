/* Locate the burst, find its band, fit it with and without scattering, and put the result in seconds. */
#include "single_pulse/burst.h"

#include <math.h>
#include <stdlib.h>

#include "core/physics.h"
#include "core/robust.h"
#include "single_pulse/burst_model.h"

#define FIT_SUBBANDS 32
#define POWER_A_GROUP 100   /* S/N squared that each free amplitude must have behind it */
#define SCATTERING_POWER 12 /* chi squared by which scattering must beat a plain Gaussian */
#define LEAST_SNR 5
#define LEAST_BLIND_SNR 6 /* without a width, the search is wider and so are noise's chances */
#define MAX_READS 4
#define MAX_ROUNDS 4

typedef struct {
    ws_stream *stream;
    const ws_burst_guess *guess;
    ws_dynspec cut;
    ws_burst_bands bands;
    ws_indices rows;
    ws_burst_place place; /* of the observed peak */
    ws_burst_data data;
    ws_burst_model model, other; /* the better of the plain and the scattered fit, and the worse */
    bool scattered;
    double redness, misfit; /* factors on the errors */
    double curve[WS_BURST_CURVE_POINTS], curve_step;
} analysis;

static bool sum_subbands(analysis *a, ws_indices rows, int count, ws_error *err) {
    double tail = 5 * a->model.value[WS_SCATTERING] / a->place.width;
    return ws_subbands_sum(&a->bands, &a->cut, rows, count, a->place.dm,
                           ws_burst_columns(&a->cut, &a->place, 3, 3 + fmin(tail, 20)), err);
}

static double edge_mhz(const analysis *a, int side) {
    double first = a->cut.row[a->rows.first].freq_mhz, last = a->cut.row[a->rows.end - 1].freq_mhz;
    return (first + last + side * (fabs(last - first) + a->cut.row_width_mhz)) / 2;
}

static bool prepare_fit(analysis *a, ws_error *err) {
    if (!sum_subbands(a, (ws_indices){0, a->cut.rows}, FIT_SUBBANDS, err)) return false;
    a->rows = ws_subbands_find_band(&a->bands, ws_burst_columns(&a->cut, &a->place, 0.6, 0.6));
    if (!sum_subbands(a, a->rows, FIT_SUBBANDS, err)) return false;

    const ws_header *header = &a->stream->header;
    double centre = (edge_mhz(a, -1) + edge_mhz(a, 1)) / 2, widths = 3 + 2 / a->place.width;
    double tail = 6 * a->model.value[WS_SCATTERING] / a->place.width;
    double left_dm = isnan(header->dm) ? fabs(a->place.dm - header->coherent_dm) : 0;
    a->data =
        (ws_burst_data){&a->bands,
                        ws_burst_columns(&a->cut, &a->place, widths, widths + fmin(tail, 20)),
                        (int)fmin(1 + a->model.power / POWER_A_GROUP, FIT_SUBBANDS),
                        centre,
                        2 * a->guess->dispersion_constant * left_dm * a->cut.row_width_mhz / a->cut.step_s,
                        a->place.width};
    return true;
}

static double profile(const analysis *a, double time) {
    return ws_burst_profile(&a->data, &a->model, time, (int)fmin(fmax(a->place.time, 0), a->cut.columns - 1));
}

/* Where the curve last lies above `level`, going from `peak` in `direction`. */
static double crossing(const double *curve, int peak, int direction, double level) {
    int at = peak;
    for (; at + direction >= 0 && at + direction < WS_BURST_CURVE_POINTS; at += direction)
        if (curve[at + direction] < level)
            return at + direction * (curve[at] - level) / (curve[at] - curve[at + direction]);
    return at;
}

/* Draws the fitted profile, and moves `place` to its half-maximum points. */
static void trace_curve(analysis *a) {
    ws_indices window = a->data.window;
    a->curve_step = (double)(window.end - window.first) / (WS_BURST_CURVE_POINTS - 1);
    int peak = 0;
    for (int i = 0; i < WS_BURST_CURVE_POINTS; i++) {
        a->curve[i] = profile(a, window.first + i * a->curve_step);
        if (a->curve[i] > a->curve[peak]) peak = i;
    }
    if (a->curve[peak] <= 0) return;
    double rise = crossing(a->curve, peak, -1, a->curve[peak] / 2);
    double fall = crossing(a->curve, peak, 1, a->curve[peak] / 2);
    double drift = (a->model.value[WS_DM] - a->bands.dm) * a->bands.band[a->bands.count / 2].sweep;
    a->place = (ws_burst_place){window.first + (rise + fall) / 2 * a->curve_step - drift,
                                fmax((fall - rise) * a->curve_step, 1), a->model.value[WS_DM]};
}

/* A scatter measured from `count` values, if it is clearly above 1. */
static double excess(double sigma, double count) {
    return count >= 8 && sigma > 1 + 3 / sqrt(2 * count) ? sigma : 1;
}

/* How much noisier than white noise the profile is over a burst's width. */
static bool measure_redness(analysis *a, ws_error *err) {
    int width = (int)round(a->place.width), blocks = a->cut.columns / width;
    float *sums = calloc((size_t)blocks + 1, sizeof(float));
    if (!sums) return ws_fail_memory(err);
    for (int i = 0; i < blocks * width; i++) {
        double weight, mean = ws_subbands_mean(&a->bands, i, &weight);
        bool on_burst = i >= a->data.window.first && i < a->data.window.end;
        sums[i / width] += on_burst ? NAN : (float)(mean * sqrt(weight / width));
    }
    ws_robust noise = ws_robust_moments(sums, blocks);
    a->redness = excess(noise.sigma, (double)noise.count);
    free(sums);
    return true;
}

/* How much more the profile strays from a model than noise would make it. */
static double profile_misfit(const analysis *a, const ws_burst_model *model) {
    double squares = 0, count = 0;
    for (int i = a->data.window.first; i < a->data.window.end; i++) {
        double weight, mean = ws_subbands_mean(&a->bands, i, &weight);
        if (weight == 0) continue;
        squares += weight * pow(mean - ws_burst_profile(&a->data, model, i + 0.5, i), 2);
        count++;
    }
    return excess(sqrt(squares / count), count);
}

/* The same of the sub-bands, whose differences may cancel in the profile. */
static double subband_misfit(const analysis *a, const ws_burst_model *model) {
    double squares = 0, count = 0;
    for (const ws_subband *band = a->bands.band; band < a->bands.band + a->bands.count; band++)
        for (int i = a->data.window.first; i < a->data.window.end; i++) {
            squares += band->values[i] * band->values[i];
            count += band->gain[i] > 0;
        }
    return excess(sqrt((squares - model->power) / count), count);
}

static double misfit_of(const analysis *a, const ws_burst_model *model) {
    return fmax(a->redness, fmax(profile_misfit(a, model), subband_misfit(a, model)));
}

static bool fit_both(analysis *a, ws_error *err) {
    double sigma = a->place.width / WS_FWHM_PER_SIGMA;
    ws_burst_model plain = {.value = {a->place.time, a->place.dm, 0.7 * sigma * sigma, 0}};
    if (!ws_burst_fit(&a->data, false, &plain, err)) return false;
    ws_burst_model tailed = a->scattered ? a->model : ws_burst_with_tail(plain, sigma);
    if (!ws_burst_fit(&a->data, true, &tailed, err) || !measure_redness(a, err)) return false;
    a->scattered = tailed.power - plain.power > SCATTERING_POWER * pow(misfit_of(a, &tailed), 2);
    a->model = a->scattered ? tailed : plain;
    a->other = a->scattered ? plain : tailed;
    a->misfit = misfit_of(a, &a->model);
    trace_curve(a);
    return true;
}

/* Turns `step` into the change of a parameter that two standard deviations allow. */
static bool reach(const analysis *a, const ws_burst_model *model, ws_parameter parameter, double *step,
                  ws_error *err) {
    return ws_burst_reach(&a->data, a->scattered, model, parameter, pow(2 * a->misfit, 2), step, err);
}

static bool limit_scattering(const analysis *a, ws_burst *burst, ws_error *err) {
    const ws_burst_model *best = a->other.power > a->model.power ? &a->other : &a->model;
    double step = 0.15 * a->place.width;
    if (!reach(a, best, WS_SCATTERING, &step, err)) return false;
    burst->scattering_limit_s = (best->value[WS_SCATTERING] + step) * a->cut.step_s;
    return true;
}

/* Chi squared is no parabola for a faint or sharp-edged pulse, and its curvature then promises too much. */
static bool widen_dm_error(const analysis *a, ws_burst *burst, ws_error *err) {
    double up = 2 * burst->dm.error, down = -up;
    if (!reach(a, &a->model, WS_DM, &up, err) || !reach(a, &a->model, WS_DM, &down, err)) return false;
    double factor = fmax((up - down) / 4 / burst->dm.error, 1);
    burst->dm.error *= factor;
    burst->time_s.error *= factor;
    return true;
}

/* Adds up the data, not the model, over the columns where the model is above 1% of its peak. */
static ws_measure area_of(const analysis *a) {
    double area = 0, variance = 0, level = 0.01 * profile(a, a->place.time);
    for (int i = a->data.window.first; i < a->data.window.end; i++) {
        double weight, mean = ws_subbands_mean(&a->bands, i, &weight);
        if (weight == 0 || profile(a, i + 0.5) < level) continue;
        area += mean;
        variance += 1 / weight;
    }
    return (ws_measure){area, sqrt(variance) * a->redness};
}

static ws_measure scaled(ws_measure measure, double unit) {
    return (ws_measure){measure.value * unit, measure.error * unit};
}

static ws_measure fitted(const analysis *a, ws_parameter parameter, double unit) {
    return scaled((ws_measure){a->model.value[parameter], a->model.error[parameter] * a->misfit}, unit);
}

/* The error is the upward one, which is the larger, because noise that sharpens a pulse also hides its wings.
 */
static bool report_width(const analysis *a, ws_burst *burst, ws_error *err) {
    double unit = WS_FWHM_PER_SIGMA * a->cut.step_s;
    ws_measure variance = fitted(a, WS_VARIANCE, 1);
    double step = 2 * variance.error;
    bool resolved = variance.value > step;
    if (!reach(a, &a->model, WS_VARIANCE, &step, err)) return false;
    double sigma = sqrt(variance.value), limit = sqrt(variance.value + step);
    double error = resolved ? (limit - sigma) / 2 : fmax(sqrt(variance.value + step / 2) - sigma, sigma);
    burst->fwhm_s = scaled((ws_measure){sigma, error}, unit);
    burst->fwhm_limit_s = resolved ? NAN : limit * unit;
    return true;
}

static bool report_structure(analysis *a, ws_burst *burst, ws_error *err) {
    if (!sum_subbands(a, a->rows, WS_MAX_BURST_SUBBANDS, err) ||
        !ws_structure_dm(&a->bands, ws_burst_columns(&a->cut, &a->place, 6, 6), 6 * a->place.width,
                         &burst->structure_dm, err))
        return false;
    burst->structure_dm.error *= a->redness;
    return true;
}

static double snr_of(const analysis *a) {
    return sqrt(fmax(a->model.power - (a->data.groups - 1), 0)) / a->redness;
}

static bool report(analysis *a, ws_burst *burst, ws_error *err) {
    double step_s = a->cut.step_s;
    *burst = (ws_burst){.time_s = fitted(a, WS_TIME, step_s),
                        .dm = fitted(a, WS_DM, 1),
                        .scattering_s = fitted(a, WS_SCATTERING, a->scattered ? step_s : NAN),
                        .scattering_limit_s = NAN,
                        .width_s = a->place.width * step_s,
                        .snr = snr_of(a),
                        .freq_lo_mhz = edge_mhz(a, -1),
                        .freq_hi_mhz = edge_mhz(a, 1),
                        .centre_mhz = a->data.centre_mhz,
                        /* The radiometer equation: a cell's sigma is the SEFD over sqrt(bandwidth * time). */
                        .fluence = scaled(area_of(a), sqrt(step_s / (a->cut.row_width_mhz * 1e6))),
                        .misfit = a->misfit,
                        .curve_first_s = a->cut.first_s + a->data.window.first * step_s,
                        .curve_step_s = a->curve_step * step_s};
    burst->time_s.value += a->cut.first_s;
    int rows = 0;
    for (int b = 0; b < a->bands.count; b++)
        rows += a->bands.band[b].live_rows;
    for (int i = 0; i < WS_BURST_CURVE_POINTS; i++)
        burst->curve[i] = a->curve[i] * sqrt(rows / step_s);
    return (a->scattered || limit_scattering(a, burst, err)) && widen_dm_error(a, burst, err) &&
           report_width(a, burst, err) && report_structure(a, burst, err);
}

static bool fit(analysis *a, const ws_run *run, ws_error *err) {
    a->model = (ws_burst_model){0};
    a->scattered = false;
    /* Each round has a better DM, band and window than the last. */
    for (int round = 0; round < MAX_ROUNDS; round++) {
        ws_burst_place before = a->place;
        if (!ws_run_step(run, "fitting", 1, 1, err) || !prepare_fit(a, err) || !fit_both(a, err))
            return false;
        bool moved = fabs(a->place.dm - before.dm) > a->model.error[WS_DM] ||
                     fabs(a->place.width - before.width) > 0.1 * before.width;
        if (round > 0 && !moved) break;
    }
    return true;
}

/* Reads again for as long as the burst turns out to be much wider or narrower than the cut-out suits. */
static bool settle(analysis *a, const ws_run *run, ws_error *err) {
    ws_burst_guess guess = *a->guess;
    for (int reads = 1;; reads++) {
        ws_dynspec_free(&a->cut);
        if (!ws_burst_locate(&a->cut, &a->place, a->stream, &guess, run, err)) return false;
        if (guess.width_s > 0 && !fit(a, run, err)) return false;
        double width_s = a->place.width * a->cut.step_s;
        bool coarse = width_s < guess.width_s / 2 && a->cut.step_s > a->stream->header.tsamp_s;
        if (guess.width_s > 0 &&
            (reads == MAX_READS || snr_of(a) < LEAST_SNR || !(coarse || width_s > 2 * guess.width_s)))
            return true;
        guess.time_s = a->cut.first_s + a->place.time * a->cut.step_s;
        guess.dm = a->place.dm;
        guess.width_s = width_s;
    }
}

static bool is_a_burst(const analysis *a, ws_error *err) {
    const ws_burst_guess *guess = a->guess;
    bool positive = profile(a, a->place.time) > 0;
    return (positive && snr_of(a) >= (guess->width_s > 0 ? LEAST_SNR : LEAST_BLIND_SNR)) ||
           ws_fail(err,
                   "there is no burst near %.4f s and DM %g: the best fit has S/N %.1f (if interference "
                   "hides it, try obs:clean())",
                   guess->time_s, guess->dm, positive ? snr_of(a) : 0);
}

bool ws_burst_measure(ws_burst *burst, ws_stream *stream, const ws_burst_guess *guess, const ws_run *run,
                      ws_error *err) {
    analysis a = {.stream = stream, .guess = guess};
    bool ok = settle(&a, run, err) && is_a_burst(&a, err) && report(&a, burst, err);
    ws_subbands_free(&a.bands);
    ws_dynspec_free(&a.cut);
    return ok;
}
