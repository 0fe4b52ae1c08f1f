/* A tree of two levels, as in sub-band dedispersion (Magro et al. 2011), but exact: trials share the sum of a
 * sub-band only where its channels' whole-sample delays, relative to its first, are the same. Terms are added
 * in order of rising delay, which is the order in which they arrive, so no sum depends on the blocks. */
#include "dedisperse/dedisperse.h"

#include <string.h>

#include "core/list.h"
#include "core/physics.h"
#include "pipeline/stage.h"
#include "stages/slice.h"

#define SUBBAND 16 /* channels */
#define TILE WS_SERIES_TILE
#define NEVER (1 << 30) /* a delay longer than any batch */
/* In the worker's buffers: */
#define PARTIAL_BUFFERS 8
#define SUMS_BUFFERS 16

typedef struct {
    ws_plan plan;
    double *freqs_mhz;
    /* The tree, made at its first use: */
    int nsub;
    WS_LIST(ws_shifted_row) partials; /* [partial sum][SUBBAND]: of channels */
    ws_shifted_row *trials;           /* [trial][sub-band]: of partial sums */
    int span;                         /* the longest delay within a sub-band */
    int least, most;                  /* delays of sub-bands */
} tree;

/* Sums are made a batch at a time, and kept, for each batch reads a whole sweep beyond its own length. */
typedef struct {
    int chunk, batch; /* spectra that are added at a time, and sums that are kept */
    ws_sliding spectra;
    float *channels; /* [channel][time] */
    ws_shift_job partials, trials;
    ws_range held;
} summer;

static int32_t delay_of(const ws_header *input, const ws_plan *plan, int trial, int c) {
    if (!isnan(input->dm)) return 0;
    const double constant_dm = plan->options.dispersion_constant * plan->dms[trial];
    const double delay =
        rint(ws_delay_s(constant_dm, input->freqs_mhz[c], input->ref_freq_mhz) / input->tsamp_s);
    return (int32_t)WS_CLAMP(delay, 0, (double)WS_MIN(input->nsamp, NEVER));
}

static bool link_subband(tree *self, const ws_header *input, int sub, int trial) {
    const bool rising = input->freqs_mhz[0] < input->freqs_mhz[input->nchan - 1];
    ws_shifted_row terms[SUBBAND];
    int32_t base = 0;
    for (int i = 0, place = sub * SUBBAND; i < SUBBAND; i++, place++) {
        terms[i] = (ws_shifted_row){0, INT32_MAX};
        if (place >= input->nchan) continue;
        const int c = rising ? input->nchan - 1 - place : place;
        const int32_t delay = delay_of(input, &self->plan, trial, c);
        if (i == 0) base = delay;
        terms[i] = (ws_shifted_row){c, delay - base};
        self->span = WS_MAX(self->span, delay - base);
    }
    if (!trial || memcmp(terms, self->partials.items + self->partials.count - SUBBAND, sizeof terms) != 0) {
        if (!WS_RESERVE(&self->partials, SUBBAND)) return false;
        memcpy(self->partials.items + self->partials.count, terms, sizeof terms);
        self->partials.count += SUBBAND;
    }
    self->trials[(size_t)trial * self->nsub + sub] =
        (ws_shifted_row){(int32_t)(self->partials.count / SUBBAND - 1), base};
    self->least = WS_MIN(self->least, base), self->most = WS_MAX(self->most, base);
    return true;
}

static bool grow_tree(tree *self, const ws_header *input) {
    self->nsub = (input->nchan + SUBBAND - 1) / SUBBAND;
    self->least = NEVER, self->partials.count = 0;
    bool ok = (self->trials = malloc((size_t)self->plan.ntrials * self->nsub * sizeof *self->trials));
    for (int sub = 0; sub < self->nsub; sub++)
        for (int trial = 0; ok && trial < self->plan.ntrials; trial++)
            ok = link_subband(self, input, sub, trial);
    if (!ok) free(self->trials), self->trials = NULL;
    return ok;
}

