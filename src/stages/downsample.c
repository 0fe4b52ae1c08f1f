#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/cloned.h"
#include "pipeline/stream.h"

typedef struct {
    int time, channels;
    double freqs_mhz[];
} downsample_settings;

/* Each input channel is summed over time in order, so the result does not depend on the blocks. */
typedef struct {
    int64_t length; /* of `spectra` */
    float *spectra;
    double *sum;
    int32_t *present;
} sums;

static bool open_downsample(ws_cursor *cursor, ws_error *err) {
    const ws_stream *input = cursor->stream->input;
    size_t nchan = (size_t)input->header.nchan;
    ws_cursor_set_absent(cursor->input, NAN);
    sums *state = cursor->state = calloc(1, sizeof *state);
    if (!state) return ws_fail_memory(err);
    state->length = ws_stream_block_length(input, cursor->run);
    state->spectra = malloc(state->length * nchan * sizeof *state->spectra);
    state->sum = malloc(nchan * sizeof *state->sum);
    state->present = malloc(nchan * sizeof *state->present);
    return (state->spectra && state->sum && state->present) || ws_fail_memory(err);
}

WS_CLONED static void add_spectrum(const float *spectrum, int nchan, double *sum, int32_t *present) {
#pragma omp simd
    for (int c = 0; c < nchan; c++) {
        float value = spectrum[c];
        bool usable = fabsf(value) < INFINITY;
        float term = usable ? value : 0.0F;
        sum[c] += term;
        present[c] += usable;
    }
}

WS_CLONED static void write_channel_means(const double *sum, const int32_t *present, int nchan, float absent,
                                          float *dst) {
#pragma omp simd
    for (int c = 0; c < nchan; c++) {
        float mean = (float)(sum[c] / present[c]);
        dst[c] = present[c] ? mean : absent;
    }
}

static void write_group_means(const sums *state, int nchan, int channels, float absent, float *dst) {
    for (int c = 0; c < nchan; c++) {
        double sum = 0;
        int64_t present = 0;
        for (int k = c * channels; k < (c + 1) * channels; k++) {
            sum += state->sum[k];
            present += state->present[k];
        }
        dst[c] = present ? (float)(sum / (double)present) : absent;
    }
}

static bool read_downsample(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    const downsample_settings *factor = cursor->stream->settings;
    const sums *state = cursor->state;
    int nchan = cursor->stream->header.nchan, input_nchan = cursor->stream->input->header.nchan, added = 0;
    for (int64_t at = first * factor->time, end = at + count * factor->time; at < end; at += state->length) {
        int64_t length = end - at < state->length ? end - at : state->length;
        if (!ws_cursor_read(cursor->input, at, length, state->spectra, err)) return false;
        for (int64_t t = 0; t < length; t++) {
            if (added == 0) {
                memset(state->sum, 0, input_nchan * sizeof *state->sum);
                memset(state->present, 0, input_nchan * sizeof *state->present);
            }
            add_spectrum(state->spectra + t * input_nchan, input_nchan, state->sum, state->present);
            if (++added < factor->time) continue;
            if (factor->channels == 1)
                write_channel_means(state->sum, state->present, nchan, cursor->absent, dst);
            else
                write_group_means(state, nchan, factor->channels, cursor->absent, dst);
            dst += nchan;
            added = 0;
        }
    }
    return true;
}

static void close_downsample(ws_cursor *cursor) {
    sums *state = cursor->state;
    if (!state) return;
    free(state->spectra);
    free(state->sum);
    free(state->present);
    free(state);
}

static const ws_stage downsample_stage = {
    .name = "downsample", .open = open_downsample, .read = read_downsample, .close = close_downsample};

static bool check_factor(const char *unit, int factor, int64_t available, ws_error *err) {
    return (factor >= 1 && factor <= available) ||
           ws_fail(err, "cannot average %d %s: the stream has %lld", factor, unit, (long long)available);
}

ws_stream *ws_stream_downsample(ws_stream *input, int time, int channels, ws_error *err) {
    if (!check_factor("samples", time, input->header.nsamp, err) ||
        !check_factor("channels", channels, input->header.nchan, err))
        return NULL;
    int nchan = input->header.nchan / channels;
    ws_stream *stream =
        ws_stream_derive(&downsample_stage, input, sizeof(downsample_settings) + nchan * sizeof(double), err);
    if (!stream) return NULL;
    downsample_settings *settings = stream->settings;
    settings->time = time;
    settings->channels = channels;
    for (int c = 0; c < nchan * channels; c++)
        settings->freqs_mhz[c / channels] += input->header.freqs_mhz[c];
    for (int c = 0; c < nchan; c++)
        settings->freqs_mhz[c] /= channels;
    ws_header *header = &stream->header;
    header->nchan = nchan;
    header->freqs_mhz = settings->freqs_mhz;
    header->chan_width_mhz *= channels;
    header->nsamp /= time;
    header->tsamp_s *= time;
    if (time > 1 || channels > 1) header->nbits = 32;
    return stream;
}
