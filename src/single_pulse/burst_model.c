/* Levenberg-Marquardt on the normal equations. In a sub-band, every derivative is a multiple of one of four
 * short series for each component, so the equations follow from those series' products with each other. The
 * sub-bands' own amplitudes have Gaussian priors, and are eliminated from those products exactly. */
#include "single_pulse/burst_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/physics.h"

#define REACH_SIGMAS 5
#define REACH_TAILS 12
#define SHORTEST_TAIL 0.03 /* in sigma; a shorter one is a delay and a variance, to 1 part in 1e5 */
#define SETTLED 0.01       /* a fall in the cost that ends a fit */
#define MAX_ATTEMPTS 10

/* ---- One pulse in one sub-band ---- */

enum { SHAPE, BY_TIME, BY_VARIANCE, BY_TAIL, SERIES };

/* Of smearing and sampling, the longer is a boxcar and the other a variance. */
typedef struct {
    double centre, sigma, tail, boxcar;
} pulse;

static double smearing_at(const ws_burst_model *model, double freq_mhz) {
    return model->smearing > 0 ? model->smearing / (freq_mhz * freq_mhz * freq_mhz) : 0;
}

static double tail_ratio(const ws_burst_model *model, double freq_mhz) {
    const double ratio = model->tail_mhz > 0 && freq_mhz > 0 ? model->tail_mhz / freq_mhz : 1;
    return ratio * ratio * ratio * ratio;
}

static pulse pulse_in(const ws_burst_model *model, int component, const ws_subband *band, double dm) {
    const double *value = model->parts[component].value, smearing = smearing_at(model, band->freq_mhz);
    const double blur = pow(model->soft ? smearing : fmin(smearing, 1), 2) / 12 + band->lag_variance + 1e-3;
    const double tilt = value[WS_EXTRA_DM] * (band->sweep - model->parts[component].pivot_sweep);
    return (pulse){value[WS_TIME] + (model->dm - dm) * band->sweep + tilt + band->lag,
                   sqrt(value[WS_VARIANCE] + blur), model->tail * tail_ratio(model, band->freq_mhz),
                   model->soft ? 1 : fmax(smearing, 1)};
}

static ws_indices reach_of(const pulse *p, ws_indices within) {
    const double half = REACH_SIGMAS * p->sigma + p->boxcar / 2;
    const double first = fmin(fmax(floor(p->centre - half), within.first), within.end);
    return (ws_indices){(int)first,
                        (int)fmin(fmax(ceil(p->centre + half + REACH_TAILS * p->tail), first), within.end)};
}

/* The share of a scattered Gaussian that has arrived by `x`, and its derivatives. */
static void arrived(const pulse *p, double x, double *share) {
    const bool brief = p->tail < SHORTEST_TAIL * p->sigma;
    const double tail = p->tail, sigma = brief ? sqrt(p->sigma * p->sigma + tail * tail) : p->sigma;
    const double u = (x - (brief ? tail : 0)) / (M_SQRT2 * sigma);
    const bool near = fabs(u) < 4.5;
    const double bell = near ? exp(-u * u) : 0, gaussian = bell / (sqrt(2 * M_PI) * sigma);
    share[SHAPE] = near ? erfc(-u) / 2 : u > 0;
    if (brief || u <= -4.5) {
        share[BY_TIME] = -gaussian;
        share[BY_VARIANCE] = -gaussian * u / (M_SQRT2 * sigma);
        share[BY_TAIL] = share[BY_TIME] + 2 * tail * share[BY_VARIANCE];
        return;
    }
    const double ratio = sigma / (M_SQRT2 * tail), z = ratio - u, q = 1 / (2 * z * z);
    const double held = z < 20 ? exp(ratio * (ratio - 2 * u)) * (z < -4.5 ? 1 : erfc(z) / 2)
                               : bell * (1 - q * (1 - 3 * q * (1 - 5 * q))) / (2 * z * sqrt(M_PI));
    const double height = held / tail;
    share[SHAPE] -= held;
    share[BY_TIME] = -height;
    share[BY_VARIANCE] = (gaussian - height) / (2 * tail);
    share[BY_TAIL] = -(height * x + 2 * sigma * sigma * share[BY_VARIANCE]) / tail;
}

