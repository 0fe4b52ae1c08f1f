#include "single_pulse/burst_report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/list.h"
#include "core/physics.h"
#include "single_pulse/burst_components.h"
#include "single_pulse/burst_scintles.h"

#define FINE 4            /* points of the profile in a column */
#define EDGE_SHARE 0.05   /* of the peak: samples are summed above this, and the model below */
#define CURVED_SIGMAS 2.5 /* by which a spectrum must curve to have a centre */
#define STRUCTURE_SNR 13
#define BROAD_SHARE 0.25
#define BLENDED_WIDTHS 1.2
#define RIVAL_GAIN 12 /* for each further component: more than noise usually gives */
#define WHOLE (-1)    /* in place of a component's number */

static const ws_measure unknown = {NAN, NAN};

typedef struct {
    const ws_burst_data *data;
    const ws_burst_model *model;
    double misfit, spectral_misfit; /* factors on all errors, and again on those of spectra */
    ws_covariance covariance;
    double drift_weights[WS_MAX_COMPONENTS];
} report;

/* ---- The outline ---- */

static double lateness(const ws_burst_data *data, const ws_burst_model *model, int band) {
    return (model->dm - data->bands->dm) * data->bands->band[band].sweep;
}

static ws_indices columns_within(const ws_burst_data *data, double from, double to) {
    const double first = fmin(fmax(floor(from), data->window.first), data->window.end);
    return (ws_indices){(int)first, (int)fmin(fmax(ceil(to), first), data->window.end)};
}

/* The sub-bands in which any of the burst's components stands out, once all others are taken away. */
static ws_indices own_band(const ws_burst_data *data, const ws_burst_model *model) {
    const ws_burst_bands *bands = data->bands;
    ws_indices all = {bands->count, 0};
    for (int k = 0; k < model->count; k++) {
        if (model->parts[k].neighbour) continue;
        ws_burst_model alone = *model;
        for (int j = 0; j < model->count; j++)
            alone.parts[j].neighbour = j != k;
        const double peak = model->parts[k].value[WS_TIME] + ws_burst_peak_delay(model, k);
        const double half = 0.6 * ws_burst_width(model, k);
        ws_burst_spectrum_sums sums = {0};
        for (int b = 0; b < bands->count; b++) {
            const double centre = peak + lateness(data, model, b);
            ws_burst_signal(data, &alone, b, WS_NEIGHBOURS, 0, bands->scratch);
            ws_subbands_add(bands, b, columns_within(data, centre - half, centre + half), bands->scratch,
                            &sums);
        }
        const ws_indices band = ws_subbands_find_band(&sums, bands->count);
        all = (ws_indices){WS_MIN(all.first, band.first), WS_MAX(all.end, band.end)};
    }
    return all;
}

static double edge_mhz(const ws_burst_bands *bands, ws_indices band, int side) {
    const ws_dynspec_row *rows = bands->cut->row;
    const double first = rows[bands->band[band.first].rows.first].freq_mhz,
                 last = rows[bands->band[band.end - 1].rows.end - 1].freq_mhz;
    return (first + last + side * (fabs(last - first) + bands->cut->row_width_mhz)) / 2;
}

/* Where the curve first reaches `level`, coming from its start or, with a `direction` of -1, from its end. */
static double crossing(const float *curve, int length, int direction, double level) {
    int at = direction > 0 ? 0 : length - 1;
    if (curve[at] >= level) return at;
    while (curve[at + direction] < level)
        at += direction;
    return at + direction * (level - curve[at]) / (curve[at + direction] - curve[at]);
}

typedef struct {
    double peak, width, from, to; /* in sigma of a row, and columns */
} outline;

