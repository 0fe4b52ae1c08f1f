/* Joins the fast search to the measuring of its peaks. That is done an epoch at a time, so that memory does
 * not grow with the file; epochs are fixed to sample numbers, so that results do not depend on where work
 * began. */
#include "stages/pulses.h"

#include <string.h>

#include "stages/delays.h"
#include "stages/search/cluster.h"
#include "stages/search/scan.h"
#include "stages/search/target.h"

#define WINDOW_WIDTHS 15 /* a window holds at least this many of the widest pulse */
#define EPOCH_WINDOWS 64
#define EPOCH_MARGINS 8
#define MOST_SWEEP 2e8 /* samples */
#define MOST_PENDING_PEAKS (4 << 20)
#define MOSTLY_MASKED 0.5
#define VERY_NOISY 4 /* times the variance of white noise */

typedef struct {
    const ws_run *run;
    const ws_pulse_options *options;
    const ws_header *header;
    ws_target target;
    ws_sweep sweep;
    ws_passes passes;
    ws_input scanned, cut; /* each has its own readers */
    ws_scan scan;
    ws_models models;
    ws_clusterer clusterer;

    int64_t margin;                /* within which pulses bear on each other */
    int64_t latency;               /* of the scan */
    int64_t epoch_length, settled; /* candidates before `settled` are final */
    ws_events peaks;
    WS_LIST(ws_candidate) candidates;
    WS_LIST(ws_interval) swamped;
    int64_t npeaks;
    ws_event noisiest; /* of the candidates */
    double live_samples, planning_s, opening_s, clustering_s;
} search;

static double seconds(const search *s, double sample) {
    return s->header->start_s + sample * s->header->tsamp_s;
}

static void plan_epochs(search *s, const ws_plan *plan) {
    const ws_windows *windows = &s->models.windows;
    s->scan.longest_sweep = (int64_t)(s->sweep.longest * plan->options.max_dm);
    s->margin = s->scan.longest_sweep + (256L << ws_count_levels(&s->passes));
    s->latency = ws_scan_latency(&s->passes);
    s->epoch_length = WS_MAX(EPOCH_MARGINS * s->margin, (int64_t)EPOCH_WINDOWS * windows->length);
    const int64_t modelled = WS_MIN(s->epoch_length + 3 * s->margin + s->latency, windows->nsamp);
    s->scan.host_bytes =
        (size_t)(modelled / windows->length + 2) * ws_model_bytes(s->header->nchan, windows) +
        ws_passes_bytes(&s->passes) + (size_t)WS_LEAST_BATCH * WS_CUTOUT_BYTES;
}

static bool plan_passes(search *s, const ws_plan *plan, double window_s, int threads, ws_error *err) {
    const ws_pulse_options *options = s->options;
    s->models.windows = ws_windows_for(s->header, fmax(window_s, WINDOW_WIDTHS * options->max_width_s));
    if (!ws_sweep_make(&s->sweep, s->header, plan->options.dispersion_constant)) return ws_fail_memory(err);
    if (s->sweep.longest * plan->options.max_dm > MOST_SWEEP)
        return ws_fail(err, "DM %g sweeps over more than %.0f samples: lower max_dm, or :downsample",
                       plan->options.max_dm, MOST_SWEEP);
    bool ok = ws_passes_choose(&s->passes, s->header, plan, options->max_width_s, s->models.windows.length);
    if (!ok) return ws_fail_memory(err);
#pragma omp parallel for num_threads(WS_MIN(threads, s->passes.count)) schedule(dynamic) reduction(& : ok)
    for (int p = 0; p < s->passes.count; p++)
        ok &= ws_pass_link(s->passes.items + p, &s->sweep, options->subbands, plan->listed);
    s->scan.passes = &s->passes;
    plan_epochs(s, plan);
    s->scan.sweep = &s->sweep;
    s->scan.cleaner.feed = (ws_feed){&s->scanned, s->run, .windows = s->models.windows};
    return ok || ws_fail_memory(err);
}

