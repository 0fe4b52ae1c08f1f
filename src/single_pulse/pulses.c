/* Joins the fast search to the measuring of its peaks. That is done a step at a time, so that memory does
 * not grow with the input. A segment is a few steps; both are fixed to sample numbers, so that results do not
 * depend on where work began. */
#include "single_pulse/pulses.h"

#include <string.h>

#include "core/physics.h"
#include "rfi/normalise.h"
#include "rfi/zero_dm.h"
#include "single_pulse/cluster.h"
#include "single_pulse/scan.h"

#define WINDOW_WIDTHS 15 /* a window holds at least this many of the widest pulse */
#define SEGMENT_WINDOWS 64
#define SEGMENT_MARGINS 8
#define STEP_WINDOWS 8
#define STEP_MARGINS 4 /* the peaks within a margin of a step are measured twice */
#define MOST_PENDING_PEAKS (4 << 20)
#define ECHO_WINDOWS 6   /* of cut-outs that are likely to be echoes, after each window */
#define CUTOUT_WIDTHS 12 /* more than any reaches to each side */

typedef struct ws_pulse_search {
    ws_run run; /* a copy, since the caller's may change between segments */
    ws_pulse_options options;
    ws_stream *stream;
    ws_trials trials;
    ws_stream *spectra;       /* with weights */
    const ws_header *header;  /* of the stream that was normalised, from whose start samples count */
    ws_range visible, wanted; /* the samples that are searched, and those at which candidates are */
    ws_sweep sweep;
    ws_passes passes;
    ws_pipeline *reread; /* for cut-outs */
    ws_scan scan;
    ws_kept_weights kept;
    ws_measurer measurer;

    int64_t margin;  /* within which pulses bear on each other */
    int64_t latency; /* of the scan */
    int64_t segment_length, step_length;
    int64_t settled;   /* candidates before this are final */
    int64_t rehearsed; /* peaks before this have been measured ahead of their step */
    bool scanned_all;
    ws_events peaks;
    ws_frontier frontier; /* of a live search */
    int64_t padding;      /* and the most that its cut-outs reach beyond a sweep */
    WS_LIST(ws_interval) swamped;

    WS_LIST(ws_candidate) candidates; /* since the last report, as is the tally */
    ws_pulse_tally tally;
    double planning_s, opening_s, clustering_s;
    ws_step_time reported[WS_MAX_STEPS];
} search;

static double seconds(const search *s, double sample) {
    return s->header->start_s + sample * s->header->tsamp_s;
}

static ws_request request_of(const search *s) {
    return (ws_request){"this search", .forward = true, .absent = NAN,
                        .slowest_s = WINDOW_WIDTHS * s->options.max_width_s,
                        .longest_window_s = WS_WINDOW_SHARE * s->options.latency_s};
}

static bool plan_ring(search *s, const ws_run *run, ws_error *err) {
    const ws_request request = request_of(s);
    ws_prefetch_close(s->scan.ring);
    return (s->scan.ring = ws_prefetch_plan(s->spectra, &request, run, err));
}

/* All that depends on the stream's length. */
static void set_range(search *s) {
    s->kept.windows = s->scan.windows = ws_prefetch_encoding(s->scan.ring)->windows;
    s->visible = ws_prefetch_visible(s->scan.ring);
    s->wanted = (ws_range){s->visible.first + s->trials.from,
                           WS_MIN(s->visible.first + s->trials.to, s->visible.end)};
}

