/* Sub-bands are cut to have equal sweeps. They are summed once for a run of trials, within which the delay
 * across a sub-band changes by under a column; each trial then adds the sub-bands. */
#include "sinks/dm_time.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/shared.h"

#define MAX_SUBBANDS 128
#define MAX_RUN 256

typedef struct {
    int first, end;
} interval;

typedef struct {
    const ws_dynspec *cut;
    const ws_dm_time_request *request;
    int subbands, run_trials;
    double least_sweep, subband_sweep;
    int span;          /* columns of a trial's series: the request's, and the boxcars' reach on each side */
    int margin;        /* columns on each side of a sub-band's series, for the shifts within a run */
    interval *present; /* [row]: from its first column with data to its last */
} plan;

typedef struct {
    float *values;
    int rows;
    interval present;
} subband;

static double middle_sweep(const plan *p, int band) {
    return p->least_sweep + (band + 0.5) * p->subband_sweep;
}

static int64_t shift_of(double columns) {
    return (int64_t)round(fmax(-1e9, fmin(columns, 1e9)));
}

/* Where a sub-band's series starts in a row of the cut-out that has its middle sweep. */
static int64_t origin(const plan *p, int band, double dm) {
    return p->request->first_column - p->request->max_width +
           shift_of((dm - p->cut->dm) * middle_sweep(p, band));
}

static void sum_subbands(const plan *p, double dm, subband *bands) {
    int length = p->span + 2 * p->margin;
    for (subband *band = bands; band < bands + p->subbands; band++) {
        memset(band->values, 0, sizeof(float) * (size_t)length);
        *band = (subband){band->values, 0, {length, 0}};
    }
    for (int r = p->request->first_row; r < p->request->end_row; r++) {
        const ws_dynspec_row *row = &p->cut->row[r];
        int b = p->subband_sweep > 0
                    ? (int)fmin((row->sweep - p->least_sweep) / p->subband_sweep, p->subbands - 1)
                    : 0;
        int64_t first = origin(p, b, dm) - p->margin +
                        shift_of((dm - p->cut->dm) * (row->sweep - middle_sweep(p, b)) + row->lag);
        int64_t from = p->present[r].first - first, to = p->present[r].end - first;
        if (from >= to || from >= length || to <= 0) continue;
        ws_dynspec_add_row(p->cut, r, first, length, bands[b].values, NULL);
        bands[b].rows++;
        bands[b].present.first = (int)WS_CLAMP(from, 0, bands[b].present.first);
        bands[b].present.end = (int)WS_CLAMP(to, bands[b].present.end, length);
    }
}

/* series[span], and in live[pixels + 1] how the number of rows with data changes from pixel to pixel. */
static void sum_trial(const plan *p, const subband *bands, double run_dm, double dm, float *series,
                      int *live) {
    const ws_dm_time_request *request = p->request;
    int pixels = ws_dm_time_pixels(request);
    memset(series, 0, sizeof(float) * (size_t)p->span);
    memset(live, 0, sizeof(int) * (size_t)(pixels + 1));
    for (int b = 0; b < p->subbands; b++) {
        if (bands[b].rows == 0) continue;
        int offset = WS_CLAMP(p->margin + (int)(origin(p, b, dm) - origin(p, b, run_dm)), 0, 2 * p->margin);
        const float *restrict values = bands[b].values + offset;
#pragma omp simd
        for (int i = 0; i < p->span; i++)
            series[i] += values[i];
        int start = offset + request->max_width;
        live[WS_CLAMP((bands[b].present.first - start) / request->pool, 0, pixels)] += bands[b].rows;
        live[WS_CLAMP((bands[b].present.end - start + request->pool - 1) / request->pool, 0, pixels)] -=
            bands[b].rows;
    }
}

