/* The width search on one tile of one trial.
 *
 * A cheap screen assumes a flat baseline and passes almost no tile of noise. Only a tile that it passes gets
 * a robust baseline, its own noise estimate and a search for the best filter in each cell. */
#pragma once
#include "backend/search_kernels.h"
#include "common/shared.h"

#define WS_TILE_CELLS (WS_TILE / WS_PEAK_CELL)
#define WS_BASELINE_REACH 8 /* cells each side */
#define WS_SIGNIFICANT 3.5f /* errors by which measured noise must exceed white noise to replace it */
#define WS_SCREEN_MARGIN 0.97f

/* The screen works on sums moved to this zero and clamped, so that every filter fits 16 bits. */
#define WS_SCREEN_ZERO 1000
#define WS_SCREEN_MAX 2700

/* A boxcar of `length` bins, plus the same boxcar `gap` bins later if that is not 0. The bank is one bin;
 * then for u = 1, 2, 4 boxcars of 2u and 3u and the tapers (1, 2, 1) and (1, 2, 2, 1) in blocks of u;
 * then 16. */
typedef struct {
    int length, gap;
} ws_filter;

WS_SHARED ws_filter ws_filter_at(int f) {
    int unit = 1 << ((f + 3) / 4) >> 1, kind = (f + 3) % 4;
    ws_filter filter = {f == 0 ? 1 : (2 + kind % 2) * unit, kind >= 2 ? unit : 0};
    return filter;
}

WS_SHARED int ws_filter_sum(ws_filter filter) {
    return filter.gap ? 2 * filter.length : filter.length;
}

WS_SHARED int ws_filter_squares(ws_filter filter) {
    return filter.gap ? 4 * filter.length - 2 * filter.gap : filter.length;
}

/* Of the Gaussian that the filter suits best, in bins. */
WS_SHARED float ws_filter_fwhm(ws_filter filter) {
    float sum = (float)ws_filter_sum(filter);
    return 0.8f * sum * sum / (float)ws_filter_squares(filter);
}

WS_SHARED float ws_filter_inflation(int f, const ws_noise *noise) {
    const float *ratio = noise->ratio;
    if (f == 0) return ratio[0];
    if (f < 4) return 0.5f * (ratio[0] + ratio[1]);
    if (f < 8) return ratio[1];
    return f < 10 ? 0.5f * (ratio[1] + ratio[2]) : ratio[2];
}

/* From a bin of the trial's sum to the bin around which it reads the band. */
WS_SHARED int32_t ws_band_lead(const ws_search_job *job, const ws_trial *trial, int band) {
    return (int32_t)(trial->lead + trial->dm * job->band_delay[band]);
}

WS_SHARED int ws_live_at(const ws_search_job *job, int band, int64_t bin) {
    if (bin < 0) return 0;
    int64_t cell = ((2 * bin + 1) << job->level) >> (job->cell_shift + 1);
    return job->live[(cell & job->live_mask) * WS_BANDS + band];
}

WS_SHARED int64_t ws_tile_start(const ws_search_job *job, int64_t tile) {
    return tile * WS_SEARCH_STRIDE + job->shift;
}

WS_SHARED int64_t ws_cell_middle(const ws_search_job *job, int64_t tile, int cell) {
    return ws_tile_start(job, tile) + (int64_t)cell * WS_PEAK_CELL + WS_PEAK_CELL / 2;
}

/* Of a sum of `live` channels, if the noise is white; 0 if too few channels hold data. */
WS_SHARED float ws_white_variance(const ws_search_job *job, const ws_trial *trial, int live) {
    return live > 0 && live >= job->band_least_live * trial->nbands ? (float)live * job->channel_variance : 0;
}

/* Relative error of a variance from one tile of one trial. */
WS_SHARED float ws_noise_error(int scale) {
    return scale == 0 ? 0.08f : scale == 1 ? 0.18f : 0.32f;
}

WS_SHARED ws_noise *ws_noise_at(const ws_search_job *job, int probe, int64_t tile) {
    return job->noise + (size_t)((uint32_t)tile % (uint32_t)job->noise_tiles) * job->nprobes + probe;
}