static outline trace_profile(const ws_burst_data *data, const ws_burst_model *model, ws_indices band) {
    const ws_burst_bands *bands = data->bands;
    const int first = data->window.first, length = FINE * (data->window.end - first);
    float *signal = bands->scratch, *curve = signal + bands->cut->columns;
    double weight = 0, peak = 0;
    memset(curve, 0, sizeof(float) * length);
    for (int b = band.first; b < band.end; b++) {
        weight += bands->band[b].weight;
        for (int part = 0; part < FINE; part++) {
            ws_burst_signal(data, model, b, WS_OWN_PARTS, lateness(data, model, b) + (double)part / FINE,
                            signal);
            for (int i = part; i < length; i += FINE)
                curve[i] += (float)bands->band[b].weight * signal[first + i / FINE];
        }
    }
    for (int i = 0; i < length; i++)
        peak = fmax(peak, curve[i]);
    if (!(peak > 0 && isfinite(peak))) return (outline){0, 1, first, first + 1};
    return (outline){
        peak / weight,
        fmax((crossing(curve, length, -1, peak / 2) - crossing(curve, length, 1, peak / 2)) / FINE, 1),
        first + 0.5 + crossing(curve, length, 1, EDGE_SHARE * peak) / FINE,
        first + 0.5 + crossing(curve, length, -1, EDGE_SHARE * peak) / FINE};
}

/* Each parameter that was fitted adds 1 to the power, whatever the signal. */
static double snr_of(const ws_burst_data *data, double power, int components) {
    const int each = data->bands->count > 2 ? WS_EXTRA_DM : WS_SLOPE;
    return sqrt(fmax(power - (each * components - 1), 0)) / data->bands->redness;
}

void ws_burst_outline(const ws_burst_data *data, const ws_burst_model *model, ws_burst *burst) {
    const ws_burst_bands *bands = data->bands;
    const ws_dynspec *cut = bands->cut;
    const ws_indices band = own_band(data, model);
    const outline profile = trace_profile(data, model, band);
    double power = 0, saturated = 0, area = 0;
    *burst = (ws_burst){.width_s = profile.width * cut->step_s,
                        .from_s = cut->first_s + profile.from * cut->step_s,
                        .to_s = cut->first_s + profile.to * cut->step_s,
                        .freq_lo_mhz = edge_mhz(bands, band, -1),
                        .freq_hi_mhz = edge_mhz(bands, band, 1),
                        .model = *model,
                        .first_s = cut->first_s,
                        .step_s = cut->step_s,
                        .subbands = bands->count};
    for (int b = 0; b < bands->count; b++) {
        const ws_subband *own = bands->band + b;
        const float *signal = bands->scratch;
        burst->subbands_mhz[b] = own->freq_mhz;
        ws_burst_signal(data, model, b, WS_OWN_PARTS, 0, bands->scratch);
        for (int i = data->window.first; i < data->window.end; i++) {
            power += signal[i] * signal[i] * own->gain[i] * own->gain[i];
            saturated += own->weight * signal[i] * own->saturated[i], area += own->weight * signal[i];
        }
    }
    for (int k = 0; k < model->count; k++)
        *(model->parts[k].neighbour ? &burst->neighbours : &burst->count) += 1;
    burst->whole.snr = profile.peak > 0 ? snr_of(data, power, burst->count) : 0;
    burst->saturated_share = cut->saturated ? fmax(saturated / area, 0) : NAN;
}

/* ---- Functions of the parameters, for one component or the WHOLE ---- */

typedef double quantity(const report *r, const ws_burst_model *model, int component);

static ws_measure propagate(const report *r, quantity *f, int component) {
    const int count = WS_PARAMETER(r->model->count, 0);
    const double value = f(r, r->model, component);
    double slopes[WS_MAX_PARAMETERS] = {0}, variance = 0;
    for (int p = 0; p < count; p++) {
        const double step = 1e-4 * sqrt(r->covariance[p][p]);
        if (!(step > 0)) continue;
        ws_burst_model moved = *r->model;
        ws_burst_change(&moved, p, step);
        slopes[p] = (f(r, &moved, component) - value) / step;
    }
    for (int p = 0; p < count; p++)
        for (int q = 0; q < count; q++)
            variance += slopes[p] * r->covariance[p][q] * slopes[q];
    return (ws_measure){value, sqrt(variance) * r->misfit};
}

