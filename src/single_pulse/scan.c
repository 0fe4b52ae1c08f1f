#include "single_pulse/scan.h"

#include "backend/budget.h"
#include "common/filters.h"
#include "single_pulse/peaks.h"

/* Room for a window's peaks is this share of its cells, within limits. */
#define PEAK_SHARE (1.0 / 16)
#define LEAST_PEAKS (1 << 18)
#define MOST_PEAKS (1 << 21)
#define LEAST_LIVE_SHARE (1.0 / 32)
#define PIPELINE_BUFFERS 3 /* being read, examined and searched */
#define MOST_COPIES 1024
#define LAG_SLACK 64                      /* bins, far more than rounding adds to a pass's reach */
#define USUAL_WITH_HELD ((size_t)3 << 30) /* and half as much again, for long sweeps */
#define MOST_WAITING_BINS 496             /* with more, a tile that is moved back would leave its rings */
#define REHEARSED_WINDOWS 8               /* that are worth measuring at once */

int64_t ws_scan_latency(const ws_passes *passes) {
    int64_t latency = 0;
    for (const ws_pass *pass = passes->items; pass < passes->items + passes->count; pass++)
        latency =
            WS_MAX(latency, ((int64_t)pass->reach + 2L * WS_TILE + WS_PEAK_CELL) << pass->resolution.level);
    return latency;
}

/* How many of the search's tiles lie within the sums' first `summed`. */
static int64_t tiles_ready(int64_t summed) {
    return summed > 0 ? (summed - 1) * WS_TILE / WS_SEARCH_STRIDE + 1 : 0;
}

/* The first sample that bears on the tiles which a pass searches once it has taken `from` samples, by their
 * sweeps or by the probes that they use. */
static int64_t first_needed(const ws_pass *pass, int64_t from) {
    const int level = pass->resolution.level;
    int history = 1;
    for (size_t s = 0; s < pass->probes.count; s++)
        history = WS_MAX(history, pass->probes.items[s].history);
    const int64_t tile = tiles_ready((from >> level) / WS_TILE) - (history - 1);
    return WS_MAX(tile * WS_SEARCH_STRIDE - (int64_t)pass->reach - LAG_SLACK, 0) << level;
}

/* ---- Memory ---- */

static void lay_out_pass(const ws_pass *pass, ws_pass_jobs *jobs, int chunk, ws_arena *memory) {
    ws_search_job *search = &jobs->search;
    search->noise_tiles =
        ws_pass_step(pass->resolution.level, chunk) / WS_SEARCH_STRIDE + 2 + WS_PROBE_HISTORY;
    search->trials = ws_arena_take(memory, pass->trials.count * sizeof(ws_trial));
    search->links = ws_arena_take(memory, pass->links.count * sizeof(ws_link));
    search->probes = ws_arena_take(memory, pass->probes.count * sizeof(ws_noise_probe));
    search->noise = ws_arena_take(memory, pass->probes.count * search->noise_tiles * sizeof(ws_noise));
}

static uint32_t peak_capacity(const ws_passes *passes, int window) {
    double cells = 0;
    for (const ws_pass *pass = passes->items; pass < passes->items + passes->count; pass++)
        cells += (double)pass->trials.count * (window >> pass->resolution.level) / WS_PEAK_CELL;
    return (uint32_t)WS_CLAMP(PEAK_SHARE * cells, LEAST_PEAKS, MOST_PEAKS);
}

static size_t lay_out(ws_scan *scan, void *base) {
    const ws_windows *windows = &scan->windows;
    ws_arena memory = {base, 0};
    ws_prefetch_lay_out(scan->ring, scan->nbuffers, &memory);
    if (scan->held || scan->history.ncopies) ws_history_lay_out(&scan->history, &memory);
    const int64_t cells = (ws_scan_latency(scan->passes) >> windows->cell_shift) + 3L * WS_WINDOW_CELLS;
    scan->live_cells = 2 << ilogb((double)cells);
    scan->live = ws_arena_take(&memory, (size_t)scan->live_cells * WS_BANDS * sizeof(int32_t));
    scan->dampers = ws_arena_take(&memory, ws_levels_bytes(scan->sweep->nchan, windows));
    scan->capacity = peak_capacity(scan->passes, windows->length);
    scan->npeaks = ws_arena_take(&memory, 2 * sizeof *scan->npeaks);
    scan->peaks = ws_arena_take(&memory, 2 * sizeof(ws_peak) * scan->capacity);
    for (int p = 0; p < scan->passes->count; p++)
        lay_out_pass(scan->passes->items + p, scan->jobs + p, scan->sums.chunk, &memory);
    scan->sums.passes = scan->passes;
    scan->sums.nchan = scan->sweep->nchan;
    ws_sums_lay_out(&scan->sums, &memory);
    return memory.used;
}