/* The mean over a column. Neighbouring columns share an edge, which `edge` carries unless it is `fresh`. */
static void sample_pulse(const pulse *p, double time, bool fresh, double *edge, double *mean) {
    double after[SERIES];
    if (fresh || p->boxcar > 1) arrived(p, time - p->centre - p->boxcar / 2, edge);
    arrived(p, time - p->centre + p->boxcar / 2, after);
    for (int s = 0; s < SERIES; s++)
        mean[s] = (after[s] - edge[s]) / p->boxcar, edge[s] = after[s];
}

void ws_burst_add_pulse(const ws_burst_model *model, int component, const ws_subband *band, double dm,
                        double area, ws_indices columns, double shift, float *values) {
    pulse p = pulse_in(model, component, band, dm);
    p.centre -= shift;
    const ws_indices reach = reach_of(&p, columns);
    double edge[SERIES], mean[SERIES];
    for (int i = reach.first; i < reach.end; i++) {
        sample_pulse(&p, i + 0.5, i == reach.first, edge, mean);
        values[i] += (float)(area * mean[SHAPE]);
    }
}

static double offset_of(const ws_burst_model *model, int component, double freq_mhz) {
    return (freq_mhz - model->parts[component].pivot_mhz) / model->span_mhz;
}

static double unit_spectrum(const ws_burst_model *model, int component, double freq_mhz) {
    const double *value = model->parts[component].value, x = offset_of(model, component, freq_mhz);
    return exp(fmin(x * (value[WS_SLOPE] + x * value[WS_CURVATURE]), 50));
}

double ws_burst_spectrum(const ws_burst_model *model, int component, double freq_mhz) {
    return model->parts[component].value[WS_AREA] * unit_spectrum(model, component, freq_mhz);
}

double ws_burst_width(const ws_burst_model *model, int component) {
    const ws_component *part = model->parts + component;
    const double smearing = smearing_at(model, part->pivot_mhz);
    const double variance = part->value[WS_VARIANCE] + (smearing * smearing + 1) / 12;
    return WS_FWHM_PER_SIGMA * sqrt(variance) + 0.7 * model->tail * tail_ratio(model, part->pivot_mhz);
}

double ws_burst_peak_delay(const ws_burst_model *model, int component) {
    return 0.6 * model->tail * tail_ratio(model, model->parts[component].pivot_mhz);
}

void ws_burst_signal(const ws_burst_data *data, const ws_burst_model *model, int band, ws_parts parts,
                     double shift, float *values) {
    const ws_subband *own = data->bands->band + band;
    memset(values + data->window.first, 0, sizeof(float) * (size_t)(data->window.end - data->window.first));
    for (int k = 0; k < model->count; k++) {
        const double area = ws_burst_spectrum(model, k, own->freq_mhz) * model->parts[k].scintillation[band];
        if (parts & (model->parts[k].neighbour ? WS_NEIGHBOURS : WS_OWN_PARTS))
            ws_burst_add_pulse(model, k, own, data->bands->dm, area, data->window, shift, values);
    }
}

/* ---- The products of the series ---- */

#define MAX_SERIES (SERIES * WS_MAX_COMPONENTS + 1)

/* Of one sub-band. The last series is the data less the model, and its own product is less the data's. */
typedef struct {
    double of[MAX_SERIES * MAX_SERIES];
    double spectrum[WS_MAX_COMPONENTS];
} products;