static bool open_search(search *s, ws_error *err) {
    const ws_target *target = &s->target;
    const ws_run *run = s->run;
    /* With a GPU, this thread and the driver's need a core each to keep it busy. */
    const int readers = run->device->backend->host_memory ? run->threads : run->threads - 2;
    if (!ws_input_open(&s->scanned, target->spectra, readers, run, err) ||
        !ws_input_open(&s->cut, target->spectra, run->threads, run, err))
        return false;
    for (int c = 0; c < s->header->nchan; c++)
        s->scanned.masked[c] |= target->masked[c];
    s->scan.floor_snr = s->options->floor_snr;
    s->scan.cleaner.options = target->cleaning;
    s->scan.cleaner.visible_from = target->visible_from;
    s->scan.cleaner.visible_to = target->visible_to;
    s->clusterer =
        (ws_clusterer){.cutter = {{&s->cut, &s->models, &s->sweep, run}, .resident = &s->scan.resident},
                       .fit = {.sweep = &s->sweep,
                               .floor_snr = s->options->floor_snr,
                               .min_dm = target->plan.options.min_dm,
                               .max_dm = target->plan.options.max_dm,
                               .fixed_dm = target->plan.listed,
                               .fit_band = s->options->subbands,
                               .window = s->models.windows.length}};
    s->settled = target->from;
    const bool ok = ws_scan_open(&s->scan, target->from - s->margin, target->to + s->margin, err);
    s->models.first = s->scan.next;
    const size_t taken = s->scan.host_bytes + (run->device->backend->host_memory ? s->scan.device_bytes : 0);
    const size_t allowed = ws_run_host_memory(run), spare = allowed - WS_MIN(taken, allowed);
    s->clusterer.batch = (int)WS_MIN(WS_LEAST_BATCH + spare / 2 / WS_CUTOUT_BYTES, WS_MOST_BATCH);
    s->clusterer.cutter.most_foreseen = WS_MIN(spare / 2 / WS_CUTOUT_BYTES, (size_t)3 * WS_MOST_BATCH);
    return ok;
}

static ws_candidate candidate_of(const search *s, const ws_pulse *pulse) {
    const ws_header *header = s->header;
    const ws_event *event = &pulse->event;
    const double one = header->freqs_mhz[ws_band_start(header->nchan, event->first_sub, s->sweep.nsub)];
    const double other = header->freqs_mhz[ws_band_start(header->nchan, event->end_sub, s->sweep.nsub) - 1];
    const double constant_dm = isnan(header->dm) ? s->target.plan.options.dispersion_constant * event->dm : 0;
    const double delay_s =
        constant_dm > 0 ? ws_delay_s(constant_dm, s->sweep.top_mhz, header->ref_freq_mhz) : 0;
    const double half = header->chan_width_mhz / 2;
    const ws_band band = isnan(header->dm) ? (ws_band){fmin(one, other) - half, fmax(one, other) + half, 0}
                                           : ws_header_band(header);
    return (ws_candidate){.time_s = seconds(s, event->time) - delay_s,
                          .dm = event->dm,
                          .snr = event->snr,
                          .width_s = event->fwhm * header->tsamp_s,
                          .freq_lo_mhz = band.lo_mhz,
                          .freq_hi_mhz = band.hi_mhz,
                          .band_share = pulse->band_share,
                          .search_snr = pulse->search_snr};
}

static int64_t epoch_end(const search *s) {
    return WS_MIN((s->settled / s->epoch_length + 1) * s->epoch_length, s->target.to);
}

/* Moves the peaks with times in [from, to) to the front, and counts them. */
static size_t gather_peaks(ws_events *peaks, double from, double to) {
    size_t count = 0;
    for (size_t i = 0; i < peaks->count; i++) {
        const ws_event peak = peaks->items[i];
        if (peak.time < from || peak.time >= to) continue;
        peaks->items[i] = peaks->items[count];
        peaks->items[count++] = peak;
    }
    return count;
}

static void forget_models(ws_models *models, int64_t before) {
    const size_t gone =
        WS_CLAMP(before / models->windows.length - models->first, 0, (int64_t)models->list.count);
    if (!gone) return;
    for (size_t i = 0; i < gone; i++)
        ws_model_free(models->list.items[i]);
    models->list.count -= gone;
    models->first += (int64_t)gone;
    memmove(models->list.items, models->list.items + gone, models->list.count * sizeof(ws_model *));
}