size_t ws_scan_least_memory(ws_scan *scan) {
    scan->sums.chunk = ws_shortest_chunk(scan->passes);
    scan->nbuffers = 1;
    return lay_out(scan, NULL) + scan->host_bytes;
}

/* Spare memory on a GPU lets several windows be examined at once, and holds others to cut candidates out of.
 * Samples that were computed on it get more, for they are floats, and slow to fetch again. */
static void hold_windows(ws_scan *scan, int64_t nwindows, size_t budget) {
    const int least = scan->nbuffers;
    /* To read further ahead in a pipe would take a longer ring on the host. */
    const bool shallow = scan->spectra->serial || ws_stream_pipe(scan->spectra);
    const int ahead =
        shallow ? PIPELINE_BUFFERS : WS_CLAMP(scan->run->threads / 2 + 1, PIPELINE_BUFFERS, WS_QUEUES_AHEAD);
    const size_t usual = USUAL_WITH_HELD * (scan->spectra->unweighted->heavy ? sizeof(float) : 1);
    const int64_t wanted = ahead + scan->longest_sweep / scan->windows.length + REHEARSED_WINDOWS;
    scan->held = 1;
    scan->nbuffers = (int)WS_CLAMP(nwindows, least, WS_MAX_HELD);
    while (scan->nbuffers >= least &&
           lay_out(scan, NULL) > WS_MIN(budget, scan->nbuffers > wanted ? usual : usual / 2 * 3))
        scan->nbuffers--;
    const bool holds_all = scan->nbuffers >= nwindows && !ws_stream_pipe(scan->spectra);
    scan->held = holds_all
                     ? scan->nbuffers
                     : WS_MAX(scan->nbuffers - WS_CLAMP(scan->nbuffers / 2, PIPELINE_BUFFERS, ahead), 0);
    scan->nbuffers = WS_MAX(scan->nbuffers, least);
    scan->device_bytes = lay_out(scan, NULL);
}

/* A prompt scan reads no window ahead, and holds copies instead, as far back as its cut-outs usually reach.
 */
static bool hold_copies(ws_scan *scan, size_t budget) {
    ws_history *history = &scan->history;
    history->encoding = ws_prefetch_encoding(scan->ring);
    history->ncopies = (int)WS_MIN(scan->worth_holding / scan->windows.length, MOST_COPIES);
    while ((scan->device_bytes = lay_out(scan, NULL)) > WS_MIN(budget, USUAL_WITH_HELD) && history->ncopies)
        history->ncopies--;
    return !history->ncopies || (history->copies = calloc(history->ncopies, sizeof *history->copies));
}

/* Short of memory, it first drops the third buffer, then shortens the chunks, and last stops reading ahead.
 */
static bool take_memory(ws_scan *scan, int64_t nwindows, ws_error *err) {
    ws_device *device = scan->run->device;
    const bool on_host = device->backend->host_memory;
    const size_t others = (on_host ? scan->host_bytes : 0) + scan->aside_bytes,
                 allowed = WS_MIN(ws_device_budget(scan->run), WS_MOST_ARENA);
    const size_t budget = allowed - WS_MIN(others, allowed);
    scan->sums.chunk =
        WS_MAX(WS_MIN(WS_LONGEST_CHUNK, scan->windows.length), ws_shortest_chunk(scan->passes));
    scan->nbuffers = scan->prompt ? 1 : (int)WS_CLAMP(nwindows, 1, on_host ? 2 : PIPELINE_BUFFERS);
    /* A prompt scan's tiles follow its chunks, so those may not depend on memory. */
    const int shortest = scan->prompt ? scan->sums.chunk : ws_shortest_chunk(scan->passes);
    while ((scan->device_bytes = lay_out(scan, NULL)) > budget) {
        if (scan->nbuffers <= 2 && scan->sums.chunk > shortest)
            scan->sums.chunk /= 2;
        else if (scan->nbuffers > 1)
            scan->nbuffers--;
        else
            break;
    }
    const bool cuts = device->backend->search->cut_out;
    if (cuts && !scan->prompt) hold_windows(scan, nwindows, budget);
    if (cuts && scan->prompt && !hold_copies(scan, budget)) return ws_fail_memory(err);
    scan->device_memory = ws_sums_alloc(scan->run, scan->device_bytes, budget, others, err);
    if (!scan->device_memory) return false;
    lay_out(scan, scan->device_memory);
    return true;
}

