#include "rfi/normalise.h"

#include "pipeline/stage.h"

#define HOST_BYTES 40 /* that cleaning keeps for each spectrum of a window */

typedef struct {
    ws_moments *moments;  /* on the device */
    int32_t *rows;        /* on the host, as is... */
    ws_channel *channels; /* ...Q's, U's or V's fit */
} statistics;

static void plan(ws_cursor *cursor) {
    const ws_header *header = &cursor->stream->header;
    const double affordable =
        cursor->most_window_bytes / (double)(ws_spectrum_bytes(&cursor->encoding.format) + HOST_BYTES);
    const double slowest_s =
        affordable > 0 ? fmin(cursor->slowest_s, affordable * header->tsamp_s) : cursor->slowest_s;
    cursor->encoding.windows =
        ws_windows_for(header, fmax(*(const double *)cursor->stream->settings, slowest_s));
    if (cursor->longest_window_s)
        cursor->encoding.windows =
            ws_windows_within(cursor->encoding.windows, header, cursor->longest_window_s, cursor->slowest_s);
    cursor->encoding.verbatim = false;
    cursor->encoding.sigma = 0;
    cursor->lead = 0;
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    const size_t nchan = cursor->stream->header.nchan;
    statistics *self = cursor->state;
    self->moments = ws_arena_take(&memory->device, WS_WINDOW_CELLS * nchan * sizeof *self->moments);
    self->rows = ws_arena_take(&memory->host, cursor->length * sizeof *self->rows);
    self->channels = ws_arena_take(&memory->host, nchan * sizeof *self->channels);
    return true;
}

/* Fits one product's channels, and scores its cells. */
static bool examine(const ws_cursor *cursor, const ws_block *block, int product, ws_channel *fits,
                    ws_error *err) {
    ws_worker *worker = cursor->worker;
    const ws_backend *backend = worker->device->backend;
    const ws_weights *weights = block->weights;
    const ws_plane *plane = block->planes + product;
    const ws_examine_job job = {.window = plane->window,
                                .first_counted = weights->span.first_owned >> weights->cell_shift,
                                .moments = ((const statistics *)cursor->state)->moments,
                                .channels = (ws_channel *)plane->scaling.channels,
                                .scores = (uint8_t *)plane->scaling.alive};
    backend->charge(worker->device, worker->queue, 0);
    backend->search->examine(worker->device, worker->queue, &job);
    backend->charge(worker->device, worker->queue, -1);
    const bool ok = ws_download(worker, fits, job.channels, weights->nchan * sizeof *fits, err);
    backend->collect_time(worker->device, worker->queue, worker->costs.device_s);
    return ok;
}

/* Blanks the spectra that are missing, and counts the samples that a file of floats got wrong. */
static void note_absences(const ws_cursor *cursor, ws_weights *weights) {
    const ws_encoding *input = &cursor->input->encoding;
    const int32_t *rows = ((const statistics *)cursor->state)->rows;
    int present = 0;
    for (int t = 0; t < weights->span.count; t++) {
        if (rows[t] == WS_ROW_ABSENT) weights->common[t] = NAN;
        present += rows[t] != WS_ROW_ABSENT && t >= weights->span.first_owned;
    }
    if (!input->verbatim || input->format.kind != WS_SAMPLE_FLOAT) return;
    for (int c = 0; c < weights->nchan; c++) {
        const bool flagged = input->format.scaled && !weights->channels[c].finite;
        if (!flagged) weights->bad_samples += present - weights->channels[c].finite;
    }
}

