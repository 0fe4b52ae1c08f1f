#include "stages/downsample.h"

typedef struct {
    int channels;
    bool strict;
    double freqs_mhz[];
} downsample_settings;

bool ws_average(ws_cursor *input, ws_range range, ws_average_job job, int64_t product_stride,
                ws_averaging room, ws_error *err) {
    const ws_worker *worker = input->worker;
    const int64_t columns = (int64_t)job.nchan * job.channels, nproducts = input->encoding.nproducts;
    const int64_t length = WS_MAX(worker->block_floats / columns / nproducts, 1);
    const ws_floats piece = {room.floats, columns, length * columns, 0, (int)columns, NAN};
    float *means = job.means;
    int turn = 0;
    input->until = WS_MAX(input->until, range.end);
    job.end = input->stream->header.nsamp;
    for (job.first = range.first; job.first < range.end; job.first += length, turn ^= 1) {
        job.count = (int)WS_MIN(length, range.end - job.first);
        if (!ws_cursor_decode(input, job.first, job.count, piece, err)) return false;
        for (int64_t p = 0; p < nproducts; p++) {
            job.spectra = piece.data + p * piece.product_stride;
            job.before = room.sums + (2 * p + turn) * columns,
            job.after = room.sums + (2 * p + !turn) * columns;
            job.means = means + p * product_stride;
            worker->device->backend->blocks->average(worker->device, worker->queue, &job);
        }
    }
    return true;
}

ws_averaging ws_averaging_lay_out(const ws_cursor *reader, ws_arena *device_memory) {
    const int64_t per_time = (int64_t)reader->input->encoding.format.nchan * reader->encoding.nproducts;
    float *floats =
        ws_arena_take(device_memory, WS_MAX(reader->worker->block_floats, per_time) * sizeof(float));
    return (ws_averaging){floats, ws_arena_take(device_memory, 2 * per_time * sizeof(ws_running_sum))};
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    *(ws_averaging *)cursor->state = ws_averaging_lay_out(cursor, &memory->device);
    return true;
}

static bool read_means(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const downsample_settings *settings = cursor->stream->settings;
    const int64_t factor = cursor->stream->factor;
    const ws_range range = {block->first * factor, (block->first + block->count) * factor};
    const ws_floats out = ws_block_floats(block);
    const ws_average_job job = {.nchan = out.columns,
                                .channels = settings->channels,
                                .start = range.first,
                                .step = factor,
                                .take = factor,
                                .nbins = block->count,
                                .from = range.first,
                                .to = range.end,
                                .least = settings->strict ? factor * settings->channels : 1,
                                .means = out.data,
                                .bin_stride = out.stride,
                                .channel_stride = 1};
    return ws_average(cursor->input, range, job, out.product_stride, *(ws_averaging *)cursor->state, err);
}

static const ws_stage stage = {.name = "downsample",
                               .keeps_products = true,
                               .state_bytes = sizeof(ws_averaging),
                               .lay_out = lay_out,
                               .read = read_means};

static bool check_factor(const char *unit, int64_t factor, int64_t available, ws_error *err) {
    return (factor >= 1 && factor <= available) || ws_fail(err, "cannot average %lld %s: the stream has %lld",
                                                           (long long)factor, unit, (long long)available);
}

ws_stream *ws_stream_downsample(ws_stream *input, int64_t time, int channels, bool strict, ws_error *err) {
    if (!check_factor("samples", time, input->header.nsamp, err) ||
        !check_factor("channels", channels, input->header.nchan, err))
        return NULL;
    int nchan = input->header.nchan / channels;
    ws_stream *stream =
        ws_stream_derive(&stage, input, sizeof(downsample_settings) + nchan * sizeof(double), err);
    if (!stream) return NULL;
    downsample_settings *settings = stream->settings;
    stream->factor = time;
    settings->channels = channels, settings->strict = strict;
    for (int c = 0; c < nchan * channels; c++)
        settings->freqs_mhz[c / channels] += input->header.freqs_mhz[c];
    for (int c = 0; c < nchan; c++)
        settings->freqs_mhz[c] /= channels;
    ws_header *header = &stream->header;
    header->nchan = nchan;
    header->freqs_mhz = settings->freqs_mhz;
    header->chan_width_mhz *= channels;
    header->nsamp /= time;
    if (channels == 1) header->masked = input->header.masked;
    header->tsamp_s *= (double)time;
    if (time > 1 || channels > 1) header->nbits = 32;
    return stream;
}