static bool plan_segments(search *s, ws_stream *spectra, const ws_plan *plan, ws_error *err) {
    const double max_width_s = s->options.max_width_s;
    s->spectra =
        s->options.zero_dm ? ws_stream_zero_dm(spectra, true, false, err) : ws_stream_weighted(spectra, err);
    if (!s->spectra || !plan_ring(s, NULL, err)) return false;
    set_range(s);
    const ws_windows windows = s->kept.windows;
    s->header = &s->spectra->unweighted->header;
    if (!ws_sweep_make(&s->sweep, s->header, plan->options.dispersion_constant)) return ws_fail_memory(err);
    if (!ws_check_sweep(&s->sweep, plan->options.max_dm, err)) return false;
    if (!ws_passes_choose(&s->passes, s->header, plan, max_width_s, ws_window_extent(&windows)))
        return ws_fail_memory(err);
    s->scan.longest_sweep = (int64_t)(s->sweep.longest * plan->options.max_dm);
    s->margin = s->scan.longest_sweep + (256L << ws_count_levels(&s->passes));
    s->segment_length = WS_MAX(SEGMENT_MARGINS * s->margin, (int64_t)SEGMENT_WINDOWS * windows.length);
    const int64_t least_step = WS_MAX(STEP_MARGINS * s->margin, (int64_t)STEP_WINDOWS * windows.length);
    s->step_length = s->segment_length >> ilogb((double)s->segment_length / (double)least_step);
    s->padding = WS_MAX(
        WS_MAX(64L << ws_count_levels(&s->passes), windows.length),
        (int64_t)fmin(CUTOUT_WIDTHS * max_width_s / s->header->tsamp_s, 4.0 * ws_window_extent(&windows)));
    return true;
}

static bool is_live(const search *s) {
    return s->options.latency_s > 0;
}

/* The age at which a live search's peak is overdue. */
static int64_t patience(const search *s) {
    return s->scan.longest_sweep + 2 * s->padding;
}

/* The most samples from the first that a cut-out may still need to the last that has been read. */
static int64_t kept_samples(const search *s) {
    const int64_t behind =
        is_live(s) ? patience(s) + s->padding : s->step_length + 3 * s->margin + s->latency;
    return WS_MIN(behind + 5L * s->kept.windows.length + s->kept.windows.lookback, s->kept.windows.nsamp);
}

static bool link_passes(search *s, const ws_plan *plan, int threads, ws_error *err) {
    const ws_windows *windows = &s->kept.windows;
    const bool ok = ws_passes_link(&s->passes, &s->sweep, s->options.subbands, plan->listed, threads);
    s->latency = ws_scan_latency(&s->passes);
    s->scan.host_bytes =
        (size_t)(kept_samples(s) / windows->length + 1) * ws_weights_bytes(s->header->nchan, windows) +
        ws_passes_bytes(&s->passes) + WS_LEAST_BATCH_BYTES;
    s->scan.passes = &s->passes;
    s->scan.sweep = &s->sweep;
    s->scan.spectra = s->spectra;
    s->scan.run = &s->run;
    return ok || ws_fail_memory(err);
}

static int usual_window(const search *s) {
    const double usual_s = fmax(WS_NOISE_WINDOW_S, WINDOW_WIDTHS * s->options.max_width_s);
    return is_live(s) ? ws_windows_for(s->header, usual_s).length : s->kept.windows.length;
}

static bool open_search(search *s, ws_error *err) {
    const ws_run *run = &s->run;
    ws_request request = request_of(s);
    request.aside = true;
    s->reread = ws_pipeline_open(s->spectra->unweighted, &request, run, err);
    if (!s->reread || !plan_ring(s, run, err)) return false;
    if (s->spectra->unweighted->heavy) s->scan.aside_bytes = ws_pipeline_bytes(s->reread);
    ws_pipe *pipe = ws_stream_pipe(s->spectra);
    const int64_t ahead =
        (int64_t)fmin(s->options.ahead_s / ws_stream_root(s->spectra)->header.tsamp_s, 0x1p40);
    const size_t held =
        pipe ? ws_pipe_hold(pipe, ws_prefetch_reach(s->scan.ring, kept_samples(s)) + ahead, run, err) : 0;
    if (pipe && !(held && (!is_live(s) || ws_pipe_listen(pipe, ahead, run, err)))) return false;
    s->scan.prompt = is_live(s), s->scan.worth_holding = patience(s) + s->padding + s->kept.windows.length;
    s->scan.host_bytes += held;
    s->scan.floor_snr = s->options.floor_snr;
    s->measurer =
        (ws_measurer){{s->reread, &s->kept, &s->sweep, run},
                      &s->scan.history,
                      .fit = {.sweep = &s->sweep,
                              .least_snr = fmax(s->options.floor_snr, fmin(s->options.min_snr, WS_FLOOR_SNR)),
                              .min_dm = s->trials.plan.options.min_dm,
                              .max_dm = s->trials.plan.options.max_dm,
                              .max_width = s->options.max_width_s / s->header->tsamp_s,
                              .coherent_dm = s->header->coherent_dm,
                              .skewness = ws_noise_skewness(s->header),
                              .fixed_dm = s->trials.plan.listed,
                              .fit_band = s->options.subbands,
                              .window = ws_window_extent(&s->kept.windows),
                              .usual_window = usual_window(s)}};
    /* From a window's start, since a window's peaks are thinned and limited together. */
    const int64_t length = s->kept.windows.length, from = (s->settled - s->margin) / length * length;
    const bool ok = ws_scan_open(&s->scan, from - s->margin, from, s->wanted.end + s->margin, err);
    s->kept.first = s->scan.next;
    const size_t taken = s->scan.host_bytes + (run->device->backend->host_memory ? s->scan.device_bytes : 0);
    const size_t allowed = ws_run_host_memory(run), spare = allowed - WS_MIN(taken, allowed);
    s->measurer.most_bytes = WS_MIN(WS_LEAST_BATCH_BYTES + spare / 4, WS_MOST_BATCH_BYTES);
    return ok;
}

