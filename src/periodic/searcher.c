#include "periodic/searcher.h"

#include "periodic/ffa_trials.h"

#define GPU_BATCH_SAMPLES 0x1p24

static size_t lay_out(ws_searcher *s, void *base) {
    ws_arena memory = {base, 0};
    ws_spectrum_lay_out(&s->spectrum, &memory);
    if (s->sums) ws_harmonics_lay_out(&s->harmonics, &memory);
    return memory.used;
}

/* The batch gets up to `memory`, and `others` is what the FFA needs besides. */
static bool take_memory(ws_searcher *s, size_t memory, size_t others, ws_error *err) {
    const ws_run *run = s->spectrum.run;
    const double wanted =
        run->device->backend->host_memory ? run->threads : ceil(GPU_BATCH_SAMPLES / (double)s->grid.count);
    int nseries = 0;
    for (size_t t = 0; t < s->series->trials.count; t++)
        nseries += s->series->trials.items[t].level == s->level;
    s->spectrum.batch = (int)fmin(wanted, WS_MIN(nseries, WS_MOST_BATCH));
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

static bool open_ffa(ws_searcher *s, double floor_snr, size_t memory, ws_error *err) {
    ws_ffa_options options = ws_ffa_options_at(s->options, s->series, s->level);
    options.floor_snr = floor_snr;
    const size_t least = ws_ffa_least_memory(&options, s->grid.count, s->grid.tsamp_s);
    if (!take_memory(s, memory, least, err)) return false;
    const size_t spare = memory - WS_MIN(s->device_bytes, memory), allowed = WS_MAX(spare, least);
    s->ffa = ws_ffa_open(&options, s->grid.count, s->grid.tsamp_s, allowed, s->spectrum.run, err);
    if (!s->ffa) return false;
    s->device_bytes += ws_ffa_memory(s->ffa);
    s->chances += ws_ffa_chances(s->ffa) * (s->sums ? 1 : s->grid.nsegments);
    if (!s->sums) ws_ffa_periods(s->ffa, &s->min_period_s, &s->max_period_s);
    return true;
}

bool ws_searcher_open(ws_searcher *s, const ws_periodic_options *options, const ws_series *series, int level,
                      const ws_floors *floors, size_t memory, ws_error *err) {
    const ws_grid grid = ws_grid_at(options, series, level);
    const bool folds = floors && options->method != WS_BY_FFT;
    *s = (ws_searcher){
        options,
        series,
        level,
        grid,
        .spectrum = {series->run, grid.count, grid.tsamp_s, .inverts = folds || grid.nsegments > 1},
        .sums = floors && options->method != WS_BY_FFA,
        .min_period_s = 1 / grid.highest_hz,
        .max_period_s = 1 / grid.lowest_hz};
    if (!ws_spectrum_plan(&s->spectrum, options->zaps, options->nzaps, err)) return false;
    if (s->sums) {
        s->harmonics = ws_harmonics_plan(&s->grid, &s->spectrum, options->harmonics, floors->log_p);
        s->chances = ws_harmonics_chances(&grid, options->harmonics);
    }
    return folds ? open_ffa(s, floors->ffa_snr, memory, err) : take_memory(s, memory, 0, err);
}

void ws_searcher_close(ws_searcher *s) {
    ws_ffa_close(s->ffa);
    if (s->device_memory)
        s->spectrum.run->device->backend->release(s->spectrum.run->device, s->device_memory);
    ws_spectrum_close(&s->spectrum);
    *s = (ws_searcher){0};
}

/* Barycentres by adding and dropping whole samples, which keeps the noise white. The first spectrum's memory
 * is free to hold the series meanwhile. */
static void fetch(const ws_searcher *s, int trial, int slot) {
    const ws_spectrum *spectrum = &s->spectrum;
    const int64_t count = spectrum->count, parts = s->options->ndelays;
    float *uniform = spectrum->series + slot * spectrum->length, *observed = spectrum->whiten.spectra.values;
    ws_series_fetch(s->series, trial, spectrum->length, parts ? observed : uniform);
    if (!parts) return;
    ws_device *device = spectrum->run->device;
    device->backend->fill(device, WS_QUEUE_MAIN, uniform, 0, spectrum->length * sizeof *uniform);
    for (int64_t part = 0, next = 0; part < parts; part = next) {
        const int64_t shift = llround(s->options->delays_s[part] / spectrum->tsamp_s);
        while (next < parts && llround(s->options->delays_s[next] / spectrum->tsamp_s) == shift)
            next++;
        const int64_t from = WS_MAX(part * count / parts, shift),
                      to = WS_MIN(next * count / parts, count + shift);
        if (from < to)
            device->backend->copy(device, WS_QUEUE_MAIN, uniform + from, observed + from - shift,
                                  (to - from) * sizeof *uniform);
    }
}

bool ws_searcher_load(ws_searcher *s, const int *trials, const int *segments, int count, ws_error *err) {
    ws_spectrum *spectrum = &s->spectrum;
    bool moved[WS_MOST_BATCH], any = false;
    for (int i = 0; i < count; i++) {
        fetch(s, trials[i], i);
        any |= moved[i] = segments[i];
    }
    if (!ws_spectrum_whiten(spectrum, count, err)) return false;
    if (!any) return true;
    if (!ws_spectrum_invert(spectrum, count, moved, err)) return false;
    for (int i = 0; i < count; i++)
        if (moved[i]) ws_spectrum_resample(spectrum, i, i, ws_grid_arc(&s->grid, segments[i], 0));
    return ws_spectrum_transform(spectrum, count, moved, err);
}

static ws_line origin_of(const ws_searcher *s, int trial, int segment) {
    const ws_arc arc = ws_grid_arc(&s->grid, segment, 0);
    return (ws_line){.dm = s->series->trials.items[trial].dm,
                     .accel_m_s2 = arc.accel_m_s2,
                     .jerk_m_s3 = arc.jerk_m_s3,
                     .series = trial,
                     .segment = segment,
                     .level = s->level};
}

static bool sum_powers(ws_searcher *s, const int *trials, int count, int segment, ws_lines *lines,
                       ws_error *err) {
    ws_line origins[WS_MOST_BATCH];
    for (int i = 0; i < count; i++) {
        origins[i] = origin_of(s, trials[i], segment);
        if (segment) ws_spectrum_resample(&s->spectrum, i, i, ws_grid_arc(&s->grid, segment, 0));
    }
    return (!segment || ws_spectrum_transform(&s->spectrum, count, NULL, err)) &&
           ws_harmonics_search(&s->harmonics, origins, count, lines, err);
}

static bool fold(ws_searcher *s, const int *trials, int count, const bool *folded, int segment,
                 ws_lines *lines, ws_error *err) {
    const ws_spectrum *spectrum = &s->spectrum;
    ws_device *device = spectrum->run->device;
    ws_series_group group = {spectrum->series, 0, s->grid.count, spectrum->length, s->grid.tsamp_s};
    ws_line origins[WS_MOST_BATCH];
    for (int i = 0; i < count; i++) {
        if (!folded[i]) continue;
        if (segment)
            ws_spectrum_resample(spectrum, i, group.count, ws_grid_arc(&s->grid, segment, 0));
        else
            device->backend->copy(device, WS_QUEUE_MAIN, spectrum->series + group.count * spectrum->length,
                                  spectrum->white + i * spectrum->length, spectrum->length * sizeof(float));
        origins[group.count++] = origin_of(s, trials[i], segment);
    }
    return ws_ffa_add(s->ffa, &group, origins, lines, err);
}

/* Beside the sums, the FFA tries no accelerations: it is there for slow pulsars, which they hardly smear. */
bool ws_searcher_run(ws_searcher *s, int first, int count, const bool *folded, int segment, ws_lines *lines,
                     ws_error *err) {
    ws_spectrum *spectrum = &s->spectrum;
    int trials[WS_MOST_BATCH], taken = 0;
    bool wanted[WS_MOST_BATCH];
    for (int i = 0; i < count; i++)
        if (s->sums || folded[i]) trials[taken] = first + i, wanted[taken++] = folded[i];
    if (!taken) return true;
    for (int i = 0; i < taken && !segment; i++)
        fetch(s, trials[i], i);
    if (!segment && !ws_spectrum_whiten(spectrum, taken, err)) return false;
    if (s->sums && !sum_powers(s, trials, taken, segment, lines, err)) return false;
    const bool *needed = s->grid.nsegments > 1 ? NULL : wanted;
    if (!segment && spectrum->inverts && !ws_spectrum_invert(spectrum, taken, needed, err)) return false;
    return !s->ffa || (segment && s->sums) || fold(s, trials, taken, wanted, segment, lines, err);
}

bool ws_searcher_finish(ws_searcher *s, ws_lines *lines, ws_error *err) {
    return !s->ffa || ws_ffa_finish(s->ffa, lines, err);
}