/* White, unless the probe clearly found more. */
WS_SHARED ws_noise ws_estimated_noise(const ws_search_job *job, const ws_trial *trial, int64_t tile) {
    const ws_noise_probe *probe = job->probes + trial->probe;
    int tiles = (int)WS_MIN((int64_t)probe->history, tile - job->earliest_tile + 1);
    ws_noise noise = {{0, 0, 0}};
    for (int back = 0; back < tiles; back++) {
        const ws_noise *one = ws_noise_at(job, trial->probe, tile - back);
        for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
            noise.ratio[scale] += one->ratio[scale];
    }
    /* The median over rows is a quarter noisier than their mean. */
    float errors = 1.25f * WS_SIGNIFICANT / sqrtf(probe->independent * (float)tiles);
    for (int scale = 0; scale < WS_NOISE_SCALES; scale++) {
        float ratio = noise.ratio[scale] / (float)tiles;
        noise.ratio[scale] = ratio > 1 + errors * ws_noise_error(scale) ? ratio : 1;
    }
    return noise;
}

/* The screen looks at the live channels at these many places in a tile, and assumes the fewest. */
#define WS_SCREEN_PLACES 3

WS_SHARED int64_t ws_screen_place(const ws_search_job *job, int64_t tile, int place) {
    return ws_tile_start(job, tile) + (int64_t)place * (WS_SEARCH_STRIDE / (WS_SCREEN_PLACES - 1));
}

/* What a filter must exceed, on clamped sums that add up to `total` over the tile. `norm` is its own, times
 * its inflation, and `sum` that of its taps. */
WS_SHARED int ws_screen_level(const ws_search_job *job, const ws_trial *trial, float norm, float sum,
                              int total, int live) {
    int least = WS_MAX(job->band_least_live * trial->nbands, 1);
    float sigma = sqrtf((float)WS_MAX(live, least) * job->channel_variance * norm);
    float level = (float)total * sum / WS_TILE + WS_SCREEN_MARGIN * job->floor_snr * sigma;
    return (int)(norm > 0 && level < UINT16_MAX ? level : UINT16_MAX);
}

WS_SHARED float ws_cell_sum(const uint16_t *x) {
    int sum = 0;
    for (int i = 0; i < WS_PEAK_CELL; i++)
        sum += x[i];
    return (float)sum;
}

/* Each ratio's median over cells estimates the noise. Differences keep a bright burst's wings out of it.
 * `ones` and `fours` are the sums of the squared steps between single bins and between blocks of four. */
WS_SHARED ws_noise ws_noise_of_steps(int ones, int fours, float sum, float next_sum, float white_variance) {
    /* The medians of chi-squared with 8, 2 and 1 degrees of freedom. */
    const ws_noise noise = {
        {white_variance ? (float)ones / (2 * 7.344f * white_variance) : 1,
         white_variance ? (float)fours / (8 * 1.386f * white_variance) : 1,
         white_variance ? (sum - next_sum) * (sum - next_sum) / (32 * 0.4549f * white_variance) : 1}};
    return noise;
}

WS_SHARED ws_noise ws_cell_noise(const uint16_t *x, float sum, float next_sum, float white_variance) {
    int ones = 0, fours = 0;
    for (int i = 0; i < WS_PEAK_CELL; i += 2)
        ones += (x[i] - x[i + 1]) * (x[i] - x[i + 1]);
    for (int i = 0; i < WS_PEAK_CELL; i += 8) {
        int step = x[i] + x[i + 1] + x[i + 2] + x[i + 3] - x[i + 4] - x[i + 5] - x[i + 6] - x[i + 7];
        fours += step * step;
    }
    return ws_noise_of_steps(ones, fours, sum, next_sum, white_variance);
}

WS_SHARED int ws_next_cell(int cell) {
    return cell + 1 < WS_TILE_CELLS ? cell + 1 : cell - 2;
}