struct ws_burst_work {
    products sets[2][WS_BURST_SUBBANDS];
    double spread[WS_BURST_SUBBANDS][WS_MAX_COMPONENTS]; /* the priors' sigmas, for a modulation of 1 */
    ws_covariance normal, factor;
    double gradient[WS_MAX_PARAMETERS];
    int columns;
    double spent;
    double series[]; /* [MAX_SERIES][columns] */
};

ws_burst_work *ws_burst_work_new(int columns) {
    ws_burst_work *work = malloc(sizeof *work + sizeof(double) * MAX_SERIES * (size_t)columns);
    if (work) work->columns = columns, work->spent = 0;
    return work;
}

double ws_burst_work_spent(const ws_burst_work *work) {
    return work->spent;
}

static double dot(const double *a, const double *b, int first, int end) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = first; i < end; i++)
        sum += a[i] * b[i];
    return sum;
}

/* A saturated cell says nothing of a model that is above it. */
static void drop_exceeded(const ws_burst_data *data, const ws_burst_model *model, int b,
                          const ws_indices *reach, const double *spectrum) {
    const ws_subband *band = data->bands->band + b;
    const size_t columns = data->work->columns;
    for (int i = data->window.first; i < data->window.end; i++) {
        if (!(band->clipped[i] > 0)) continue;
        double *cell = data->work->series + i, signal = 0;
        for (int k = 0; k < model->count; k++)
            if (i >= reach[k].first && i < reach[k].end)
                signal += spectrum[k] * model->parts[k].scintillation[b] * cell[columns * SERIES * k];
        for (int s = 0; signal > band->values[i] && s <= SERIES * model->count; s++)
            cell[columns * s] = 0;
    }
}

static void multiply_series(const ws_burst_data *data, const ws_burst_model *model, int b, products *out) {
    const ws_subband *band = data->bands->band + b;
    const int last = SERIES * model->count, n = last + 1, columns = data->work->columns;
    double *series = data->work->series, *residual = series + (size_t)last * columns;
    ws_indices reach[WS_MAX_COMPONENTS + 1];
    for (int i = data->window.first; i < data->window.end; i++)
        residual[i] = band->values[i];
    const double before = dot(residual, residual, data->window.first, data->window.end);
    for (int k = 0; k < model->count; k++) {
        const pulse p = pulse_in(model, k, band, data->bands->dm);
        const double area = out->spectrum[k] = ws_burst_spectrum(model, k, band->freq_mhz);
        const bool absent = area < 1e-3 && unit_spectrum(model, k, band->freq_mhz) < 1e-3;
        double edge[SERIES], mean[SERIES], *own = series + (size_t)SERIES * k * columns;
        reach[k] = absent ? (ws_indices){0} : reach_of(&p, data->window);
        data->work->spent += reach[k].end - reach[k].first;
        for (int i = reach[k].first; i < reach[k].end; i++) {
            sample_pulse(&p, i + 0.5, i == reach[k].first, edge, mean);
            for (int s = 0; s < SERIES; s++)
                own[s * columns + i] = mean[s] * band->gain[i];
            residual[i] -= area * own[i];
        }
    }
    drop_exceeded(data, model, b, reach, out->spectrum);
    reach[model->count] = data->window;
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) {
            const ws_indices one = reach[i / SERIES], other = reach[j / SERIES];
            out->of[i * n + j] = out->of[j * n + i] =
                dot(series + (size_t)i * columns, series + (size_t)j * columns,
                    WS_MAX(one.first, other.first), WS_MIN(one.end, other.end));
        }
    out->of[n * n - 1] -= before;
}

static void evaluate(const ws_burst_data *data, const ws_burst_model *model, products *all) {
    for (int b = 0; b < data->bands->count; b++)
        multiply_series(data, model, b, all + b);
}

/* What freeing the amplitudes adds to chi squared: nothing; what the likelihood has; or what they gain by
 * chance. */
typedef enum { NO_PENALTY, LOG_DETERMINANT, FREEDOM } penalty;

