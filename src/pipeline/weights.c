#include "pipeline/weights.h"

#include <stdlib.h>

#include "common/statistics.h"

ws_weights *ws_weights_new(int nchan, const ws_windows *windows, int64_t k) {
    ws_weights *weights = malloc(sizeof *weights);
    if (!weights) return NULL;
    const ws_window_span span = ws_window_at(windows, k);
    const int ncells = ws_window_cells(&(ws_window){.count = span.count, .cell_shift = windows->cell_shift});
    *weights = (ws_weights){.span = span,
                            .nchan = nchan,
                            .cell_shift = windows->cell_shift,
                            .ncells = ncells,
                            .mesh = ws_mesh_for(nchan, windows),
                            .channels = malloc(nchan * sizeof *weights->channels),
                            .alive = malloc((size_t)ncells * nchan),
                            .common = calloc(ws_window_extent(windows), sizeof *weights->common)};
    if (weights->channels && weights->alive && weights->common) return weights;
    ws_weights_free(weights);
    return NULL;
}

void ws_weights_free(ws_weights *weights) {
    if (!weights) return;
    free(weights->channels);
    free(weights->alive);
    free(weights->common);
    free(weights->levels);
    free(weights->impulses.items);
    free(weights->dampers.items);
    free(weights);
}

size_t ws_weights_bytes(int nchan, const ws_windows *windows) {
    return nchan * (sizeof(ws_channel) + WS_WINDOW_CELLS) + ws_window_extent(windows) * sizeof(float) +
           ws_levels_bytes(nchan, windows);
}

size_t ws_levels_bytes(int nchan, const ws_windows *windows) {
    const ws_mesh mesh = ws_mesh_for(nchan, windows);
    return (size_t)(ws_window_extent(windows) >> mesh.run_shift) * mesh.nbands * sizeof(float);
}

static int count_alive(const ws_weights *weights, int cell, int first, int end) {
    const uint8_t *alive = weights->alive + (size_t)cell * weights->nchan;
    int count = 0;
#pragma omp simd reduction(+ : count)
    for (int c = first; c < end; c++)
        count += alive[c] != 0;
    return count;
}

int ws_weights_count_band(const ws_weights *weights, int cell, int band) {
    const int shift = weights->mesh.band_shift;
    return count_alive(weights, cell, band << shift, WS_MIN((band + 1) << shift, weights->nchan));
}

void ws_weights_mask(ws_weights *weights, const uint8_t *masked) {
    weights->zero_dm = NULL;
    for (int c = 0; c < weights->nchan; c++) {
        float *gain = &weights->channels[c].gain;
        if (*gain > 0 && ws_finite(*gain) && !(masked && masked[c])) continue;
        *gain = 0;
        for (size_t cell = 0; cell < (size_t)weights->ncells; cell++)
            weights->alive[cell * weights->nchan + c] = 0;
    }
}

void ws_weights_count_live(const ws_weights *weights, int cell, int nbands, int32_t *live) {
    for (int band = 0; band < nbands; band++)
        live[band] = count_alive(weights, cell, ws_band_start(weights->nchan, band, nbands),
                                 ws_band_start(weights->nchan, band + 1, nbands));
}

int ws_weights_count_present(const ws_weights *weights, int from, int to) {
    const int end = WS_MIN(to, weights->span.count);
    int count = 0;
#pragma omp simd reduction(+ : count)
    for (int t = from; t < end; t++)
        count += ws_finite(weights->common[t]);
    return count;
}

int64_t ws_weights_count_samples(const ws_weights *weights, int64_t first, int64_t end) {
    const ws_window_span *span = &weights->span;
    const int64_t from = WS_MAX(first - span->origin, span->first_owned), to = end - span->origin;
    int64_t count = 0;
    const int shift = weights->levels ? weights->mesh.run_shift : weights->cell_shift;
    const int nbands = weights->mesh.nbands;
    int live = 0;
    for (int64_t low = from, high; low < WS_MIN(to, span->count); low = high) {
        high = WS_MIN(((low >> shift) + 1) << shift, to);
        const int cell = (int)(low >> weights->cell_shift);
        if (low == from || low == (int64_t)cell << weights->cell_shift)
            live = count_alive(weights, cell, 0, weights->nchan);
        int64_t channels = live;
        for (int band = 0; weights->levels && band < nbands; band++)
            if (isnan(weights->levels[(low >> shift) * nbands + band]))
                channels -= ws_weights_count_band(weights, cell, band);
        count += channels * ws_weights_count_present(weights, (int)low, (int)high);
    }
    return count;
}