static double area_of(const report *r, const ws_burst_model *model, int k) {
    double sum = 0;
    for (int b = 0; b < r->data->bands->count; b++)
        sum += ws_burst_spectrum(model, k, r->data->bands->band[b].freq_mhz);
    return sum;
}

/* The mean of a component's quantity over the burst's, or with `spread` their variance. */
static double moment(const report *r, const ws_burst_model *model, quantity *f, bool spread) {
    const double mean = spread ? moment(r, model, f, false) : 0;
    double sum = 0, weight = 0;
    for (int k = 0; k < model->count; k++) {
        if (model->parts[k].neighbour) continue;
        const double area = area_of(r, model, k), value = f(r, model, k) - mean;
        sum += area * (spread ? value * value : value), weight += area;
    }
    return sum / weight;
}

static double time_of(const report *r, const ws_burst_model *model, int k) {
    return k == WHOLE ? moment(r, model, time_of, false) : model->parts[k].value[WS_TIME];
}

static double variance_of(const report *r, const ws_burst_model *model, int k) {
    return k == WHOLE ? moment(r, model, variance_of, false) + moment(r, model, time_of, true)
                      : model->parts[k].value[WS_VARIANCE];
}

static double centre_of(const report *r, const ws_burst_model *model, int k) {
    if (k == WHOLE) return moment(r, model, centre_of, false);
    const ws_component *part = model->parts + k;
    return part->pivot_mhz - model->span_mhz * part->value[WS_SLOPE] / (2 * part->value[WS_CURVATURE]);
}

/* Without what the sub-bands' own width adds. */
static double spectral_variance_of(const report *r, const ws_burst_model *model, int k) {
    if (k == WHOLE) return moment(r, model, spectral_variance_of, false) + moment(r, model, centre_of, true);
    return -0.5 * pow(model->span_mhz, 2) / model->parts[k].value[WS_CURVATURE] -
           pow(ws_subband_mhz(r->data->bands), 2) / 12;
}

static double drift_of(const report *r, const ws_burst_model *model, int unused) {
    double sums[5] = {0};
    for (int k = 0; k < model->count; k++) {
        const double weight = r->drift_weights[k], time = time_of(r, model, k) - r->data->window.first;
        if (weight == 0) continue;
        const double freq = centre_of(r, model, k);
        sums[0] += weight, sums[1] += weight * time, sums[2] += weight * time * time;
        sums[3] += weight * freq, sums[4] += weight * time * freq;
    }
    return (sums[0] * sums[4] - sums[1] * sums[3]) / (sums[0] * sums[2] - sums[1] * sums[1]);
}

/* ---- Measurements ---- */

static ws_measure scaled(ws_measure measure, double unit) {
    return (ws_measure){measure.value * unit, measure.error * fabs(unit)};
}

static ws_measure fitted(const report *r, int parameter, double value) {
    const double variance = r->covariance[parameter][parameter];
    return (ws_measure){value, variance > 0 ? sqrt(variance) * r->misfit : NAN};
}

static ws_measure as_fwhm(ws_measure variance, double unit) {
    const double sigma = sqrt(variance.value), above = sqrt(variance.value + variance.error);
    const double error = variance.value > variance.error ? (above - sqrt(variance.value - variance.error)) / 2
                                                         : fmax(above - sigma, sigma);
    return scaled((ws_measure){sigma, error}, WS_FWHM_PER_SIGMA * unit);
}

static double curved_sigmas(const report *r, int k) {
    const ws_measure curvature =
        fitted(r, WS_PARAMETER(k, WS_CURVATURE), r->model->parts[k].value[WS_CURVATURE]);
    return -curvature.value / curvature.error;
}

static bool has_centre(const report *r, int component) {
    const ws_burst_bands *bands = r->data->bands;
    const ws_indices all = {0, bands->count};
    for (int k = 0; k < r->model->count; k++) {
        if (component == WHOLE ? r->model->parts[k].neighbour : k != component) continue;
        const double centre = centre_of(r, r->model, k), slack = sqrt(spectral_variance_of(r, r->model, k));
        if (!(curved_sigmas(r, k) > CURVED_SIGMAS && centre > edge_mhz(bands, all, -1) - slack &&
              centre < edge_mhz(bands, all, 1) + slack))
            return false;
    }
    return true;
}