/* ---- Jobs ---- */

static void upload(const ws_scan *scan, const void *dst, const void *src, size_t bytes) {
    ws_device *device = scan->run->device;
    device->backend->upload(device, WS_QUEUE_MAIN, (void *)dst, src, bytes);
}

static void prepare_filters(const ws_scan *scan, const ws_pass *pass, ws_search_job *job) {
    const double gain = ws_sum_gain(pass->model.radix) / 32768.0, rounding = (pass->model.nstages + 1) / 12.0;
    job->channel_variance =
        (float)((WS_BYTE_SIGMA * WS_BYTE_SIGMA + rounding) * pow(gain, 2 * pass->model.nstages));
    const uint8_t *masked = scan->spectra->header.masked;
    int unmasked = 0;
    for (int c = 0; c < scan->sweep->nchan; c++)
        unmasked += !masked || !masked[c];
    job->band_least_live = (int)(LEAST_LIVE_SHARE * unmasked / pass->model.nbands);
    for (int f = 0; f < WS_FILTERS; f++) {
        const ws_filter filter = ws_filter_at(f);
        const double sum = ws_filter_sum(filter), fwhm = ws_filter_fwhm(filter);
        /* Taking out each window's mean takes a little of a wide filter's noise with it. */
        const double variance =
            ws_filter_squares(filter) - sum * sum * (1 << job->level) / ws_window_extent(&scan->windows);
        job->norm[f] = fwhm >= pass->narrowest && (f == 0 || fwhm <= pass->widest) ? (float)variance : 0;
    }
}

static void prepare_search(const ws_scan *scan, int p, ws_search_job *job) {
    const ws_pass *pass = scan->passes->items + p;
    job->arena = scan->sums.transpose.arena;
    job->ntrials = (int)pass->trials.count;
    job->nprobes = (int)pass->probes.count;
    job->live = scan->live;
    job->live_mask = scan->live_cells - 1;
    job->cell_shift = scan->windows.cell_shift;
    job->level = pass->resolution.level;
    job->floor_snr = (float)scan->floor_snr;
    job->pass = p;
    job->peaks = scan->peaks;
    job->npeaks = scan->npeaks;
    job->capacity = scan->capacity;
    job->strong_snr = WS_STRONG_FLOORS * job->floor_snr;
    for (int band = 0; band < WS_BANDS; band++)
        job->band_delay[band] = (float)pass->band_delay[band];
    prepare_filters(scan, pass, job);
    upload(scan, job->trials, pass->trials.items, pass->trials.count * sizeof(ws_trial));
    upload(scan, job->links, pass->links.items, pass->links.count * sizeof(ws_link));
    upload(scan, job->probes, pass->probes.items, pass->probes.count * sizeof(ws_noise_probe));
}

static bool is_finished(const ws_scan *scan, const ws_pass_jobs *jobs) {
    return scan->prompt ? jobs->next_bin >= jobs->end_bin : jobs->search.first_tile >= jobs->end_tile;
}

/* Fine passes do most of the work and need little of the past, so they start long after the coarse ones. */
static void prepare_passes(ws_scan *scan, int64_t from) {
    for (int p = 0; p < scan->passes->count; p++) {
        const ws_pass *pass = scan->passes->items + p;
        ws_pass_jobs *jobs = scan->jobs + p;
        ws_pass_sums *sums = scan->sums.jobs + p;
        const int level = pass->resolution.level;
        prepare_search(scan, p, &jobs->search);
        sums->summed = WS_MAX(sums->summed, (first_needed(pass, from) >> level) / WS_TILE);
        jobs->search.earliest_tile = (sums->summed * WS_TILE + WS_SEARCH_STRIDE - 1) / WS_SEARCH_STRIDE;
        jobs->search.first_tile = jobs->search.earliest_tile;
        jobs->first_bin = jobs->next_bin = sums->summed * WS_TILE;
        if (scan->prompt) jobs->search.earliest_tile = jobs->first_bin / WS_SEARCH_STRIDE;
        sums->finished = is_finished(scan, jobs);
    }
}

