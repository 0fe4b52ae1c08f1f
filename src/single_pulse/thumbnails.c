#include "single_pulse/thumbnails.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/physics.h"
#include "sinks/dynspec.h"

enum { SIDE = WS_THUMBNAIL, BURST_COLUMNS = 4, PIECE_CELLS = 1 << 24 };

static ws_dynspec_request columns_from(const ws_thumbnail_request *request, int64_t column, int count) {
    return (ws_dynspec_request){.first =
                                    request->centre - request->bin / 2 + (column - SIDE / 2) * request->bin,
                                .bin = request->bin,
                                .take = request->bin,
                                .columns = count,
                                .dispersion_constant = request->dispersion_constant,
                                .stretch = 1};
}

static bool draw_freq_time(ws_stream *stream, const ws_thumbnail_request *request, const ws_run *run,
                           float *picture, ws_error *err) {
    ws_dynspec_request columns = columns_from(request, 0, SIDE);
    columns.dm = request->dm;
    columns.skip_first = SIDE / 2 - BURST_COLUMNS, columns.skip_end = SIDE / 2 + BURST_COLUMNS;
    ws_dynspec cut;
    bool ok = ws_dynspec_read(&cut, stream, &columns, run, err);
    for (int band = 0; ok && band < SIDE; band++) {
        float series[SIDE];
        const int first = band * cut.rows / SIDE, end = WS_MAX((band + 1) * cut.rows / SIDE, first + 1);
        const int place = cut.row[0].freq_mhz < cut.row[cut.rows - 1].freq_mhz ? SIDE - 1 - band : band;
        ok = ws_dynspec_sum(&cut, first, end, series, err);
        for (int t = 0; ok && t < SIDE; t++)
            picture[t * SIDE + place] = isnan(series[t]) ? 0 : series[t];
    }
    ws_dynspec_free(&cut);
    return ok;
}

/* Adds what each trial takes from a piece that is not dedispersed, and starts at `column`. */
static void add_piece(const ws_dynspec *cut, int64_t column, double dm, int threads, float *sums,
                      float *live) {
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (ptrdiff_t trial = 0; trial < SIDE; trial++)
        for (int row = 0; row < cut->rows; row++) {
            const int64_t delay = llround(2 * dm * (double)trial / (SIDE - 1) * cut->row[row].sweep);
            ws_dynspec_add_row(cut, row, delay - column, SIDE, sums + trial * SIDE, live + trial * SIDE);
        }
}

/* The sweep at twice the DM can be far longer than memory allows, so it is read in pieces. */
static bool draw_dm_time(ws_stream *stream, const ws_thumbnail_request *request, const ws_run *run,
                         float *picture, ws_error *err) {
    const ws_header *header = &stream->header;
    const double lowest_mhz = fmin(header->freqs_mhz[0], header->freqs_mhz[header->nchan - 1]);
    const double sweep =
        2 * request->dm * ws_delay_s(request->dispersion_constant, lowest_mhz, header->ref_freq_mhz);
    const double samples = fmin(sweep / header->tsamp_s, (double)(header->nsamp - request->centre));
    const int64_t span = SIDE + (int64_t)ceil(fmax(0, samples) / (double)request->bin);
    const int64_t pieces = 1 + span / (PIECE_CELLS / WS_MIN(header->nchan, WS_DYNSPEC_MAX_ROWS));
    const int length = (int)((span + pieces - 1) / pieces);
    float *live = calloc((size_t)SIDE * SIDE, sizeof *live);
    if (!live) return ws_fail_memory(err);
    memset(picture, 0, sizeof *picture * SIDE * SIDE);
    bool ok = true;
    for (int64_t column = 0; ok && column < span; column += length) {
        const ws_dynspec_request columns = columns_from(request, column, length);
        ws_dynspec cut;
        ok = ws_dynspec_read(&cut, stream, &columns, run, err);
        if (ok) add_piece(&cut, column, request->dm, run->threads, picture, live);
        ws_dynspec_free(&cut);
    }
    for (int i = 0; i < SIDE * SIDE; i++)
        picture[i] /= sqrtf(fmaxf(live[i], 1));
    free(live);
    return ok;
}

bool ws_thumbnails(ws_stream *stream, const ws_thumbnail_request *request, const ws_run *run,
                   float *freq_time, float *dm_time, ws_error *err) {
    return draw_freq_time(stream, request, run, freq_time, err) &&
           draw_dm_time(stream, request, run, dm_time, err);
}