static ws_burst_part describe(const report *r, int k, double snr) {
    const ws_dynspec *cut = r->data->bands->cut;
    ws_burst_part part = {scaled(propagate(r, time_of, k), cut->step_s),
                          as_fwhm(propagate(r, variance_of, k), cut->step_s), unknown, unknown, snr};
    part.time_s.value += cut->first_s;
    if (has_centre(r, k)) {
        part.centre_mhz = propagate(r, centre_of, k);
        part.bandwidth_mhz = as_fwhm(propagate(r, spectral_variance_of, k), 1);
        part.centre_mhz.error *= r->spectral_misfit, part.bandwidth_mhz.error *= r->spectral_misfit;
    }
    return part;
}

static int by_time(const void *a, const void *b) {
    return WS_ORDER(((const ws_burst_part *)a)->time_s.value, ((const ws_burst_part *)b)->time_s.value);
}

static double reach(const report *r, const ws_burst_model *model, int parameter, double step) {
    return ws_burst_reach(r->data, model, parameter, pow(2 * r->misfit, 2), step);
}

static void report_tail(const report *r, ws_burst *burst) {
    ws_burst_model tailed = *r->model;
    burst->scattering_freq_mhz = (burst->freq_lo_mhz + burst->freq_hi_mhz) / 2;
    const double unit =
        burst->step_s * (tailed.tail_mhz > 0 ? pow(tailed.tail_mhz / burst->scattering_freq_mhz, 4) : 1);
    burst->scattering_s = tailed.scattered ? scaled(fitted(r, WS_TAIL, tailed.tail), unit) : unknown;
    burst->scattering_limit_s = NAN;
    if (tailed.scattered) return;
    double width = INFINITY;
    for (int k = 0; k < tailed.count; k++)
        width = fmin(width, ws_burst_width(&tailed, k) * burst->step_s / unit);
    tailed.scattered = true;
    ws_burst_set_tail(&tailed, 0.2 * width);
    ws_burst_fit(r->data, &tailed, -1, 8);
    const ws_burst_model *best = tailed.cost < r->model->cost ? &tailed : r->model;
    burst->scattering_limit_s = (best->tail + reach(r, best, WS_TAIL, 0.15 * width)) * unit;
}

/* The cost is no parabola for a faint or sharp-edged pulse, and its curvature then promises too much. */
static void report_dm(const report *r, ws_burst *burst) {
    burst->dm = fitted(r, WS_DM, r->model->dm);
    if (isnan(burst->dm.error)) return;
    const double step = 2 * burst->dm.error;
    const double factor =
        fmax((reach(r, r->model, WS_DM, step) - reach(r, r->model, WS_DM, -step)) / (2 * step), 1);
    burst->dm.error *= factor;
    burst->whole.time_s.error *= factor;
}

/* The rms width of a component's spectrum within the band, as a share of that. A flat one has 0.29. */
static double band_share(const report *r, int k) {
    const ws_burst_bands *bands = r->data->bands;
    double sums[3] = {0};
    for (const ws_subband *band = bands->band; band < bands->band + bands->count; band++) {
        const double area = ws_burst_spectrum(r->model, k, band->freq_mhz),
                     x = band->freq_mhz - bands->band->freq_mhz;
        sums[0] += area, sums[1] += area * x, sums[2] += area * x * x;
    }
    const bool whole =
        bands->band[bands->count - 1].rows.end - bands->band->rows.first > bands->cut->rows / 2;
    const double span_mhz =
        whole ? fabs(bands->band[bands->count - 1].freq_mhz - bands->band->freq_mhz) : r->model->span_mhz;
    return sqrt(sums[2] / sums[0] - pow(sums[1] / sums[0], 2)) / span_mhz;
}

/* Sub-bursts that drift down in frequency pass for one pulse of a higher DM until they are told apart. So one
 * pulse in part of the band says nothing, and the error of blended ones reaches to the DM that more would
 * give.
 */
