#include "timing/accumulate.h"

#include <stdlib.h>
#include <string.h>

#include "backend/budget.h"
#include "common/fold.h"
#include "core/list.h"
#include "core/physics.h"
#include "core/team.h"
#include "pipeline/prefetch.h"
#include "rfi/normalise.h"
#include "timing/refine.h"

#define MANY_CHANNELS 16 /* with fewer, a bright pulsar takes single samples past the usual limits */
#define WIDE_LIMIT 2047
#define WIDE_DROPOUT (-12)
#define MOST_WINDOW_BYTES (32 << 20)
#define MOST_AT_ONCE 1024

typedef struct {
    const ws_stream *spectra; /* with weights */
    const ws_header *header;  /* of the stream that was normalised, from whose start samples count */
    double slowest_s;         /* as for ws_fold_stream */
    ws_request request;
    ws_windows windows;
    int64_t from, to; /* the samples to fold */
    float dropout, limit;
    int nslices;           /* every fold's sub-integrations are made of these */
    const double *edges_s; /* of the slices; NULL if they are equal */
    double *delays;        /* [channel]: after its sub-band's middle, for a unit of DM */
} fold_source;

/* Buffers that exist on both the device and the host. */
typedef struct {
    ws_fold_rows *rows;
    ws_phase_line *lines;
    double *rates;
    ws_band_bin *bins;
} exchange;

typedef struct {
    const fold_source *source;
    const ws_run *run;
    ws_fold *const *folds;
    ws_prefetch *ring;
    int nbuffers;
    ws_gather_job gather;
    exchange on_device, on_host;
    size_t tally_bytes; /* of one product. The others' follow */
    void *device_memory, *host_memory;
    int slice;
    int64_t next;         /* sample */
    int tallied, spectra; /* since the tallies were cleared: all, and those not blank */
    struct {
        int slice, product, spectra; /* no spectra once they have been fetched */
    } gathered;
} fold_pass;

/* ---- The input ---- */

static double period_of(const ws_fold *fold, const ws_header *header) {
    return 1 / ws_fold_phase(fold, header->start_s, 1);
}

/* Several turns, so that taking out a window's mean leaves a slow pulsar's profile alone; and more where a
 * bright one would sway the statistics. */
static bool plan_source(fold_source *source, const ws_fold *fold, ws_error *err) {
    const double turns = source->header->nchan < MANY_CHANNELS ? 16 : 8;
    source->request =
        (ws_request){"folding", .products = fold->stokes,
                     .slowest_s = turns * fmax(period_of(fold, source->header), source->slowest_s),
                     .most_window_bytes = MOST_WINDOW_BYTES};
    ws_prefetch *ring = ws_prefetch_plan(source->spectra, &source->request, NULL, err);
    if (!ring) return false;
    source->windows = ws_prefetch_encoding(ring)->windows;
    source->from = ws_prefetch_visible(ring).first, source->to = ws_prefetch_visible(ring).end;
    ws_prefetch_close(ring);
    return true;
}

static int64_t slice_start(const fold_source *source, int64_t slice) {
    if (source->edges_s && slice > 0 && slice < source->nslices)
        return llrint((source->edges_s[slice] - source->header->start_s) / source->header->tsamp_s);
    return source->from + (source->to - source->from) * slice / source->nslices;
}

static double time_of(const fold_source *source, double sample) {
    return source->header->start_s + sample * source->header->tsamp_s;
}

static int subint_of(const fold_source *source, const ws_fold *fold, int slice) {
    return (int)((int64_t)slice * fold->nsubint / source->nslices);
}

/* Sets a fold's times and sub-bands, and the source's delays, which are the same for all. */
static void describe(ws_fold *fold, fold_source *source) {
    const ws_header *header = source->header;
    const double constant = isnan(header->dm) ? fold->dispersion_constant : 0;
    fold->tsamp_s = header->tsamp_s;
    for (int slice = source->nslices; slice >= 0; slice--)
        fold->times_s[subint_of(source, fold, slice)] = time_of(source, (double)slice_start(source, slice));
    for (int band = 0; band < fold->nband; band++) {
        const int first = ws_band_start(header->nchan, band, fold->nband),
                  end = ws_band_start(header->nchan, band + 1, fold->nband);
        const double middle_mhz = (header->freqs_mhz[first] + header->freqs_mhz[end - 1]) / 2;
        fold->freqs_mhz[band] = middle_mhz;
        fold->delays_s[band] = constant ? ws_delay_s(constant, middle_mhz, header->ref_freq_mhz) : 0;
        for (int c = first; c < end; c++)
            source->delays[c] = constant ? ws_delay_s(constant, header->freqs_mhz[c], middle_mhz) : 0;
    }
}