/* All that depends on the stream's length. */
static void set_end(ws_scan *scan) {
    const int64_t end = ws_prefetch_visible(scan->ring).end, to = WS_MIN(scan->to, end),
                  length = scan->windows.length;
    scan->history.windows = scan->windows = ws_prefetch_encoding(scan->ring)->windows;
    scan->history.last_with_data = (end - 1) / length;
    scan->end_window = (WS_MIN(to + ws_scan_latency(scan->passes), end) + length - 1) / length;
    for (int p = 0; p < scan->passes->count; p++) {
        const ws_pass *pass = scan->passes->items + p;
        scan->jobs[p].end_bin = (to >> pass->resolution.level) + (int64_t)pass->reach + 1;
        scan->jobs[p].end_tile = scan->jobs[p].end_bin / WS_SEARCH_STRIDE + 1;
    }
}

void ws_scan_resume(ws_scan *scan) {
    set_end(scan);
    ws_prefetch_resume(scan->ring, scan->next, scan->end_window);
}

bool ws_scan_open(ws_scan *scan, int64_t examine_from, int64_t from, int64_t to, ws_error *err) {
    const ws_range visible = ws_prefetch_visible(scan->ring);
    ws_device *device = scan->run->device;
    const int length = scan->windows.length;
    for (int p = 0; p < scan->passes->count; p++)
        examine_from = WS_MIN(examine_from, first_needed(scan->passes->items + p, from));
    scan->next = WS_MAX(examine_from, WS_MAX(visible.first, scan->earliest)) / length;
    scan->history = (ws_history){device, scan->sweep, .first = scan->next, .end = scan->next};
    scan->to = to;
    set_end(scan);
    if (!take_memory(scan, scan->end_window - scan->next, err) ||
        !ws_prefetch_start(scan->ring, scan->next, scan->end_window, err))
        return false;
    if (!ws_sums_start(&scan->sums, scan->next * length, device)) return ws_fail_memory(err);
    scan->sums.eager = scan->prompt;
    prepare_passes(scan, from);
    if (scan->held || scan->history.ncopies)
        device->backend->upload(device, WS_QUEUE_ASIDE, scan->history.delays, scan->sweep->channel,
                                scan->sweep->nchan * sizeof(double));
    device->backend->fill(device, WS_QUEUE_MAIN, scan->npeaks, 0, 2 * sizeof *scan->npeaks);
    device->backend->fill(device, WS_QUEUE_MAIN, scan->live, 0,
                          (size_t)scan->live_cells * WS_BANDS * sizeof(int32_t));
    return true;
}

void ws_scan_close(ws_scan *scan) {
    ws_prefetch_close(scan->ring);
    free(scan->fetched.items);
    free(scan->history.copies);
    ws_sums_close(&scan->sums);
    if (!scan->device_memory) return;
    ws_device *device = scan->run->device;
    device->backend->release(device, scan->device_memory);
    ws_error unheard; /* whatever stopped the search has been reported */
    device->backend->wait(device, WS_QUEUE_MAIN, &unheard);
    device->backend->collect_time(device, WS_QUEUE_MAIN, scan->seconds);
}

/* ---- Running ---- */

bool ws_scan_finished(const ws_scan *scan) {
    for (int p = 0; p < scan->passes->count; p++)
        if (!is_finished(scan, scan->jobs + p)) return false;
    return scan->next >= scan->end_window;
}

/* The windows before this may be overwritten once the one in work is done. The last never are. */
static int64_t first_kept(const ws_scan *scan) {
    if (!scan->held) return scan->next;
    return WS_MAX(WS_MIN(scan->next - scan->held, scan->end_window - scan->nbuffers), scan->history.first);
}

bool ws_scan_will_evict(const ws_scan *scan) {
    return scan->held && first_kept(scan) > scan->history.first;
}

/* Whole tiles, if they leave little of the first `samples`. If not, one more, and all are moved back so that
 * the last ends with those: it then has bins that were searched before, for its baseline and its noise. The
 * very first runs on into bins that are still blank. */
