#include "single_pulse/burst_components.h"

#include <math.h>
#include <string.h>

#include "common/shared.h"
#include "core/physics.h"

/* By how much each must lower the cost. Noise does so for about one burst in a thousand. */
#define COMPONENT_COST 27
#define TIMING_COST 14 /* of that, the least that must not come from a better spectrum */
#define TAIL_COST 12
#define UNSMEARED_COST 16
#define SOFT_COST 4
#define SHAPE_SHARE 5e-4 /* of the power beneath a new component: no pulse is so nearly Gaussian */
#define SEED_SNR 3.5
#define TRIAL_STEPS 12
#define MOST_WORK 1.5e7 /* about a second, which only interference needs */
#define STEPS 40

typedef struct {
    const ws_burst_data *data;
    double smearing;
} choice;

void ws_burst_add_component(const ws_burst_data *data, ws_burst_model *model, double time, double width,
                            ws_indices subbands) {
    const ws_burst_bands *bands = data->bands;
    const ws_subband *first = bands->band + subbands.first, *last = bands->band + subbands.end - 1;
    const ws_subband *middle = first + (last - first) / 2;
    const int k = model->count++, count = subbands.end - subbands.first;
    const double sigma_mhz = 0.35 * (fabs(last->freq_mhz - first->freq_mhz) + ws_subband_mhz(bands));
    ws_component *part = model->parts + k;
    *part = (ws_component){.pivot_mhz = middle->freq_mhz, .pivot_sweep = middle->sweep};
    part->value[WS_CURVATURE] = count < bands->count ? -0.5 * pow(model->span_mhz / sigma_mhz, 2) : 0;
    const double least = ws_burst_width(model, k);
    part->value[WS_VARIANCE] =
        fmax(width * width - least * least, width * width / 4) / pow(WS_FWHM_PER_SIGMA, 2);
    part->value[WS_TIME] = time - ws_burst_peak_delay(model, k);

    /* Its area is first that of the data which the others leave. */
    double sum = 0, weight = 0;
    for (const ws_subband *band = first; band <= last; band++) {
        const double centre = time + (model->dm - bands->dm) * band->sweep;
        ws_burst_signal(data, model, (int)(band - bands->band), WS_ALL_PARTS, 0, bands->scratch);
        for (int i = data->window.first; i < data->window.end; i++) {
            if (fabs(i + 0.5 - centre) > width + 0.5) continue;
            sum += band->gain[i] * ws_subband_residual(band, i, bands->scratch[i]);
            weight += band->gain[i] * band->gain[i];
        }
    }
    for (int b = 0; b < bands->count; b++)
        part->scintillation[b] = 1;
    part->value[WS_AREA] = weight > 0 ? (2 * width + 1) * fmax(sum, sqrt(weight)) / weight : 1;
}

double ws_burst_misfit(const ws_burst_data *data, const ws_burst_model *model) {
    const ws_burst_bands *bands = data->bands;
    const int first = data->window.first, length = data->window.end - first;
    float *signal = bands->scratch, *sums = signal + bands->cut->columns, *weights = sums + length;
    double squares = 0, cells = 0, profile_squares = 0, columns = 0;
    memset(sums, 0, sizeof(float) * 2 * length);
    for (int b = 0; b < bands->count; b++) {
        const float *gain = bands->band[b].gain + first;
        ws_burst_signal(data, model, b, WS_ALL_PARTS, 0, signal);
        for (int i = 0; i < length; i++) {
            const float residual = ws_subband_residual(bands->band + b, first + i, signal[first + i]);
            squares += residual * residual, cells += gain[i] > 0;
            sums[i] += gain[i] * residual, weights[i] += gain[i] * gain[i];
        }
    }
    for (int i = 0; i < length; i++)
        if (weights[i] > 0) profile_squares += sums[i] * sums[i] / weights[i], columns++;
    return fmax(bands->redness, fmax(ws_clear_excess(sqrt(squares / cells), cells),
                                     ws_clear_excess(sqrt(profile_squares / columns), columns)));
}

