#include "periodic/series.h"

#include "common/rings.h"
#include "periodic/seams.h"
#include "periodic/stored.h"

#define MOST_WINDOW_VALUES 0x1p29 /* a longer window is rounded up to twice this at most */

static bool plan_sums(ws_series *s, double window_s, ws_error *err) {
    const ws_plan *plan = &s->target.plan;
    window_s = fmin(window_s, MOST_WINDOW_VALUES / s->header->nchan * s->header->tsamp_s);
    s->windows = ws_windows_for(s->header, fmax(window_s, s->target.cleaning.window_s));
    if (!ws_check_sweep(&s->sweep, plan->options.max_dm, err)) return false;
    if (!ws_passes_choose(&s->whole, s->header, plan, 0, s->windows.length) ||
        !ws_passes_link(&s->whole, &s->sweep, false, true, s->run->threads))
        return ws_fail_memory(err);
    for (const ws_pass *pass = s->whole.items; pass < s->whole.items + s->whole.count; pass++)
        for (size_t t = 0; t < pass->trial_dms.count; t++) {
            const ws_series_trial trial = {pass->trial_dms.items[t], pass->resolution.level};
            if (!WS_APPEND(&s->trials, trial)) return ws_fail_memory(err);
        }
    if (!ws_input_open(&s->input, s->target.spectra, ws_feed_readers(s->run), s->run, err)) return false;
    for (int c = 0; c < s->header->nchan; c++)
        s->input.masked[c] |= s->target.masked[c];
    return true;
}

bool ws_series_open(ws_series *s, const ws_stream *stream, double window_s, const ws_run *run,
                    ws_error *err) {
    s->run = run;
    if (!ws_target_find(&s->target, stream, err)) return false;
    ws_spare_pulsars(&s->target.cleaning);
    s->header = &s->target.spectra->header;
    if (!ws_sweep_make(&s->sweep, s->header, s->target.plan.options.dispersion_constant))
        return ws_fail_memory(err);
    if (isnan(s->header->dm)) return plan_sums(s, window_s, err);
    return WS_APPEND(&s->trials, ((ws_series_trial){s->header->dm, 0})) || ws_fail_memory(err);
}

static void release_group(ws_series *s) {
    if (s->device_memory) s->run->device->backend->release(s->run->device, s->device_memory);
    s->device_memory = NULL;
    ws_model_free(s->last_model);
    s->last_model = NULL;
    ws_sums_close(&s->sums);
    s->sums = (ws_sums){0};
    ws_passes_free(&s->group);
}

void ws_series_close(ws_series *s) {
    release_group(s);
    ws_passes_free(&s->whole);
    ws_input_close(&s->input);
    ws_target_free(&s->target);
    free(s->trials.items);
    free(s->sweep.channel);
    free(s->own);
}

/* ---- A time series ---- */

/* In double precision, for the mean may be thousands of sigmas. What is absent becomes the mean. */
static void standardise(ws_series *s, int64_t count) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++)
        if (ws_finite(s->own[i])) sum += s->own[i], s->live_samples++;
    const double mean = sum / fmax(s->live_samples, 1);
    for (int64_t i = 0; i < count; i++)
        if (ws_finite(s->own[i])) squares += (s->own[i] - mean) * (s->own[i] - mean);
    const double gain = squares > 0 ? sqrt(s->live_samples / squares) : 0;
    for (int64_t i = 0; i < count; i++)
        s->own[i] = ws_finite(s->own[i]) ? (float)((s->own[i] - mean) * gain) : 0;
    if (!gain || s->target.masked[0]) s->live_samples = 0;
}

static bool read_own(ws_series *s, ws_error *err) {
    const int64_t count = ws_series_length(s, 0), block = ws_stream_block_length(s->target.spectra, s->run);
    s->own = malloc(count * sizeof *s->own);
    if (!s->own) return ws_fail_memory(err);
    ws_cursor *cursor = ws_cursor_open(s->target.spectra, s->run, NAN, err);
    bool ok = cursor;
    for (int64_t at = 0; ok && at < count; at += block)
        ok = ws_cursor_read(cursor, s->target.from + at, WS_MIN(block, count - at), s->own + at, err);
    ws_cursor_close(cursor);
    if (ok) standardise(s, count);
    s->end = 1;
    return ok;
}

/* ---- Groups of DMs ---- */

static size_t lay_out(ws_series *s, void *base) {
    ws_arena memory = {base, 0};
    ws_cleaner_lay_out(&s->cleaner, &memory);
    ws_sums_lay_out(&s->sums, &memory);
    return memory.used;
}

static bool choose_group(ws_series *s) {
    ws_passes_free(&s->group);
    int before = 0;
    for (const ws_pass *pass = s->whole.items; pass < s->whole.items + s->whole.count; pass++) {
        const int first = WS_MAX(s->first - before, 0),
                  end = WS_MIN(s->end - before, (int)pass->trials.count);
        before += (int)pass->trials.count;
        if (first < end && !ws_pass_store(s->group.items + s->group.count++, pass, first, end - first,
                                          ws_series_length(s, pass->resolution.level)))
            return false;
    }
    s->sums = (ws_sums){&s->group, s->header->nchan,
                        .chunk = WS_CLAMP(WS_LONGEST_CHUNK, ws_shortest_chunk(&s->group), s->windows.length)};
    s->device_bytes = lay_out(s, NULL);
    return true;
}

