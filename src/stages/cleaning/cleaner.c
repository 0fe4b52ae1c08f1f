#include "stages/cleaning/cleaner.h"

#include <stdlib.h>

#include "stages/cleaning/masks.h"
#include "stages/physics.h"

void ws_cleaner_carve(ws_cleaner *cleaner, ws_carver *device_memory) {
    const size_t nchan = cleaner->feed.input->format.nchan, length = cleaner->feed.windows.length;
    ws_feed_carve(&cleaner->feed, device_memory);
    cleaner->moments = ws_carve(device_memory, WS_WINDOW_CELLS * nchan * sizeof(ws_moments));
    cleaner->band_sums = ws_carve(device_memory, length * WS_COMMON_BANDS * sizeof(int32_t));
    for (int slot = 0; slot < cleaner->feed.nslots; slot++) {
        cleaner->slots[slot].channels = ws_carve(device_memory, nchan * sizeof(ws_channel));
        cleaner->slots[slot].alive = ws_carve(device_memory, WS_WINDOW_CELLS * nchan);
        cleaner->slots[slot].common = ws_carve(device_memory, length * sizeof(float));
    }
}

static bool prepare_series(ws_cleaner *cleaner) {
    ws_band_series *series = &cleaner->series;
    if (series->sums) return series->scratch;
    const ws_header *header = cleaner->feed.input->header;
    const size_t length = cleaner->feed.windows.length;
    for (int band = 0; band < WS_COMMON_BANDS; band++) {
        const int middle = ws_band_start(header->nchan, 2 * band + 1, 2 * WS_COMMON_BANDS);
        series->delay_per_dm[band] =
            ws_delay_s(WS_DISPERSION_CONSTANT, header->freqs_mhz[middle], header->ref_freq_mhz) /
            header->tsamp_s;
    }
    series->sums = malloc(length * WS_COMMON_BANDS * sizeof *series->sums);
    series->scratch = malloc(length * WS_UNDISPERSED_SCRATCH * sizeof *series->scratch);
    return series->sums && series->scratch;
}

/* Blanks the spectra that are missing, and counts the samples that a file of floats got wrong. */
static void note_absences(ws_cleaner *cleaner, int64_t k, ws_model *model) {
    const ws_input *input = cleaner->feed.input;
    const int32_t *rows = ws_feed_rows(&cleaner->feed, k);
    int present = 0;
    for (int t = 0; t < model->span.count; t++) {
        if (rows[t] == WS_ROW_ABSENT) model->common[t] = NAN;
        present += rows[t] != WS_ROW_ABSENT && t >= model->span.first_owned;
    }
    if (!input->source || input->intervals || input->format.kind != WS_SAMPLE_FLOAT) return;
    for (int c = 0; c < model->nchan; c++) {
        const bool flagged = input->format.scaled && !model->channels[c].finite;
        if (!flagged) model->bad_samples += present - model->channels[c].finite;
    }
}

static bool mask_channels(ws_cleaner *cleaner, int64_t k, ws_model *model, const ws_examine_job *job,
                          ws_error *err) {
    ws_device *device = cleaner->feed.run->device;
    const ws_backend *backend = device->backend;
    const size_t cells = (size_t)model->ncells * model->nchan;
    backend->charge(device, WS_LANE_AHEAD, cleaner->timer);
    backend->search->examine(device, WS_LANE_AHEAD, job);
    backend->charge(device, WS_LANE_AHEAD, -1);
    if (!backend->download(device, WS_LANE_AHEAD, model->channels, job->channels,
                           model->nchan * sizeof(ws_channel), err) ||
        !backend->download(device, WS_LANE_AHEAD, model->alive, job->scores, cells, err))
        return false;
    const double started_s = ws_now_s();
    note_absences(cleaner, k, model);
    if (!ws_choose_masks(model, cleaner->feed.input->masked, &cleaner->options)) return ws_fail_memory(err);
    cleaner->deciding_s += ws_now_s() - started_s;
    backend->upload(device, WS_LANE_AHEAD, job->scores, model->alive, cells);
    return true;
}

static bool remove_undispersed(ws_cleaner *cleaner, ws_model *model, const ws_clean_window *ready,
                               ws_error *err) {
    ws_device *device = cleaner->feed.run->device;
    const ws_backend *backend = device->backend;
    if (!prepare_series(cleaner)) return ws_fail_memory(err);
    const ws_bands_job job = {ready->window, ready->scaling, cleaner->band_sums};
    backend->charge(device, WS_LANE_AHEAD, cleaner->timer);
    backend->search->sum_bands(device, WS_LANE_AHEAD, &job);
    backend->charge(device, WS_LANE_AHEAD, -1);
    if (!backend->download(device, WS_LANE_AHEAD, cleaner->series.sums, job.sums,
                           (size_t)model->span.count * WS_COMMON_BANDS * sizeof(int32_t), err))
        return false;
    const double started_s = ws_now_s();
    ws_find_undispersed(model, &cleaner->series, cleaner->options.spare_common);
    cleaner->deciding_s += ws_now_s() - started_s;
    return true;
}

static bool examine(ws_cleaner *cleaner, int64_t k, ws_model *model, ws_clean_window *ready, ws_error *err) {
    ws_device *device = cleaner->feed.run->device;
    const int slot = (int)(k % cleaner->feed.nslots);
    const double started_s = ws_now_s();
    if (!ws_feed_take(&cleaner->feed, k, &ready->window, err)) return false;
    cleaner->waiting_s += ws_now_s() - started_s;
    const ws_examine_job job = {.window = ready->window,
                                .first_counted = model->span.first_owned >> model->cell_shift,
                                .moments = cleaner->moments,
                                .channels = cleaner->slots[slot].channels,
                                .scores = cleaner->slots[slot].alive};
    ready->scaling = (ws_scaling){job.channels, job.scores, cleaner->slots[slot].common};
    if (!mask_channels(cleaner, k, model, &job, err)) return false;
    if (cleaner->options.undispersed && model->nchan >= WS_COMMON_BANDS &&
        !remove_undispersed(cleaner, model, ready, err))
        return false;
    for (int t = 0; t < model->span.count; t++) {
        const int64_t time = model->span.origin + t;
        if (time < cleaner->visible_from || time >= cleaner->visible_to) model->common[t] = NAN;
    }
    device->backend->upload(device, WS_LANE_AHEAD, cleaner->slots[slot].common, model->common,
                            cleaner->feed.windows.length * sizeof(float));
    return device->backend->wait(device, WS_LANE_AHEAD, err);
}

ws_model *ws_cleaner_examine(ws_cleaner *cleaner, int64_t k, ws_clean_window *ready, ws_error *err) {
    ws_model *model = ws_model_new(cleaner->feed.input->format.nchan, &cleaner->feed.windows, k);
    if (model ? examine(cleaner, k, model, ready, err) : ws_fail_memory(err)) return model;
    ws_model_free(model);
    return NULL;
}

void ws_cleaner_close(ws_cleaner *cleaner) {
    ws_feed_close(&cleaner->feed);
    free(cleaner->series.sums);
    free(cleaner->series.scratch);
}