/* The box of columns and sub-bands in which most is left over. */
typedef struct {
    double snr, time, width;
    double beneath; /* the model's power there */
    ws_indices subbands;
} leftover;

typedef struct {
    float sum, weight, power;
} totals;

static void find_box(const totals *low, const totals *high, int length, ws_indices subbands, int first,
                     leftover *best) {
    for (int width = 1; width <= length / 2; width += (width + 1) / 2)
        for (int i = 0, j = width; j <= length; i += (width + 3) / 4, j = i + width) {
            const float sum = high[j].sum - high[i].sum - (low[j].sum - low[i].sum);
            const float weight = high[j].weight - high[i].weight - (low[j].weight - low[i].weight);
            if (sum > 0 && weight > 1e-4f * high[j].weight && sum * sum > best->snr * best->snr * weight)
                *best = (leftover){sum / sqrtf(weight), first + i + width / 2.0, width,
                                   high[j].power - high[i].power - (low[j].power - low[i].power), subbands};
        }
}

static leftover find_leftover(const ws_burst_data *data, const ws_burst_model *model) {
    const ws_burst_bands *bands = data->bands;
    const int first = data->window.first, length = data->window.end - first, stride = length + 1;
    float *signal = bands->scratch;
    totals *table =
        (totals *)(signal + bands->cut->columns); /* sums over all earlier sub-bands and columns */
    memset(table, 0, sizeof *table * stride);
    for (int b = 0; b < bands->count; b++) {
        const ws_subband *band = bands->band + b;
        const int shift = (int)WS_CLAMP(round((model->dm - bands->dm) * band->sweep), -length, length);
        totals *above = table + (size_t)b * stride, *row = above + stride, own = row[0] = (totals){0};
        ws_burst_signal(data, model, b, WS_ALL_PARTS, 0, signal);
        for (int i = 1, column = first + shift; i <= length; i++, column++) {
            if (column >= first && column < first + length) {
                const float gain = band->gain[column], expected = gain * signal[column];
                own.sum += gain * ws_subband_residual(band, column, signal[column]);
                own.weight += gain * gain, own.power += expected * expected;
            }
            row[i] =
                (totals){above[i].sum + own.sum, above[i].weight + own.weight, above[i].power + own.power};
        }
    }
    leftover best = {0};
    for (int count = bands->count; count >= WS_MIN(2, bands->count); count = 2 * count / 3)
        for (int b = 0; b + count <= bands->count; b += (count + 3) / 4)
            find_box(table + (size_t)b * stride, table + (size_t)(b + count) * stride, length,
                     (ws_indices){b, b + count}, first, &best);
    return best;
}

static double score_of(const choice *c, const ws_burst_model *model, double misfit) {
    const bool unsmeared = model->smearing < c->smearing;
    return model->cost / (misfit * misfit) + COMPONENT_COST * model->count + TAIL_COST * model->scattered +
           UNSMEARED_COST * unsmeared + SOFT_COST * model->soft;
}

/* Takes a fitted trial if it scores better by `margin`. A poor fit's misfit would hide every gain, so the
 * trial's is used. */
static bool adopt(const choice *c, ws_burst_model *model, ws_burst_model *tried, double margin) {
    const bool simpler = score_of(c, tried, INFINITY) < score_of(c, model, INFINITY);
    if (!simpler && !(score_of(c, tried, 1) < score_of(c, model, 1) + COMPONENT_COST / 4.0)) return false;
    if (!simpler) ws_burst_fit(c->data, tried, -1, STEPS);
    const double misfit = simpler ? c->data->bands->redness : ws_burst_misfit(c->data, tried);
    if (!(score_of(c, tried, misfit) + margin < score_of(c, model, misfit))) return false;
    if (tried->count > model->count &&
        ws_burst_timing_cost(c->data, tried) + TIMING_COST > ws_burst_timing_cost(c->data, model))
        return false;
    if (simpler) ws_burst_fit(c->data, tried, -1, STEPS);
    *model = *tried;
    return true;
}