/* Behind a stage that computes floats, a gap is no longer marked: it is spectra whose mean is NAN. */
static bool find_gaps(const ws_cursor *cursor, const ws_block *block, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const ws_encoding *input = &cursor->input->encoding;
    const ws_weights *weights = block->weights;
    const int count = weights->span.count;
    if (input->format.kind != WS_SAMPLE_FLOAT || input->format.high_first ||
        ws_spectrum_bytes(&input->format) != weights->nchan * sizeof(float))
        return true;
    for (int c = 0; c < weights->nchan; c++)
        if (weights->channels[c].finite == count) return true;
    const ws_average_job job = {.spectra = ws_block_floats(block).data,
                                .count = count,
                                .end = count,
                                .nchan = 1,
                                .channels = weights->nchan,
                                .step = 1,
                                .take = 1,
                                .nbins = count,
                                .to = count,
                                .least = 1,
                                .means = (float *)block->planes[0].scaling.common,
                                .bin_stride = 1,
                                .channel_stride = 1};
    worker->device->backend->blocks->average(worker->device, worker->queue, &job);
    if (!ws_download(worker, weights->common, job.means, count * sizeof(float), err)) return false;
    for (int t = 0; t < count; t++)
        weights->common[t] = isnan(weights->common[t]) ? NAN : 0;
    return true;
}

static bool read_window(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_header *header = &cursor->stream->header;
    const ws_worker *worker = cursor->worker;
    const statistics *self = cursor->state;
    const int64_t k = block->first / cursor->encoding.windows.length;
    const ws_window_span span = ws_window_at(&cursor->encoding.windows, k);
    if (!ws_cursor_read(cursor->input, span.origin, span.count, block, err)) return false;
    ws_weights *weights = block->weights = ws_weights_new(header->nchan, &cursor->encoding.windows, k);
    if (!weights) return ws_fail_memory(err);
    const ws_plane *intensity = block->planes;
    if (!examine(cursor, block, 0, weights->channels, err) ||
        !ws_download(worker, weights->alive, intensity->scaling.alive,
                     (size_t)weights->ncells * header->nchan, err) ||
        !ws_download(worker, self->rows, intensity->window.raw.row, span.count * sizeof *self->rows, err))
        return false;
    if (!find_gaps(cursor, block, err)) return false;
    note_absences(cursor, weights);
    ws_weights_mask(weights, header->masked);
    /* Q, U and V lose their own levels, and take I's gain, so that fractions and angles stay as they were. */
    for (int p = 1; p < cursor->encoding.nproducts; p++) {
        if (!examine(cursor, block, p, self->channels, err)) return false;
        for (int c = 0; c < header->nchan; c++)
            self->channels[c].gain = weights->channels[c].gain;
        ws_upload(worker, block->planes[p].scaling.channels, self->channels,
                  header->nchan * sizeof(ws_channel));
    }
    ws_upload_alive(worker, block);
    ws_upload_common(worker, block);
    ws_upload_levels(worker, block);
    return true;
}

static const ws_stage stage = {.name = "normalise",
                               .takes = WS_UNWEIGHTED,
                               .heavy = true,
                               .state_bytes = sizeof(statistics),
                               .plan = plan,
                               .lay_out = lay_out,
                               .read = read_window};

ws_stream *ws_stream_normalise(ws_stream *input, double window_s, ws_error *err) {
    ws_stream *stream = ws_stream_derive(&stage, input, sizeof window_s, err);
    if (!stream) return NULL;
    *(double *)stream->settings = window_s;
    stream->unweighted = input;
    stream->stored = false;
    stream->header.nbits = 32;
    return stream;
}

ws_stream *ws_stream_weighted(ws_stream *stream, ws_error *err) {
    return stream->unweighted ? ws_stream_retain(stream)
                              : ws_stream_normalise(stream, WS_NOISE_WINDOW_S, err);
}

ws_stream *ws_rfi_derive(const ws_stage *step, ws_stream *input, size_t settings_bytes, ws_error *err) {
    ws_stream *weighted = ws_stream_weighted(input, err);
    ws_stream *stream = weighted ? ws_stream_derive(step, weighted, settings_bytes, err) : NULL;
    ws_stream_release(weighted);
    return stream;
}
