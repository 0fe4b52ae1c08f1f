#include "single_pulse/burst_model.h"

#include <cminpack.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>

#define OFFSET 100 /* keeps MINPACK's unknowns far from 0, since its difference steps are relative */
#define MAX_EVALUATIONS 150
#define MAX_ATTEMPTS 10

/* The pulse in one sub-band. Of smearing and sampling, the longer is a boxcar and the other a variance. */
typedef struct {
    double centre, sigma, tail, boxcar;
} pulse;

static double smearing_in(const ws_burst_data *data, const ws_subband *band) {
    return data->smearing > 0 ? data->smearing / pow(band->freq_mhz, 3) : 0;
}

static double blur_variance(const ws_burst_data *data, const ws_subband *band) {
    return pow(fmin(smearing_in(data, band), 1), 2) / 12 + band->lag_variance + 1e-4;
}

static pulse pulse_in(const ws_burst_data *data, const ws_subband *band, const double *value) {
    double tail = value[WS_SCATTERING];
    return (pulse){value[WS_TIME] + (value[WS_DM] - data->bands->dm) * band->sweep + band->lag,
                   sqrt(value[WS_VARIANCE] + blur_variance(data, band)),
                   tail > 0 && data->centre_mhz > 0 ? tail * pow(band->freq_mhz / data->centre_mhz, -4)
                                                    : tail,
                   fmax(smearing_in(data, band), 1)};
}

/* The share of a scattered Gaussian that has arrived by `x`. */
static double arrived(const pulse *p, double x) {
    double u = x / (M_SQRT2 * p->sigma);
    if (u < -6) return 0;
    double gaussian = u > 6 ? 1 : erfc(-u) / 2;
    if (p->tail <= 0) return gaussian;
    double ratio = p->sigma / (M_SQRT2 * p->tail), z = ratio - u;
    if (z < 25) return gaussian - exp(ratio * (ratio - 2 * u)) * (z < -6 ? 1 : erfc(z) / 2);
    return gaussian - exp(-u * u) * (1 - (1 - 1.5 / (z * z)) / (2 * z * z)) / (2 * z * sqrt(M_PI));
}

static double height(const pulse *p, double time) {
    double x = time - p->centre;
    return (arrived(p, x + p->boxcar / 2) - arrived(p, x - p->boxcar / 2)) / p->boxcar;
}

static void sample_pulse(const pulse *p, int first, int count, double *heights) {
    if (p->boxcar > 1) {
        for (int i = 0; i < count; i++)
            heights[i] = height(p, first + i + 0.5);
        return;
    }
    double before = arrived(p, first - p->centre); /* neighbouring columns share an edge */
    for (int i = 0; i < count; i++) {
        double after = arrived(p, first + i + 1 - p->centre);
        heights[i] = after - before;
        before = after;
    }
}

double ws_burst_profile(const ws_burst_data *data, const ws_burst_model *model, double time, int column) {
    double sum = 0, weight = 0;
    for (int b = 0; b < data->bands->count; b++) {
        const ws_subband *band = &data->bands->band[b];
        pulse p = pulse_in(data, band, model->value);
        sum += band->gain[column] * band->gain[column] * model->amplitude[b] * height(&p, time);
        weight += band->gain[column] * band->gain[column];
    }
    return weight > 0 ? sum / weight : 0;
}

/* Amplitudes are linear, so they are solved for at each step and never seen by the minimiser. */
static void solve_group(const ws_burst_data *data, ws_indices group, ws_burst_model *model,
                        double *residuals) {
    int first = data->window.first, length = data->window.end - first;
    double overlap = 0, norm = 0;
    for (int b = group.first; b < group.end; b++) {
        const ws_subband *band = &data->bands->band[b];
        pulse p = pulse_in(data, band, model->value);
        double *shapes = residuals + (ptrdiff_t)b * length;
        sample_pulse(&p, first, length, shapes);
        for (int i = 0; i < length; i++) {
            double shape = shapes[i] *= band->gain[first + i];
            overlap += shape * band->values[first + i];
            norm += shape * shape;
        }
    }
    double amplitude = norm > 1e-100 ? overlap / norm : 0;
    model->power += amplitude * overlap;
    for (int b = group.first; b < group.end; b++) {
        model->amplitude[b] = amplitude;
        for (int i = 0; i < length; i++)
            residuals[b * length + i] =
                data->bands->band[b].values[first + i] - amplitude * residuals[b * length + i];
    }
}

typedef struct {
    const ws_burst_data *data;
    ws_burst_model *model;
    int count, points;
    ws_parameter free[WS_PARAMETERS];
    double origin[WS_PARAMETERS], scale[WS_PARAMETERS], floor[WS_PARAMETERS];
    double *residuals, *spare, *jacobian;
    int pivots[WS_PARAMETERS];
} problem;

static int evaluate(void *user, int points, int count, const double *x, double *residuals, int flag) {
    problem *p = user;
    for (int i = 0; i < count; i++) {
        ws_parameter k = p->free[i];
        p->model->value[k] = fmax(p->origin[k] + (x[i] - OFFSET) * p->scale[k], p->floor[k]);
    }
    int bands = p->data->bands->count, groups = p->data->groups < bands ? p->data->groups : bands;
    p->model->power = 0;
    for (int g = 0; g < groups; g++)
        solve_group(p->data, (ws_indices){g * bands / groups, (g + 1) * bands / groups}, p->model, residuals);
    return 0;
}