/* Eliminates the amplitudes from every `stride`th series' products, and returns the penalty. */
static double eliminate(const products *given, const double *spread, double modulation, int count, int stride,
                        penalty kind, double *of) {
    const int n = SERIES * count + 1;
    double added = 0, row[MAX_SERIES];
    for (int i = 0; i < n; i += stride)
        memcpy(of + (size_t)i * n, given->of + (size_t)i * n, sizeof(double) * n);
    for (int k = 0; modulation > 0 && k < count; k++) {
        const double variance = pow(modulation * spread[k], 2);
        memcpy(row, of + (size_t)SERIES * k * n, sizeof(double) * n);
        const double growth = 1 + variance * fmax(row[(size_t)SERIES * k], 0);
        added += kind == NO_PENALTY ? 0 : kind == FREEDOM ? 1.3 * (1 - 1 / growth) : log(growth);
        for (int i = 0; growth > 1 && i < n; i += stride)
            for (int j = 0; j < n; j += stride)
                of[i * n + j] -= row[i] * row[j] * (variance / growth);
    }
    return added;
}

static double cost_of(const ws_burst_data *data, const products *all, int count, double modulation,
                      penalty kind) {
    const int n = SERIES * count + 1;
    double cost = 0, of[MAX_SERIES * MAX_SERIES];
    for (int b = 0; b < data->bands->count; b++) {
        cost += eliminate(all + b, data->work->spread[b], modulation, count, SERIES, kind, of);
        cost += of[n * n - 1];
    }
    return cost;
}

/* The priors follow the spectra between steps, and not within one: a fit would gain by raising them. */
static void choose_priors(const ws_burst_data *data, const products *all, ws_burst_model *model) {
    static const double modulations[] = {0, 0.02, 0.04, 0.08, 0.12, 0.18, 0.25, 0.35, 0.5, 0.7, 1, 1.4};
    for (int b = 0; b < data->bands->count; b++)
        memcpy(data->work->spread[b], all[b].spectrum, sizeof(double) * model->count);
    model->cost = INFINITY;
    for (size_t i = 0; i < sizeof modulations / sizeof *modulations; i++) {
        const double cost = cost_of(data, all, model->count, modulations[i], LOG_DETERMINANT) + (i > 0);
        if (cost < model->cost) model->cost = cost, model->modulation = modulations[i];
    }
}

/* A parameter's derivative is the sum of its terms. */
typedef struct {
    int parameter, series;
    double factor;
} term;

