/* A tile of a strip's samples is normalised once, and then added to every fold while it is in the cache. */
#include "common/fold.h"
#include "cpu/kernels.h"
#include "cpu/vector.h"

#define STRIP WS_FOLD_STRIP
#define TILE 512
#define LONG_RUN 3 /* samples a bin, from which differences of running sums beat adding each sample */

/* Row 0 is zeros, and row i + 1 is spectrum first + i. Sums are unsigned, for they may wrap on the way. */
typedef struct {
    uint32_t rows[TILE + 1][STRIP] ALIGNED;
    int first, count, channel;
} sample_tile;

WS_SHARED void normalise(const ws_tally_job *job, sample_tile *restrict tile, int count,
                         int32_t *restrict present) {
    const ws_window *window = &job->window;
    const size_t spectrum = ws_spectrum_bytes(&window->raw.format);
    const uint8_t *ahead = window->raw.bytes + tile->channel * window->raw.format.nbits / 8 + 16 * spectrum;
    const float dropout = job->dropout, limit = job->limit;
    float mean[STRIP], slope[STRIP], gain[STRIP], x[STRIP];
    for (int i = 0, t = tile->first; i < tile->count; i++, t++) {
        if (i == 0 || ws_level_changes(window, &job->scaling, t))
            ws_load_levels(window, &job->scaling, t, tile->channel, count, job->polarised, mean, slope, gain);
        const float when = ws_from_middle(window, t), common = ws_fold_common(job, t);
        if (t + 16 < window->count) __builtin_prefetch(ahead + t * spectrum);
        ws_raw_decode(&window->raw, t, tile->channel, count, NAN, x);
        for (int c = 0; c < count; c++) {
            int here;
            tile->rows[i + 1][c] =
                ws_fold_sample((x[c] - (mean[c] + slope[c] * when)) * gain[c], common, dropout, limit, &here);
            present[c] += here;
        }
    }
}

/* The fold's phase from spectrum t on. */
WS_SHARED ws_phase_line line_from(const ws_tally_job *job, int fold, int t) {
    const ws_phase_line line = job->lines[(size_t)(t / WS_FOLD_CHUNK) * job->tallies.nfolds + fold];
    return (ws_phase_line){line.phase + line.step * (t % WS_FOLD_CHUNK), line.step};
}

WS_SHARED void add_samples(const sample_tile *restrict tile, int count, ws_phase_line line, int nbin,
                           uint32_t *restrict sums, size_t width) {
    for (int i = 0; i < tile->count; i++, line.phase += line.step) {
        uint32_t *row = sums + ws_phase_bin(line.phase, nbin) * width;
        WS_UNROLL
        for (int c = 0; c < count; c++)
            row[c] += tile->rows[i + 1][c];
    }
}

/* The tile holds running sums. */
WS_SHARED void add_runs(const sample_tile *restrict tile, int count, ws_phase_line line, int nbin,
                        uint32_t *restrict sums, size_t width) {
    const uint32_t step = line.step * nbin; /* in 2^-32 bin */
    for (int i = 0, run; i < tile->count; i += run, line.phase += line.step * run) {
        const uint32_t to_edge = ~(line.phase * nbin);
        run = (int)WS_MIN(step ? to_edge / step : UINT32_MAX, (uint32_t)(tile->count - i - 1)) + 1;
        uint32_t *row = sums + ws_phase_bin(line.phase, nbin) * width;
        WS_UNROLL
        for (int c = 0; c < count; c++)
            row[c] += tile->rows[i + run][c] - tile->rows[i][c];
    }
}

WS_SHARED void make_running(sample_tile *tile, int count) {
    memset(tile->rows[0], 0, sizeof tile->rows[0]);
    for (int i = 1; i < tile->count; i++)
        for (int c = 0; c < count; c++)
            tile->rows[i + 1][c] += tile->rows[i][c];
}

/* Adds the tile to folds group, group + ngroups, and so on: the fast ones, and then the slow. */
WS_SHARED void add_tile(const ws_tally_job *job, sample_tile *tile, int count, int group, int ngroups) {
    const ws_tallies *tallies = &job->tallies;
    const size_t width = count == STRIP ? STRIP : ws_tally_width(tallies);
    bool running = false;
    for (int slow = 0; slow < 2; slow++)
        for (int fold = group; fold < tallies->nfolds; fold += ngroups) {
            const ws_fold_rows rows = tallies->folds[fold];
            const ws_phase_line line = line_from(job, fold, tile->first);
            uint32_t *sums =
                (uint32_t *)tallies->sums + ws_tally_place(tallies, rows.first_row, tile->channel);
            if (slow != ((uint64_t)line.step * rows.nbin * LONG_RUN <= UINT32_MAX)) continue;
            if (slow && !running) make_running(tile, count);
            running = slow;
            if (slow)
                add_runs(tile, count, line, rows.nbin, sums, width);
            else
                add_samples(tile, count, line, rows.nbin, sums, width);
        }
}