static void report_structure_dm(const report *r, const ws_burst_model *rival, ws_burst *burst) {
    const ws_burst_model *model = r->model;
    bool broad = false, blended = false;
    for (int k = 0; k < model->count; k++) {
        if (model->parts[k].neighbour) continue;
        broad |= band_share(r, k) > BROAD_SHARE;
        for (int j = 0; j < model->count; j++)
            blended |=
                j != k && fabs(time_of(r, model, j) - time_of(r, model, k)) <
                              BLENDED_WIDTHS * (ws_burst_width(model, j) + ws_burst_width(model, k)) / 2;
    }
    const double gain =
        (model->cost - rival->cost) / pow(r->misfit, 2) / fmax(rival->count - model->count, 1);
    const bool telling = burst->whole.snr > STRUCTURE_SNR && (burst->count > 1 || broad);
    burst->structure_dm = telling && !isnan(burst->dm.error) ? burst->dm : unknown;
    if (blended || gain > RIVAL_GAIN)
        burst->structure_dm.error = hypot(burst->dm.error, rival->dm - model->dm);
}

/* The error is the upward one, which is the larger, because noise that sharpens a pulse also hides its wings.
 */
static void report_width(const report *r, int k, ws_burst *burst) {
    const double unit = WS_FWHM_PER_SIGMA * burst->step_s;
    const ws_measure variance = propagate(r, variance_of, k);
    const bool resolved = variance.value > 2 * variance.error;
    double step = reach(r, r->model, WS_PARAMETER(k, WS_VARIANCE), 2 * variance.error);
    if (step < 1.8 * variance.error && burst->saturated_share > 0)
        step = 2 * variance.error; /* the cost has steps */
    const double sigma = sqrt(variance.value), limit = sqrt(variance.value + step);
    const double error =
        resolved ? (limit - sigma) / 2 : fmax(sqrt(variance.value + step / 2) - sigma, sigma);
    burst->whole.fwhm_s = scaled((ws_measure){sigma, error}, unit);
    burst->fwhm_limit_s = resolved ? NAN : limit * unit;
}

/* The slope of the components' centres against their times. Those need not lie on a line, and the error grows
 * if they clearly do not. */
static ws_measure drift_between(report *r) {
    double weight = 0, mean = 0, squares = 0, count = 0;
    for (int k = 0; k < r->model->count; k++)
        if (!r->model->parts[k].neighbour && has_centre(r, k))
            weight += r->drift_weights[k] = pow(propagate(r, centre_of, k).error, -2), count++;
    if (count < 2) return unknown;
    ws_measure drift = propagate(r, drift_of, WHOLE);
    drift.error *= r->spectral_misfit;
    for (int pass = 0; pass < 2; pass++)
        for (int k = 0; k < r->model->count; k++) {
            if (r->drift_weights[k] == 0) continue;
            const double start = centre_of(r, r->model, k) - drift.value * time_of(r, r->model, k);
            *(pass ? &squares : &mean) +=
                r->drift_weights[k] * (pass ? pow(start - mean, 2) : start / weight);
        }
    if (count > 2 && squares > count - 2 + 3 * sqrt(2 * (count - 2)))
        drift.error *= sqrt(squares / (count - 2));
    return drift;
}

/* At a DM that is given, what a free one would take for a sweep is a drift within the pulse: that of the mean
 * frequency with time. */
static double tilt_of(const report *r, const ws_burst_model *model, int k) {
    const ws_burst_bands *bands = r->data->bands;
    const ws_subband *first = bands->band, *last = first + bands->count - 1;
    const double sweep = (last->sweep - first->sweep) / (pow(last->freq_mhz, -2) - pow(first->freq_mhz, -2));
    const double tilt = -2 * (model->dm - bands->dm) * sweep / pow(centre_of(r, model, k), 3);
    const double spread = spectral_variance_of(r, model, k);
    return tilt * spread / (variance_of(r, model, k) + tilt * tilt * spread);
}