static int brightest(const ws_burst_model *model) {
    int best = 0;
    for (int k = 1; k < model->count; k++)
        if (model->parts[k].power > model->parts[best].power) best = k;
    return best;
}

static void toggle_tail(ws_burst_model *model) {
    model->scattered = !model->scattered;
    ws_burst_set_tail(model, model->scattered ? 0.3 * ws_burst_width(model, brightest(model)) : 0);
}

static bool try_tail(const choice *c, ws_burst_model *model) {
    ws_burst_model tried = *model;
    toggle_tail(&tried);
    ws_burst_fit(c->data, &tried, -1, TRIAL_STEPS);
    return adopt(c, model, &tried, 0);
}

/* Many headers do not say that their channels were dedispersed coherently, but a pulse that is narrower than
 * its smearing does. */
static void try_smearing(const choice *c, ws_burst_model *model) {
    enum { SHARP, SOFT, NONE };
    const int first = model->smearing < c->smearing ? NONE : model->soft ? SOFT : SHARP;
    for (int kind = SHARP; kind <= NONE; kind++) {
        ws_burst_model tried = *model, bare = *model;
        tried.smearing = kind == NONE ? 0 : c->smearing, tried.soft = kind == SOFT, bare.smearing = 0;
        double share = 0; /* of a width, that smearing makes */
        for (int k = 0; k < model->count; k++) {
            const double before = ws_burst_width(model, k), after = ws_burst_width(&tried, k);
            double *variance = tried.parts[k].value + WS_VARIANCE;
            *variance = fmax(*variance + (before * before - after * after) / pow(WS_FWHM_PER_SIGMA, 2), 0);
            share = fmax(share, 1 - ws_burst_width(&bare, k) / before);
        }
        if (kind == first || (first == SHARP && share < (kind == SOFT ? 0.15 : 0.3))) continue;
        ws_burst_fit(c->data, &tried, -1, TRIAL_STEPS);
        adopt(c, model, &tried, 0);
    }
}

static bool try_removing(const choice *c, ws_burst_model *model) {
    int faintest = 0;
    for (int k = 1; k < model->count; k++)
        if (model->parts[k].power < model->parts[faintest].power) faintest = k;
    if (model->count < 2) return false;
    ws_burst_model tried = *model;
    tried.parts[faintest] = tried.parts[--tried.count];
    ws_burst_fit(c->data, &tried, -1, TRIAL_STEPS);
    return adopt(c, model, &tried, 0);
}

/* Makes `count` of a component: one after the other, and if `drifting`, each lower in frequency than the
 * last. Such a train passes for one pulse of a higher DM. */
static void split(const ws_burst_data *data, ws_burst_model *model, int k, int count, bool drifting) {
    const ws_burst_bands *bands = data->bands;
    const ws_subband *first = bands->band, *last = first + bands->count - 1;
    const double sigma = ws_burst_width(model, k) / WS_FWHM_PER_SIGMA;
    const double spread = 1 / sqrt(fmax(-2 * model->parts[k].value[WS_CURVATURE], 12));
    const double sweep =
        fabs((last->sweep - first->sweep) / (last->freq_mhz - first->freq_mhz)) * model->span_mhz;
    const bool turned = drifting && !data->dm_fixed && model->count == 1 && sweep > 0;
    const double apart = turned ? 1.7 : 1.4;
    if (turned) ws_burst_change(model, WS_DM, -sigma / (spread * sweep));
    const ws_component whole = model->parts[k];
    for (int i = 0; i < count; i++) {
        ws_component *part = model->parts + (i ? model->count++ : k);
        const double place = i - (count - 1) / 2.0, step = 1.4 / sqrt(count - 1);
        *part = whole;
        part->value[WS_TIME] += place * apart * sigma;
        part->value[WS_VARIANCE] *= 0.4;
        part->value[WS_AREA] /= count;
        if (!drifting) continue;
        part->value[WS_CURVATURE] = -1 / (spread * spread);
        part->value[WS_SLOPE] = 2 * (whole.value[WS_SLOPE] - place * step / spread);
    }
}

