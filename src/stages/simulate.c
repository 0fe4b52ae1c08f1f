#include "stages/simulate.h"

#include <math.h>

#include "stages/inject_bytes.h"

typedef struct {
    uint64_t seed;
    double freqs_mhz[];
} noise_settings;

const ws_stage ws_noise_stage = {
    .name = "simulate", .open = ws_bytes_open, .read = ws_bytes_read, .close = ws_bytes_close};

ws_stream *ws_stream_noise(const ws_header *header, double fch1_mhz, double foff_mhz, uint64_t seed,
                           ws_error *err) {
    const int nchan = header->nchan, nbits = header->nbits;
    if (nbits < 1 || nbits > 32 || (nbits & (nbits - 1))) {
        ws_fail(err, "nbits must be 1, 2, 4, 8, 16 or 32, not %d", nbits);
        return NULL;
    }
    if (nchan * nbits % 8) {
        ws_fail(err, "a spectrum of %d samples of %d bits does not fill whole bytes", nchan, nbits);
        return NULL;
    }
    ws_stream *stream =
        ws_stream_derive(&ws_noise_stage, NULL, sizeof(noise_settings) + nchan * sizeof(double), err);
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

ws_sample_format ws_noise_format(const ws_stream *noise) {
    const int nchan = noise->header.nchan, nbits = noise->header.nbits;
    if (nbits == 32) return ws_float_format(nchan);
    return (ws_sample_format){
        .nchan = nchan, .nproducts = 1, .product_bytes = nchan * nbits / 8, .nbits = nbits};
}

/* Few bits are spaced as distorts Gaussian noise least (Max 1960). */
ws_noise_job ws_noise_job_for(const ws_stream *noise, int64_t first, int64_t count, uint8_t *bytes) {
    static const float means[] = {0.5f, 1.5f, 7.5f, 128, 16384, 0},
                       sigmas[] = {1, 1.0043f, 2.983f, 16, 256, 1};
    const int nchan = noise->header.nchan, nbits = noise->header.nbits, size = __builtin_ctz(nbits);
    const uint64_t seed = ((const noise_settings *)noise->settings)->seed;
    return (ws_noise_job){seed, first * nchan, count * nchan, nbits, means[size], sigmas[size], bytes};
}