static int whole_tiles(int64_t samples) {
    return (int)((WS_CLAMP(samples, 1, NEVER / 2) + TILE - 1) / TILE * TILE);
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    const ws_header *input = &cursor->input->stream->header;
    tree *links = cursor->stream->settings;
    summer *self = cursor->state;
    if (!links->trials && !grow_tree(links, input)) return false;
    const int64_t floats = cursor->worker->block_floats, nproducts = cursor->encoding.nproducts;
    const int nrows = (int)(links->partials.count / SUBBAND), ntrials = links->plan.ntrials;
    const int64_t roomy = PARTIAL_BUFFERS * floats / nrows,
                  overlap = links->most + links->span + cursor->grain;
    self->chunk = whole_tiles(
        WS_MIN(WS_MAX(WS_MIN(roomy, floats / input->nchan), WS_MIN(links->span, 8 * roomy)), input->nsamp));
    self->batch =
        whole_tiles(WS_MIN(WS_MIN(SUMS_BUFFERS * floats / ntrials / nproducts, 64 * overlap), input->nsamp));
    cursor->grain = WS_MIN(self->batch, 8 * overlap);
    cursor->reach = (int64_t)self->batch + self->chunk + links->most + links->span;

    ws_arena *device = &memory->device;
    const int64_t width = self->chunk + links->span, stride = self->chunk + TILE;
    self->spectra = ws_sliding_lay_out(cursor->input, width, device);
    self->channels = ws_arena_take(device, input->nchan * width * sizeof(float));
    self->partials = (ws_shift_job){self->channels,      width,
                                    (int)width,          .nrows = nrows,
                                    .nterms = SUBBAND,   .ntiles = self->chunk / TILE,
                                    .out_stride = stride};
    self->partials.terms = ws_arena_take(device, links->partials.count * sizeof(ws_shifted_row));
    self->trials = (ws_shift_job){.in_stride = stride,
                                  .count = self->chunk,
                                  .nrows = ntrials,
                                  .nterms = links->nsub,
                                  .onto = true,
                                  .out_stride = self->batch};
    self->trials.terms = ws_arena_take(device, (size_t)ntrials * links->nsub * sizeof(ws_shifted_row));
    self->trials.out = ws_arena_take(device, nproducts * ntrials * self->batch * sizeof(float));
    self->partials.out = ws_arena_take(device, (TILE + nrows * stride) * sizeof(float));
    return true;
}

static bool start(ws_cursor *cursor, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const tree *links = cursor->stream->settings;
    summer *self = cursor->state;
    ws_upload(worker, self->partials.terms, links->partials.items,
              links->partials.count * sizeof(ws_shifted_row));
    ws_upload(worker, self->trials.terms, links->trials,
              (size_t)self->trials.nrows * links->nsub * sizeof(ws_shifted_row));
    worker->device->backend->fill(worker->device, worker->queue, self->partials.out, 0,
                                  (TILE + self->partials.nrows * self->partials.out_stride) * sizeof(float));
    self->trials.in = self->partials.out += TILE;
    return true;
}

static float *sums_of(const summer *self, int product) {
    return self->trials.out + (int64_t)product * self->trials.nrows * self->batch;
}

/* Adds the partial sums of the chunk at `at` to the batch's trials. */
static void add_chunk(const ws_cursor *cursor, int product, int64_t at, ws_range batch) {
    const ws_worker *worker = cursor->worker;
    const ws_search_kernels *kernels = worker->device->backend->search;
    const tree *links = cursor->stream->settings;
    const summer *self = cursor->state;
    const ws_floats *spectra = &self->spectra.floats;
    const int width = self->partials.count;
    const ws_turn_job turn = {spectra->data + product * spectra->product_stride,
                              spectra->stride,
                              (int)(self->spectra.held.end - at),
                              spectra->columns,
                              width,
                              self->channels,
                              width};
    const int64_t from = WS_MAX(at - links->most - batch.first, 0) / TILE * TILE;
    ws_shift_job trials = self->trials;
    trials.first = batch.first + from - at;
    trials.ntiles =
        whole_tiles(WS_MIN(at + self->chunk - links->least, batch.end) - batch.first - from) / TILE;
    trials.out = sums_of(self, product) + from;
    kernels->turn(worker->device, worker->queue, &turn);
    kernels->add_shifted(worker->device, worker->queue, &self->partials);
    kernels->add_shifted(worker->device, worker->queue, &trials);
}

static bool make_batch(ws_cursor *cursor, ws_range batch, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const tree *links = cursor->stream->settings;
    summer *self = cursor->state;
    const int64_t nsamp = cursor->stream->header.nsamp, end = WS_MIN(batch.end + links->most, nsamp);
    const int64_t until = cursor->input->until = WS_MIN(end + links->span, nsamp);
    self->held = (ws_range){0};
    self->trials.out_stride = whole_tiles(batch.end - batch.first);
    for (int p = 0; p < cursor->encoding.nproducts; p++)
        worker->device->backend->fill(worker->device, worker->queue, sums_of(self, p), 0,
                                      self->trials.nrows * self->trials.out_stride * sizeof(float));
    for (int64_t at = batch.first + links->least; at < end; at += self->chunk) {
        if (ws_run_interrupted(worker->run)) return ws_fail(err, "interrupted");
        if (!ws_cursor_slide(cursor->input, &self->spectra, at, WS_MIN(self->partials.count, until - at),
                             err))
            return false;
        for (int p = 0; p < cursor->encoding.nproducts; p++)
            add_chunk(cursor, p, at, batch);
    }
    self->held = batch;
    return true;
}