/* Serves the first fold, which is the slowest, and leaves in `count` how many have the same windows. Longer
 * ones would leave a fold the drifts that its own take out. */
static bool open_source(fold_source *source, ws_fold *const *folds, int *count, ws_error *err) {
    const int nchan = source->header->nchan;
    if (!plan_source(source, folds[0], err)) return false;
    for (fold_source last = *source;; --*count) {
        if (!plan_source(&last, folds[*count - 1], err)) return false;
        if (last.windows.length == source->windows.length) break;
    }
    source->dropout = nchan < MANY_CHANNELS ? WIDE_DROPOUT : WS_DROPOUT_SIGMA;
    source->limit = nchan < MANY_CHANNELS ? WIDE_LIMIT : WS_FIXED_LIMIT;
    source->delays = malloc(nchan * sizeof(double));
    if (!source->delays) return ws_fail_memory(err);
    for (int i = 0; i < *count; i++)
        source->nslices = WS_MAX(source->nslices, folds[i]->nsubint);
    source->edges_s = folds[0]->timed ? folds[0]->times_s : NULL;
    for (int i = 0; i < *count; i++)
        describe(folds[i], source);
    return true;
}

/* ---- Memory ---- */

static size_t line_bytes(const fold_pass *pass) {
    return (size_t)pass->source->windows.length / WS_FOLD_CHUNK * pass->gather.tallies.nfolds *
           sizeof(ws_phase_line);
}

static size_t bin_bytes(const fold_pass *pass) {
    return (size_t)pass->gather.nband * pass->gather.tallies.nrows * sizeof(ws_band_bin);
}

static size_t lay_out_exchange(const fold_pass *pass, exchange *buffers, ws_arena *memory) {
    const size_t nfolds = pass->gather.tallies.nfolds;
    buffers->rows = ws_arena_take(memory, nfolds * sizeof(ws_fold_rows));
    buffers->lines = ws_arena_take(memory, line_bytes(pass));
    buffers->rates = ws_arena_take(memory, nfolds * sizeof(double));
    buffers->bins = ws_arena_take(memory, bin_bytes(pass));
    return memory->used;
}

static size_t lay_out(fold_pass *pass, void *base) {
    ws_arena memory = {base, 0};
    ws_tallies *tallies = &pass->gather.tallies;
    tallies->sums = ws_arena_take(&memory, ws_tally_count(tallies->nchan, tallies->nrows) * sizeof(int32_t));
    tallies->hits = ws_arena_take(&memory, tallies->nrows * sizeof(int32_t));
    tallies->present = ws_arena_take(&memory, tallies->nchan * sizeof(int32_t));
    pass->tally_bytes = memory.used;
    ws_arena_take(&memory, (ws_fold_products(pass->folds[0]) - 1) * pass->tally_bytes);
    pass->gather.delays = ws_arena_take(&memory, tallies->nchan * sizeof(double));
    ws_prefetch_lay_out(pass->ring, pass->nbuffers, &memory);
    lay_out_exchange(pass, &pass->on_device, &memory);
    tallies->folds = pass->on_device.rows;
    pass->gather.rates = pass->on_device.rates;
    pass->gather.bins = pass->on_device.bins;
    return memory.used;
}

