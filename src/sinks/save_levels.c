#include "sinks/save_levels.h"

#include <math.h>
#include <stdlib.h>

enum { STRETCHES = 16, STRETCH_SPECTRA = 512 };

typedef struct {
    double count, mean, squares;
} moments;

/* Up to 4 bits, the even spacings that distort Gaussian noise least (Max 1960). Above, the rounding error is
 * negligible and the range goes to bursts: 16 and 128 sigma either way. */
static double levels_per_sigma(int nbits) {
    switch (nbits) {
    case 4: return 1 / 0.3352;
    case 8: return 8;
    case 16: return 256;
    default: return 1 / 0.9957;
    }
}

static void add_spectra(moments *channels, int nchan, const float *values, int64_t count) {
    for (int64_t t = 0; t < count; t++, values += nchan)
        for (int c = 0; c < nchan; c++) {
            if (!isfinite(values[c])) continue;
            moments *channel = &channels[c];
            double step = values[c] - channel->mean;
            channel->mean += step / ++channel->count;
            channel->squares += step * (values[c] - channel->mean);
        }
}

static bool measure(ws_cursor *cursor, moments *channels, float *block, int64_t length, ws_error *err) {
    const ws_header *header = &cursor->stream->header;
    for (int i = 0; i < STRETCHES; i++) {
        int64_t first = header->nsamp * i / STRETCHES, end = header->nsamp * (i + 1) / STRETCHES;
        if (end > first + STRETCH_SPECTRA) end = first + STRETCH_SPECTRA;
        for (int64_t count; first < end; first += count) {
            count = end - first < length ? end - first : length;
            if (!ws_cursor_read(cursor, first, count, block, err)) return false;
            add_spectra(channels, header->nchan, block, count);
        }
    }
    return true;
}

/* A channel that was constant or absent wherever it was measured borrows from the others. */
static void set_levels(const moments *channels, int nchan, int nbits, float *centre, float *gain) {
    moments all = {0};
    for (int c = 0; c < nchan; c++) {
        all.count += channels[c].count;
        all.mean += channels[c].count * channels[c].mean;
        all.squares += channels[c].squares;
    }
    if (all.count > 0) all.mean /= all.count;
    for (int c = 0; c < nchan; c++) {
        const moments *noise = channels[c].squares > 0 ? &channels[c] : &all;
        centre[c] = (float)(channels[c].count > 0 ? channels[c].mean : all.mean);
        gain[c] =
            (float)(levels_per_sigma(nbits) * (noise->squares > 0 ? sqrt(noise->count / noise->squares) : 1));
    }
}

bool ws_choose_levels(const ws_stream *stream, const ws_run *run, int nbits, float *centre, float *gain,
                      ws_error *err) {
    int nchan = stream->header.nchan;
    ws_cursor *cursor = ws_cursor_open(stream, run, NAN, err);
    if (!cursor) return false;
    int64_t length = ws_stream_block_length(stream, run);
    float *block = malloc(length * nchan * sizeof *block);
    moments *channels = calloc((size_t)nchan, sizeof *channels);
    bool ok = block && channels ? measure(cursor, channels, block, length, err) : ws_fail_memory(err);
    if (ok && channels) set_levels(channels, nchan, nbits, centre, gain);
    free(channels);
    free(block);
    ws_cursor_close(cursor);
    return ok;
}
