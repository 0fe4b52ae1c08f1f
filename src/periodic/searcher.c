#include "periodic/searcher.h"

#include "periodic/significance.h"

#define GPU_BATCH_SAMPLES 0x1p24
#define MOST_BATCH 64

static size_t lay_out(ws_searcher *s, void *base) {
    ws_arena memory = {base, 0};
    ws_spectrum_lay_out(&s->spectrum, &memory);
    if (s->options->method == WS_BY_FFT) ws_harmonics_lay_out(&s->harmonics, &memory);
    return memory.used;
}

/* The batch gets up to `memory`, and `others` is what the method needs besides. */
static bool take_memory(ws_searcher *s, int nseries, size_t memory, size_t others, ws_error *err) {
    const ws_run *run = s->spectrum.run;
    const double wanted =
        run->device->backend->host_memory ? run->threads : ceil(GPU_BATCH_SAMPLES / (double)s->grid.count);
    s->spectrum.batch = (int)fmin(wanted, WS_MIN(nseries, MOST_BATCH));
    while ((s->device_bytes = lay_out(s, NULL)) + others > memory && s->spectrum.batch > 1)
        s->spectrum.batch--;
    if (s->device_bytes + others > ws_device_budget(run))
        return ws_fail_budget(run, "searching one series", s->device_bytes + others, err);
    s->device_memory = ws_device_alloc(run->device, "searching one series", s->device_bytes, err);
    if (!s->device_memory) return false;
    lay_out(s, s->device_memory);
    ws_spectrum_start(&s->spectrum);
    return true;
}

static bool open_ffa(ws_searcher *s, double log_p, int nseries, size_t memory, ws_error *err) {
    const ws_ffa_options options = {s->options->min_period_s, s->options->max_period_s,
                                    WS_CLAMP(ws_sigma_with_tail(log_p), 3, 8)};
    const size_t least = ws_ffa_least_memory(&options, s->grid.count, s->grid.tsamp_s);
    if (!take_memory(s, nseries, memory, least, err)) return false;
    const size_t spare = memory - WS_MIN(s->device_bytes, memory), allowed = WS_MAX(spare, least);
    s->ffa = ws_ffa_open(&options, s->grid.count, s->grid.tsamp_s, allowed, s->spectrum.run, err);
    if (!s->ffa) return false;
    s->device_bytes += allowed;
    s->chances = ws_ffa_chances(s->ffa);
    ws_ffa_periods(s->ffa, &s->min_period_s, &s->max_period_s);
    return true;
}

bool ws_searcher_open(ws_searcher *s, const ws_periodic_options *options, const ws_grid *grid, double log_p,
                      int nseries, size_t memory, const ws_run *run, ws_error *err) {
    const bool ffa = options->method == WS_BY_FFA, resamples = grid->nsegments > 1 || (ffa && options->nzaps);
    *s = (ws_searcher){options, *grid,
                       .spectrum = {run, grid->count, grid->tsamp_s, .transforms = !ffa || resamples,
                                    .resamples = resamples}};
    if (!ws_spectrum_plan(&s->spectrum, options->zaps, options->nzaps, err)) return false;
    if (ffa) return open_ffa(s, log_p, nseries, memory, err);
    s->harmonics = ws_harmonics_plan(&s->grid, &s->spectrum, options->harmonics, log_p);
    s->chances = ws_harmonics_chances(grid, options->harmonics);
    s->min_period_s = 1 / grid->highest_hz, s->max_period_s = 1 / grid->lowest_hz;
    return take_memory(s, nseries, memory, 0, err);
}

void ws_searcher_close(ws_searcher *s) {
    ws_ffa_close(s->ffa);
    if (s->device_memory)
        s->spectrum.run->device->backend->release(s->spectrum.run->device, s->device_memory);
    ws_spectrum_close(&s->spectrum);
    *s = (ws_searcher){0};
}

static bool run_fft(ws_searcher *s, int count, int segment, ws_lines *lines, ws_error *err) {
    ws_spectrum *spectrum = &s->spectrum;
    if (segment) ws_spectrum_resample(spectrum, count, ws_grid_accel(&s->grid, segment, 0));
    return (segment ? ws_spectrum_transform(spectrum, count, true, err)
                    : ws_spectrum_whiten(spectrum, count, err)) &&
           ws_harmonics_search(&s->harmonics, count, segment, lines, err) &&
           (segment || !spectrum->resamples || ws_spectrum_transform(spectrum, count, false, err));
}

static bool run_ffa(ws_searcher *s, int count, int segment, ws_lines *lines, ws_error *err) {
    ws_spectrum *spectrum = &s->spectrum;
    const double accel_m_s2 = ws_grid_accel(&s->grid, segment, 0);
    if (spectrum->resamples) {
        if (!segment &&
            !(ws_spectrum_whiten(spectrum, count, err) && ws_spectrum_transform(spectrum, count, false, err)))
            return false;
        ws_spectrum_resample(spectrum, count, accel_m_s2);
    }
    const ws_series_group group = {spectrum->series, count, s->grid.count, spectrum->length, s->grid.tsamp_s};
    const size_t before = lines->count;
    const bool ok = ws_ffa_search(s->ffa, &group, lines, err);
    for (size_t i = before; i < lines->count; i++)
        lines->items[i].accel_m_s2 = accel_m_s2;
    return ok;
}

bool ws_searcher_run(ws_searcher *s, const ws_series *series, int first, int count, int segment,
                     ws_lines *lines, ws_error *err) {
    const size_t before = lines->count;
    for (int i = 0; i < count && !segment; i++)
        ws_series_fetch(series, first + i, s->spectrum.length, s->spectrum.series + i * s->spectrum.length);
    if (!(s->ffa ? run_ffa : run_fft)(s, count, segment, lines, err)) return false;
    for (size_t i = before; i < lines->count; i++) {
        ws_line *line = lines->items + i;
        line->dm = series->trials.items[first + line->series].dm;
        line->tsamp_s = s->grid.tsamp_s;
    }
    return true;
}