/* Leaves the model at the best point, or where it was if there is only one evaluation to spend. */
static void minimise(problem *p, int evaluations) {
    double x[WS_PARAMETERS], start[WS_PARAMETERS], unit[WS_PARAMETERS], work[4][WS_PARAMETERS];
    for (int k = 0; k < WS_PARAMETERS; k++) {
        p->origin[k] = fmax(p->model->value[k], p->floor[k]);
        x[k] = start[k] = OFFSET;
        unit[k] = 1;
    }
    int used;
    double tolerance = 0.01 / p->points, first_step = 0.25 / OFFSET;
    lmdif(evaluate, p, p->points, p->count, x, p->residuals, tolerance, 1e-8, 0, evaluations, 1e-15, unit, 2,
          first_step, 0, &used, p->jacobian, p->points, p->pivots, work[0], work[1], work[2], work[3],
          p->spare);
    evaluate(p, p->points, p->count, evaluations > 1 ? x : start, p->residuals, 1);
}

static void find_errors(problem *p) {
    double work[WS_PARAMETERS];
    minimise(p, 1);
    covar(p->count, p->jacobian, p->points, p->pivots, 1e-12, work);
    for (int k = 0; k < WS_PARAMETERS; k++)
        p->model->error[k] = NAN;
    for (int i = 0; i < p->count; i++) {
        double variance = p->jacobian[i * p->points + i];
        if (variance > 0) p->model->error[p->free[i]] = sqrt(variance) * p->scale[p->free[i]];
    }
}

/* `held` is a parameter to leave as it is, or WS_PARAMETERS. */
static void pose(problem *p, bool with_scattering, ws_parameter held) {
    const ws_burst_bands *bands = p->data->bands;
    double width = p->data->width, sweep = fabs(bands->band[bands->count - 1].sweep - bands->band[0].sweep);
    p->points = bands->count * (p->data->window.end - p->data->window.first);
    for (ws_parameter k = 0; k < WS_PARAMETERS; k++)
        if (k != held && (k != WS_DM || sweep > 0) && (k != WS_SCATTERING || with_scattering))
            p->free[p->count++] = k;
    p->scale[WS_TIME] = p->scale[WS_SCATTERING] = width;
    p->scale[WS_DM] = width / sweep;
    p->scale[WS_VARIANCE] = width * width / 3;
    p->floor[WS_TIME] = p->floor[WS_DM] = -INFINITY;
}

static bool fit(const ws_burst_data *data, bool with_scattering, ws_parameter held, ws_burst_model *model,
                ws_error *err) {
    problem p = {.data = data, .model = model};
    pose(&p, with_scattering, held);
    if (p.points <= WS_PARAMETERS) return ws_fail(err, "there is too little data around the burst to fit it");
    p.residuals = malloc(sizeof(double) * (size_t)p.points * (2 + WS_PARAMETERS));
    if (!p.residuals) return ws_fail_memory(err);
    p.spare = p.residuals + p.points;
    p.jacobian = p.spare + p.points;
    minimise(&p, MAX_EVALUATIONS);
    /* A step past a floor lands where the slope is zero; a fresh start from the floor can come back. */
    if (model->value[WS_VARIANCE] <= 0 || (with_scattering && model->value[WS_SCATTERING] <= 0))
        minimise(&p, MAX_EVALUATIONS);
    if (held == WS_PARAMETERS) find_errors(&p);
    free(p.residuals);
    return true;
}

bool ws_burst_fit(const ws_burst_data *data, bool with_scattering, ws_burst_model *model, ws_error *err) {
    return fit(data, with_scattering, WS_PARAMETERS, model, err);
}

ws_burst_model ws_burst_with_tail(ws_burst_model model, double tail) {
    double before = model.value[WS_SCATTERING], variance = model.value[WS_VARIANCE];
    model.value[WS_TIME] -= 0.7 * (tail - before);
    model.value[WS_VARIANCE] = fmax(variance - 0.5 * (tail * tail - before * before), variance / 4);
    model.value[WS_SCATTERING] = tail;
    return model;
}

bool ws_burst_reach(const ws_burst_data *data, bool with_scattering, const ws_burst_model *model,
                    ws_parameter parameter, double loss, double *step, ws_error *err) {
    double sign = copysign(1, *step), size = fabs(*step), within = 0, beyond = INFINITY;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && size > 0; attempt++) {
        ws_burst_model moved = *model;
        double value = model->value[parameter] + sign * size;
        if (parameter == WS_SCATTERING) moved = ws_burst_with_tail(moved, value);
        if (parameter == WS_DM)
            moved.value[WS_TIME] -= sign * size * data->bands->band[data->bands->count / 2].sweep;
        moved.value[parameter] = value;
        if (!fit(data, with_scattering, parameter, &moved, err)) return false;

        double share = (model->power - moved.power) / loss;
        *(share < 1 ? &within : &beyond) = size;
        size /= sqrt(fmax(share, 0.25)); /* exact for a parabola */
        if (!(size >= within && size <= beyond)) size = (within + beyond) / 2;
        if (fabs(share - 1) < 0.2) beyond = size;
        if (fabs(share - 1) < 0.2 || beyond < 1.05 * within) break;
    }
    *step = isfinite(beyond) ? sign * size : NAN;
    return true;
}
