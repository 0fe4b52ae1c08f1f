/* Takes groups of DMs through dedispersion and a searcher, then sifts all their lines. */
#include "periodic/periodic.h"

#include "periodic/searcher.h"
#include "periodic/sift.h"
#include "periodic/significance.h"

#define FASTEST 0.01 /* of light: what an acceleration may build up in half the data */
#define LINES_BEFORE_THINNING (1 << 18)
#define SEARCHER_BYTES ((size_t)1 << 30) /* more gains little, unless one series needs it */

typedef struct {
    const ws_periodic_options *options;
    const ws_run *run;
    ws_periodic *found;
    ws_series series;
    ws_searcher searcher;
    int level; /* the searcher's, or -1 */
    ws_lines lines;
    size_t thinned, budget;
    double span_s, floor_log_p;
    double work, work_done; /* in samples searched */
} search;

static ws_grid grid_at(const search *s, int level) {
    return ws_grid_for(s->options, ws_series_length(&s->series, level),
                       s->series.header->tsamp_s * (1 << level));
}

static bool is_searchable(const ws_grid *grid) {
    return grid->count >= WS_LEAST_PERIODIC_SAMPLES && grid->lowest_hz <= grid->highest_hz;
}

static bool check_size(const search *s, ws_error *err) {
    const ws_grid grid = grid_at(s, s->series.trials.items[0].level);
    const double fastest = 2 * FASTEST * WS_LIGHT_M_S / s->span_s;
    if (grid.count > WS_MOST_PERIODIC_SAMPLES)
        return ws_fail(err, "a series of %lld samples is over the limit of 2^30: :slice or :downsample it",
                       (long long)grid.count);
    if (grid.count < WS_LEAST_PERIODIC_SAMPLES)
        return ws_fail(err, "a periodicity search needs %d samples, and there are %lld",
                       WS_LEAST_PERIODIC_SAMPLES, (long long)grid.count);
    if (!is_searchable(&grid))
        return ws_fail(err, "these data show periods from %.3g to %.3g s, and none of those was asked for",
                       2 * grid.tsamp_s, s->span_s / 2);
    if (s->options->max_accel_m_s2 > fastest || grid.needed > WS_MOST_ACCELERATIONS)
        return ws_fail(err, "for %.4g s of these data, max_accel_m_s2 can be at most %.3g", s->span_s,
                       fmin(fastest, grid.step_m_s2 * WS_MOST_ACCELERATIONS / 2));
    return true;
}

static double count_accelerations(const ws_grid *grid) {
    return grid->nsegments * (2 * grid->fine + 1);
}

/* The FFA's trials factor is known only afterwards, so its threshold assumes one trial for each Fourier bin.
 */
static void plan_search(search *s) {
    const ws_series_trial *trials = s->series.trials.items;
    double chances = 0, each = 0;
    ws_grid grid = {0};
    for (size_t t = 0; t < s->series.trials.count; t++) {
        if (!t || trials[t].level != trials[t - 1].level) {
            grid = grid_at(s, trials[t].level);
            each = s->options->method == WS_BY_FFT ? ws_harmonics_chances(&grid, s->options->harmonics)
                                                   : 1 + (grid.highest_hz - grid.lowest_hz) * s->span_s;
        }
        if (!is_searchable(&grid)) break;
        chances += each * count_accelerations(&grid);
        s->work += (double)grid.count * count_accelerations(&grid);
    }
    s->floor_log_p = ws_log_p_needed(s->options->min_sigma, chances);
    s->budget = ws_device_budget(s->run);
}

static int end_of_level(const ws_series *series, int trial, int end) {
    const int level = series->trials.items[trial].level;
    while (trial < end && series->trials.items[trial].level == level)
        trial++;
    return trial;
}

static bool prepare_searcher(search *s, int trial, size_t memory, ws_error *err) {
    const ws_series_trial *next = s->series.trials.items + trial;
    if (next->level == s->level) return true;
    const ws_grid grid = grid_at(s, next->level);
    const int count = end_of_level(&s->series, trial, (int)s->series.trials.count) - trial;
    ws_searcher_close(&s->searcher);
    if (!ws_searcher_open(&s->searcher, s->options, &grid, s->floor_log_p, count, memory, s->run, err))
        return false;
    if (s->level < 0)
        s->found->min_period_s = s->searcher.min_period_s, s->found->max_period_s = s->searcher.max_period_s;
    s->found->min_period_at_max_dm_s = s->searcher.min_period_s;
    s->level = next->level;
    return true;
}

static bool search_batch(search *s, int first, int count, ws_error *err) {
    const ws_grid *grid = &s->searcher.grid;
    for (int segment = 0; segment < grid->nsegments; segment++) {
        if (!ws_run_step(s->run, "searching", s->span_s * s->work_done / s->work, s->span_s, err) ||
            !ws_searcher_run(&s->searcher, &s->series, first, count, segment, &s->lines, err))
            return false;
        s->work_done += (double)count * (double)grid->count * (2 * grid->fine + 1);
        if (s->lines.count < 2 * s->thinned + LINES_BEFORE_THINNING) continue;
        ws_thin_lines(&s->lines, s->span_s);
        s->thinned = s->lines.count;
    }
    s->found->chances += count * count_accelerations(grid) * s->searcher.chances;
    s->found->trials += count * grid->needed;
    s->found->dms += count;
    s->found->max_dm = s->series.trials.items[first + count - 1].dm;
    return true;
}