static void place_tiles(const ws_scan *scan, ws_pass_jobs *jobs, int64_t samples) {
    ws_search_job *job = &jobs->search;
    const int64_t end = (samples >> job->level) - WS_PEAK_CELL, waiting = end - jobs->next_bin;
    const int slack = WS_MIN((int)(WS_PROMPT_SLACK * scan->windows.length) >> job->level, MOST_WAITING_BINS);
    const int64_t whole = WS_MAX(waiting, 0) / WS_SEARCH_STRIDE;
    const bool more = waiting - whole * WS_SEARCH_STRIDE > slack;
    const int64_t start =
        more ? WS_MAX(end - (whole + 1) * WS_SEARCH_STRIDE, jobs->first_bin) : jobs->next_bin;
    job->ntiles = is_finished(scan, jobs) ? 0 : (int)whole + more;
    job->first_tile = start / WS_SEARCH_STRIDE, job->shift = (int)(start % WS_SEARCH_STRIDE);
    job->first_bin = jobs->next_bin;
    job->end_bin = WS_MIN(start + (int64_t)job->ntiles * WS_SEARCH_STRIDE, end);
    if (job->ntiles) jobs->next_bin = job->end_bin;
}

static void run_searches(ws_scan *scan, int64_t samples) {
    ws_device *device = scan->run->device;
    ws_search_job due[WS_MAX_PASSES];
    int count = 0;
    for (ws_pass_jobs *jobs = scan->jobs; jobs < scan->jobs + scan->passes->count; jobs++) {
        ws_search_job *job = &jobs->search;
        ws_pass_sums *sums = scan->sums.jobs + (jobs - scan->jobs);
        if (scan->prompt)
            place_tiles(scan, jobs, samples);
        else
            job->ntiles = (int)(WS_MIN(tiles_ready(sums->summed), jobs->end_tile) - job->first_tile);
        if (job->ntiles <= 0) continue;
        due[count++] = *job;
        scan->bins_searched += (double)job->ntrials * job->ntiles * WS_TILE;
        job->first_tile += job->ntiles;
        sums->finished = is_finished(scan, jobs);
    }
    if (!count) return;
    device->backend->search->estimate_noise(device, WS_QUEUE_MAIN, due, count);
    device->backend->search->search(device, WS_QUEUE_MAIN, due, count);
}

/* A live search's window may be shorter than a chunk. The chunk's start is then taken again, from what the
 * window looks back over, and its end stays blank for now. */
static void run_chunk(ws_scan *scan, const ws_plane *ready, int first, int64_t time) {
    ws_device *device = scan->run->device;
    const int again = (int)(time % scan->sums.chunk);
    const int64_t end = time + WS_MIN(scan->sums.chunk, scan->windows.length);
    device->backend->charge(device, WS_QUEUE_MAIN, WS_TIME_TRANSPOSE);
    if (!again || ready->window.count) ws_sums_take(&scan->sums, ready, first - again, time - again, device);
    device->backend->charge(device, WS_QUEUE_MAIN, WS_TIME_SUMS);
    ws_sums_advance(&scan->sums, end, device);
    device->backend->charge(device, WS_QUEUE_MAIN, WS_TIME_SEARCH);
    run_searches(scan, end);
    device->backend->charge(device, WS_QUEUE_MAIN, -1);
}

static void count_live(const ws_scan *scan, const ws_weights *weights, int32_t (*live)[WS_BANDS]) {
    const int shift = scan->windows.cell_shift, owned = weights ? weights->span.first_owned >> shift : 0;
    for (int cell = owned; weights && cell < weights->ncells; cell++) {
        const int64_t present = ws_weights_count_present(weights, cell << shift, (cell + 1) << shift);
        ws_weights_count_live(weights, cell, WS_MIN(weights->nchan, WS_BANDS), live[cell - owned]);
        for (int band = 0; band < WS_BANDS; band++)
            live[cell - owned][band] =
                (int32_t)((live[cell - owned][band] * present + (1 << shift) - 1) >> shift);
    }
}

/* A very bright burst would raise peaks at every DM, and bury the bursts that it crosses. So the fast search
 * sees it fainter. It is measured as it is. */