static bool read_trials(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const summer *self = cursor->state;
    const ws_floats out = ws_block_floats(block);
    const int64_t end = block->first + block->count;
    const int64_t until = WS_CLAMP(cursor->until, end, cursor->stream->header.nsamp);
    for (int64_t at = block->first; at < end; at = self->held.end) {
        const bool held = at >= self->held.first && at < self->held.end;
        if (!held && !make_batch(cursor, (ws_range){at, WS_MIN(at + self->batch, until)}, err)) return false;
        for (int p = 0; p < cursor->encoding.nproducts; p++) {
            const ws_turn_job turn = {sums_of(self, p) + (at - self->held.first),
                                      self->trials.out_stride,
                                      out.columns,
                                      (int)(WS_MIN(end, self->held.end) - at),
                                      out.columns,
                                      out.data + p * out.product_stride + (at - block->first) * out.stride,
                                      out.stride};
            worker->device->backend->search->turn(worker->device, worker->queue, &turn);
        }
    }
    return true;
}

static void free_tree(ws_stream *stream) {
    tree *self = stream->settings;
    ws_plan_free(&self->plan);
    free(self->freqs_mhz);
    free(self->partials.items);
    free(self->trials);
}

static const ws_stage stage = {.name = "dedisperse",
                               .heavy = true,
                               .state_bytes = sizeof(summer),
                               .lay_out = lay_out,
                               .start = start,
                               .read = read_trials,
                               .free = free_tree};

/* The latest stage that dedisperses, or NULL. */
static const ws_stream *dedispersion_in(const ws_stream *stream) {
    while (stream && stream->stage != &stage)
        stream = stream->input;
    return stream;
}

static bool check_input(const ws_stream *input, const ws_plan *plan, ws_error *err) {
    const double own_dm = input->header.dm;
    const ws_stream *earlier = dedispersion_in(input);
    if (earlier && earlier->header.nchan > 1) return ws_fail(err, "the stream is dedispersed already");
    if (!isnan(own_dm) && (plan->ntrials != 1 || plan->dms[0] != own_dm))
        return ws_fail(err, "a time series has only its own DM, %g", own_dm);
    return true;
}

static bool describe(ws_stream *stream, const ws_plan *plan, ws_error *err) {
    tree *settings = stream->settings;
    ws_header *header = &stream->header;
    if (!ws_plan_copy(&settings->plan, plan, err)) return false;
    settings->freqs_mhz = malloc(plan->ntrials * sizeof *settings->freqs_mhz);
    if (!settings->freqs_mhz) return ws_fail_memory(err);
    for (int trial = 0; trial < plan->ntrials; trial++)
        settings->freqs_mhz[trial] = header->ref_freq_mhz;
    header->summed = ws_header_band(header);
    header->chan_width_mhz *= header->nchan;
    header->freqs_mhz = settings->freqs_mhz;
    header->nchan = plan->ntrials;
    header->nbits = 32;
    header->dm = plan->ntrials == 1 ? plan->dms[0] : NAN;
    return true;
}

ws_stream *ws_stream_dedisperse(ws_stream *input, const ws_plan *plan, ws_error *err) {
    if (!check_input(input, plan, err)) return NULL;
    ws_stream *stream = ws_stream_derive(&stage, input, sizeof(tree), err);
    if (!stream || describe(stream, plan, err)) return stream;
    ws_stream_release(stream);
    return NULL;
}

bool ws_trials_of(ws_trials *trials, ws_stream *stream, ws_error *err) {
    int64_t first;
    ws_stream *whole = ws_unsliced(stream, &first, NULL);
    const ws_header *header = &stream->header;
    *trials = (ws_trials){.to = header->nsamp};
    if (whole->stage == &stage) {
        *trials = (ws_trials){ws_stream_retain(whole->input), .from = first, .to = first + header->nsamp};
        return ws_plan_copy(&trials->plan, &((const tree *)whole->settings)->plan, err);
    }
    if (header->nchan == 1 && !isnan(header->dm)) {
        trials->spectra = ws_stream_retain(stream);
        return ws_plan_list(&trials->plan, &header->dm, 1, WS_DISPERSION_CONSTANT, err);
    }
    return ws_fail(err, dedispersion_in(stream)
                            ? "only a slice in time may come between :dedisperse and :pulses"
                            : "dedisperse first, as in obs:dedisperse(ws.dm_plan(obs)):pulses()");
}

void ws_trials_free(ws_trials *trials) {
    ws_stream_release(trials->spectra);
    ws_plan_free(&trials->plan);
}