static bool has_more(const search *s) {
    if (s->found->dms == (int)s->series.trials.count) return false;
    const ws_grid grid = grid_at(s, s->series.trials.items[s->found->dms].level);
    return is_searchable(&grid);
}

static bool search_group(search *s, ws_error *err) {
    ws_series *series = &s->series;
    const double started_s = ws_now_s();
    if (!prepare_searcher(s, series->end, WS_MIN(s->budget / 3, SEARCHER_BYTES), err)) return false;
    const size_t taken = s->searcher.device_bytes, left = s->budget - WS_MIN(taken, s->budget);
    if (!ws_series_advance(series, left, taken, err)) return false;
    s->found->device_bytes = WS_MAX(s->found->device_bytes, taken + series->device_bytes);
    s->found->groups++;
    const double made_s = ws_now_s();
    while (s->found->dms < series->end && has_more(s)) {
        const int first = s->found->dms;
        if (!prepare_searcher(s, first, taken, err)) return false;
        const int end = end_of_level(series, first, WS_MIN(first + s->searcher.spectrum.batch, series->end));
        if (!search_batch(s, first, end - first, err)) return false;
    }
    s->found->dedispersing_s += made_s - started_s, s->found->searching_s += ws_now_s() - made_s;
    return true;
}

static ws_periodic_candidate candidate_of(const search *s, const ws_sieve *sieve, const ws_line *line) {
    const double turns = ws_line_sharpness(line);
    return (ws_periodic_candidate){
        .period_s = 1 / line->freq_hz,
        .dm = line->dm,
        .accel_m_s2 = line->accel_m_s2,
        .snr = line->harmonics ? sqrt(2 * (line->score - line->harmonics)) : line->score,
        .sigma = ws_corrected_sigma(line->log_p, s->found->chances),
        .harmonics = line->harmonics,
        .duty_cycle = line->duty,
        .freq_error_hz = turns / s->span_s,
        .dm_error = sieve->sweep_s ? turns / line->freq_hz / sieve->sweep_s : 0,
        .accel_error_m_s2 = sieve->accelerated ? 6 * turns / ws_drift_bins(1, line->freq_hz, s->span_s) : 0};
}

static bool list_sources(search *s, ws_error *err) {
    const ws_sieve sieve = {s->span_s,
                            s->series.sweep.longest * s->series.header->tsamp_s,
                            s->found->trials > s->found->dms,
                            ws_log_p_needed(s->options->min_sigma, s->found->chances),
                            WS_MOST_SOURCES,
                            1 / s->found->min_period_s};
    bool too_many, too_fast = false;
    if (!ws_sift(&s->lines, &sieve, s->run, &too_many, err)) return false;
    if (too_many)
        ws_run_warn(s->run,
                    "only the %d most significant sources are listed: give the interference in a zaplist",
                    WS_MOST_SOURCES);
    for (size_t i = 0; i < s->lines.count; i++) {
        const ws_periodic_candidate source = candidate_of(s, &sieve, s->lines.items + i);
        if (s->options->method == WS_BY_FFA ||
            1 / source.period_s - source.freq_error_hz <= 1 / s->options->min_period_s) {
            if (!WS_APPEND(&s->found->candidates, source)) return ws_fail_memory(err);
        } else if (!too_fast) {
            ws_run_warn(s->run, "a source at %.9g s and DM %.4g is left out, being below min_period_s",
                        source.period_s, source.dm);
            too_fast = true;
        }
    }
    return true;
}

static void report(const search *s) {
    ws_periodic *found = s->found;
    const ws_series *series = &s->series;
    const double samples = (double)ws_series_length(series, 0) * series->header->nchan;
    const double last_dm = series->trials.items[series->trials.count - 1].dm;
    found->from_s = series->header->start_s + (double)series->wanted.first * series->header->tsamp_s;
    found->to_s = found->from_s + s->span_s;
    found->min_dm = series->trials.items[0].dm;
    found->masked_share = 1 - series->live_samples / samples;
    found->too_sparse = series->whole.too_sparse;
    found->bad_samples = series->bad_samples;
    if (found->max_dm < last_dm)
        ws_run_warn(s->run,
                    "DMs from %.4g to %.4g were NOT searched: they smear out all the periods asked for",
                    found->max_dm, last_dm);
}

static bool find(search *s, ws_stream *stream, ws_error *err) {
    if (!ws_series_open(&s->series, stream, s->options->max_period_s, s->run, err)) return false;
    s->span_s = (double)ws_series_length(&s->series, 0) * s->series.header->tsamp_s;
    if (!check_size(s, err)) return false;
    plan_search(s);
    while (has_more(s))
        if (!search_group(s, err)) return false;
    const double started_s = ws_now_s();
    if (!list_sources(s, err)) return false;
    s->found->sifting_s = ws_now_s() - started_s;
    report(s);
    return ws_run_step(s->run, "searching", s->span_s, s->span_s, err);
}

bool ws_find_periodic(ws_periodic *found, ws_stream *stream, const ws_periodic_options *options,
                      const ws_run *run, ws_error *err) {
    *found = (ws_periodic){0};
    search *s = calloc(1, sizeof *s);
    if (!s) return ws_fail_memory(err);
    s->options = options, s->run = run, s->found = found, s->level = -1;
    const bool ok = find(s, stream, err);
    ws_searcher_close(&s->searcher);
    ws_series_close(&s->series);
    free(s->lines.items);
    free(s);
    return ok;
}

void ws_periodic_free(ws_periodic *found) {
    free(found->candidates.items);
    *found = (ws_periodic){0};
}