/* Also gives each component its scintillation and power. */
static void form_equations(const ws_burst_data *data, const products *all, ws_burst_model *model) {
    ws_burst_work *work = data->work;
    const int n = SERIES * model->count + 1, parameters = WS_PARAMETER(model->count, 0);
    for (int i = 0; i < parameters; i++)
        work->gradient[i] = 0, memset(work->normal[i], 0, sizeof(double) * parameters);
    for (int b = 0; b < data->bands->count; b++) {
        const ws_subband *band = data->bands->band + b;
        double of[MAX_SERIES * MAX_SERIES];
        term terms[(WS_OWN_PARAMETERS + WS_COMMON_PARAMETERS) * WS_MAX_COMPONENTS], *end = terms;
        eliminate(all + b, work->spread[b], model->modulation, model->count, 1, NO_PENALTY, of);
        for (int k = 0, s = 0; k < model->count; k++, s += SERIES) {
            ws_component *part = model->parts + k;
            const double smooth = all[b].spectrum[k], x = offset_of(model, k, band->freq_mhz);
            const double ratio = 1 + pow(model->modulation, 2) * smooth * of[s * n + n - 1],
                         area = ratio * smooth;
            part->scintillation[b] = (float)ratio;
            part->power = (b ? part->power : 0) + area * area * all[b].of[s * n + s];
            if (all[b].of[s * n + s] == 0) continue;
            /* Without the determinant's slope, a narrower pulse would gain by fitting more of the noise. */
            const double *overlaps = of + (size_t)s * n + s, prior = pow(model->modulation * smooth, 2);
            work->gradient[WS_PARAMETER(k, WS_VARIANCE)] -= prior * overlaps[BY_VARIANCE];
            work->gradient[WS_PARAMETER(k, WS_TIME)] -= prior * overlaps[BY_TIME];
            work->gradient[WS_TAIL] -= prior * overlaps[BY_TAIL] * tail_ratio(model, band->freq_mhz);
            work->gradient[WS_DM] -= prior * overlaps[BY_TIME] * (band->sweep - part->pivot_sweep);
            *end++ = (term){WS_DM, s + BY_TIME, area * (band->sweep - part->pivot_sweep)};
            *end++ = (term){WS_TAIL, s + BY_TAIL, area * tail_ratio(model, band->freq_mhz)};
            *end++ = (term){WS_PARAMETER(k, WS_TIME), s + BY_TIME, area};
            *end++ = (term){WS_PARAMETER(k, WS_VARIANCE), s + BY_VARIANCE, area};
            *end++ = (term){WS_PARAMETER(k, WS_AREA), s, unit_spectrum(model, k, band->freq_mhz)};
            *end++ = (term){WS_PARAMETER(k, WS_SLOPE), s, smooth * x};
            *end++ = (term){WS_PARAMETER(k, WS_CURVATURE), s, smooth * x * x};
            if (part->own_dm)
                *end++ = (term){WS_PARAMETER(k, WS_EXTRA_DM), s + BY_TIME,
                                area * (band->sweep - part->pivot_sweep)};
        }
        for (const term *one = terms; one < end; one++) {
            const double *row = of + (size_t)one->series * n;
            work->gradient[one->parameter] += one->factor * row[n - 1];
            for (const term *other = terms; other < end; other++)
                work->normal[one->parameter][other->parameter] +=
                    one->factor * other->factor * row[other->series];
        }
    }
}

/* ---- Steps ---- */

static double *value_of(ws_burst_model *model, int parameter) {
    const int own = parameter - WS_COMMON_PARAMETERS;
    return parameter == WS_DM     ? &model->dm
           : parameter == WS_TAIL ? &model->tail
                                  : &model->parts[own / WS_OWN_PARAMETERS].value[own % WS_OWN_PARAMETERS];
}

void ws_burst_change(ws_burst_model *model, int parameter, double change) {
    *value_of(model, parameter) += change;
    for (int k = 0; parameter == WS_DM && k < model->count; k++)
        model->parts[k].value[WS_TIME] -= change * model->parts[k].pivot_sweep;
}

typedef struct {
    double low, high;
} bounds;

static bounds bounds_of(const ws_burst_data *data, const ws_burst_model *model, int parameter) {
    const double length = data->window.end - data->window.first;
    if (parameter == WS_DM) return (bounds){data->least_dm, data->most_dm};
    if (parameter == WS_TAIL) return (bounds){0, length};
    switch ((parameter - WS_COMMON_PARAMETERS) % WS_OWN_PARAMETERS) {
    case WS_VARIANCE: return (bounds){0, length * length / 9};
    case WS_AREA: return (bounds){0, INFINITY};
    case WS_SLOPE: { /* the pivot follows the peak, which must not run away from it */
        const double *value = model->parts[(parameter - WS_COMMON_PARAMETERS) / WS_OWN_PARAMETERS].value;
        const double most = 12 + 3 * sqrt(-2 * value[WS_CURVATURE]);
        return (bounds){-most, most};
    }
    case WS_CURVATURE: return (bounds){-2 * pow(model->span_mhz / ws_subband_mhz(data->bands), 2), 0};
    case WS_EXTRA_DM: return (bounds){data->least_dm - data->most_dm, data->most_dm - data->least_dm};
    default: return (bounds){-INFINITY, INFINITY};
    }
}