/* Takes as many of the folds as fit, and then reads as far ahead as fits. */
static bool take_memory(fold_pass *pass, int count, ws_error *err) {
    ws_device *device = pass->run->device;
    ws_tallies *tallies = &pass->gather.tallies;
    const size_t budget = ws_device_budget(pass->run);
    while (tallies->nfolds < WS_MIN(count, MOST_AT_ONCE) &&
           (!tallies->nfolds || lay_out(pass, NULL) <= budget))
        tallies->nrows += pass->folds[tallies->nfolds++]->nbin;
    if (tallies->nfolds > 1 && lay_out(pass, NULL) > budget)
        tallies->nrows -= pass->folds[--tallies->nfolds]->nbin;
    const int64_t nwindows = (pass->source->to - 1) / pass->source->windows.length -
                             pass->source->from / pass->source->windows.length + 1;
    pass->nbuffers = (int)WS_MIN(nwindows, device->backend->host_memory ? 2 : WS_MAX_PREFETCH);
    while (pass->nbuffers > 1 && lay_out(pass, NULL) > budget)
        pass->nbuffers--;
    const size_t bytes = lay_out(pass, NULL);
    if (bytes > budget) return ws_fail_budget(pass->run, "folding", bytes, err);
    pass->device_memory = ws_device_alloc(device, "folding", bytes, err);
    if (!pass->device_memory) return false;
    lay_out(pass, pass->device_memory);
    pass->host_memory = malloc(lay_out_exchange(pass, &pass->on_host, &(ws_arena){0}));
    if (!pass->host_memory) return ws_fail_memory(err);
    lay_out_exchange(pass, &pass->on_host, &(ws_arena){pass->host_memory, 0});
    return true;
}

/* ---- Running ---- */

static ws_tallies tallies_of(const fold_pass *pass, int product) {
    ws_tallies tallies = pass->gather.tallies;
    const size_t skipped = product * pass->tally_bytes / sizeof(int32_t);
    tallies.sums += skipped, tallies.hits += skipped, tallies.present += skipped;
    return tallies;
}

static void clear_tallies(fold_pass *pass) {
    ws_device *device = pass->run->device;
    device->backend->fill(device, WS_QUEUE_MAIN, pass->gather.tallies.sums, 0,
                          ws_fold_products(pass->folds[0]) * pass->tally_bytes);
    pass->tallied = pass->spectra = 0;
}

static void upload_tables(fold_pass *pass) {
    const ws_tallies *tallies = &pass->gather.tallies;
    for (int i = 0, row = 0; i < tallies->nfolds; row += pass->folds[i++]->nbin)
        pass->on_host.rows[i] = (ws_fold_rows){row, pass->folds[i]->nbin};
    ws_device_upload(pass->run->device, tallies->folds, pass->on_host.rows,
                     tallies->nfolds * sizeof(ws_fold_rows));
    ws_device_upload(pass->run->device, pass->gather.delays, pass->source->delays,
                     tallies->nchan * sizeof(double));
}

static uint32_t fixed_turns(double turns) {
    return (uint32_t)llrint((turns - floor(turns)) * 0x1p32);
}

/* A chunk's line is the tangent at the middle of what is folded of it, where the phase is sure to be known.
 */
static void upload_lines(fold_pass *pass, int64_t origin) {
    const fold_source *source = pass->source;
    ws_phase_line *line = pass->on_host.lines;
    for (int64_t first = origin; first < origin + source->windows.length; first += WS_FOLD_CHUNK) {
        const double middle = 0.5 * (double)(WS_CLAMP(first, source->from, source->to) +
                                             WS_CLAMP(first + WS_FOLD_CHUNK, source->from, source->to));
        const double time_s = time_of(source, middle);
        for (int i = 0; i < pass->gather.tallies.nfolds; i++) {
            const ws_fold *fold = pass->folds[i];
            const double step = ws_fold_phase(fold, time_s, 1) * fold->tsamp_s;
            const double phase = ws_fold_phase(fold, time_s, 0) + step * ((double)first + 0.5 - middle);
            *line++ = (ws_phase_line){fixed_turns(phase), fixed_turns(step)};
        }
    }
    ws_device_upload(pass->run->device, pass->on_device.lines, pass->on_host.lines, line_bytes(pass));
}

static bool add_to_fold(void *user, int thread, int64_t i, ws_error *err) {
    const fold_pass *pass = user;
    ws_device *device = pass->run->device;
    ws_fold *fold = pass->folds[i];
    const size_t first = ws_band_place(pass->on_host.rows[i], fold->nband, 0),
                 count = (size_t)fold->nband * fold->nbin;
    ws_band_bin *bins = pass->on_host.bins + first;
    if (!device->backend->receive(device, thread, WS_QUEUE_ASIDE, bins, pass->gather.bins + first,
                                  count * sizeof *bins, err))
        return false;
    const size_t cell = subint_of(pass->source, fold, pass->gathered.slice) * count;
    const float per_spectrum = 1 / (float)pass->gathered.spectra;
    float *sums = ws_fold_product(fold, pass->gathered.product).sums;
    for (size_t j = 0; j < count; j++)
        sums[cell + j] += bins[j].sum / WS_FIXED_ONE;
    if (pass->gathered.product) return true;
    double exposure = 0;
    for (size_t j = 0; j < count; j++) {
        fold->weights[cell + j] += bins[j].exposure * per_spectrum;
        exposure += bins[j].exposure;
    }
    fold->weight += exposure / pass->gathered.spectra;
    return true;
}

