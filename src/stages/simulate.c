#include "stages/simulate.h"

#include <math.h>
#include <string.h>

#include "common/receiver.h"
#include "core/list.h"
#include "pipeline/stage.h"

typedef struct {
    uint64_t seed;
    ws_receiver receiver;
    uint8_t *occupied;
    double freqs_mhz[]; /* then the terms, and `occupied` */
} noise_settings;

/* Few bits are spaced as distorts Gaussian noise least (Max 1960). */
static void plan(ws_cursor *cursor) {
    static const float means[] = {0.5f, 1.5f, 7.5f, 128, 16384, 0},
                       sigmas[] = {1, 1.0043f, 2.983f, 16, 256, 1};
    const int nchan = cursor->stream->header.nchan, nbits = cursor->stream->header.nbits;
    ws_encoding *encoding = &cursor->encoding;
    if (nbits < 32)
        encoding->format = (ws_sample_format){
            .nchan = nchan, .nproducts = 1, .product_bytes = nchan * nbits / 8, .nbits = nbits};
    encoding->mean = means[__builtin_ctz(nbits)], encoding->sigma = sigmas[__builtin_ctz(nbits)];
}

static bool read_noise(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    const ws_encoding *encoding = &cursor->encoding;
    const int64_t nchan = encoding->format.nchan;
    const ws_noise_job job = {((const noise_settings *)cursor->stream->settings)->seed,
                              block->first * nchan,
                              block->count * nchan,
                              encoding->format.nbits,
                              encoding->mean,
                              encoding->sigma,
                              (uint8_t *)block->planes[0].window.raw.bytes};
    worker->device->backend->simulate->noise(worker->device, worker->queue, &job);
    return true;
}

/* No power is stored as 0, unless that would leave bytes no room above the noise. */
static void plan_receiver(ws_cursor *cursor) {
    const noise_settings *settings = cursor->stream->settings;
    ws_encoding *encoding = &cursor->encoding;
    plan(cursor);
    const float power = encoding->sigma * (float)sqrt(settings->receiver.averaged);
    encoding->mean = encoding->format.nbits == 32 ? power : WS_MIN(power, encoding->mean);
    encoding->occupied = settings->occupied;
}

static bool lay_out_terms(ws_cursor *cursor, ws_memory *memory) {
    const noise_settings *settings = cursor->stream->settings;
    if (!cursor->worker->device->backend->host_memory)
        *(ws_sky_term **)cursor->state =
            ws_arena_take(&memory->device, settings->receiver.nterms * sizeof(ws_sky_term));
    return true;
}

static bool read_received(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const noise_settings *settings = cursor->stream->settings;
    const ws_receiver *receiver = &settings->receiver;
    const ws_worker *worker = cursor->worker;
    const ws_encoding *encoding = &cursor->encoding;
    const ws_sky_term *room = *(ws_sky_term **)cursor->state;
    WS_LIST(ws_sky_term) near = {0};
    bool ok = true;
    for (int i = 0; ok && i < receiver->nterms; i++)
        if (ws_term_reaches(receiver->terms + i, block->first, block->first + block->count))
            ok = WS_APPEND(&near, receiver->terms[i]) || ws_fail_memory(err);
    if (room && near.count) ws_upload(worker, room, near.items, near.count * sizeof *room);
    const float root = (float)sqrt(receiver->averaged);
    const ws_receiver_job job = {.seed = settings->seed,
                                 .first = block->first,
                                 .count = block->count,
                                 .nchan = encoding->format.nchan,
                                 .nbits = encoding->format.nbits,
                                 .noise_share = 1 / root,
                                 .zero = encoding->mean - encoding->sigma * root,
                                 .scale = encoding->sigma * root,
                                 .terms = room ? room : near.items,
                                 .nterms = (int)near.count,
                                 .bytes = (uint8_t *)block->planes[0].window.raw.bytes};
    if (ok) worker->device->backend->simulate->receive(worker->device, worker->queue, &job);
    free(near.items);
    return ok;
}

static const ws_stage white = {.name = "simulate", .plan = plan, .read = read_noise},
                      received = {.name = "simulate",
                                  .state_bytes = sizeof(ws_sky_term *),
                                  .plan = plan_receiver,
                                  .lay_out = lay_out_terms,
                                  .read = read_received};

/* A transmitter that fades, and is never off, occupies its channels. */
static void keep_receiver(noise_settings *settings, const ws_receiver *receiver, int nchan) {
    ws_sky_term *terms = (ws_sky_term *)(settings->freqs_mhz + nchan);
    settings->receiver = (ws_receiver){receiver->averaged, terms, receiver->nterms};
    settings->occupied = memset(terms + receiver->nterms, 0, nchan);
    for (int i = 0; i < receiver->nterms; i++) {
        const ws_sky_term term = terms[i] = receiver->terms[i];
        if (!term.is_gain && term.fading > 0 && term.chance == 0)
            memset(settings->occupied + term.first_channel, 1, term.end_channel - term.first_channel);
    }
}

ws_stream *ws_stream_noise(const ws_header *header, double fch1_mhz, double foff_mhz, uint64_t seed,
                           const ws_receiver *receiver, ws_error *err) {
    const int nchan = header->nchan, nbits = header->nbits;
    if (nbits < 1 || nbits > 32 || (nbits & (nbits - 1)))
        return ws_fail_null(err, "nbits must be 1, 2, 4, 8, 16 or 32, not %d", nbits);
    if (nchan * nbits % 8)
        return ws_fail_null(err, "a spectrum of %d samples of %d bits does not fill whole bytes", nchan,
                            nbits);
    if (receiver && nbits != 8 && nbits != 32)
        return ws_fail_null(
            err, "radiometer noise and interference have 8 or 32 bits, not %d: :save can store others",
            nbits);
    const size_t bytes = sizeof(noise_settings) + nchan * sizeof(double) +
                         (receiver ? receiver->nterms * sizeof(ws_sky_term) + nchan : 0);
    ws_stream *stream = ws_stream_derive(receiver ? &received : &white, NULL, bytes, err);
    if (!stream) return NULL;
    noise_settings *settings = stream->settings;
    settings->seed = seed;
    if (receiver) keep_receiver(settings, receiver, nchan);
    for (int c = 0; c < nchan; c++)
        settings->freqs_mhz[c] = fch1_mhz + c * foff_mhz;
    stream->header = *header;
    stream->header.freqs_mhz = settings->freqs_mhz;
    stream->header.chan_width_mhz = fabs(foff_mhz);
    stream->header.ref_freq_mhz = fmax(fch1_mhz, settings->freqs_mhz[nchan - 1]);
    if (!isnan(header->dm))
        stream->header.summed = (ws_band){fch1_mhz - fabs(foff_mhz), fch1_mhz, fabs(foff_mhz)};
    return stream;
}