static bool is_free(const ws_burst_data *data, const ws_burst_model *model, int parameter) {
    const ws_burst_bands *bands = data->bands;
    const int own = (parameter - WS_COMMON_PARAMETERS) % WS_OWN_PARAMETERS;
    if (!(data->work->normal[parameter][parameter] > 0)) return false;
    if (parameter == WS_DM)
        return !data->dm_fixed && bands->band[bands->count - 1].sweep != bands->band->sweep;
    if (parameter == WS_TAIL) return model->scattered;
    return own == WS_SLOPE ? bands->count > 1 : own != WS_CURVATURE || bands->count > 2;
}

/* Cholesky's factor of the equations for the `free` parameters, with the diagonal raised by a share. */
static void factorise(ws_burst_work *work, const int *free, int count, double damping) {
    for (int i = 0; i < count; i++)
        for (int j = 0; j <= i; j++) {
            const double given = work->normal[free[i]][free[j]];
            const double left = given - dot(work->factor[i], work->factor[j], 0, j);
            work->factor[i][j] = j < i ? left / work->factor[j][j] : sqrt(fmax(left, 0) + damping * given);
        }
}

static void solve(const ws_burst_work *work, int count, double *x) {
    for (int i = 0; i < count; i++)
        x[i] = (x[i] - dot(work->factor[i], x, 0, i)) / work->factor[i][i];
    for (int i = count - 1; i >= 0; i--) {
        x[i] /= work->factor[i][i];
        for (int j = 0; j < i; j++)
            x[j] -= work->factor[i][j] * x[i];
    }
}

/* Returns the fall in the cost that the step should give. */
static double take_step(const ws_burst_data *data, ws_burst_model *model, int held, double damping) {
    ws_burst_work *work = data->work;
    int free[WS_MAX_PARAMETERS], count = 0;
    double step[WS_MAX_PARAMETERS], fall = 0;
    for (int p = 0; p < WS_PARAMETER(model->count, 0); p++) {
        const bounds limits = bounds_of(data, model, p);
        const double value = *value_of(model, p);
        const bool pinned = work->gradient[p] < 0 ? value <= limits.low : value >= limits.high;
        if (p != held && !pinned && is_free(data, model, p))
            step[count] = work->gradient[p], free[count++] = p;
    }
    factorise(work, free, count, damping);
    solve(work, count, step);
    for (int i = 0; i < count; i++) {
        const bounds limits = bounds_of(data, model, free[i]);
        fall += step[i] * work->gradient[free[i]];
        const double value = *value_of(model, free[i]);
        ws_burst_change(model, free[i], WS_CLAMP(step[i], limits.low - value, limits.high - value));
        *value_of(model, free[i]) = fmin(fmax(*value_of(model, free[i]), limits.low), limits.high);
    }
    return fall;
}

/* Describes each spectrum from the sub-band nearest to its middle, which changes no value of the model. */
static void centre_pivots(const ws_burst_data *data, ws_burst_model *model) {
    const ws_subband *bands = data->bands->band, *end = bands + data->bands->count;
    for (int k = 0; k < model->count; k++) {
        ws_component *part = model->parts + k;
        double sum = 0, weight = 0;
        for (const ws_subband *band = bands; band < end; band++) {
            const double own = pow(unit_spectrum(model, k, band->freq_mhz), 2);
            sum += own * (double)(band - bands), weight += own;
        }
        if (!(weight > 0)) continue;
        const ws_subband *pivot = bands + lround(sum / weight);
        part->value[WS_AREA] = ws_burst_spectrum(model, k, pivot->freq_mhz);
        part->value[WS_SLOPE] += 2 * part->value[WS_CURVATURE] * offset_of(model, k, pivot->freq_mhz);
        part->value[WS_TIME] += part->value[WS_EXTRA_DM] * (pivot->sweep - part->pivot_sweep);
        part->pivot_mhz = pivot->freq_mhz, part->pivot_sweep = pivot->sweep;
    }
}

