/* Coherent dedispersion and detection. */
#include "common/chirp.h"
#include "core/cloned.h"
#include "cpu/kernels.h"

#define RUN 128    /* bins whose filter is worked out at a time; it divides half of any length */
#define SUMMED 512 /* samples that join a total together: a large one would swallow them singly */
#define TILE 16    /* channels or times that fill a cache line between them */

static void *map(ws_device *device, size_t bytes) {
    return device->backend->alloc(device, bytes);
}

static void unmap(ws_device *device, void *memory) {
    device->backend->release(device, memory);
}

WS_SHARED void unpack_as(ws_voltages piece, const uint8_t *restrict bytes, ws_signal signal, int64_t from,
                         int64_t count, float *restrict out) {
    for (int64_t t = 0; t < count; t++) {
        const ws_voltage value = ws_unpack(&piece, bytes, signal, from + t);
        out[t * piece.format.ndim] = value.re;
        if (piece.format.ndim == 2) out[2 * t + 1] = value.im;
    }
}

WS_CLONED static void unpack_run(ws_voltages piece, const uint8_t *bytes, ws_signal signal, int64_t from,
                                 int64_t count, float *out) {
    /* The same call twice: where it knows the commonest format, the compiler leaves the tests out. */
    if (piece.format.nbits == 8 && piece.format.ndim == 2 &&
        !piece.any_absent) // NOLINT(bugprone-branch-clone)
        unpack_as(piece, bytes, signal, from, count, out);
    else
        unpack_as(piece, bytes, signal, from, count, out);
}

static void unpack_piece(const ws_unpack_job *job, int piece, int signal) {
    const int64_t first = piece * job->piece_samples, end = first + job->piece_samples;
    for (int64_t block = WS_MIN((end - 1) / job->step, job->nblocks - 1); block >= 0; block--) {
        const int64_t start = block * job->step;
        const int64_t from = WS_MAX(first, start), to = WS_MIN(end, start + job->length);
        if (to <= from) return;
        const int64_t at = (block * job->nsignals + signal) * job->length + from - start;
        unpack_run(job->pieces[piece], job->bytes + piece * job->piece_bytes, job->signals[signal],
                   from - first, to - from, job->rows + at * job->format.ndim);
    }
}

static void unpack(ws_device *device, const ws_unpack_job *job) {
#pragma omp parallel for num_threads(device->threads) collapse(2)
    for (int piece = 0; piece < job->npieces; piece++)
        for (int signal = 0; signal < job->nsignals; signal++)
            unpack_piece(job, piece, signal);
}

WS_CLONED static void filter_run(ws_filter_job job, int c, int first) {
    const ws_subchannel channel = job.channels[c];
    const int bin = first < job.length / 2 ? first : first - job.length;
    float re[RUN], im[RUN];
#pragma omp simd
    for (int i = 0; i < RUN; i++) {
        const ws_voltage chirp = ws_chirp(&job, &channel, bin + i);
        re[i] = chirp.re, im[i] = chirp.im;
    }
    for (int64_t row = 0; row < job.nrows; row++) {
        const float *in = job.spectra + 2 * (row * job.nrecorded * job.spectrum_length +
                                             ws_spectrum_index(&job, &channel, bin));
        float *out = job.filtered + 2 * ((row * job.nchan + c) * job.length + first);
#pragma omp simd
        for (ptrdiff_t i = 0; i < RUN; i++) {
            const float x = in[2 * i], y = in[2 * i + 1];
            out[2 * i] = x * re[i] - y * im[i];
            out[2 * i + 1] = x * im[i] + y * re[i];
        }
    }
}

static void filter(ws_device *device, const ws_filter_job *job) {
#pragma omp parallel for num_threads(device->threads) collapse(2)
    for (int c = 0; c < job->nchan; c++)
        for (int first = 0; first < job->length; first += RUN)
            filter_run(*job, c, first);
}

WS_SHARED float sum_squares(const float *values, int count) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += values[i] * values[i];
    return sum;
}

WS_SHARED void collect_bin(const ws_collect_job *job, int block, int c, int bin) {
    const int64_t time = (int64_t)block * job->nbins + bin;
    if (job->detection == WS_KEEP_VOLTAGES) {
        for (int pol = 0; pol < job->npol; pol++)
            ((ws_voltage *)job->out)[(time * job->npol + pol) * job->nchan + c] =
                *ws_bin_samples(job, block, pol, c, bin);
    } else if (job->detection == WS_STOKES_I) {
        float sum = 0;
        for (int pol = 0; pol < job->npol; pol++)
            for (int first = 0; first < job->factor; first += SUMMED)
                sum += sum_squares((const float *)(ws_bin_samples(job, block, pol, c, bin) + first),
                                   2 * WS_MIN(SUMMED, job->factor - first));
        job->out[time * job->nchan + c] = sum / (float)job->factor;
    } else {
        const ws_voltage *x = ws_bin_samples(job, block, 0, c, bin),
                         *y = ws_bin_samples(job, block, 1, c, bin);
        ws_coherency sums = {0};
        for (int first = 0; first < job->factor; first += SUMMED) {
            ws_coherency part = {0};
            for (int i = first; i < WS_MIN(first + SUMMED, job->factor); i++)
                ws_add_coherency(&part, x[i], y[i]);
            sums = (ws_coherency){sums.xx + part.xx, sums.yy + part.yy, sums.re + part.re, sums.im + part.im};
        }
        ws_store_stokes(job, time, c, sums);
    }
}

WS_CLONED static void collect_tile(ws_collect_job job, int block, int first_channel, int first_bin) {
    for (int c = first_channel; c < WS_MIN(first_channel + TILE, job.nchan); c++)
        for (int bin = first_bin; bin < WS_MIN(first_bin + TILE, job.nbins); bin++)
            collect_bin(&job, block, c, bin);
}

static void collect(ws_device *device, const ws_collect_job *job) {
#pragma omp parallel for num_threads(device->threads) collapse(3)
    for (int block = 0; block < job->nblocks; block++)
        for (int c = 0; c < job->nchan; c += TILE)
            for (int bin = 0; bin < job->nbins; bin += TILE)
                collect_tile(*job, block, c, bin);
}

const ws_coherent_kernels ws_cpu_coherent_kernels = {
    .map = map, .unmap = unmap, .unpack = unpack, .filter = filter, .collect = collect};