/* Turns `series` into its running sum, and uses best[columns] as scratch. */
static void keep_peaks(const plan *p, float *series, float *best, const int *live, float *pixels) {
    const ws_dm_time_request *request = p->request;
    for (int i = 1; i < p->span; i++)
        series[i] += series[i - 1];
    for (int i = 0; i < request->columns; i++)
        best[i] = -INFINITY;
    for (int width = request->min_width; width <= request->max_width; width *= 2) {
        const float *before = series + request->max_width - width / 2 - 1;
        float scale = 1 / sqrtf((float)width);
#pragma omp simd
        for (int i = 0; i < request->columns; i++) {
            float snr = (before[i + width] - before[i]) * scale;
            best[i] = snr > best[i] ? snr : best[i];
        }
    }
    for (int pixel = 0, rows = 0, i = 0; i < request->columns; pixel++) {
        float peak = -INFINITY;
        for (int end = WS_CLAMP(i + request->pool, 0, request->columns); i < end; i++)
            peak = best[i] > peak ? best[i] : peak;
        rows += live[pixel];
        pixels[pixel] = rows > 0 ? peak / sqrtf((float)rows) : NAN;
    }
}

static bool run_trials(const plan *p, int first, float *plane) {
    const ws_dm_time_request *request = p->request;
    int end = WS_CLAMP(first + p->run_trials, 0, request->trials), pixels = ws_dm_time_pixels(request);
    size_t length = (size_t)p->span + 2 * (size_t)p->margin;
    float *memory = malloc(sizeof(float) * length * (size_t)(p->subbands + 2));
    int *live = malloc(sizeof(int) * (size_t)(pixels + 1));
    bool ok = memory && live;
    if (ok) {
        subband bands[MAX_SUBBANDS] = {0};
        for (int b = 0; b < p->subbands; b++)
            bands[b].values = memory + (size_t)(b + 2) * length;
        double run_dm = request->first_dm + request->dm_step * (first + end - 1) / 2;
        sum_subbands(p, run_dm, bands);
        for (int trial = first; trial < end; trial++) {
            sum_trial(p, bands, run_dm, request->first_dm + trial * request->dm_step, memory, live);
            keep_peaks(p, memory, memory + length, live, plane + (size_t)trial * (size_t)pixels);
        }
    }
    free(memory);
    free(live);
    return ok;
}

static interval columns_with_data(const ws_dynspec *cut, int row) {
    const float *values = ws_dynspec_values(cut, row);
    interval present = {0, cut->columns};
    while (present.first < present.end && isnan(values[present.first]))
        present.first++;
    while (present.first < present.end && isnan(values[present.end - 1]))
        present.end--;
    return present;
}

static void make_plan(plan *p) {
    const ws_dm_time_request *request = p->request;
    double most_sweep = -INFINITY, step = fabs(request->dm_step);
    p->least_sweep = INFINITY;
    for (int r = request->first_row; r < request->end_row; r++) {
        p->least_sweep = fmin(p->least_sweep, p->cut->row[r].sweep);
        most_sweep = fmax(most_sweep, p->cut->row[r].sweep);
        p->present[r] = columns_with_data(p->cut, r);
    }
    p->subbands = WS_CLAMP((int)ceil(sqrt(request->end_row - request->first_row)), 1, MAX_SUBBANDS);
    p->subband_sweep = (most_sweep - p->least_sweep) / p->subbands;
    double furthest = fmax(fabs(most_sweep), fabs(p->least_sweep));
    p->run_trials =
        (int)fmax(1, fmin(fmin(1 / (step * p->subband_sweep), 4 * MAX_RUN / (step * furthest)), MAX_RUN));
    p->margin = (int)ceil((p->run_trials - 1) * step * furthest / 2) + 1;
    p->span = request->columns + 2 * request->max_width;
}

bool ws_dm_time(const ws_dynspec *cut, const ws_dm_time_request *request, const ws_run *run, float *plane,
                ws_error *err) {
    plan p = {cut, request, .present = calloc((size_t)cut->rows, sizeof(interval))};
    if (!p.present) return ws_fail_memory(err);
    make_plan(&p);
    bool ok = true;
#pragma omp parallel for num_threads(run->threads) schedule(dynamic) reduction(&& : ok)
    for (int first = 0; first < request->trials; first += p.run_trials)
        ok = ok && !ws_run_interrupted(run) && run_trials(&p, first, plane);
    free(p.present);
    if (ws_run_interrupted(run)) return ws_fail(err, "interrupted");
    return ok || ws_fail_memory(err);
}