/* Two components with one time and width are only a spectrum that is not Gaussian. */
static bool has_twins(const ws_burst_model *model) {
    for (int k = 0; k < model->count; k++)
        for (int j = 0; j < k; j++) {
            const double a = ws_burst_width(model, j), b = ws_burst_width(model, k);
            const double apart = fabs(model->parts[j].value[WS_TIME] - model->parts[k].value[WS_TIME]);
            if (apart < 0.15 * (a + b) && fmax(a, b) < 1.6 * fmin(a, b)) return true;
        }
    return false;
}

/* The component that most is left over beside, for its brightness. */
static int nearest(const ws_burst_model *model, double time) {
    int best = 0;
    double highest = -1;
    for (int k = 0; k < model->count; k++) {
        const double apart = (model->parts[k].value[WS_TIME] - time) / ws_burst_width(model, k);
        const double weight = model->parts[k].power / (1 + pow(apart, 4));
        if (weight > highest) highest = weight, best = k;
    }
    return best;
}

enum { FROM_LEFTOVER, SPLIT, DRIFTING_PAIR, DRIFTING_THREE, WAYS };

static bool try_adding(const choice *c, ws_burst_model *model, ws_burst_model *rival) {
    const ws_burst_data *data = c->data;
    ws_burst_model best = *rival = *model;
    if (model->count == WS_MAX_COMPONENTS || ws_burst_work_spent(data->work) > MOST_WORK) return false;
    const leftover left = find_leftover(data, model);
    const int k = nearest(model, left.time);
    double lowest = INFINITY, beneath = 0;
    /* A later component may have passed for a tail, so each way is also tried without that. */
    for (int attempt = 0; attempt < (model->scattered ? 2 * WAYS : WAYS); attempt++) {
        const int way = attempt % WAYS;
        if (way == FROM_LEFTOVER ? left.snr < SEED_SNR : model->parts[k].power < 3 * COMPONENT_COST) continue;
        if ((way >= DRIFTING_PAIR && data->bands->count < 4) || (way == DRIFTING_THREE && model->count > 1))
            continue;
        ws_burst_model tried = *model;
        if (attempt >= WAYS) toggle_tail(&tried);
        if (way == FROM_LEFTOVER)
            ws_burst_add_component(data, &tried, left.time, left.width, left.subbands);
        else
            split(data, &tried, k, way == DRIFTING_THREE ? 3 : 2, way >= DRIFTING_PAIR);
        ws_burst_fit(data, &tried, -1, TRIAL_STEPS);
        if (has_twins(&tried)) continue;
        if (way != FROM_LEFTOVER && tried.cost < rival->cost) *rival = tried;
        if (!(score_of(c, &tried, 1) < lowest)) continue;
        lowest = score_of(c, &tried, 1), best = tried;
        beneath = way == FROM_LEFTOVER ? left.beneath : model->parts[k].power;
    }
    return best.count > model->count && adopt(c, model, &best, SHAPE_SHARE * beneath);
}

void ws_burst_choose(const ws_burst_data *data, double smearing, ws_burst_model *model,
                     ws_burst_model *rival) {
    const choice c = {data, smearing};
    ws_burst_fit(data, model, -1, STEPS);
    for (int change = 0; change < 2 * WS_MAX_COMPONENTS; change++) {
        try_smearing(&c, model);
        try_tail(&c, model);
        if (!try_adding(&c, model, rival) && !try_removing(&c, model)) break;
    }
}
