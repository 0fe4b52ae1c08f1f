#include "rfi/examiner.h"

#include <stdlib.h>

#include "core/physics.h"
#include "rfi/outliers.h"

void ws_examiner_lay_out(ws_examiner *self, ws_arena *device_memory) {
    const size_t nchan = self->feed->input->format.nchan, length = self->feed->windows.length;
    self->scratch = ws_arena_take(device_memory, ws_input_scratch_bytes(self->feed->input));
    self->moments = ws_arena_take(device_memory, WS_WINDOW_CELLS * nchan * sizeof(ws_moments));
    self->band_sums = ws_arena_take(device_memory, length * WS_COMMON_BANDS * sizeof(int32_t));
}

static bool prepare_series(ws_examiner *self) {
    ws_band_series *series = &self->series;
    if (series->sums) return series->scratch;
    const ws_header *header = self->feed->input->header;
    const size_t length = self->feed->windows.length;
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
static void note_absences(ws_examiner *self, int64_t k, ws_model *model) {
    const ws_input *input = self->feed->input;
    const int32_t *rows = ws_feed_rows(self->feed, k);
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

static bool mask_channels(ws_examiner *self, int64_t k, ws_model *model, const ws_examine_job *job,
                          ws_error *err) {
    ws_device *device = self->feed->run->device;
    const ws_backend *backend = device->backend;
    const size_t cells = (size_t)model->ncells * model->nchan;
    backend->charge(device, self->queue, WS_EXAMINER_TIMER);
    backend->search->examine(device, self->queue, job);
    backend->charge(device, self->queue, -1);
    if (!backend->download(device, self->queue, model->channels, job->channels,
                           model->nchan * sizeof(ws_channel), err) ||
        !backend->download(device, self->queue, model->alive, job->scores, cells, err))
        return false;
    const double started_s = ws_now_s();
    note_absences(self, k, model);
    if (!ws_choose_masks(model, self->feed->input->masked, &self->rules->options)) return ws_fail_memory(err);
    self->deciding_s += ws_now_s() - started_s;
    backend->upload(device, self->queue, job->scores, model->alive, cells);
    return true;
}

static bool remove_undispersed(ws_examiner *self, ws_model *model, const ws_clean_window *ready,
                               ws_error *err) {
    ws_device *device = self->feed->run->device;
    const ws_backend *backend = device->backend;
    if (!prepare_series(self)) return ws_fail_memory(err);
    const ws_bands_job job = {ready->window, ready->scaling, self->band_sums};
    backend->charge(device, self->queue, WS_EXAMINER_TIMER);
    backend->search->sum_bands(device, self->queue, &job);
    backend->charge(device, self->queue, -1);
    if (!backend->download(device, self->queue, self->series.sums, job.sums,
                           (size_t)model->span.count * WS_COMMON_BANDS * sizeof(int32_t), err))
        return false;
    const double started_s = ws_now_s();
    ws_find_undispersed(model, &self->series, self->rules->options.spare_common);
    self->deciding_s += ws_now_s() - started_s;
    return true;
}

static bool examine(ws_examiner *self, int64_t k, ws_model *model, const ws_clean_buffers *buffers,
                    ws_clean_window *ready, ws_error *err) {
    ws_device *device = self->feed->run->device;
    const ws_clean_rules *rules = self->rules;
    if (!ws_feed_take(self->feed, k, &(ws_workplace){device, self->queue, self->scratch}, &ready->window,
                      err))
        return false;
    const ws_examine_job job = {.window = ready->window,
                                .first_counted = model->span.first_owned >> model->cell_shift,
                                .moments = self->moments,
                                .channels = buffers->channels,
                                .scores = buffers->alive};
    ready->scaling = (ws_scaling){job.channels, job.scores, buffers->common};
    if (!mask_channels(self, k, model, &job, err)) return false;
    if (rules->options.undispersed && model->nchan >= WS_COMMON_BANDS &&
        !remove_undispersed(self, model, ready, err))
        return false;
    for (int t = 0; t < model->span.count; t++) {
        const int64_t time = model->span.origin + t;
        if (time < rules->visible_from || time >= rules->visible_to) model->common[t] = NAN;
    }
    device->backend->upload(device, self->queue, buffers->common, model->common,
                            self->feed->windows.length * sizeof(float));
    return device->backend->wait(device, self->queue, err);
}

ws_model *ws_examine(ws_examiner *self, int64_t k, const ws_clean_buffers *buffers, ws_clean_window *ready,
                     ws_error *err) {
    ws_device *device = self->feed->run->device;
    ws_model *model = ws_model_new(self->feed->input->format.nchan, &self->feed->windows, k);
    const bool ok = model ? examine(self, k, model, buffers, ready, err) : ws_fail_memory(err);
    device->backend->collect_time(device, self->queue, self->device_s);
    if (ok) return model;
    ws_model_free(model);
    return NULL;
}

void ws_examiner_close(ws_examiner *self) {
    free(self->series.sums);
    free(self->series.scratch);
}
