#include "periodic/revisit.h"

#include "core/team.h"
#include "periodic/searcher.h"

typedef struct {
    const ws_scope *scope;
    const ws_line *lines;
    size_t first, end; /* the lines whose spectra are loaded */
    int trials[WS_MOST_BATCH], segments[WS_MOST_BATCH], count;
    ws_searcher searcher;
    ws_prospects *found; /* for each line */
} visit;

static int by_series(const void *a, const void *b) {
    const ws_line *x = a, *y = b;
    if (x->series != y->series) return WS_ORDER(x->series, y->series);
    return x->segment != y->segment ? WS_ORDER(x->segment, y->segment) : WS_ORDER(x->slot, y->slot);
}

/* A line's place in the batch, or `count`. */
static int place_of(const visit *v, const ws_line *line) {
    int i = 0;
    while (i < v->count && (v->trials[i] != line->series || v->segments[i] != line->segment))
        i++;
    return i;
}

static void choose_batch(visit *v, size_t nlines, int end_of_held) {
    for (v->count = 0; v->end < nlines; v->end++) {
        const ws_line *line = v->lines + v->end;
        if (place_of(v, line) < v->count) continue;
        if (v->count == v->searcher.spectrum.batch || line->level != v->searcher.level ||
            line->series >= end_of_held)
            return;
        v->trials[v->count] = line->series, v->segments[v->count++] = line->segment;
    }
}

static bool fold_batch(visit *v, const ws_run *run, ws_error *err) {
    if (!ws_searcher_load(&v->searcher, v->trials, v->segments, v->count, err) ||
        !run->device->backend->wait(run->device, WS_QUEUE_MAIN, err))
        return false;
    ws_team team = {.err = err};
#pragma omp parallel for num_threads(run->threads) schedule(dynamic) if (v->end - v->first > 1)
    for (size_t i = v->first; i < v->end; i++) {
        if (team.failed || ws_run_interrupted(run)) continue;
        const ws_line *line = v->lines + i;
        const ws_arc done = ws_grid_arc(&v->searcher.grid, line->segment, 0),
                     left = {line->accel_m_s2 - done.accel_m_s2, line->jerk_m_s3 - done.jerk_m_s3};
        ws_error own;
        const bool ok =
            ws_follow_up(line, v->scope, &v->searcher.spectrum, place_of(v, line), left, v->found + i, &own);
        ws_team_check(&team, ok, &own);
    }
    return !team.failed;
}

/* If the data must be read again, it is for the trials that have lines. */
static void skip_others(ws_series *series, const ws_lines *lines) {
    for (size_t t = 0; t < series->trials.count; t++)
        series->trials.items[t].skipped = true;
    for (size_t i = 0; i < lines->count; i++)
        series->trials.items[lines->items[i].series].skipped = false;
    series->end = 0;
}

bool ws_revisit(ws_lines *lines, const ws_periodic_options *options, const ws_scope *scope, ws_series *series,
                size_t budget, size_t memory, ws_prospects *prospects, ws_error *err) {
    if (!lines->count) return true;
    qsort(lines->items, lines->count, sizeof(ws_line), by_series);
    if (series->groups > 1) skip_others(series, lines);
    visit v = {scope, lines->items, .found = calloc(lines->count, sizeof *v.found)};
    bool ok = v.found || ws_fail_memory(err);
    for (; ok && v.first < lines->count; v.first = v.end) {
        const ws_line *next = v.lines + v.first;
        if (!v.first || next->level != v.searcher.level) {
            ws_searcher_close(&v.searcher);
            ok = ws_searcher_open(&v.searcher, options, series, next->level, NULL, memory, err);
        }
        if (ok && next->series >= series->end)
            ok = ws_series_advance(series, next->series, budget - WS_MIN(memory, budget), memory, err);
        if (ok) choose_batch(&v, lines->count, series->end);
        ok = ok && fold_batch(&v, series->run, err) &&
             ws_run_step(series->run, "rescoring", scope->span_s * (double)v.end / (double)lines->count,
                         scope->span_s, err);
    }
    ws_searcher_close(&v.searcher);
    for (size_t i = 0; v.found && i < lines->count; i++) {
        ws_prospects *own = v.found + i;
        ok = ok && (!own->count || WS_RESERVE(prospects, own->count) || ws_fail_memory(err));
        for (size_t j = 0; ok && j < own->count; j++)
            prospects->items[prospects->count++] = own->items[j];
        if (ok) own->count = 0;
        ws_prospects_free(own);
    }
    free(v.found);
    return ok;
}
