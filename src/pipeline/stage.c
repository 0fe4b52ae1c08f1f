#include "pipeline/stage.h"

#include <stdlib.h>

static void set_format(ws_block *block, const ws_encoding *encoding) {
    for (int p = 0; p < encoding->nproducts; p++) {
        block->planes[p].window.raw.format = encoding->format;
        block->planes[p].window.count = block->count;
    }
}

bool ws_cursor_read(ws_cursor *cursor, int64_t first, int count, ws_block *block, ws_error *err) {
    const ws_stream *stream = cursor->stream;
    const ws_worker *worker = cursor->worker;
    if (first < 0 || count < 1 || count > stream->header.nsamp - first)
        return ws_fail(err, "%s: cannot read %d samples from sample %lld of %lld", cursor->stage->name, count,
                       (long long)first, (long long)stream->header.nsamp);
    if (ws_run_interrupted(worker->run)) return ws_fail(err, "interrupted");
    ws_pipe *pipe = stream->input ? NULL : ws_stream_pipe(stream);
    if (pipe && !ws_pipe_await(pipe, first + count, err)) return false;
    if (cursor->input)
        cursor->input->until = stream->offset + WS_MAX(cursor->until, first + count) * stream->factor;
    else if (worker->progress)
        worker->progress(worker->user, stream->header.start_s + (double)first * stream->header.tsamp_s);
    ws_weights_free(block->weights);
    block->first = first, block->count = count, block->masked = NULL, block->weights = NULL;
    set_format(block, &cursor->encoding);
    for (int p = 0; cursor->stage->takes == WS_OWN_BLOCKS && p < cursor->encoding.nproducts; p++)
        worker->device->backend->fill(worker->device, worker->queue, (void *)block->planes[p].window.raw.row,
                                      0, count * sizeof(int32_t));
    if (!cursor->stage->read(cursor, block, err)) return false;
    set_format(block, &cursor->encoding);
    return true;
}

const ws_block *ws_cursor_at(ws_cursor *cursor, int64_t first, int64_t end, ws_error *err) {
    ws_block *block = &cursor->block;
    if (first >= cursor->held.first && first < cursor->held.end) return block;
    end = WS_MIN(WS_MAX(end, cursor->until), cursor->stream->header.nsamp);
    cursor->held = (ws_range){0};
    if (!ws_cursor_read(cursor, first, (int)WS_MIN(end - first, cursor->length), block, err)) return NULL;
    cursor->held = (ws_range){block->first + (block->weights ? block->weights->span.first_owned : 0),
                              block->first + block->count};
    return block;
}

bool ws_cursor_decode(ws_cursor *cursor, int64_t first, int64_t count, ws_floats to, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    for (int64_t at = first, end = first + count; at < end; at = cursor->held.end) {
        const ws_block *block = ws_cursor_at(cursor, at, end, err);
        if (!block) return false;
        for (int p = 0; p < cursor->encoding.nproducts; p++) {
            const ws_decode_job job = {.window = block->planes[p].window,
                                       .scaling = block->planes[p].scaling,
                                       .masked = block->masked,
                                       .first = (int)(at - block->first),
                                       .count = (int)(WS_MIN(end, cursor->held.end) - at),
                                       .first_channel = to.first_column,
                                       .nchan = to.columns,
                                       .polarised = p > 0,
                                       .verbatim = cursor->encoding.verbatim,
                                       .absent = to.absent,
                                       .out = to.data + (at - first) * to.stride + p * to.product_stride,
                                       .stride = to.stride};
            worker->device->backend->blocks->decode(worker->device, worker->queue, &job);
        }
    }
    return true;
}

bool ws_read_decoded(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const ws_stream *stream = cursor->stream;
    ws_floats to = ws_block_floats(block);
    to.first_column = stream->first_channel * (ws_columns(&stream->header) / stream->header.nchan);
    to.absent = cursor->absent;
    return ws_cursor_decode(cursor->input, stream->offset + block->first, block->count, to, err);
}

ws_sliding ws_sliding_lay_out(const ws_cursor *input, int64_t length, ws_arena *device_memory) {
    const int columns = input->encoding.format.nchan;
    float *data = ws_arena_take(device_memory, input->encoding.nproducts * length * columns * sizeof *data);
    return (ws_sliding){.floats = {data, columns, length * columns, 0, columns, NAN}};
}

bool ws_cursor_slide(ws_cursor *cursor, ws_sliding *buffer, int64_t first, int64_t count, ws_error *err) {
    const ws_worker *worker = cursor->worker;
    ws_floats to = buffer->floats;
    const int64_t step = first - buffer->held.first, overlap = WS_MIN(buffer->held.end - first, count);
    const int64_t kept = overlap > 0 && overlap <= step ? overlap : 0;
    for (int p = 0; kept && p < cursor->encoding.nproducts; p++) {
        float *plane = to.data + p * to.product_stride;
        worker->device->backend->copy(worker->device, worker->queue, plane, plane + step * to.stride,
                                      kept * to.stride * sizeof *plane);
    }
    to.data += kept * to.stride;
    const bool ok = ws_cursor_decode(cursor, first + kept, count - kept, to, err);
    buffer->held = (ws_range){first, ok ? first + count : first};
    return ok;
}

void ws_upload(const ws_worker *worker, const void *dst, const void *src, size_t bytes) {
    if (bytes) worker->device->backend->upload(worker->device, worker->queue, (void *)dst, src, bytes);
}

bool ws_download(const ws_worker *worker, void *dst, const void *src, size_t bytes, ws_error *err) {
    return !bytes || worker->device->backend->download(worker->device, worker->queue, dst, src, bytes, err);
}

void ws_upload_alive(const ws_worker *worker, const ws_block *block) {
    const ws_weights *weights = block->weights;
    ws_upload(worker, block->planes[0].scaling.alive, weights->alive,
              (size_t)weights->ncells * weights->nchan);
}

void ws_upload_common(const ws_worker *worker, const ws_block *block) {
    const ws_weights *weights = block->weights;
    ws_upload(worker, block->planes[0].scaling.common, weights->common,
              ((size_t)weights->ncells << weights->cell_shift) * sizeof(float));
}

void ws_upload_levels(const ws_worker *worker, ws_block *block) {
    const ws_weights *weights = block->weights;
    for (int p = 0; p < WS_MAX_PRODUCTS; p++)
        block->planes[p].scaling.levels = weights->levels ? block->levels : NULL;
    if (weights->levels)
        ws_upload(worker, block->levels, weights->levels,
                  sizeof(float) * ws_weights_runs(weights) * weights->mesh.nbands);
}

void ws_upload_rows(const ws_worker *worker, const ws_window *to, const ws_rows *rows) {
    ws_upload(worker, to->raw.row, rows->row, to->count * sizeof *rows->row);
    ws_upload(worker, to->raw.scale, rows->scale, rows->scale_bytes);
    ws_upload(worker, to->raw.offset, rows->offset, rows->offset_bytes);
}

bool ws_download_rows(const ws_worker *worker, const ws_rows *rows, const ws_window *from, ws_error *err) {
    return ws_download(worker, rows->row, from->raw.row, from->count * sizeof *rows->row, err) &&
           ws_download(worker, rows->scale, from->raw.scale, rows->scale_bytes, err) &&
           ws_download(worker, rows->offset, from->raw.offset, rows->offset_bytes, err);
}