/* The data's first and last epochs also own the pulses that began before it or end after it. */
static bool settle_epoch(search *s, ws_error *err) {
    const double started_s = ws_now_s(), margin = (double)s->margin;
    const int64_t end = epoch_end(s);
    const double from = s->settled > s->target.visible_from ? (double)s->settled : -INFINITY;
    const double to = end < s->target.visible_to ? (double)end : INFINITY;
    ws_pulse_list pulses = {0};
    const size_t count = gather_peaks(&s->peaks, from - margin, to + margin);
    bool ok = ws_cluster(&s->clusterer, s->peaks.items, count, &pulses, err);
    for (const ws_pulse *pulse = pulses.items; ok && pulse < pulses.items + pulses.count; pulse++) {
        if (pulse->event.time < from || pulse->event.time >= to) continue;
        if (pulse->event.inflation > s->noisiest.inflation) s->noisiest = pulse->event;
        ok = WS_APPEND(&s->candidates, candidate_of(s, pulse)) || ws_fail_memory(err);
    }
    free(pulses.items);
    s->settled = end;
    s->peaks.count = gather_peaks(&s->peaks, to - margin, INFINITY);
    forget_models(&s->models, end - 2 * s->margin);
    ws_cutter_forget(&s->clusterer.cutter, to - margin);
    s->clustering_s += ws_now_s() - started_s;
    return ok;
}

static void count_live(search *s, const ws_model *model) {
    const ws_window_span *span = &model->span;
    const int64_t from = WS_MAX(s->target.from - span->origin, span->first_owned),
                  to = s->target.to - span->origin;
    for (int cell = 0; cell < model->ncells; cell++) {
        const int64_t first = (int64_t)cell << model->cell_shift, end = first + (1 << model->cell_shift);
        if (end <= from || first >= to) continue;
        int32_t live;
        ws_model_count_live(model, cell, 1, &live);
        s->live_samples +=
            (double)live * ws_model_count_present(model, (int)WS_MAX(first, from), (int)WS_MIN(end, to));
    }
}

/* Notes the peaks since `before`, which are those of window k. */
static bool note_peaks(search *s, size_t before, bool swamped, int64_t k) {
    if (s->peaks.count > MOST_PENDING_PEAKS) s->peaks.count = before, swamped = true;
    s->npeaks += (int64_t)(s->peaks.count - before);
    if (!swamped) return true;
    const int64_t length = s->models.windows.length;
    const ws_interval lost = {seconds(s, (double)WS_MAX(k * length - s->latency, s->target.from)),
                              seconds(s, (double)WS_MIN((k + 1) * length, s->target.to))};
    if (lost.from_s >= lost.to_s) return true;
    if (!s->swamped.count || s->swamped.items[s->swamped.count - 1].to_s < lost.from_s)
        return WS_APPEND(&s->swamped, lost);
    s->swamped.items[s->swamped.count - 1].to_s = lost.to_s;
    return true;
}

/* Before a GPU gives up a window, cuts out of it what the peaks so far say will be wanted. */
static bool foresee(search *s, ws_error *err) {
    if (!ws_scan_will_evict(&s->scan)) return true;
    const double started_s = ws_now_s(), length = s->models.windows.length,
                 start = (double)s->scan.resident.first * length;
    const size_t count = gather_peaks(&s->peaks, start - length / 2, start + 2 * length);
    const bool ok = ws_cluster_foresee(&s->clusterer, s->peaks.items, count, err);
    s->clustering_s += ws_now_s() - started_s;
    return ok;
}

static bool scan_window(search *s, ws_error *err) {
    const size_t before = s->peaks.count;
    ws_model *model = NULL;
    bool swamped = false;
    if (!WS_RESERVE(&s->models.list, 1)) return ws_fail_memory(err);
    const bool ok = ws_scan_advance(&s->scan, &model, &s->peaks, &swamped, err);
    if (model) {
        s->models.list.items[s->models.list.count++] = model;
        count_live(s, model);
    }
    return ok && (note_peaks(s, before, swamped, s->scan.next - 2) || ws_fail_memory(err));
}