void ws_burst_fit(const ws_burst_data *data, ws_burst_model *model, int held, int steps) {
    products *now = data->work->sets[0], *next = data->work->sets[1];
    double damping = 1e-2;
    evaluate(data, model, now);
    for (bool moved = true; moved;) {
        centre_pivots(data, model);
        choose_priors(data, now, model);
        form_equations(data, now, model);
        const double before = cost_of(data, now, model->count, model->modulation, LOG_DETERMINANT);
        for (moved = false; !moved && steps-- > 0;) {
            ws_burst_model tried = *model;
            if (!(take_step(data, &tried, held, damping) > SETTLED)) return;
            evaluate(data, &tried, next);
            moved = cost_of(data, next, model->count, model->modulation, LOG_DETERMINANT) < before;
            damping = moved ? fmax(damping / 8, 1e-7) : fmax(damping * 8, 1e-2);
            if (moved) *model = tried;
        }
        products *spare = now;
        now = next, next = spare;
    }
}

double ws_burst_timing_cost(const ws_burst_data *data, const ws_burst_model *model) {
    ws_burst_model same = *model;
    evaluate(data, model, data->work->sets[0]);
    choose_priors(data, data->work->sets[0], &same);
    return cost_of(data, data->work->sets[0], model->count, 1.5, FREEDOM);
}

void ws_burst_covariance(const ws_burst_data *data, const ws_burst_model *model, ws_covariance covariance) {
    ws_burst_model same = *model;
    products *all = data->work->sets[0];
    int free[WS_MAX_PARAMETERS] = {0}, count = 0;
    evaluate(data, model, all);
    choose_priors(data, all, &same);
    form_equations(data, all, &same);
    for (int p = 0; p < WS_PARAMETER(model->count, 0); p++)
        if (is_free(data, model, p)) free[count++] = p;
    factorise(data->work, free, count, 1e-10);
    memset(covariance, 0, sizeof(ws_covariance));
    for (int i = 0; i < count; i++) {
        double column[WS_MAX_PARAMETERS] = {0};
        column[i] = 1;
        solve(data->work, count, column);
        for (int j = 0; j < count; j++)
            covariance[free[i]][free[j]] = column[j];
    }
}

void ws_burst_set_tail(ws_burst_model *model, double tail) {
    for (ws_component *part = model->parts; part < model->parts + model->count; part++) {
        const double ratio = tail_ratio(model, part->pivot_mhz), variance = part->value[WS_VARIANCE];
        const double added = ratio * ratio * (tail * tail - model->tail * model->tail);
        part->value[WS_TIME] -= 0.7 * ratio * (tail - model->tail);
        part->value[WS_VARIANCE] = fmax(variance - 0.5 * added, variance / 4);
    }
    model->tail = tail;
}

double ws_burst_reach(const ws_burst_data *data, const ws_burst_model *model, int parameter, double loss,
                      double step) {
    double sign = copysign(1, step), size = fabs(step), within = 0, beyond = INFINITY;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && size > 0; attempt++) {
        ws_burst_model moved = *model;
        if (parameter == WS_TAIL)
            ws_burst_set_tail(&moved, model->tail + sign * size);
        else
            ws_burst_change(&moved, parameter, sign * size);
        ws_burst_fit(data, &moved, parameter, 8);

        const double share = (moved.cost - model->cost) / loss;
        *(share < 1 ? &within : &beyond) = size;
        size /= sqrt(fmax(share, 0.25)); /* exact for a parabola */
        if (!(size >= within && size <= beyond)) size = (within + beyond) / 2;
        if (fabs(share - 1) < 0.2) beyond = size;
        if (fabs(share - 1) < 0.2 || beyond < 1.05 * within) break;
    }
    return isfinite(beyond) ? sign * size : NAN;
}