static ws_measure drift_within(report *r, int k) {
    if (!r->data->dm_fixed || !has_centre(r, k)) return unknown;
    ws_burst_data data = *r->data;
    ws_burst_model model = *r->model;
    report tilted = {&data, &model, .misfit = r->misfit};
    data.dm_fixed = false;
    ws_burst_fit(&data, &model, -1, 20);
    ws_burst_covariance(&data, &model, tilted.covariance);
    return propagate(&tilted, tilt_of, k);
}

typedef struct {
    ws_measure area; /* the mean over rows, in sigma times columns */
    double restored; /* of that, what the model put above saturated samples */
    double noise;    /* of that mean in a column */
} sum;

/* The data near the burst, less its neighbours; the model supplies its wings and whatever is absent. */
static sum sum_samples(const report *r, ws_indices band, const outline *profile) {
    const ws_burst_data *data = r->data;
    const ws_burst_bands *bands = data->bands;
    float *own = bands->scratch, *all = own + bands->cut->columns;
    double area = 0, restored = 0, variance = 0, weight = 0, rows = 0;
    for (int b = band.first; b < band.end; b++) {
        const ws_subband *s = bands->band + b;
        const double late = lateness(data, r->model, b);
        const ws_indices near = columns_within(data, profile->from + late, profile->to + late);
        ws_burst_signal(data, r->model, b, WS_OWN_PARTS, 0, own);
        ws_burst_signal(data, r->model, b, WS_ALL_PARTS, 0, all);
        for (int i = data->window.first; i < data->window.end; i++) {
            const bool summed = i >= near.first && i<near.end, present = s->gain[i]> 0;
            area += s->weight *
                    (own[i] + (summed && present ? ws_subband_residual(s, i, all[i]) / s->gain[i] : 0));
            if (s->clipped[i] > 0)
                restored += s->weight * WS_CLAMP(all[i] - s->values[i] / s->gain[i], 0, own[i]);
            variance += !summed ? 0 : present ? pow(s->weight / s->gain[i], 2) : s->weight;
        }
        weight += s->weight, rows += s->live_rows;
    }
    /* The baseline and each row's noise are known only so well, and a saturated peak's shape hardly at all.
     */
    variance *= (1 + (profile->to - profile->from) / bands->quiet) * pow(bands->redness, 2);
    variance += area * area / (2 * rows * bands->quiet) + pow(0.1 * restored, 2);
    return (sum){{area / weight, sqrt(variance) / weight}, restored / weight, 1 / sqrt(weight)};
}

/* A Gaussian spectrum has a sixth of its energy in wings that are too faint to count as its band. */
static ws_indices with_wings(const report *r, ws_indices band) {
    const ws_burst_bands *bands = r->data->bands;
    double areas[WS_BURST_SUBBANDS] = {0}, peak = 0;
    for (int b = 0; b < bands->count; b++) {
        for (int k = 0; k < r->model->count; k++)
            areas[b] +=
                r->model->parts[k].neighbour ? 0 : ws_burst_spectrum(r->model, k, bands->band[b].freq_mhz);
        peak = fmax(peak, areas[b]);
    }
    for (int b = 0; b < bands->count; b++)
        if (areas[b] > 0.01 * peak) band = (ws_indices){WS_MIN(band.first, b), WS_MAX(band.end, b + 1)};
    return band;
}

static void report_flux(const report *r, ws_indices band, int brightest, ws_burst *burst) {
    const ws_burst_bands *bands = r->data->bands;
    const ws_indices wide = with_wings(r, band);
    const outline profile = trace_profile(r->data, r->model, band);
    const sum own = sum_samples(r, band, &profile);
    /* The radiometer equation: a cell's sigma is the SEFD over sqrt(bandwidth * time). */
    const double sigma = 1 / sqrt(burst->step_s * bands->cut->row_width_mhz * 1e6);
    burst->fluence = scaled(own.area, sigma * burst->step_s);
    burst->total = scaled(sum_samples(r, wide, &profile).area,
                          sigma * burst->step_s * (edge_mhz(bands, wide, 1) - edge_mhz(bands, wide, -1)));
    burst->restored_share = own.restored / own.area.value;
    /* A Gaussian's height is known to sqrt(2) times the noise in its FWHM, and a smeared one's to that noise.
     */
    ws_burst_model sharp = *r->model;
    sharp.smearing = 0;
    const double width = ws_burst_width(r->model, brightest),
                 share = ws_burst_width(&sharp, brightest) / width;
    const double noise = own.noise * sqrt((1 + share * share) / width) * r->misfit;
    burst->peak =
        scaled((ws_measure){profile.peak, hypot(noise, 0.2 * burst->restored_share * profile.peak)}, sigma);
}