/* Near DM 0, interference can make a trial far noisier than those that were probed around it. */
WS_SHARED float ws_worse_noise(int scale, float probed, float own) {
    return WS_MAX(probed, own / (1 + WS_SIGNIFICANT * ws_noise_error(scale)));
}

/* The baseline of a cell's sum: the tile's median, unless the cells around clearly lie elsewhere. */
WS_SHARED float ws_cell_baseline(const float *sums, int cell, float tile_median, float cell_sigma) {
    enum { SPAN = 2 * WS_BASELINE_REACH + 1 };
    const float *around = sums + WS_CLAMP(cell - WS_BASELINE_REACH, 0, WS_TILE_CELLS - SPAN);
    const float slack = 0.6f * cell_sigma; /* twice the error of their median */
    int above = 0, below = 0;
    for (int i = 0; i < SPAN; i++)
        above += around[i] > tile_median + slack, below += around[i] < tile_median - slack;
    if (above <= WS_BASELINE_REACH && below <= WS_BASELINE_REACH) return tile_median;
    float sorted[SPAN];
    for (int i = 0; i < SPAN; i++)
        sorted[i] = around[i];
    return ws_median(sorted, SPAN) + (above > below ? -slack : slack);
}

WS_SHARED float ws_bin_baseline(const float *sums, int cell, float tile_median, float white_variance,
                                const ws_noise *noise) {
    return ws_cell_baseline(sums, cell, tile_median, sqrtf(white_variance * WS_PEAK_CELL * noise->ratio[2])) /
           WS_PEAK_CELL;
}

WS_SHARED int ws_filter_response(const int *running, ws_filter filter, int at) {
    int first = running[at + filter.length] - running[at];
    return filter.gap ? first + running[at + filter.gap + filter.length] - running[at + filter.gap] : first;
}

/* The best filter that starts in the cell. Fills in all but `trial` and `pass`; `bin` counts from the tile.
 */
WS_SHARED ws_peak ws_best_in_cell(const ws_search_job *job, const uint16_t *tile, const float *sums, int cell,
                                  float tile_median, float white_variance, const ws_noise *noise) {
    ws_peak best = {0, 0, 0, 0, 0, 0};
    if (white_variance == 0) return best;
    float baseline = ws_bin_baseline(sums, cell, tile_median, white_variance, noise);
    int running[2 * WS_PEAK_CELL];
    running[0] = 0;
    WS_UNROLL
    for (int i = 0; i + 1 < 2 * WS_PEAK_CELL; i++)
        running[i + 1] = running[i] + tile[cell * WS_PEAK_CELL + i];
    WS_UNROLL
    for (int f = 0; f < WS_FILTERS; f++) {
        if (job->norm[f] == 0) continue;
        const ws_filter filter = ws_filter_at(f);
        int top = 0; /* the response, then how early it is */
        for (int at = 0; at < WS_PEAK_CELL; at++) {
            int ranked = ws_filter_response(running, filter, at) * WS_PEAK_CELL + (WS_PEAK_CELL - 1 - at);
            top = WS_MAX(top, ranked);
        }
        int response = top / WS_PEAK_CELL;
        float variance_ratio = ws_filter_inflation(f, noise);
        float snr = ((float)response - baseline * (float)ws_filter_sum(filter)) /
                    sqrtf(white_variance * job->norm[f] * variance_ratio);
        if (snr <= best.snr) continue;
        best.bin = cell * WS_PEAK_CELL + WS_PEAK_CELL - 1 - top % WS_PEAK_CELL;
        best.filter = (int16_t)f;
        best.snr = snr;
        best.variance_ratio = variance_ratio;
    }
    return best;
}

WS_SHARED bool ws_is_given(const ws_search_job *job, const ws_peak *peak) {
    return peak->snr >= job->floor_snr &&
           (!job->end_bin || (peak->bin >= job->first_bin && peak->bin < job->end_bin));
}

WS_SHARED int ws_peak_list(const ws_search_job *job, const ws_peak *peak) {
    return job->strong_snr > 0 && peak->snr >= job->strong_snr;
}