static bool damp(const ws_scan *scan, const ws_weights *weights, ws_plane *plane) {
    if (!weights || !weights->dampers.count) return true;
    const size_t nbands = weights->mesh.nbands, count = nbands * ws_weights_runs(weights);
    float *gains = malloc(count * sizeof *gains);
    if (!gains) return false;
    for (size_t i = 0; i < count; i++)
        gains[i] = 1;
    for (const ws_damper *own = weights->dampers.items; own < WS_END(&weights->dampers); own++)
        for (size_t i = own->first_run * nbands + own->band; i < own->end_run * nbands; i += nbands)
            gains[i] = fminf(gains[i], own->gain);
    upload(scan, plane->scaling.dampers = scan->dampers, gains, count * sizeof *gains);
    free(gains);
    return true;
}

/* Waits for the window in work, which frees its buffer, and brings its peaks to the host. */
static bool fetch_peaks(ws_scan *scan, bool *swamped, ws_error *err) {
    ws_device *device = scan->run->device;
    const ws_backend *backend = device->backend;
    uint32_t counts[2];
    if (!backend->download(device, WS_QUEUE_MAIN, counts, scan->npeaks, sizeof counts, err)) return false;
    if (!scan->history.ncopies) scan->history.first = first_kept(scan);
    ws_prefetch_release(scan->ring, first_kept(scan));
    scan->fetched.count = 0;
    for (size_t list = 0; list < 2; list++) {
        const size_t count = counts[list];
        /* Which of too many were stored is a matter of timing, so none of that list are kept. */
        *swamped |= count > scan->capacity;
        if (!count || count > scan->capacity) continue;
        if (!WS_RESERVE(&scan->fetched, count)) return ws_fail_memory(err);
        if (!backend->download(device, WS_QUEUE_MAIN, WS_END(&scan->fetched),
                               scan->peaks + list * scan->capacity, count * sizeof(ws_peak), err))
            return false;
        scan->fetched.count += count;
    }
    if (counts[0] || counts[1]) backend->fill(device, WS_QUEUE_MAIN, scan->npeaks, 0, sizeof counts);
    return true;
}

static bool hand_over(ws_scan *scan, ws_events *peaks, ws_error *err) {
    ws_device *device = scan->run->device;
    device->backend->collect_time(device, WS_QUEUE_MAIN, scan->seconds);
    return ws_add_peaks(peaks, scan->fetched.items, scan->fetched.count, scan->passes, scan->sweep->nsub,
                        scan->floor_snr) ||
           ws_fail_memory(err);
}

bool ws_scan_collect(ws_scan *scan, ws_events *peaks, bool *swamped, ws_error *err) {
    return fetch_peaks(scan, swamped, err) && hand_over(scan, peaks, err);
}

bool ws_scan_advance(ws_scan *scan, ws_weights **weights, ws_events *peaks, bool *swamped, ws_error *err) {
    /* Waiting for the last window is put off where that lets a device work while the host gets the next. */
    const bool overlap = scan->nbuffers > 1 && !scan->run->device->backend->host_memory;
    ws_plane ready = {.window = {.raw.format = ws_prefetch_encoding(scan->ring)->format,
                                 .cell_shift = scan->windows.cell_shift}};
    *weights = NULL;
    if (!overlap && !ws_scan_collect(scan, peaks, swamped, err)) return false;
    if (scan->next < scan->end_window) {
        *weights = ws_prefetch_take(scan->ring, scan->next, &ready, err);
        if (!*weights) return false;
        scan->history.held[scan->next % WS_MAX_HELD] = ready;
        if (scan->held) scan->history.end = scan->next + 1;
        if (scan->history.ncopies) ws_history_copy(&scan->history, scan->next, &ready);
    }
    int32_t live[WS_WINDOW_CELLS][WS_BANDS] = {0};
    count_live(scan, *weights, live);
    if (overlap && !fetch_peaks(scan, swamped, err)) return false;
    const int cells = scan->windows.length >> scan->windows.cell_shift;
    upload(scan, scan->live + scan->next * cells % scan->live_cells * WS_BANDS, live, cells * sizeof *live);
    if (!damp(scan, *weights, &ready)) return ws_fail_memory(err);
    for (int at = 0; at < scan->windows.length; at += scan->sums.chunk) {
        if (ws_run_interrupted(scan->run)) return ws_fail(err, "interrupted");
        run_chunk(scan, &ready, (*weights ? (*weights)->span.first_owned : 0) + at,
                  scan->next * scan->windows.length + at);
    }
    scan->next++;
    return !overlap || hand_over(scan, peaks, err);
}