static bool run_search(search *s, ws_error *err) {
    const int64_t length = s->models.windows.length, first = s->scan.next;
    const double window_s = (double)length * s->header->tsamp_s;
    const double total_s = seconds(s, (double)WS_MIN(s->scan.end_window * length, s->header->nsamp)) -
                           seconds(s, (double)(first * length));
    while (!ws_scan_finished(&s->scan)) {
        const double done_s = fmin((double)(s->scan.next - first) * window_s, 0.99 * total_s);
        if (!ws_run_step(s->run, "searching", done_s, total_s, err) || !foresee(s, err) ||
            !scan_window(s, err))
            return false;
        const int64_t collected = (s->scan.next - 1) * length - s->latency;
        if (epoch_end(s) < s->target.to && epoch_end(s) + s->margin <= collected && !settle_epoch(s, err))
            return false;
    }
    const size_t before = s->peaks.count;
    bool swamped = false;
    if (!ws_scan_collect(&s->scan, &s->peaks, &swamped, err)) return false;
    if (!note_peaks(s, before, swamped, s->scan.next - 1)) return ws_fail_memory(err);
    while (s->settled < s->target.to)
        if (!settle_epoch(s, err)) return false;
    return ws_run_step(s->run, "searching", total_s, total_s, err);
}

static int by_falling_snr(const void *a, const void *b) {
    const ws_candidate *x = a, *y = b;
    return x->snr != y->snr ? WS_ORDER(y->snr, x->snr) : WS_ORDER(x->time_s, y->time_s);
}

static void report_steps(const search *s, ws_pulses *found) {
    const ws_scan *scan = &s->scan;
    const double read = scan->cleaner.feed.bytes_read;
    const double samples = read / (double)ws_spectrum_bytes(&s->scanned.format) * s->header->nchan;
    const double measuring_s = s->clusterer.cutting_s + s->clusterer.fitting_s;
    const ws_step_time steps[] = {
        {"plan", s->planning_s, 0, 0},
        {"set up", s->opening_s, 0, 0},
        {"read", scan->cleaner.feed.reading_s, read, 0},
        {"wait for data", scan->cleaner.waiting_s, 0, 0},
        {"statistics", scan->seconds[WS_TIME_EXAMINE], 2 * read, 0},
        {"choose masks", scan->cleaner.deciding_s, 0, 0},
        {"transpose", scan->seconds[WS_TIME_TRANSPOSE], read + 2 * samples, 0},
        {"dedisperse", scan->seconds[WS_TIME_SUMS], scan->bytes[WS_TIME_SUMS], scan->additions[WS_TIME_SUMS]},
        {"width search", scan->seconds[WS_TIME_SEARCH], scan->bytes[WS_TIME_SEARCH],
         scan->additions[WS_TIME_SEARCH]},
        {"cluster", s->clustering_s - measuring_s, 0, 0},
        {"cut out", s->clusterer.cutting_s, 0, 0},
        {"measure", s->clusterer.fitting_s, 0, 0},
    };
    memcpy(found->steps, steps, sizeof steps);
    found->nsteps = sizeof steps / sizeof *steps;
}

static void report(search *s, ws_pulses *found) {
    const ws_target *target = &s->target;
    const double samples = (double)(target->to - target->from) * s->header->nchan;
    if (s->candidates.count)
        qsort(s->candidates.items, s->candidates.count, sizeof(ws_candidate), by_falling_snr);
    *found =
        (ws_pulses){.candidates = s->candidates.items,
                    .ncandidates = (int64_t)s->candidates.count,
                    .from_s = seconds(s, (double)target->from),
                    .to_s = seconds(s, (double)target->to),
                    .min_dm = target->plan.options.min_dm,
                    .max_dm = target->plan.options.max_dm,
                    .whole_sweep_dm = (double)(target->visible_to - target->visible_from) / s->sweep.longest,
                    .masked_share = 1 - s->live_samples / samples,
                    .bad_samples = s->scan.cleaner.bad_samples,
                    .swamped = s->swamped.items,
                    .nswamped = (int)s->swamped.count,
                    .trials = target->plan.ntrials,
                    .peaks = s->npeaks,
                    .device_bytes = s->scan.device_bytes};
    s->candidates.items = NULL;
    s->swamped.items = NULL;
    report_steps(s, found);
}

