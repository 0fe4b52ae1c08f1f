/* Intensities travel to the device as the file packs them. Voltages are unpacked on the host, for only
 * coherent dedispersion needs them on a GPU, and that takes their bytes from the source. */
#include "stages/source.h"

#include <stdlib.h>
#include <string.h>

#include "common/unpack.h"
#include "formats/source.h"
#include "pipeline/stage.h"
#include "stages/stokes.h"

/* ---- Intensities ---- */

typedef struct {
    ws_mix mixes[WS_MAX_PRODUCTS]; /* of each plane, unless total intensity is the only one */
    ws_rows rows[WS_MAX_PRODUCTS]; /* on the host */
} spectra_state;

static void plan_spectra(ws_cursor *cursor) {
    ws_mix *mixes = ((spectra_state *)cursor->state)->mixes;
    cursor->encoding.format = *ws_source_format(cursor->stream->source);
    cursor->encoding.verbatim = true;
    if (!cursor->products) return;
    for (int p = 0; p < cursor->encoding.nproducts; p++)
        mixes[p] = cursor->stokes ? ws_stokes_mix(&cursor->stream->header.pol, p) : (ws_mix){p, 1, {1}};
    cursor->encoding.format.nproducts = mixes->count;
    cursor->encoding.format.scaled = true;
}

static bool lay_out_spectra(ws_cursor *cursor, ws_memory *memory) {
    spectra_state *self = cursor->state;
    cursor->encoding.nrows =
        WS_MAX(ws_source_max_rows(cursor->stream->source, cursor->length), cursor->products);
    for (int p = 0; p < cursor->encoding.nproducts; p++)
        self->rows[p] = ws_rows_lay_out(&cursor->encoding, cursor->length, &memory->host);
    return true;
}

typedef struct {
    const ws_cursor *cursor;
    const ws_block *block;
    int piece_length;
} reading;

/* Fills part of a plane from the file, or from `all` if every product has been read. A spectrum that no
 * staging buffer holds goes by a plain copy. */
static bool send_plane(const reading *job, int thread, int p, ws_range part, const uint8_t *all,
                       ws_error *err) {
    const ws_cursor *cursor = job->cursor;
    const ws_worker *worker = cursor->worker;
    const ws_backend *backend = worker->device->backend;
    const ws_sample_format *format = &cursor->encoding.format;
    const int64_t count = part.end - part.first, skipped = ((spectra_state *)cursor->state)->mixes[p].first;
    const size_t spectrum = ws_spectrum_bytes(format), bytes = count * spectrum;
    const bool staged = backend->host_memory || bytes <= WS_STAGING_BYTES;
    uint8_t *dst =
        (uint8_t *)job->block->planes[p].window.raw.bytes + (part.first - job->block->first) * spectrum;
    uint8_t *buffer = staged ? backend->stage(worker->device, thread, dst) : malloc(bytes);
    if (!buffer) return ws_fail(err, "no memory for a transfer to the %s", backend->name);
    const bool ok =
        all || ws_source_read_bytes(cursor->stream->source, false, part.first, count, buffer, err);
    for (int64_t t = 0; all && t < count; t++)
        memcpy(buffer + t * spectrum,
               all + (t * cursor->encoding.nproducts + skipped) * format->product_bytes, spectrum);
    if (staged) {
        backend->send(worker->device, thread, dst, ok ? bytes : 0);
    } else {
        ws_upload(worker, dst, buffer, bytes);
        free(buffer);
    }
    return ok;
}