/* Gives up trials until one is left, and then reading ahead and long chunks. */
static bool fit_group(ws_series *s, size_t memory) {
    s->end = s->first;
    for (size_t bytes = 0; s->end < (int)s->trials.count && (bytes < memory || s->end == s->first); s->end++)
        bytes += ws_series_length(s, s->trials.items[s->end].level);
    while (choose_group(s)) {
        if (s->device_bytes <= memory) return true;
        if (s->end - s->first > 1) {
            s->end = s->first + (s->end - s->first) * 7 / 8;
        } else if (s->cleaner.feed.nslots > 1) {
            s->cleaner.feed.nslots = 1;
            return fit_group(s, memory);
        } else {
            s->sums.chunk = ws_shortest_chunk(&s->group);
            s->device_bytes = lay_out(s, NULL);
            return true;
        }
    }
    return false;
}

static bool finish_passes(ws_series *s) {
    bool all = true;
    for (int p = 0; p < s->group.count; p++) {
        const ws_pass *pass = s->group.items + p;
        const int64_t needed = (s->target.to >> pass->resolution.level) + (int64_t)pass->reach + 2;
        all &= s->sums.jobs[p].finished = s->sums.jobs[p].summed * WS_TILE >= needed;
    }
    return all;
}

/* Past the data, a window is empty, and its channels read as their means. */
static bool sum_window(ws_series *s, int64_t k, bool has_data, ws_error *err) {
    ws_device *device = s->run->device;
    ws_clean_window ready = {.window = {.raw.format = s->input.format, .cell_shift = s->windows.cell_shift}};
    int first = 0;
    if (has_data) {
        ws_model *model = ws_cleaner_take(&s->cleaner, k, &ready, err);
        if (!model) return false;
        first = model->span.first_owned;
        if (!s->first) s->live_samples += ws_model_count_samples(model, s->target.from, s->target.to);
        if (!s->first) s->bad_samples += model->bad_samples;
        if (s->last_model) ws_hide_seam(model, s->last_model);
        device->backend->upload(device, WS_QUEUE_MAIN, (void *)ready.scaling.common, model->common,
                                model->span.count * sizeof(float));
        ws_model_free(s->last_model);
        s->last_model = model;
    }
    for (int at = 0; at < s->windows.length && !finish_passes(s); at += s->sums.chunk) {
        ws_sums_take(&s->sums, &ready, first + at, k * s->windows.length + at, device);
        ws_sums_advance(&s->sums, k * s->windows.length + at + s->sums.chunk, device);
    }
    if (!device->backend->wait(device, WS_QUEUE_MAIN, err)) return false;
    ws_cleaner_release(&s->cleaner, k + 1);
    return true;
}

static bool sum_group(ws_series *s, ws_error *err) {
    const int64_t length = s->windows.length, first = s->target.from / length;
    const int64_t last_needed = s->target.to + (int64_t)(s->sweep.longest * s->trials.items[s->end - 1].dm) +
                                ((int64_t)WS_TILE << ws_count_levels(&s->group));
    const int64_t end = (WS_MIN(last_needed, s->target.visible_to) + length - 1) / length;
    const double window_s = (double)length * s->header->tsamp_s;
    ws_cleaner_work_ahead(&s->cleaner, first, end);
    if (!ws_sums_start(&s->sums, first * length, s->run->device)) return ws_fail_memory(err);
    for (int64_t k = first; !finish_passes(s); k++)
        if (!ws_run_step(s->run, "dedispersing", (double)(WS_MIN(k, end - 1) - first) * window_s,
                         (double)(end - first) * window_s, err) ||
            !sum_window(s, k, k < end, err))
            return false;
    return true;
}

bool ws_series_advance(ws_series *s, size_t memory, size_t others, ws_error *err) {
    if (!isnan(s->header->dm)) return read_own(s, err);
    release_group(s);
    s->first = s->end;
    s->cleaner = (ws_cleaner){{s->target.cleaning, s->target.visible_from, s->target.visible_to},
                              .feed = {&s->input, s->run, s->windows, .nslots = 2}};
    /* Unless told otherwise, aim at half of what is free: reading again costs less than crowding out the page
     * cache. */
    if (!fit_group(s, WS_MIN(s->run->memory ? memory : memory / 2, WS_MOST_ARENA)))
        return ws_fail_memory(err);
    s->device_memory = ws_sums_alloc(s->run, s->device_bytes, memory, others, err);
    if (!s->device_memory) return false;
    lay_out(s, s->device_memory);
    const bool ok = sum_group(s, err);
    ws_cleaner_close(&s->cleaner);
    return ok;
}

void ws_series_fetch(const ws_series *s, int trial, int64_t length, float *dst) {
    ws_device *device = s->run->device;
    const int level = s->trials.items[trial].level;
    const int64_t count = ws_series_length(s, level);
    if (s->own) {
        device->backend->upload(device, WS_QUEUE_MAIN, dst, s->own, count * sizeof *dst);
        device->backend->fill(device, WS_QUEUE_MAIN, dst + count, 0, (length - count) * sizeof *dst);
        return;
    }
    const ws_pass *pass = s->group.items;
    size_t row = trial - s->first;
    for (; row >= pass->lateness.count; pass++)
        row -= pass->lateness.count;
    const ws_ring ring = pass->stages[pass->model.nstages].rings[row];
    const uint32_t first =
        ws_ring_place(ring, (s->target.from >> level) + llround(pass->lateness.items[row]));
    const ws_expand_job job = {
        s->sums.transpose.arena + ws_ring_start(ring), ring.length, first, count, length, dst};
    device->backend->fourier->expand(device, &job);
}
