#include "pipeline/model.h"

#include <stdlib.h>

#include "common/statistics.h"

ws_model *ws_model_new(int nchan, const ws_windows *windows, int64_t k) {
    ws_model *model = malloc(sizeof *model);
    if (!model) return NULL;
    const ws_window_span span = ws_window_at(windows, k);
    const int ncells = ws_window_cells(&(ws_window){.count = span.count, .cell_shift = windows->cell_shift});
    *model = (ws_model){.span = span,
                        .nchan = nchan,
                        .cell_shift = windows->cell_shift,
                        .ncells = ncells,
                        .channels = malloc(nchan * sizeof *model->channels),
                        .alive = malloc((size_t)ncells * nchan),
                        .common = calloc(windows->length, sizeof *model->common)};
    if (model->channels && model->alive && model->common) return model;
    ws_model_free(model);
    return NULL;
}

void ws_model_free(ws_model *model) {
    if (!model) return;
    free(model->channels);
    free(model->alive);
    free(model->common);
    free(model);
}

size_t ws_model_bytes(int nchan, const ws_windows *windows) {
    return nchan * (sizeof(ws_channel) + WS_WINDOW_CELLS) + windows->length * sizeof(float);
}

void ws_model_apply(const ws_model *model, int64_t time, int first, int count, float absent, float *x) {
    const int t = (int)(time - model->span.origin);
    const ws_channel *channels = model->channels + first;
    const uint8_t *alive = model->alive + (size_t)(t >> model->cell_shift) * model->nchan + first;
    const float when = ws_from_middle(&(ws_window){.count = model->span.count}, t), common = model->common[t];
#pragma omp simd
    for (int c = 0; c < count; c++) {
        float clean =
            ws_normalise(x[c], channels[c].mean, channels[c].slope, channels[c].gain, when) - common;
        x[c] = alive[c] & ws_finite(clean) ? clean : absent;
    }
}

void ws_model_count_live(const ws_model *model, int cell, int nbands, int32_t *live) {
    const uint8_t *alive = model->alive + (size_t)cell * model->nchan;
    for (int band = 0; band < nbands; band++) {
        const int end = ws_band_start(model->nchan, band + 1, nbands);
        int count = 0;
#pragma omp simd reduction(+ : count)
        for (int c = ws_band_start(model->nchan, band, nbands); c < end; c++)
            count += alive[c];
        live[band] = count;
    }
}

int ws_model_count_present(const ws_model *model, int from, int to) {
    const int end = WS_MIN(to, model->span.count);
    int count = 0;
#pragma omp simd reduction(+ : count)
    for (int t = from; t < end; t++)
        count += ws_finite(model->common[t]);
    return count;
}

int64_t ws_model_count_samples(const ws_model *model, int64_t first, int64_t end) {
    const ws_window_span *span = &model->span;
    const int64_t from = WS_MAX(first - span->origin, span->first_owned), to = end - span->origin;
    int64_t count = 0;
    for (int cell = 0; cell < model->ncells; cell++) {
        const int64_t low = WS_MAX((int64_t)cell << model->cell_shift, from),
                      high = WS_MIN((int64_t)(cell + 1) << model->cell_shift, to);
        if (low >= high) continue;
        int32_t live;
        ws_model_count_live(model, cell, 1, &live);
        count += (int64_t)live * ws_model_count_present(model, (int)low, (int)high);
    }
    return count;
}
