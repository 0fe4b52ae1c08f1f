#include "common/blocks.h"
#include "common/statistics.h"
#include "cpu/kernels.h"

#define STRIP 1024            /* channels at a time */
#define MOST_RUN_SHIFT 6      /* spectra that are decoded with one reading of the channels' weights */
#define WORTH_THREADS 0x10000 /* samples */

static void blank(const ws_decode_job *job, int first, int count, float *restrict x) {
    const float absent = job->absent;
    if (!job->verbatim)
        for (int c = 0; c < count; c++)
            x[c] = ws_finite(x[c]) ? x[c] : absent;
    if (!job->masked) return;
    const uint8_t *masked = job->masked + first;
    for (int c = 0; c < count; c++)
        x[c] = masked[c] ? absent : x[c];
}

/* Spectra [from, to) have the same weights. */
static void decode_strip(const ws_decode_job *job, int from, int to, int first, int count) {
    const ws_window *window = &job->window;
    const ws_scaling *scaling = &job->scaling;
    const bool weighted = scaling->channels, polarised = job->polarised;
    float mean[STRIP], slope[STRIP], gain[STRIP];
    if (weighted) ws_load_levels(window, scaling, from, first, count, polarised, mean, slope, gain);
    for (int t = from; t < to; t++) {
        float *restrict x = job->out + (t - job->first) * job->stride + (first - job->first_channel);
        if (t >= window->count) {
            for (int c = 0; c < count; c++)
                x[c] = job->absent;
            continue;
        }
        ws_raw_decode(&window->raw, t, first, count, weighted ? NAN : job->absent, x);
        if (weighted) {
            const float when = ws_from_middle(window, t), common = scaling->common[t];
            for (int c = 0; c < count; c++)
                x[c] = ws_weighted((x[c] - (mean[c] + slope[c] * when)) * gain[c], common, polarised);
        }
        blank(job, first, count, x);
    }
}

static void decode(ws_device *device, ws_queue queue, const ws_decode_job *job) {
    const int shift = job->scaling.channels
                          ? WS_MIN(ws_level_shift(&job->window, &job->scaling), MOST_RUN_SHIFT)
                          : MOST_RUN_SHIFT;
    const int end = job->first + job->count, end_channel = job->first_channel + job->nchan;
#pragma omp parallel for num_threads(device->threads)                                                        \
    collapse(2) if ((int64_t)job->count * job->nchan > WORTH_THREADS)
    for (int run = job->first >> shift; run <= (end - 1) >> shift; run++)
        for (int c = job->first_channel; c < end_channel; c += STRIP)
            decode_strip(job, WS_MAX(run << shift, job->first), WS_MIN((run + 1) << shift, end), c,
                         WS_MIN(STRIP, end_channel - c));
}

/* ws_sum_channel for neighbouring channels. */
WS_SHARED void sum_strip(const ws_average_job *job, ws_bin_part part, int64_t first, int count,
                         double *restrict sums, int32_t *restrict counts) {
    for (int c = 0; c < count; c++)
        sums[c] = 0, counts[c] = 0;
    for (int c = 0; part.resumed && c < count; c++)
        sums[c] = job->before[first + c].sum, counts[c] = (int32_t)job->before[first + c].count;
    for (int t = part.first; t < part.end; t++) {
        const float *x = job->spectra + (int64_t)t * job->nchan * job->channels + first;
        for (int c = 0; c < count; c++)
            sums[c] += ws_finite(x[c]) ? x[c] : 0.0f, counts[c] += ws_finite(x[c]);
    }
    for (int c = 0; !part.finished && c < count; c++)
        job->after[first + c] = (ws_running_sum){sums[c], counts[c]};
}

/* One bin of output channels [first, end). */
static void average_strip(const ws_average_job *job, int64_t origin, int64_t bin, int first, int end) {
    const ws_bin_part part = ws_part_of_bin(job, origin, bin);
    const int64_t channels = job->channels, stride = job->channel_stride;
    const double least = (double)job->least;
    float *out = job->means + bin * job->bin_stride + first * stride;
    double sums[STRIP], sum = 0, count = 0;
    int32_t counts[STRIP], added = 0;
    for (int64_t column = first * channels; column < end * channels; column += STRIP) {
        const int width = (int)WS_MIN(STRIP, end * channels - column);
        sum_strip(job, part, column, width, sums, counts);
        if (!part.finished) continue;
        if (channels == 1 && stride == 1) {
            for (int c = 0; c < width; c++)
                out[c] = ws_mean(sums[c], counts[c], least);
            continue;
        }
        for (int c = 0; c < width; c++) {
            sum += sums[c], count += counts[c];
            if (++added < channels) continue;
            *out = ws_mean(sum, count, least);
            out += stride, sum = 0, count = 0, added = 0;
        }
    }
}

static void average_channel(const ws_average_job *job, int c) {
    const ws_bin_range bins = ws_bins_in_piece(job, c);
    for (int64_t bin = bins.first; bin < bins.end; bin++) {
        const ws_bin_part part = ws_part_of_bin(job, bins.origin, bin);
        const ws_running_sum own = ws_sum_channel(job, part, c);
        if (part.finished)
            job->means[bin * job->bin_stride + c * job->channel_stride] =
                ws_mean(own.sum, (double)own.count, (double)job->least);
    }
}

static int averaging_threads(const ws_device *device, const ws_average_job *job) {
    return (int64_t)job->count * job->nchan * job->channels > WORTH_THREADS ? device->threads : 1;
}

static void average(ws_device *device, ws_queue queue, const ws_average_job *job) {
    if (job->delays || job->nchan * job->channels == 1) {
#pragma omp parallel for num_threads(averaging_threads(device, job)) schedule(static, 16)
        for (int c = 0; c < job->nchan; c++)
            average_channel(job, c);
        return;
    }
    const ws_bin_range bins = ws_bins_in_piece(job, 0);
    const int together = WS_MAX(STRIP / job->channels, 1);
#pragma omp parallel for num_threads(averaging_threads(device, job)) collapse(2)
    for (int64_t bin = bins.first; bin < bins.end; bin++)
        for (int c = 0; c < job->nchan; c += together)
            average_strip(job, bins.origin, bin, c, WS_MIN(c + together, job->nchan));
}

static void gate(ws_device *device, ws_queue queue, const ws_gate_job *job) {
#pragma omp parallel for num_threads(device->threads) if ((int64_t)job->count * job->nchan > WORTH_THREADS)
    for (int t = 0; t < job->count; t++) {
        int inside = 0;
        for (int c = 0; c < job->nchan; c++)
            inside |= job->phases[t] - job->starts[c] < job->width;
        for (int c = 0; inside && c < job->nchan; c++)
            ws_gate_sample(job, t, c);
    }
}

static void mueller_spectrum(const ws_mueller_job job, int t) {
#pragma omp simd
    for (int c = 0; c < job.nchan; c++)
        ws_mueller_store(&job, 0, t, c, ws_mueller_row(&job, 0, t, c));
    if (job.nproducts == 1) return;
#pragma omp simd
    for (int c = 0; c < job.nchan; c++)
        ws_mueller_polarised(&job, t, c);
}

static void mueller(ws_device *device, ws_queue queue, const ws_mueller_job *job) {
#pragma omp parallel for num_threads(device->threads) if ((int64_t)job->count * job->nchan > WORTH_THREADS)
    for (int t = 0; t < job->count; t++)
        mueller_spectrum(*job, t);
}

const ws_block_kernels WS_SIMD(ws_cpu_block_kernels) = {
    .decode = decode, .average = average, .mueller = mueller, .gate = gate};