bool ws_burst_report(const ws_burst_data *data, const ws_burst_model *model, const ws_burst_model *rival,
                     ws_burst *burst, ws_error *err) {
    report r = {data, model, .misfit = ws_burst_misfit(data, model)};
    burst->misfit = r.misfit;
    ws_burst_covariance(data, model, r.covariance);
    const ws_indices band = own_band(data, model);
    if (!ws_burst_scintles(data, model, band, &burst->scintillation_mhz, &burst->scintillation_freq_mhz, err))
        return false;
    /* The fit takes the sub-bands' scintillation to be independent, and wide scintles make it less so. */
    const double scintle = M_PI * burst->scintillation_mhz.value / ws_subband_mhz(data->bands);
    r.spectral_misfit = model->modulation > 0 ? sqrt(1 + fmax(scintle, 0)) : 1;
    int brightest = -1;
    for (int k = 0, i = 0; k < model->count; k++) {
        if (model->parts[k].neighbour) continue;
        burst->parts[i++] = describe(&r, k, snr_of(data, model->parts[k].power, 1));
        if (brightest < 0 || model->parts[k].power > model->parts[brightest].power) brightest = k;
    }
    qsort(burst->parts, burst->count, sizeof *burst->parts, by_time);
    burst->whole = describe(&r, WHOLE, burst->whole.snr);
    burst->fwhm_limit_s = NAN;
    report_dm(&r, burst);
    report_structure_dm(&r, rival, burst);
    report_tail(&r, burst);
    if (burst->count == 1) report_width(&r, brightest, burst), burst->parts[0] = burst->whole;
    burst->drift_mhz_s =
        scaled(burst->count > 1 ? drift_between(&r) : drift_within(&r, brightest), 1 / burst->step_s);
    report_flux(&r, band, brightest, burst);
    return true;
}

void ws_burst_draw(const ws_burst *burst, ws_parts parts, ws_dynspec *cut) {
    const double ratio = burst->step_s / cut->step_s;
    ws_burst_model model = burst->model;
    model.tail *= ratio, model.smearing *= ratio;
    for (ws_component *part = model.parts; part < model.parts + model.count; part++) {
        part->value[WS_TIME] = (burst->first_s - cut->first_s) / cut->step_s + ratio * part->value[WS_TIME];
        part->value[WS_VARIANCE] *= ratio * ratio, part->pivot_sweep *= ratio;
        part->value[WS_AREA] *= sqrt(ratio); /* a longer column has less noise */
    }
    for (int r = 0; r < cut->rows; r++) {
        const ws_subband row = {
            .freq_mhz = cut->row[r].freq_mhz, .sweep = cut->row[r].sweep, .lag = cut->row[r].lag};
        float *values = ws_dynspec_values(cut, r);
        int band = 0;
        for (int b = 1; b < burst->subbands; b++)
            if (fabs(burst->subbands_mhz[b] - row.freq_mhz) < fabs(burst->subbands_mhz[band] - row.freq_mhz))
                band = b;
        for (int i = 0; i < cut->columns; i++)
            values[i] *= 0; /* what is absent stays so */
        for (int k = 0; k < model.count; k++) {
            const double area =
                ws_burst_spectrum(&model, k, row.freq_mhz) * model.parts[k].scintillation[band];
            if (parts & (model.parts[k].neighbour ? WS_NEIGHBOURS : WS_OWN_PARTS) && fabs(area) > 1e-6)
                ws_burst_add_pulse(&model, k, &row, cut->dm, area, (ws_indices){0, cut->columns}, 0, values);
        }
    }
}