static void warn(const search *s, const ws_pulses *found) {
    const double widest_s = s->models.windows.length * s->header->tsamp_s / 4;
    if (s->passes.too_sparse)
        ws_run_warn(s->run, "the plan was made for other data, and its DMs are too far apart for these");
    if (found->whole_sweep_dm < found->max_dm)
        ws_run_warn(
            s->run,
            "from DM %.0f up to %.0f, a sweep outlasts the data, so only part of the band was searched",
            fmax(found->whole_sweep_dm, found->min_dm), found->max_dm);
    if (s->options->max_width_s > widest_s)
        ws_run_warn(s->run, "pulses wider than about %.3g s cannot be told from the baseline here", widest_s);
    if (found->masked_share > MOSTLY_MASKED)
        ws_run_warn(s->run, "%.0f%% of the samples are masked, constant or missing",
                    100 * found->masked_share);
    if (s->noisiest.inflation > VERY_NOISY)
        ws_run_warn(
            s->run,
            "near %.1f s and DM %.0f, interference or a dense train of pulses makes the noise %.1f times "
            "white noise, so fainter pulses there are missed",
            seconds(s, s->noisiest.time), s->noisiest.dm, sqrt((double)s->noisiest.inflation));
    for (const ws_interval *lost = found->swamped; lost < found->swamped + found->nswamped; lost++)
        ws_run_warn(s->run,
                    "%.1f to %.1f s was NOT fully searched: a storm of interference or very bright pulses "
                    "made too many peaks. Mask it, or raise floor_snr",
                    lost->from_s, lost->to_s);
}

static void free_search(search *s) {
    ws_scan_close(&s->scan);
    forget_models(&s->models, INT64_MAX);
    ws_cutter_forget(&s->clusterer.cutter, INFINITY);
    free(s->clusterer.cutter.foreseen.items);
    ws_input_close(&s->scanned);
    ws_input_close(&s->cut);
    ws_passes_free(&s->passes);
    ws_target_free(&s->target);
    free(s->models.list.items);
    free(s->sweep.channel);
    free(s->peaks.items);
    free(s->candidates.items);
    free(s->swamped.items);
    free(s);
}

static bool find_pulses(search *s, ws_stream *stream, ws_error *err) {
    const double started_s = ws_now_s();
    if (!(s->options->floor_snr >= WS_LOWEST_FLOOR_SNR))
        return ws_fail(err, "floor_snr must be at least %g: below that, noise is everywhere",
                       WS_LOWEST_FLOOR_SNR);
    if (!(s->options->max_width_s > 0 && isfinite(s->options->max_width_s)))
        return ws_fail(err, "max_width_s must be above 0");
    if (!ws_target_find(&s->target, stream, err)) return false;
    s->header = &s->target.spectra->header;
    if (!plan_passes(s, &s->target.plan, s->target.cleaning.window_s, s->run->threads, err)) return false;
    s->planning_s = ws_now_s() - started_s;
    if (!open_search(s, err)) return false;
    s->opening_s = ws_now_s() - started_s - s->planning_s;
    return run_search(s, err);
}

static search *new_search(const ws_pulse_options *options, const ws_run *run) {
    search *s = calloc(1, sizeof *s);
    if (s) s->options = options, s->run = run, s->models.windows.length = 1;
    return s;
}

bool ws_find_pulses(ws_pulses *found, ws_stream *stream, const ws_pulse_options *options, const ws_run *run,
                    ws_error *err) {
    *found = (ws_pulses){0};
    search *s = new_search(options, run);
    if (!s) return ws_fail_memory(err);
    const bool ok = find_pulses(s, stream, err);
    if (ok) report(s, found), warn(s, found);
    free_search(s);
    return ok;
}

void ws_pulses_free(ws_pulses *found) {
    free(found->candidates);
    free(found->swamped);
    *found = (ws_pulses){0};
}

bool ws_pulses_memory(const ws_header *header, const ws_plan *plan, size_t *bytes, ws_error *err) {
    const ws_pulse_options options = {WS_FLOOR_SNR, WS_MAX_WIDTH_S, false};
    search *s = new_search(&options, NULL);
    if (!s) return ws_fail_memory(err);
    s->header = header;
    s->scanned.format = (ws_sample_format){.nchan = header->nchan,
                                           .nproducts = WS_MIN(header->npol, 2),
                                           .product_bytes = (header->nchan * header->nbits + 7) / 8};
    const bool ok = plan_passes(s, plan, WS_CLEAN_WINDOW_S, 1, err);
    if (ok) *bytes = ws_scan_least_memory(&s->scan);
    free_search(s);
    return ok;
}
