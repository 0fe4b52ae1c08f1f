/* Takes groups of DMs through dedispersion and a searcher, whose thresholds are low. The best of all their
 * lines are then folded, and the folds are sifted. */
#include "periodic/periodic.h"

#include "periodic/ffa_trials.h"
#include "periodic/revisit.h"
#include "periodic/searcher.h"
#include "periodic/shortlist.h"
#include "periodic/significance.h"

#define FASTEST 0.01 /* of light: what an acceleration may build up in half the data */
#define LINES_BEFORE_THINNING (1 << 18)
#define SEARCHER_BYTES ((size_t)1 << 30) /* more gains little, unless one series needs it */

/* What noise may give the first stage. */
#define QUOTA 300.0       /* lines to fold */
#define MOST_SUMS 1e5     /* to look at */
#define LOOSEST_SUM 1e-4  /* the chance of one */
#define LOOSEST_FOLD 3e-6 /* the chance of a boxcar, in a lone series */

typedef struct {
    const ws_periodic_options *options;
    const ws_run *run;
    ws_periodic *found;
    ws_series series;
    ws_searcher searcher;
    ws_scope scope;
    ws_floors floors;
    bool *folded; /* whether each trial has the FFA */
    ws_lines lines;
    size_t thinned, budget, taken; /* the last is the searcher's share of the budget */
    double span_s;
    double work, work_done; /* in samples resampled */
} search;

static ws_grid grid_at(const search *s, int level) {
    return ws_grid_at(s->options, &s->series, level);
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
    const double most_accel = fmin(fastest, grid.accel.step * WS_MOST_ACCELERATIONS / 2);
    if (s->options->max_accel_m_s2 > most_accel)
        return ws_fail(err, "for %.4g s of these data, max_accel_m_s2 can be at most %.3g", s->span_s,
                       most_accel);
    const double most_jerk =
        fmin(fastest / s->span_s, grid.jerk.step * WS_MOST_ACCELERATIONS / 2 / grid.accel.needed);
    if (s->options->max_jerk_m_s3 > most_jerk)
        return ws_fail(err,
                       "for %.4g s of these data and those accelerations, max_jerk_m_s3 can be at most %.3g",
                       s->span_s, most_jerk);
    return true;
}

static bool plan_search(search *s, ws_error *err) {
    const ws_series_trial *trials = s->series.trials.items;
    const double tsamp_s = s->series.header->tsamp_s;
    ws_grid grid = grid_at(s, trials[0].level);
    ws_scope *scope = &s->scope;
    *scope = (ws_scope){s->span_s,
                        tsamp_s,
                        grid.lowest_hz,
                        grid.highest_hz,
                        s->series.sweep.longest * tsamp_s,
                        .accel_range_m_s2 = grid.accel.needed > 1 ? 2 * s->options->max_accel_m_s2 : 0,
                        .jerk_range_m_s3 = grid.jerk.needed > 1 ? 2 * s->options->max_jerk_m_s3 : 0,
                        .naccels = grid.accel.needed,
                        .njerks = grid.jerk.needed,
                        .searches = s->options->searches,
                        .log_quota = log(QUOTA * s->options->searches),
                        .log_least = ws_log_expected_at(s->options->min_sigma)};
    double chances = 0;
    for (size_t t = 0; t < s->series.trials.count; t++, scope->ndms++) {
        if (t && trials[t].level != trials[t - 1].level) grid = grid_at(s, trials[t].level);
        if (!is_searchable(&grid)) break;
        chances += ws_harmonics_chances(&grid, s->options->harmonics);
        s->work += (double)grid.count * grid.nsegments;
        scope->dm_range = fmax(scope->dm_range, fabs(trials[t].dm - trials[0].dm));
        scope->nlevels = trials[t].level + 1;
    }
    s->floors.log_p = log(fmin(MOST_SUMS / chances, LOOSEST_SUM));
    s->floors.ffa_snr = ws_sigma_with_tail(log(LOOSEST_FOLD / sqrt(scope->ndms)));
    s->budget = ws_device_budget(s->run);
    s->folded = calloc(scope->ndms, sizeof *s->folded);
    if (!s->folded) return ws_fail_memory(err);
    ws_choose_ffa_trials(s->options, &s->series, scope, s->folded);
    return true;
}

static bool prepare_searcher(search *s, size_t memory, ws_error *err) {
    const int level = s->series.trials.items[s->found->dms].level;
    if (s->found->dms && level == s->searcher.level) return true;
    ws_searcher_close(&s->searcher);
    if (!ws_searcher_open(&s->searcher, s->options, &s->series, level, &s->floors, memory, err)) return false;
    if (!s->found->dms)
        s->found->min_period_s = s->searcher.min_period_s, s->found->max_period_s = s->searcher.max_period_s;
    s->found->min_period_at_max_dm_s = s->searcher.min_period_s;
    s->taken = WS_MAX(s->taken, s->searcher.device_bytes);
    return true;
}