/* From a time and a width in samples, and channels [first, end). */
static ws_candidate candidate_at(const search *s, double time, double dm, double width, int first, int end) {
    const ws_header *header = s->header;
    const double one = header->freqs_mhz[first], other = header->freqs_mhz[end - 1];
    const double constant_dm = isnan(header->dm) ? s->trials.plan.options.dispersion_constant * dm : 0;
    const double delay_s =
        constant_dm > 0 ? ws_delay_s(constant_dm, s->sweep.top_mhz, header->ref_freq_mhz) : 0;
    const double half = header->chan_width_mhz / 2;
    const ws_band band = isnan(header->dm) ? (ws_band){fmin(one, other) - half, fmax(one, other) + half, 0}
                                           : ws_header_band(header);
    return (ws_candidate){.time_s = seconds(s, time) - delay_s,
                          .dm = dm,
                          .width_s = width * header->tsamp_s,
                          .freq_lo_mhz = band.lo_mhz,
                          .freq_hi_mhz = band.hi_mhz};
}

static ws_candidate candidate_of(const search *s, const ws_pulse *pulse) {
    const ws_event *event = &pulse->event;
    const ws_evidence *e = &pulse->evidence;
    const int nchan = s->header->nchan, nsub = s->sweep.nsub;
    ws_candidate row =
        candidate_at(s, e->time, e->dm, event->fwhm, ws_band_start(nchan, event->first_sub, nsub),
                     ws_band_start(nchan, event->end_sub, nsub));
    row.snr = e->snr, row.search_snr = pulse->search_snr, row.band_share = pulse->band_share;
    row.score = e->score, row.reason = e->reason, row.significance = e->significance;
    row.dm_error = isfinite(e->dm_error) ? e->dm_error : 0;
    row.scattering_s = e->scattering * s->header->tsamp_s, row.smearing_s = e->smearing * s->header->tsamp_s;
    row.local_snr = e->local_snr, row.zero_dm_snr = e->zero_dm_snr, row.linear_snr = e->linear_snr;
    row.narrow_share = e->narrow_share;
    return row;
}

/* What cleaning blanked is listed too, in case it was no interference. Impulses that overlap in frequency
 * and are close in time, as a radar's, give one row: the brightest's. The briefest need be less close. */
static bool list_blanked(search *s, const ws_weights *weights, int64_t end) {
    const ws_impulse *const impulses = weights->impulses.items, *const last = WS_END(&weights->impulses);
    for (const ws_impulse *own = impulses; own < last; own++) {
        const int64_t time = weights->span.origin + own->first;
        if (own->first < weights->span.first_owned || time < s->settled || time >= end) continue;
        const int near =
            ws_window_extent(&s->kept.windows) / (own->end - own->first < WS_RUN_BINS ? 2 : WS_WINDOW_CELLS);
        const ws_impulse *other = impulses;
        while (other < last &&
               (other->snr <= own->snr || abs(other->first - own->first) > near ||
                other->first_channel >= own->end_channel || own->first_channel >= other->end_channel))
            other++;
        if (other < last) continue;
        const double width = own->end - own->first;
        ws_candidate row =
            candidate_at(s, (double)time + width / 2, 0, width, own->first_channel, own->end_channel);
        row.snr = row.significance = row.zero_dm_snr = own->snr;
        row.reason = "not dispersed: blanked before the search";
        if (!WS_APPEND(&s->candidates, row)) return false;
    }
    return true;
}

