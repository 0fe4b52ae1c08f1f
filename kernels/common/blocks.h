/* The arithmetic of decoding, averaging and transforming blocks. */
#pragma once
#include "backend/block_kernels.h"
#include "common/shared.h"

/* `sigmas` is the sample less its level, in units of its noise. */
WS_SHARED float ws_weighted(float sigmas, float common, bool polarised) {
    return polarised ? sigmas - (common - common) : sigmas >= WS_DROPOUT_SIGMA ? sigmas - common : NAN;
}

WS_SHARED int64_t ws_divide_up(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}

/* A channel's bins [first, end) take spectra from the job's piece; its bin 0 starts at `origin`. */
typedef struct {
    int64_t origin, first, end;
} ws_bin_range;

WS_SHARED ws_bin_range ws_bins_in_piece(const ws_average_job *job, int c) {
    const int64_t origin = job->start + (job->delays ? job->delays[c] : 0);
    const int64_t first = ws_divide_up(WS_MAX(job->from, job->first - job->take + 1) - origin, job->step),
                  end = ws_divide_up(WS_MIN(job->to, job->first + job->count) - origin, job->step);
    const ws_bin_range bins = {origin, WS_MAX(first, 0), WS_MIN(end, (int64_t)job->nbins)};
    return bins;
}

/* The piece's spectra [first, end) that one bin takes. */
typedef struct {
    int first, end;
    bool resumed, finished;
} ws_bin_part;

WS_SHARED ws_bin_part ws_part_of_bin(const ws_average_job *job, int64_t origin, int64_t bin) {
    const int64_t start = origin + bin * job->step;
    const int64_t low = WS_MAX(start, 0) - job->first,
                  high = WS_MIN(start + job->take, job->end) - job->first;
    const ws_bin_part part = {(int)WS_MAX(low, 0), (int)WS_MIN(high, (int64_t)job->count), low < 0,
                              high <= job->count};
    return part;
}

WS_SHARED ws_running_sum ws_sum_channel(const ws_average_job *job, ws_bin_part part, int64_t column) {
    ws_running_sum own = {0, 0};
    if (part.resumed) own = job->before[column];
    for (int t = part.first; t < part.end; t++) {
        const float x = job->spectra[(int64_t)t * job->nchan * job->channels + column];
        own.sum += ws_finite(x) ? x : 0.0f;
        own.count += ws_finite(x);
    }
    if (!part.finished) job->after[column] = own;
    return own;
}

WS_SHARED float ws_mean(double sum, double count, double least) {
    const float mean = (float)(sum / count);
    return count >= least ? mean : NAN;
}

WS_SHARED float ws_mueller_row(const ws_mueller_job *job, int row, int t, int c) {
    const int64_t nchan = job->nchan, stride = job->in_stride;
    const float *m = job->matrix + nchan * row * WS_MUELLER_TERMS + c, *x = job->in + t * nchan + c;
    return m[0] * x[0] + m[nchan] * x[stride] + m[2 * nchan] * x[2 * stride] + m[3 * nchan] * x[3 * stride] +
           m[4 * nchan] * job->times[t].diode;
}

WS_SHARED void ws_mueller_store(const ws_mueller_job *job, int product, int t, int c, float value) {
    job->out[product * job->out_stride + (int64_t)t * job->nchan + c] =
        ws_finite(value) ? value : job->absent;
}

WS_SHARED void ws_mueller_polarised(const ws_mueller_job *job, int t, int c) {
    const float q = ws_mueller_row(job, 1, t, c), u = ws_mueller_row(job, 2, t, c);
    ws_mueller_store(job, 1, t, c, q * job->times[t].cos - u * job->times[t].sin);
    ws_mueller_store(job, 2, t, c, q * job->times[t].sin + u * job->times[t].cos);
    ws_mueller_store(job, 3, t, c, ws_mueller_row(job, 3, t, c));
}

/* A level that is NAN gives way to its neighbour. */
WS_SHARED void ws_gate_sample(const ws_gate_job *job, int t, int c) {
    if (job->phases[t] - job->starts[c] >= job->width) return;
    float level = NAN;
    if (job->levels) {
        const int since = WS_MAX(t - job->cell / 2, 0), before = since / job->cell;
        const int after = WS_MIN(before + 1, (job->count - 1) / job->cell);
        const float a = job->levels[(int64_t)before * job->nchan + c],
                    b = job->levels[(int64_t)after * job->nchan + c];
        const float share = (float)(since - before * job->cell) / (float)job->cell;
        level = !ws_finite(a) ? b : !ws_finite(b) ? a : a + (b - a) * share;
    }
    job->spectra[(int64_t)t * job->nchan + c] = level;
}
