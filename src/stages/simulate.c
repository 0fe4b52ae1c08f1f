#include "stages/simulate.h"

#include <math.h>

#include "pipeline/stage.h"

typedef struct {
    uint64_t seed;
    double freqs_mhz[];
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

static const ws_stage stage = {.name = "simulate", .plan = plan, .read = read_noise};

ws_stream *ws_stream_noise(const ws_header *header, double fch1_mhz, double foff_mhz, uint64_t seed,
                           ws_error *err) {
    const int nchan = header->nchan, nbits = header->nbits;
    if (nbits < 1 || nbits > 32 || (nbits & (nbits - 1)))
        return ws_fail_null(err, "nbits must be 1, 2, 4, 8, 16 or 32, not %d", nbits);
    if (nchan * nbits % 8)
        return ws_fail_null(err, "a spectrum of %d samples of %d bits does not fill whole bytes", nchan,
                            nbits);
    ws_stream *stream = ws_stream_derive(&stage, NULL, sizeof(noise_settings) + nchan * sizeof(double), err);
    if (!stream) return NULL;
    noise_settings *settings = stream->settings;
    settings->seed = seed;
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