/* This is put off until the device has the next spectra to work on. */
static bool fetch_gathered(fold_pass *pass, ws_error *err) {
    const int count = pass->gathered.spectra ? pass->gather.tallies.nfolds : 0;
    const bool ok = ws_pool_run(ws_prefetch_pool(pass->ring), count, add_to_fold, pass, err);
    pass->gathered.spectra = 0;
    return ok;
}

static bool empty_tallies(fold_pass *pass, ws_error *err) {
    ws_device *device = pass->run->device;
    const int nfolds = pass->gather.tallies.nfolds;
    const double time_s = time_of(pass->source, (double)pass->next - pass->tallied / 2.0);
    for (int i = 0; i < nfolds; i++) {
        const ws_fold *fold = pass->folds[i];
        pass->on_host.rates[i] = (fold->dm - fold->aligned_dm) * ws_fold_phase(fold, time_s, 1) * fold->nbin;
    }
    ws_device_upload(pass->run->device, pass->gather.rates, pass->on_host.rates, nfolds * sizeof(double));
    for (int product = 0; product < ws_fold_products(pass->folds[0]); product++) {
        if (!fetch_gathered(pass, err)) return false;
        ws_gather_job job = pass->gather;
        job.tallies = tallies_of(pass, product);
        device->backend->fold->gather(device, WS_QUEUE_MAIN, &job);
        if (!device->backend->wait(device, WS_QUEUE_MAIN, err)) return false;
        pass->gathered.slice = pass->slice, pass->gathered.spectra = pass->spectra,
        pass->gathered.product = product;
    }
    clear_tallies(pass);
    return true;
}

static bool fold_window(fold_pass *pass, const ws_plane *ready, const ws_weights *weights, ws_error *err) {
    const fold_source *source = pass->source;
    ws_device *device = pass->run->device;
    const int64_t origin = weights->span.origin, end = WS_MIN(origin + weights->span.count, source->to);
    const int most_tallied = INT32_MAX / (((int)source->limit + 1) * WS_FIXED_ONE) + 1;
    ws_tally_job job = {.limit = source->limit, .lines = pass->on_device.lines};
    while (pass->next < end) {
        const int64_t slice_end = slice_start(source, pass->slice + 1);
        const int count = (int)WS_MIN(WS_MIN(end, slice_end) - pass->next, most_tallied - pass->tallied);
        job.from = (int)(pass->next - origin), job.to = job.from + count;
        for (int p = 0; p < ws_fold_products(pass->folds[0]); p++) {
            job.window = ready[p].window, job.scaling = ready[p].scaling, job.tallies = tallies_of(pass, p);
            job.polarised = p > 0, job.dropout = p ? -INFINITY : source->dropout;
            device->backend->fold->add(device, WS_QUEUE_MAIN, &job);
        }
        if (!fetch_gathered(pass, err)) return false;
        pass->next += count, pass->tallied += count;
        pass->spectra += ws_weights_count_present(weights, job.from, job.to);
        if ((pass->next == slice_end || pass->tallied == most_tallied) && !empty_tallies(pass, err))
            return false;
        pass->slice += pass->next == slice_end;
        if (ws_run_interrupted(pass->run)) return ws_fail(err, "interrupted");
    }
    return true;
}

/* Waits for the windows before `k`, which frees their buffers. */
static bool finish_before(fold_pass *pass, int64_t k, ws_error *err) {
    ws_device *device = pass->run->device;
    if (!device->backend->wait(device, WS_QUEUE_MAIN, err)) return false;
    ws_prefetch_release(pass->ring, k);
    return true;
}

