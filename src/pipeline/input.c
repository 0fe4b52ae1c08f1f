#include "pipeline/input.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "cpu/cpu.h"
#include "stages/simulate.h"

/* An input takes one mask of intervals, on a file. */
static bool is_first_interval_mask(const ws_stream *stream) {
    for (const ws_stream *below = stream->input; below; below = below->input)
        if (below->stage == &ws_interval_mask_stage) return false;
    return stream->stage == &ws_interval_mask_stage && ws_stream_source(stream);
}

bool ws_keeps_bytes(const ws_stream *stream) {
    for (; stream->input && !ws_injects_bytes(stream); stream = stream->input) {
        const bool in_time =
            stream->stage == &ws_slice_stage && stream->header.nchan == stream->input->header.nchan;
        if (!in_time && stream->stage != &ws_mask_stage && !is_first_interval_mask(stream)) return false;
    }
    return stream->input || stream->stage == &ws_source_stage || stream->stage == &ws_noise_stage;
}

static bool open_bytes(ws_input *input, const ws_stream *stream, ws_error *err) {
    input->layers = malloc((stream->depth + 1) * sizeof *input->layers);
    if (!input->layers) return ws_fail_memory(err);
    for (; (stream = ws_peel(stream, &input->offset, input->masked))->input; stream = stream->input) {
        if (stream->stage == &ws_interval_mask_stage)
            input->intervals = stream->settings, input->intervals_offset = input->offset;
        else
            input->layers[input->nlayers++] = (ws_layer){stream, input->offset};
    }
    input->source = ws_stream_source(stream);
    input->noise = input->source ? NULL : stream;
    input->format = input->source ? *ws_source_format(input->source) : ws_noise_format(stream);
    if (input->intervals) input->format.scaled = true;
    return true;
}

bool ws_input_open(ws_input *input, const ws_stream *stream, int readers, const ws_run *run, ws_error *err) {
    const int nchan = stream->header.nchan;
    *input = (ws_input){.header = &stream->header, .masked = calloc(nchan, 1)};
    if (!input->masked) return ws_fail_memory(err);
    input->serial = ws_stream_is_serial(stream);
    input->readers = input->serial ? 1 : WS_CLAMP(readers, 1, WS_MAX_READERS);
    if (ws_keeps_bytes(stream)) return open_bytes(input, stream, err);
    ws_peel(stream, &input->offset, input->masked);
    input->format = ws_float_format(nchan);
    for (int reader = 0; reader < input->readers; reader++) {
        input->cursors[reader] = ws_cursor_open(stream, run, NAN, err);
        if (!input->cursors[reader]) return false;
    }
    return true;
}

void ws_input_close(ws_input *input) {
    for (int reader = 0; reader < input->readers; reader++)
        ws_cursor_close(input->cursors[reader]);
    free(input->masked);
    free(input->layers);
    *input = (ws_input){0};
}

bool ws_input_read_stored(const ws_input *input, int reader, int64_t first, int count, uint8_t *bytes,
                          ws_error *err) {
    if (input->source) return ws_source_read_bytes(input->source, input->offset + first, count, bytes, err);
    return input->noise || ws_cursor_read(input->cursors[reader], first, count, (float *)bytes, err);
}

bool ws_input_finish(const ws_input *input, int64_t first, int count, const ws_raw *raw,
                     const ws_workplace *place, ws_error *err) {
    if (input->noise) {
        const ws_noise_job job =
            ws_noise_job_for(input->noise, input->offset + first, count, (uint8_t *)raw->bytes);
        place->device->backend->simulate->noise(place->device, place->queue, &job);
    }
    for (int i = input->nlayers - 1; i >= 0; i--)
        if (!ws_inject_into(input->layers[i].stream, NULL, input->layers[i].offset + first, count, raw, place,
                            err))
            return false;
    return true;
}

bool ws_input_prepare(const ws_input *input, int64_t first, int count, ws_error *err) {
    for (int i = 0; i < input->nlayers; i++)
        if (!ws_inject_into(input->layers[i].stream, NULL, input->layers[i].offset + first, count, NULL, NULL,
                            err))
            return false;
    return true;
}

size_t ws_input_scratch_bytes(const ws_input *input) {
    size_t bytes = 0;
    for (int i = 0; i < input->nlayers; i++)
        bytes = WS_MAX(bytes, ws_inject_scratch_bytes(input->layers[i].stream));
    return bytes;
}