/* The first pieces are the planes' scales. */
static bool read_piece(void *user, int thread, int64_t piece, ws_error *err) {
    const reading *job = user;
    const ws_block *block = job->block;
    const ws_source *source = job->cursor->stream->source;
    const spectra_state *self = job->cursor->state;
    const int nplanes = job->cursor->encoding.nproducts;
    if (ws_run_interrupted(job->cursor->worker->run)) return ws_fail(err, "interrupted");
    if (piece < nplanes)
        return ws_source_read_rows(source, nplanes > 1 ? self->mixes + piece : NULL, block->first,
                                   block->count, self->rows[piece].row, self->rows[piece].scale,
                                   self->rows[piece].offset, err);
    const int64_t first = block->first + (piece - nplanes) * job->piece_length;
    const ws_range part = {first, WS_MIN(first + job->piece_length, block->first + block->count)};
    if (nplanes == 1) return send_plane(job, thread, 0, part, NULL, err);
    uint8_t *all = malloc((part.end - first) * nplanes * job->cursor->encoding.format.product_bytes);
    bool ok =
        all ? ws_source_read_bytes(source, true, first, part.end - first, all, err) : ws_fail_memory(err);
    for (int p = 0; ok && p < nplanes; p++)
        ok = send_plane(job, thread, p, part, all, err);
    free(all);
    return ok;
}

static bool read_spectra(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const ws_backend *backend = worker->device->backend;
    reading job = {cursor, block,
                   (int)WS_MAX(WS_STAGING_BYTES / ws_spectrum_bytes(&cursor->encoding.format), 1)};
    const int nplanes = cursor->encoding.nproducts;
    /* Transfers pass the queue, whose kernels may still be reading what the block held. */
    if (!backend->wait(worker->device, worker->queue, err) ||
        !ws_pool_run(worker->pool, nplanes + (block->count + job.piece_length - 1) / job.piece_length,
                     read_piece, &job, err))
        return false;
    for (int p = 0; p < nplanes; p++)
        ws_upload_rows(worker, &block->planes[p].window, ((spectra_state *)cursor->state)->rows + p);
    backend->await_sent(worker->device, worker->queue);
    return true;
}

/* ---- Voltages ---- */

static bool lay_out_voltages(ws_cursor *cursor, ws_memory *memory) {
    const ws_voltage_format *format = ws_source_voltage_format(cursor->stream->source);
    *(uint8_t **)cursor->state = ws_arena_take(&memory->host, ws_voltage_block_bytes(format, cursor->length));
    return true;
}

static bool read_voltages(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_source *source = cursor->stream->source;
    const int nchan = cursor->stream->header.nchan;
    const ws_floats out = ws_block_floats(block);
    uint8_t *bytes = *(uint8_t **)cursor->state;
    ws_voltages packed;
    if (!ws_source_read_voltages(source, block->first, block->count, bytes, &packed, err)) return false;
    for (int64_t p = 0; p < cursor->encoding.nproducts; p++) {
        const ws_signal *signals = ws_source_signals(source) + p * nchan;
        ws_voltage *dst = (ws_voltage *)(out.data + p * out.product_stride);
        for (int t = 0; t < block->count; t++)
            for (int c = 0; c < nchan; c++)
                *dst++ = ws_voltage_absent(&packed, bytes, signals[c].lane, t)
                             ? (ws_voltage){NAN, NAN}
                             : ws_unpack(&packed, bytes, signals[c], t);
    }
    return true;
}

static void free_source(ws_stream *stream) {
    ws_source_close((ws_source *)stream->source);
}

static const ws_stage spectra = {.name = "open",
                                 .state_bytes = sizeof(spectra_state),
                                 .plan = plan_spectra,
                                 .lay_out = lay_out_spectra,
                                 .read = read_spectra,
                                 .free = free_source};
static const ws_stage voltages = {.name = "open",
                                  .state_bytes = sizeof(uint8_t *),
                                  .lay_out = lay_out_voltages,
                                  .read = read_voltages,
                                  .free = free_source};

ws_stream *ws_stream_open(const char *const *paths, int npaths, const ws_open_options *options,
                          const ws_run *run, ws_error *err) {
    ws_source *source = ws_source_open(paths, npaths, options, run, err);
    if (!source) return NULL;
    const ws_header *header = ws_source_header(source);
    ws_stream *stream =
        ws_stream_derive(header->sampling == WS_INTENSITIES ? &spectra : &voltages, NULL, 0, err);
    if (!stream) {
        ws_source_close(source);
        return NULL;
    }
    stream->source = source;
    stream->header = *header;
    /* Other products, such as three IFs, are known only by their total. */
    if (header->sampling != WS_INTENSITIES || header->pol.stokes || ws_source_format(source)->nproducts == 2)
        stream->nproducts = header->npol;
    return stream;
}