static bool search_batch(search *s, int first, int count, ws_error *err) {
    const ws_grid *grid = &s->searcher.grid;
    const int next = first + count;
    const bool ends_level = next == s->scope.ndms || s->series.trials.items[next].level != s->searcher.level;
    for (int segment = 0; segment < grid->nsegments; segment++) {
        const size_t before = s->lines.count;
        if (!ws_run_step(s->run, "searching", s->span_s * s->work_done / s->work, s->span_s, err) ||
            !ws_searcher_run(&s->searcher, first, count, s->folded + first, segment, &s->lines, err) ||
            (ends_level && segment + 1 == grid->nsegments &&
             !ws_searcher_finish(&s->searcher, &s->lines, err)))
            return false;
        ws_drop_weak_lines(&s->lines, before, &s->scope);
        s->work_done += (double)count * (double)grid->count;
        if (s->lines.count < 2 * s->thinned + LINES_BEFORE_THINNING) continue;
        ws_thin_lines(&s->lines, &s->scope);
        s->thinned = s->lines.count;
    }
    s->found->chances += count * s->searcher.chances;
    s->found->trials += count * grid->needed;
    s->found->dms += count;
    s->found->max_dm = s->series.trials.items[first + count - 1].dm;
    return true;
}

static bool search_group(search *s, ws_error *err) {
    ws_series *series = &s->series;
    const double started_s = ws_now_s();
    if (!prepare_searcher(s, s->taken ? s->taken : WS_MIN(s->budget / 3, SEARCHER_BYTES), err) ||
        !ws_series_advance(series, series->end, s->budget - WS_MIN(s->taken, s->budget), s->taken, err))
        return false;
    s->found->device_bytes = WS_MAX(s->found->device_bytes, s->taken + series->device_bytes);
    const double made_s = ws_now_s();
    for (const int end = WS_MIN(series->end, s->scope.ndms); s->found->dms < end;) {
        if (!prepare_searcher(s, s->taken, err)) return false;
        const ws_series_trial *next = series->trials.items + s->found->dms;
        const int most = WS_MIN(s->searcher.spectrum.batch, end - s->found->dms);
        int count = 1;
        while (count < most && next[count].level == next->level)
            count++;
        if (!search_batch(s, s->found->dms, count, err)) return false;
    }
    s->found->dedispersing_s += made_s - started_s, s->found->searching_s += ws_now_s() - made_s;
    return true;
}

static bool find_sources(search *s, ws_error *err) {
    const double started_s = ws_now_s();
    bool too_many;
    if (!ws_shortlist(&s->lines, &s->scope, WS_MOST_LINES, s->run, &too_many, err)) return false;
    if (too_many)
        ws_run_warn(s->run,
                    "only the %d strongest lines were followed up: give the interference in a zaplist",
                    WS_MOST_LINES);
    if (!ws_add_skipped_trials(&s->lines, &s->series, &s->scope, s->folded)) return ws_fail_memory(err);
    s->scope.crowded = ws_is_crowded(&s->lines, &s->scope);
    const double listed_s = ws_now_s();
    ws_prospects prospects = {0};
    bool ok = ws_revisit(&s->lines, s->options, &s->scope, &s->series, s->budget, s->taken, &prospects, err);
    s->found->rescoring_s = ws_now_s() - listed_s;
    ok = ok && ws_sift(&prospects, &s->scope, s->run, &s->found->sources, err);
    ws_prospects_free(&prospects);
    s->found->sifting_s = ws_now_s() - started_s - s->found->rescoring_s;
    return ok;
}

static void report(const search *s) {
    ws_periodic *found = s->found;
    const ws_series *series = &s->series;
    const double samples = (double)ws_series_length(series, 0) * series->header->nchan;
    const double last_dm = series->trials.items[series->trials.count - 1].dm;
    found->from_s = series->header->start_s + (double)series->wanted.first * series->header->tsamp_s;
    found->to_s = found->from_s + s->span_s;
    found->min_dm = series->trials.items[0].dm;
    found->redness = series->red_samples / fmax(series->live_samples, 1);
    found->masked_share = 1 - series->live_samples / samples;
    found->too_sparse = series->whole.too_sparse;
    found->tried_accels = s->scope.naccels > 1, found->tried_jerks = s->scope.njerks > 1;
    found->bad_samples = series->bad_samples;
    if (found->max_dm < last_dm)
        ws_run_warn(s->run,
                    "DMs from %.4g to %.4g were NOT searched: they smear out all the periods asked for",
                    found->max_dm, last_dm);
}

static bool find(search *s, ws_stream *stream, ws_error *err) {
    if (!ws_series_open(&s->series, stream, s->options->spared_s, s->run, err)) return false;
    s->span_s = (double)ws_series_length(&s->series, 0) * s->series.header->tsamp_s;
    if (!check_size(s, err) || !plan_search(s, err)) return false;
    while (s->found->dms < s->scope.ndms)
        if (!search_group(s, err)) return false;
    s->found->groups = s->series.groups;
    ws_searcher_close(&s->searcher);
    if (!find_sources(s, err)) return false;
    report(s);
    return ws_run_step(s->run, "searching", s->span_s, s->span_s, err);
}

bool ws_find_periodic(ws_periodic *found, ws_stream *stream, const ws_periodic_options *options,
                      const ws_run *run, ws_error *err) {
    *found = (ws_periodic){0};
    search *s = calloc(1, sizeof *s);
    if (!s) return ws_fail_memory(err);
    s->options = options, s->run = run, s->found = found;
    const bool ok = find(s, stream, err);
    ws_searcher_close(&s->searcher);
    ws_series_close(&s->series);
    free(s->folded);
    free(s->lines.items);
    free(s);
    return ok;
}

void ws_periodic_free(ws_periodic *found) {
    free(found->sources.items);
    *found = (ws_periodic){0};
}