bool ws_input_read_bytes(const ws_input *input, int reader, int64_t first, int count, uint8_t *bytes,
                         ws_error *err) {
    if (!ws_input_read_stored(input, reader, first, count, bytes, err)) return false;
    if (!input->noise && !input->nlayers) return true;
    ws_rows rows = ws_rows_for(input, count);
    bool ok =
        !input->format.scaled ||
        (ws_rows_alloc(&rows) ? ws_input_read_rows(input, first, count, &rows, err) : ws_fail_memory(err));
    ws_cpu_device host = ws_cpu_here();
    const ws_raw raw = {input->format, bytes, rows.row, rows.scale, rows.offset};
    ok = ok && ws_input_finish(input, first, count, &raw, &(ws_workplace){.device = &host.base}, err);
    ws_rows_free(&rows);
    return ok;
}

/* The most intervals of the mask that any `count` consecutive spectra touch. */
static size_t most_intervals(const ws_interval_mask *mask, int count) {
    int64_t shortest = count;
    for (int k = 1; k < mask->nintervals - 1; k++)
        shortest = WS_MIN(shortest, mask->edges[k + 1] - mask->edges[k]);
    return (size_t)(count / WS_MAX(shortest, 1)) + 2;
}

ws_rows ws_rows_for(const ws_input *input, int count) {
    size_t nrows = input->source ? (size_t)ws_source_max_rows(input->source, count) : 0;
    if (input->intervals) nrows += most_intervals(input->intervals, count);
    size_t offset_bytes = nrows * input->format.nchan * sizeof(float);
    return (ws_rows){.row_bytes = count * sizeof(int32_t),
                     .scale_bytes = offset_bytes * input->format.nproducts,
                     .offset_bytes = offset_bytes};
}

bool ws_rows_alloc(ws_rows *rows) {
    rows->row = calloc(1, rows->row_bytes + rows->scale_bytes + rows->offset_bytes);
    if (!rows->row) return false;
    rows->scale = (float *)rows->row + rows->row_bytes / sizeof(float);
    rows->offset = rows->scale + rows->scale_bytes / sizeof(float);
    return true;
}

void ws_rows_free(ws_rows *rows) {
    free(rows->row);
}

/* Makes row `to` of the file's row `from`, with the channels that an interval masks flagged. */
static void mask_row(const ws_input *input, const ws_rows *own, int from, int interval, const ws_rows *rows,
                     int to) {
    const size_t nchan = input->format.nchan, nscales = nchan * input->format.nproducts;
    const bool scaled = ws_source_format(input->source)->scaled;
    const uint8_t *masked = input->intervals->masked + interval * nchan;
    for (size_t i = 0; i < nscales; i++)
        rows->scale[to * nscales + i] = scaled ? own->scale[from * nscales + i] : 1;
    for (size_t c = 0; c < nchan; c++)
        rows->offset[to * nchan + c] = masked[c] ? NAN : scaled ? own->offset[from * nchan + c] : 0;
}

static bool read_masked_rows(const ws_input *input, int64_t first, int count, const ws_rows *rows,
                             ws_error *err) {
    ws_rows own = ws_rows_for(input, count);
    if (!ws_rows_alloc(&own)) return ws_fail_memory(err);
    const bool ok =
        ws_source_read_rows(input->source, input->offset + first, count, own.row, own.scale, own.offset, err);
    const int64_t start = input->intervals_offset + first;
    int interval = ws_interval_at(input->intervals, start), last_from = -1, last_interval = -1, nrows = 0;
    for (int t = 0; ok && t < count; t++) {
        interval += start + t == input->intervals->edges[interval + 1];
        const int from = own.row[t];
        if (from != WS_ROW_ABSENT && (from != last_from || interval != last_interval))
            mask_row(input, &own, last_from = from, last_interval = interval, rows, nrows++);
        rows->row[t] = from == WS_ROW_ABSENT ? WS_ROW_ABSENT : nrows - 1;
    }
    ws_rows_free(&own);
    return ok;
}

bool ws_input_read_rows(const ws_input *input, int64_t first, int count, const ws_rows *rows, ws_error *err) {
    if (input->intervals) return read_masked_rows(input, first, count, rows, err);
    if (input->source)
        return ws_source_read_rows(input->source, input->offset + first, count, rows->row, rows->scale,
                                   rows->offset, err);
    memset(rows->row, 0, count * sizeof *rows->row);
    return true;
}
