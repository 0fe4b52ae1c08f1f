/* Intensities travel to the device as the file packs them. Voltages are unpacked on the host, for only
 * coherent dedispersion needs them on a GPU, and that reads the file itself. */
#include "stages/source.h"

#include <stdlib.h>

#include "common/unpack.h"
#include "formats/source.h"
#include "pipeline/stage.h"

/* ---- Intensities ---- */

static void plan_spectra(ws_cursor *cursor) {
    cursor->encoding.format = *ws_source_format(cursor->stream->source);
    cursor->encoding.verbatim = true;
}

static bool lay_out_spectra(ws_cursor *cursor, ws_memory *memory) {
    cursor->encoding.nrows = ws_source_max_rows(cursor->stream->source, cursor->length);
    *(ws_rows *)cursor->state = ws_rows_lay_out(&cursor->encoding, cursor->length, &memory->host);
    return true;
}

typedef struct {
    const ws_cursor *cursor;
    const ws_block *block;
    int piece_length;
} reading;

/* Piece 0 is the scales. A spectrum that no staging buffer holds goes by a plain copy. */
static bool read_piece(void *user, int thread, int64_t piece, ws_error *err) {
    const reading *job = user;
    const ws_block *block = job->block;
    const ws_worker *worker = job->cursor->worker;
    const ws_source *source = job->cursor->stream->source;
    const ws_backend *backend = worker->device->backend;
    const ws_rows *rows = job->cursor->state;
    if (ws_run_interrupted(worker->run)) return ws_fail(err, "interrupted");
    if (piece == 0)
        return ws_source_read_rows(source, block->first, block->count, rows->row, rows->scale, rows->offset,
                                   err);
    const int64_t at = (piece - 1) * job->piece_length, count = WS_MIN(job->piece_length, block->count - at);
    const size_t spectrum = ws_spectrum_bytes(&job->cursor->encoding.format), bytes = count * spectrum;
    const bool staged = backend->host_memory || bytes <= WS_STAGING_BYTES;
    uint8_t *dst = (uint8_t *)block->planes[0].window.raw.bytes + at * spectrum;
    uint8_t *buffer = staged ? backend->stage(worker->device, thread, dst) : malloc(bytes);
    if (!buffer) return ws_fail(err, "no memory for a transfer to the %s", backend->name);
    const bool ok = ws_source_read_bytes(source, block->first + at, count, buffer, err);
    if (staged) {
        backend->send(worker->device, thread, dst, ok ? bytes : 0);
    } else {
        ws_upload(worker, dst, buffer, bytes);
        free(buffer);
    }
    return ok;
}

static bool read_spectra(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const ws_backend *backend = worker->device->backend;
    reading job = {cursor, block,
                   (int)WS_MAX(WS_STAGING_BYTES / ws_spectrum_bytes(&cursor->encoding.format), 1)};
    /* Transfers pass the queue, whose kernels may still be reading what the block held. */
    if (!backend->wait(worker->device, worker->queue, err) ||
        !ws_pool_run(worker->pool, 1 + (block->count + job.piece_length - 1) / job.piece_length, read_piece,
                     &job, err))
        return false;
    ws_upload_rows(worker, &block->planes[0].window, cursor->state);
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
    if (!ws_source_read_voltages(source, block->first, block->count, 1, bytes, &packed, err)) return false;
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
                                 .state_bytes = sizeof(ws_rows),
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
    if (header->sampling != WS_INTENSITIES) stream->nproducts = header->npol;
    return stream;
}