static int64_t step_end(const search *s) {
    return WS_MIN((s->settled / s->step_length + 1) * s->step_length, s->wanted.end);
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

static void forget_weights(ws_kept_weights *kept, int64_t before) {
    const size_t gone = WS_CLAMP(before / kept->windows.length - kept->first, 0, (int64_t)kept->list.count);
    if (!gone) return;
    for (size_t i = 0; i < gone; i++)
        ws_weights_free(kept->list.items[i]);
    kept->list.count -= gone;
    kept->first += (int64_t)gone;
    memmove(kept->list.items, kept->list.items + gone, kept->list.count * sizeof(ws_weights *));
}

static bool tally_step(search *s, int64_t end) {
    s->tally.samples += (end - s->settled) * s->header->nchan;
    for (size_t i = 0; i < s->kept.list.count; i++) {
        const ws_weights *weights = s->kept.list.items[i];
        const int64_t last = WS_MIN(weights->span.origin + weights->span.count, s->wanted.end) - 1;
        if (weights->span.origin + weights->span.first_owned >= end || last < s->settled) continue;
        s->tally.live_samples += ws_weights_count_samples(weights, s->settled, end);
        if (last < end) s->tally.bad_samples += weights->bad_samples;
        if (!list_blanked(s, weights, end)) return false;
    }
    return true;
}

static void note_noise(search *s, const ws_pulse *pulse) {
    const bool is_drift = pulse->evidence.reason && ws_is_wide(&pulse->event, s->measurer.fit.usual_window);
    if (is_drift || pulse->search_ratio <= s->tally.noisiest.variance_ratio) return;
    s->tally.noisiest = (ws_noisy_place){pulse->search_ratio, seconds(s, pulse->event.time), pulse->event.dm};
}

static bool list_pulses(search *s, const ws_pulse_list *pulses, double from, double to) {
    for (const ws_pulse *pulse = pulses->items; pulse < WS_END(pulses); pulse++) {
        if (pulse->event.time < from || pulse->event.time >= to) continue;
        note_noise(s, pulse);
        if (!WS_APPEND(&s->candidates, candidate_of(s, pulse))) return false;
    }
    return true;
}

/* The data's first and last steps also own the pulses that began before it or end after it. */
static bool settle_step(search *s, ws_error *err) {
    const double started_s = ws_now_s(), margin = (double)s->margin;
    const int64_t end = step_end(s);
    const double from = s->settled > s->visible.first ? (double)s->settled : -INFINITY;
    const double to = end < s->visible.end ? (double)end : INFINITY;
    ws_pulse_list pulses = {0};
    s->tally.peaks += (int64_t)gather_peaks(&s->peaks, from, to);
    const size_t count = gather_peaks(&s->peaks, from - margin, to + margin);
    const bool ok = (tally_step(s, end) || ws_fail_memory(err)) &&
                    ws_cluster(&s->measurer, s->peaks.items, count, &pulses, err) &&
                    (list_pulses(s, &pulses, from, to) || ws_fail_memory(err));
    free(pulses.items);
    s->settled = end;
    s->peaks.count = gather_peaks(&s->peaks, to - margin, INFINITY);
    forget_weights(&s->kept, end - 2 * s->margin);
    ws_measurer_forget(&s->measurer, to - margin);
    s->clustering_s += ws_now_s() - started_s;
    return ok;
}

/* Notes the peaks since `before`, which are those of window k. */
static bool note_peaks(search *s, size_t before, bool swamped, int64_t k) {
    if (s->peaks.count > MOST_PENDING_PEAKS) s->peaks.count = before, swamped = true;
    if (!swamped) return true;
    const int64_t length = s->kept.windows.length,
                  before_window = is_live(s) ? s->scan.longest_sweep + length : s->latency;
    const ws_interval lost = {seconds(s, (double)WS_MAX(k * length - before_window, s->wanted.first)),
                              seconds(s, (double)WS_MIN((k + 1) * length, s->wanted.end))};
    if (lost.from_s >= lost.to_s) return true;
    if (!s->swamped.count || s->swamped.items[s->swamped.count - 1].to_s < lost.from_s)
        return WS_APPEND(&s->swamped, lost);
    s->swamped.items[s->swamped.count - 1].to_s = lost.to_s;
    return true;
}

/* Before a GPU gives up a window, clusters the peaks that it holds the samples of, so that their step will
 * find most of them measured. The last two windows' sweeps may not have been searched to their ends. */
static bool rehearse(search *s, ws_error *err) {
    const int64_t length = s->kept.windows.length, start = s->scan.history.first * length;
    if (!ws_scan_will_evict(&s->scan) || start + length < s->rehearsed) return true;
    const double started_s = ws_now_s();
    s->rehearsed = WS_MAX((s->scan.next - 2) * length - s->scan.longest_sweep, start + length + 1);
    const size_t count = gather_peaks(&s->peaks, (double)(start - s->scan.longest_sweep - length),
                                      (double)(s->rehearsed + length));
    ws_pulse_list pulses = {0};
    s->measurer.held_only = true;
    const bool ok = ws_cluster(&s->measurer, s->peaks.items, count, &pulses, err);
    s->measurer.held_only = false;
    free(pulses.items);
    s->clustering_s += ws_now_s() - started_s;
    return ok;
}

/* After an advance has failed: whether that was at the end of a pipe. */
static bool find_end(search *s, ws_error *err) {
    return ws_prefetch_find_end(s->scan.ring, err) && ws_stream_find_end(s->stream, &s->run, err);
}

static bool meet_end(search *s, ws_error *err) {
    if (!s->kept.list.count || !find_end(s, err)) return false;
    ws_pipeline_shorten(s->reread);
    set_range(s);
    ws_scan_resume(&s->scan);
    return true;
}

static bool scan_window(search *s, ws_error *err) {
    const size_t before = s->peaks.count;
    ws_weights *weights = NULL;
    bool swamped = false;
    if (!WS_RESERVE(&s->kept.list, 1)) return ws_fail_memory(err);
    const bool ok =
        ws_scan_advance(&s->scan, &weights, &s->peaks, &swamped, err) ||
        (!weights && meet_end(s, err) && ws_scan_advance(&s->scan, &weights, &s->peaks, &swamped, err));
    if (weights) s->kept.list.items[s->kept.list.count++] = weights;
    return ok && (note_peaks(s, before, swamped, s->scan.next - 2) || ws_fail_memory(err));
}

static bool collect_last(search *s, ws_error *err) {
    const size_t before = s->peaks.count;
    bool swamped = false;
    s->scanned_all = true;
    return ws_scan_collect(&s->scan, &s->peaks, &swamped, err) &&
           (note_peaks(s, before, swamped, s->scan.next - 1) || ws_fail_memory(err));
}

static bool can_settle(const search *s) {
    const int64_t collected = (s->scan.next - 1) * s->kept.windows.length - s->latency;
    return s->scanned_all || (step_end(s) < s->wanted.end && step_end(s) + s->margin <= collected);
}

static bool show_progress(const search *s, double most_share, ws_error *err) {
    const double tsamp_s = s->header->tsamp_s, total_s = (double)(s->wanted.end - s->wanted.first) * tsamp_s;
    const double done_s = (double)(s->scan.next * s->kept.windows.length - s->wanted.first) * tsamp_s;
    const bool endless = ws_stream_pipe(s->spectra) && most_share < 1;
    return ws_run_step(&s->run, "searching", WS_CLAMP(done_s, 0, most_share * total_s),
                       endless ? INFINITY : total_s, err);
}

static bool search_step(search *s, ws_error *err) {
    while (!can_settle(s))
        if (!(ws_scan_finished(&s->scan)
                  ? collect_last(s, err)
                  : show_progress(s, 0.99, err) && rehearse(s, err) && scan_window(s, err)))
            return false;
    return settle_step(s, err) && (s->settled < s->wanted.end || show_progress(s, 1, err));
}

/* ---- Live: each window is settled as far as it can be, as soon as it has been searched ---- */

static bool remember_given(search *s, const ws_pulse_list *pulses, double oldest) {
    ws_pulse_list *given = &s->frontier.given;
    size_t kept = 0;
    for (size_t i = 0; i < given->count; i++)
        if (given->items[i].event.time >= oldest) given->items[kept++] = given->items[i];
    given->count = kept;
    for (size_t i = 0; i < pulses->count; i++)
        if (!WS_APPEND(given, pulses->items[i])) return false;
    return true;
}

/* With `all`, nothing waits for more data. */
static bool settle_ripe(search *s, bool all, ws_error *err) {
    const double started_s = ws_now_s();
    const int64_t length = s->kept.windows.length, now = s->scan.next * length;
    const int64_t end = WS_CLAMP(now, s->settled, s->wanted.end), oldest = now - patience(s) - s->padding;
    s->frontier.now = (double)now, s->frontier.guard = 2 * WS_PROMPT_SLACK * (double)length;
    s->frontier.allowance = now > s->wanted.end ? INFINITY : ECHO_WINDOWS * (double)length;
    s->frontier.overdue = all ? INFINITY : (double)(now - patience(s));
    const double from = s->wanted.first > s->visible.first ? (double)s->wanted.first : -INFINITY;
    const double to = s->wanted.end < s->visible.end ? (double)s->wanted.end : INFINITY;
    ws_pulse_list pulses = {0};
    const bool ok = (end == s->settled || tally_step(s, end) || ws_fail_memory(err)) &&
                    ws_cluster_ripe(&s->measurer, &s->frontier, &s->peaks, &pulses, err) &&
                    ((list_pulses(s, &pulses, from, to) &&
                      remember_given(s, &pulses, (double)(oldest - s->scan.longest_sweep))) ||
                     ws_fail_memory(err));
    free(pulses.items);
    s->settled = end;
    /* Past the data no window adds weights, and the last are still needed. */
    forget_weights(&s->kept,
                   WS_MIN(oldest - length, (s->kept.first + (int64_t)s->kept.list.count - 1) * length));
    ws_measurer_forget(&s->measurer, (double)oldest);
    s->clustering_s += ws_now_s() - started_s;
    return ok;
}

static bool search_window(search *s, ws_error *err) {
    const size_t waiting = s->peaks.count;
    if (!ws_scan_finished(&s->scan) && !scan_window(s, err)) return false;
    if (!collect_last(s, err)) return false;
    s->tally.peaks += (int64_t)(s->peaks.count - waiting);
    s->scanned_all = ws_scan_finished(&s->scan) && s->scan.next * s->kept.windows.length >= s->wanted.end;
    return settle_ripe(s, s->scanned_all, err);
}

static double backlog_s(const search *s) {
    ws_pipe *pipe = ws_stream_pipe(s->spectra);
    return pipe ? (double)ws_pipe_backlog(pipe) * ws_stream_root(s->spectra)->header.tsamp_s : 0;
}

static int by_falling_snr(const void *a, const void *b) {
    const ws_candidate *x = a, *y = b;
    return x->snr != y->snr ? WS_ORDER(y->snr, x->snr) : WS_ORDER(x->time_s, y->time_s);
}

static void report_steps(search *s, ws_pulses *found) {
    const ws_scan *scan = &s->scan;
    const ws_prefetch_costs cleaning = ws_prefetch_pause(scan->ring);
    const double read = cleaning.bytes;
    const double samples =
        read / (double)ws_spectrum_bytes(&ws_prefetch_encoding(scan->ring)->format) * s->header->nchan;
    const double measuring_s = s->measurer.cutting_s + s->measurer.fitting_s;
    const ws_step_time steps[] = {
        {"plan", s->planning_s, 0, 0},
        {"set up", s->opening_s, 0, 0},
        {"read", cleaning.reading_s, read, 0},
        {"wait for data", cleaning.waiting_s, 0, 0},
        {"statistics", cleaning.rfi.device_s[0], 2 * read, 0},
        {"choose masks", cleaning.rfi.deciding_s, 0, 0},
        {"transpose", scan->seconds[WS_TIME_TRANSPOSE], read + 2 * samples, 0},
        {"dedisperse", scan->seconds[WS_TIME_SUMS], scan->sums.bytes, scan->sums.additions},
        {"width search", scan->seconds[WS_TIME_SEARCH], scan->bins_searched,
         scan->bins_searched * (WS_BANDS + 2 * WS_FILTERS)},
        {"cluster", s->clustering_s - measuring_s, 0, 0},
        {"cut out", s->measurer.cutting_s, 0, 0},
        {"measure", s->measurer.fitting_s, 0, 0},
    };
    found->nsteps = sizeof steps / sizeof *steps;
    for (int i = 0; i < found->nsteps; i++) {
        const ws_step_time *now = steps + i, *before = s->reported + i;
        found->steps[i] = (ws_step_time){now->name, now->seconds - before->seconds,
                                         now->bytes - before->bytes, now->operations - before->operations};
    }
    memcpy(s->reported, steps, sizeof steps);
}

static bool report_swamped(search *s, ws_pulses *found) {
    found->swamped = calloc(s->swamped.count + 1, sizeof *found->swamped);
    for (size_t i = 0; found->swamped && i < s->swamped.count; i++) {
        const ws_interval *lost = s->swamped.items + i;
        const ws_interval part = {fmax(lost->from_s, found->from_s), fmin(lost->to_s, found->to_s)};
        if (part.from_s < part.to_s || is_live(s))
            found->swamped[found->nswamped++] = is_live(s) ? *lost : part;
    }
    if (is_live(s)) s->swamped.count = 0; /* each is told once, and may reach back into earlier reports */
    return found->swamped;
}

static bool report(search *s, int64_t from, ws_pulses *found) {
    ws_pipe *pipe = ws_stream_pipe(s->spectra);
    if (s->candidates.count)
        qsort(s->candidates.items, s->candidates.count, sizeof(ws_candidate), by_falling_snr);
    *found = (ws_pulses){.candidates = s->candidates.items,
                         .ncandidates = (int64_t)s->candidates.count,
                         .from_s = seconds(s, (double)from),
                         .to_s = seconds(s, (double)s->settled),
                         .min_dm = s->trials.plan.options.min_dm,
                         .max_dm = s->trials.plan.options.max_dm,
                         .whole_sweep_dm = (double)(s->visible.end - s->visible.first) / s->sweep.longest,
                         .widest_s = ws_window_extent(&s->kept.windows) * s->header->tsamp_s / 4,
                         .too_sparse = s->passes.too_sparse,
                         .tally = s->tally,
                         .trials = s->trials.plan.ntrials,
                         .device_bytes = s->scan.device_bytes,
                         .window_s = s->kept.windows.length * s->header->tsamp_s,
                         .backlog_s = backlog_s(s),
                         .idle_s = pipe ? ws_pipe_take_idle_s(pipe) : 0,
                         .finished = s->scanned_all};
    memset(&s->candidates, 0, sizeof s->candidates);
    s->tally = (ws_pulse_tally){0};
    report_steps(s, found);
    return report_swamped(s, found);
}

static void release(search *s) {
    ws_scan_close(&s->scan);
    forget_weights(&s->kept, INT64_MAX);
    ws_measurer_close(&s->measurer);
    ws_pipeline_close(s->reread);
    ws_passes_free(&s->passes);
    ws_stream_release(s->spectra);
    ws_trials_free(&s->trials);
    free(s->kept.list.items);
    free(s->sweep.channel);
    free(s->peaks.items);
    free(s->frontier.given.items);
    free(s->candidates.items);
    free(s->swamped.items);
}

void ws_pulses_close(search *s) {
    if (!s) return;
    ws_pipe *pipe = s->scan.device_memory ? ws_stream_pipe(s->spectra) : NULL; /* if the scan has begun */
    ws_pipe_stop(pipe);
    release(s);
    ws_pipe_finish(pipe);
    free(s);
}

static bool plan_search(search *s, ws_stream *stream, ws_error *err) {
    if (!(s->options.floor_snr >= WS_LOWEST_FLOOR_SNR))
        return ws_fail(err, "floor_snr must be at least %g: below that, noise is everywhere",
                       WS_LOWEST_FLOOR_SNR);
    if (!(s->options.max_width_s > 0 && isfinite(s->options.max_width_s)))
        return ws_fail(err, "max_width_s must be above 0");
    s->stream = stream;
    return ws_trials_of(&s->trials, stream, err) && plan_segments(s, s->trials.spectra, &s->trials.plan, err);
}

static search *new_search(const ws_pulse_options *options) {
    search *s = calloc(1, sizeof *s);
    if (s) s->options = *options, s->kept.windows.length = 1;
    return s;
}

search *ws_pulses_plan(ws_stream *stream, const ws_pulse_options *options, ws_error *err) {
    const double started_s = ws_now_s();
    search *s = new_search(options);
    if (!s) ws_fail_memory(err);
    if (!s || !plan_search(s, stream, err)) {
        ws_pulses_close(s);
        return NULL;
    }
    s->planning_s = ws_now_s() - started_s;
    return s;
}

int64_t ws_pulses_segments(const search *s) {
    return (s->wanted.end - 1) / s->segment_length - s->wanted.first / s->segment_length + 1;
}

bool ws_pulses_start(search *s, int64_t segment, const ws_run *run, ws_error *err) {
    const double started_s = ws_now_s();
    s->run = *run;
    s->settled = WS_MAX((s->wanted.first / s->segment_length + segment) * s->segment_length,
                        WS_MAX(s->wanted.first, s->scan.earliest));
    if (!link_passes(s, &s->trials.plan, run->threads, err)) return false;
    const double linked_s = ws_now_s();
    s->planning_s += linked_s - started_s;
    if (!open_search(s, err)) return false;
    s->opening_s = ws_now_s() - linked_s;
    return true;
}

static bool restart(search *s, int64_t earliest, ws_error *err) {
    const search old = *s;
    release(s);
    *s = (search){.options = old.options, .kept.windows.length = 1, .scan.earliest = earliest};
    return plan_search(s, old.stream, err) && ws_pulses_start(s, 0, &old.run, err);
}

/* A pipe that ends within the first window is planned again, since a file so short may have shorter ones. */
static bool start_again(search *s, ws_error *err) {
    return !s->kept.list.count && find_end(s, err) && restart(s, s->scan.earliest, err);
}

bool ws_pulses_next_window(search *s, ws_pulses *found, ws_error *err) {
    const int64_t from = s->settled;
    *found = (ws_pulses){0};
    return (search_window(s, err) || (start_again(s, err) && search_window(s, err))) &&
           (report(s, from, found) || ws_fail_memory(err));
}

/* It goes on from the last whole window that has come. */
bool ws_pulses_skip(search *s, ws_pulses *found, ws_error *err) {
    const int64_t length = s->kept.windows.length;
    const int64_t to = (s->scan.next + (int64_t)(backlog_s(s) / s->header->tsamp_s) / length - 1) * length;
    if (to <= s->scan.next * length || to >= s->wanted.end) return ws_pulses_next_window(s, found, err);
    *found = (ws_pulses){0};
    return settle_ripe(s, true, err) && (report(s, s->settled, found) || ws_fail_memory(err)) &&
           restart(s, to, err);
}

bool ws_pulses_next(search *s, int64_t segments, ws_pulses *found, ws_error *err) {
    const int64_t from = s->settled;
    *found = (ws_pulses){0};
    while (segments > 0 && s->settled < s->wanted.end) {
        if (!search_step(s, err) && !(start_again(s, err) && search_step(s, err))) return false;
        segments -= s->settled % s->segment_length == 0;
    }
    return report(s, from, found) || ws_fail_memory(err);
}

void ws_pulses_free(ws_pulses *found) {
    free(found->candidates);
    free(found->swamped);
    *found = (ws_pulses){0};
}

bool ws_pulses_memory(ws_stream *spectra, const ws_plan *plan, size_t *bytes, ws_error *err) {
    search *s = new_search(&(ws_pulse_options){WS_FLOOR_SNR, .max_width_s = WS_MAX_WIDTH_S, .zero_dm = true});
    if (!s) return ws_fail_memory(err);
    const bool ok = plan_segments(s, spectra, plan, err) && link_passes(s, plan, 1, err);
    if (ok) *bytes = ws_scan_least_memory(&s->scan);
    ws_pulses_close(s);
    return ok;
}