WS_SHARED void fold_channels(const ws_tally_job *job, int channel, int count, int group, int ngroups) {
    sample_tile tile;
    int32_t present[STRIP] = {0};
    tile.channel = channel;
    for (tile.first = job->from; tile.first < job->to; tile.first += tile.count) {
        tile.count = WS_MIN(TILE - tile.first % TILE, job->to - tile.first);
        normalise(job, &tile, count, present);
        add_tile(job, &tile, count, group, ngroups);
    }
    for (int c = 0; group == 0 && c < count; c++)
        job->tallies.present[channel + c] += present[c];
}

/* A whole strip and a time series each get loops of a known length. */
static void fold_strip(const ws_tally_job *job, int channel, int group, int ngroups) {
    const int count = WS_MIN(STRIP, job->tallies.nchan - channel);
    if (count == STRIP)
        fold_channels(job, channel, STRIP, group, ngroups);
    else if (count == 1)
        fold_channels(job, channel, 1, group, ngroups);
    else
        fold_channels(job, channel, count, group, ngroups);
}

static void count_hits(const ws_tally_job *job, int fold) {
    const ws_fold_rows rows = job->tallies.folds[fold];
    int32_t *hits = job->tallies.hits + rows.first_row;
    for (int t = job->from; t < job->to;) {
        ws_phase_line line = line_from(job, fold, t);
        for (int end = WS_MIN(t - t % WS_FOLD_CHUNK + WS_FOLD_CHUNK, job->to); t < end;
             t++, line.phase += line.step)
            hits[ws_phase_bin(line.phase, rows.nbin)] += ws_finite(job->scaling.common[t]);
    }
}

static void add(ws_device *device, ws_queue queue, const ws_tally_job *job) {
    const int nstrips = (job->tallies.nchan + STRIP - 1) / STRIP, nfolds = job->tallies.nfolds;
    const int ngroups = WS_CLAMP(device->threads / nstrips, 1, nfolds);
#pragma omp parallel num_threads(device->threads)
    {
#pragma omp for collapse(2) schedule(dynamic) nowait
        for (int strip = 0; strip < nstrips; strip++)
            for (int group = 0; group < ngroups; group++)
                fold_strip(job, strip * STRIP, group, ngroups);
#pragma omp for schedule(dynamic)
        for (int fold = 0; fold < nfolds; fold++)
            count_hits(job, fold);
    }
}

static void gather_band(const ws_gather_job *job, int fold, int band) {
    const ws_tallies *tallies = &job->tallies;
    const ws_fold_rows rows = tallies->folds[fold];
    const int32_t *hits = tallies->hits + rows.first_row;
    const int64_t nchan = tallies->nchan;
    const size_t width = ws_tally_width(tallies);
    struct {
        int64_t sum, exposure;
    } out[rows.nbin];
    memset(out, 0, sizeof out);
    for (int c = (int)(band * nchan / job->nband); c < (band + 1) * nchan / job->nband; c++) {
        const int32_t *sums = tallies->sums + ws_tally_place(tallies, rows.first_row, c);
        const int64_t present = tallies->present[c];
        int from = ws_channel_shift(job->rates[fold], job->delays[c], rows.nbin);
        for (int bin = 0; present && bin < rows.nbin; bin++) {
            out[bin].sum += sums[from * width];
            out[bin].exposure += present * hits[from];
            from = from + 1 == rows.nbin ? 0 : from + 1;
        }
    }
    ws_band_bin *bins = job->bins + ws_band_place(rows, job->nband, band);
    for (int bin = 0; bin < rows.nbin; bin++)
        bins[bin] = (ws_band_bin){(float)out[bin].sum, (float)out[bin].exposure};
}

static void gather(ws_device *device, ws_queue queue, const ws_gather_job *job) {
#pragma omp parallel for num_threads(device->threads) collapse(2) schedule(dynamic, 4)
    for (int fold = 0; fold < job->tallies.nfolds; fold++)
        for (int band = 0; band < job->nband; band++)
            gather_band(job, fold, band);
}

const ws_fold_kernels WS_SIMD(ws_cpu_fold_kernels) = {.add = add, .gather = gather};