static bool run_pass(fold_pass *pass, ws_error *err) {
    const fold_source *source = pass->source;
    const double tsamp_s = source->header->tsamp_s;
    const int64_t first = source->from / source->windows.length,
                  end = (source->to - 1) / source->windows.length + 1;
    /* Waiting is put off where that lets a device fold one window while the next is examined. */
    const bool overlap = pass->nbuffers > 2;
    upload_tables(pass);
    clear_tallies(pass);
    if (!ws_prefetch_start(pass->ring, first, end, err)) return false;
    for (int64_t k = first; k < end; k++) {
        ws_plane ready[WS_MAX_PRODUCTS];
        if (!overlap && !finish_before(pass, k, err)) return false;
        ws_weights *weights = ws_prefetch_take(pass->ring, k, ready, err);
        if (weights) upload_lines(pass, weights->span.origin);
        const bool ok = weights && (!overlap || finish_before(pass, k, err)) &&
                        fold_window(pass, ready, weights, err) &&
                        ws_run_step(pass->run, "folding", (double)(pass->next - source->from) * tsamp_s,
                                    (double)(source->to - source->from) * tsamp_s, err);
        ws_weights_free(weights);
        if (!ok) return false;
    }
    return fetch_gathered(pass, err);
}

/* Returns how many of the folds it made, or 0 on failure. */
static int fold_some(ws_fold *const *folds, int count, const fold_source *source, const ws_run *run,
                     ws_error *err) {
    fold_pass pass = {.source = source,
                      .run = run,
                      .folds = folds,
                      .ring = ws_prefetch_plan(source->spectra, &source->request, run, err),
                      .nbuffers = 1,
                      .gather = {.tallies.nchan = source->header->nchan, .nband = folds[0]->nband},
                      .next = source->from};
    const bool ok = pass.ring && take_memory(&pass, count, err) && run_pass(&pass, err);
    ws_prefetch_close(pass.ring);
    run->device->backend->release(run->device, pass.device_memory);
    free(pass.host_memory);
    return ok ? pass.gather.tallies.nfolds : 0;
}

/* Returns how many of the folds it made, or 0 on failure. */
static int fold_slowest(ws_fold *const *folds, int count, const ws_stream *stream, double slowest_s,
                        const ws_run *run, ws_error *err) {
    fold_source source = {stream, .header = &stream->unweighted->header, slowest_s};
    bool ok = open_source(&source, folds, &count, err);
    for (int done = 0, made = 0; ok && done < count; done += made) {
        made = fold_some(folds + done, count - done, &source, run, err);
        ok = made > 0;
    }
    free(source.delays);
    return ok ? count : 0;
}

static int slowest_first(const void *a, const void *b, void *header) {
    return WS_ORDER(period_of(*(ws_fold *const *)b, header), period_of(*(ws_fold *const *)a, header));
}

static bool accumulate(ws_fold *const *folds, int count, ws_stream *stream, double slowest_s,
                       const ws_run *run, ws_error *err) {
    if (!count) return true;
    ws_fold **sorted = malloc(count * sizeof *sorted);
    if (!sorted) return ws_fail_memory(err);
    memcpy(sorted, folds, count * sizeof *sorted);
    qsort_r(sorted, count, sizeof *sorted, slowest_first, &stream->header);
    ws_stream *spectra = ws_stream_weighted(stream, err);
    int made = spectra != NULL;
    for (int done = 0; made && done < count; done += made)
        made = fold_slowest(sorted + done, count - done, spectra, slowest_s, run, err);
    ws_stream_release(spectra);
    free(sorted);
    return made > 0;
}

bool ws_fold_stream(ws_fold *const *folds, int count, ws_stream *stream, double slowest_s, const ws_run *run,
                    ws_fold_fill *fills, ws_error *err) {
#pragma omp parallel for num_threads(run->threads) schedule(dynamic)
    for (int i = 0; i < count; i++)
        ws_fold_clear(folds[i]);
    if (!accumulate(folds, count, stream, slowest_s, run, err)) return false;
    ws_team team = {.err = err};
#pragma omp parallel for num_threads(run->threads) schedule(dynamic)
    for (int i = 0; i < count; i++) {
        ws_error own;
        if (!team.failed) ws_team_check(&team, ws_fold_refine(folds[i], run, fills + i, &own), &own);
    }
    return !team.failed;
}
