#include "sinks/save_levels.h"

#include <math.h>
#include <stdlib.h>

#include "pipeline/executor.h"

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

typedef struct {
    int nchan;
    moments *channels;
} band;

static bool add_spectra(void *user, int64_t first, int64_t count, float *values, ws_error *err) {
    const band *all = user;
    for (int64_t t = 0; t < count; t++, values += all->nchan)
        for (int c = 0; c < all->nchan; c++) {
            if (!isfinite(values[c])) continue;
            moments *channel = &all->channels[c];
            double step = values[c] - channel->mean;
            channel->mean += step / ++channel->count;
            channel->squares += step * (values[c] - channel->mean);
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

bool ws_choose_levels(const ws_stream *stream, int nproducts, const ws_run *run, int nbits, float *centre,
                      float *gain, ws_error *err) {
    const int nchan = stream->header.nchan;
    band all = {nproducts * nchan, calloc((size_t)nproducts * nchan, sizeof(moments))};
    if (!all.channels) return ws_fail_memory(err);
    const ws_request request = {"save", .products = nproducts > 1, .absent = NAN};
    const bool ok = ws_stream_sample(stream, &request, run, STRETCHES, STRETCH_SPECTRA,
                                     &(ws_sink){add_spectra, .user = &all}, err);
    for (int at = 0; ok && at < all.nchan; at += nchan)
        set_levels(all.channels + at, nchan, nbits, centre + at, gain + at);
    free(all.channels);
    return ok;
}
