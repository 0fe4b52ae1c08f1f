/* Kernels that read a window's spectra. A thread follows one channel, so a warp reads neighbouring bytes. */
#include "common/rings.h"
#include "common/statistics.h"
#include "cuda/channel.cuh"
#include "cuda/gpu.cuh"

namespace {

constexpr int THREADS = 128;

template <Layout layout> __global__ void measure_cells(const __grid_constant__ ws_examine_job job) {
    const ws_window &window = job.window;
    const int c = blockIdx.x * THREADS + threadIdx.x, cell = blockIdx.y, nchan = window.raw.format.nchan;
    if (c >= nchan) return;
    const Channel<layout> channel(window, c);
    float n = 0, pivot = 0, last = 0, sum = 0, squares = 0, steps = 0;
    for (int t = cell << window.cell_shift; t < (cell + 1) << window.cell_shift; t += RUN) {
        float x[RUN];
        channel.read(t, x);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            if (!ws_finite(x[i])) continue;
            pivot = n == 0 ? x[i] : pivot;
            float value = x[i] - pivot, step = value - last;
            last = value;
            n += 1, sum += value, squares += value * value, steps += step * step;
        }
    }
    job.moments[(size_t)cell * nchan + c] = ws_moments_from_sums(n, pivot, sum, squares, steps);
}

__global__ void summarise_channels(const __grid_constant__ ws_examine_job job) {
    const int c = blockIdx.x * blockDim.x + threadIdx.x;
    if (c < job.window.raw.format.nchan) ws_summarise_channel(&job, c);
}

/* RUN normalised samples of a channel. */
template <Layout layout>
__device__ __forceinline__ void normalise(const ws_window &window, const ws_scaling &scaling, int c, int t,
                                          int (&fixed)[RUN]) {
    const ws_level fit = t < window.count ? ws_level_at(&window, &scaling, t, c, false) : ws_level{0, 0, NAN};
    if (isnan(fit.gain)) {
#pragma unroll
        for (int i = 0; i < RUN; i++)
            fixed[i] = 0;
        return;
    }
    const float from_middle = ws_from_middle(&window, t);
    float x[RUN];
    Channel<layout>(window, c).read(t, x);
#pragma unroll
    for (int i = 0; i < RUN; i++)
        fixed[i] = ws_to_fixed(ws_normalise(x[i], fit.mean, fit.slope, fit.gain, from_middle + i) -
                               __ldg(scaling.common + t + i));
}

/* RUN threads sum one band of RUN spectra. They swap halves of their sums, until each has one spectrum's. */
template <Layout layout> __global__ void sum_bands(const __grid_constant__ ws_bands_job job) {
    const ws_mesh mesh = job.scaling.mesh;
    const int t = blockIdx.x * RUN, band = blockIdx.y * blockDim.y + threadIdx.y, lane = threadIdx.x;
    const int end = min((band + 1) << mesh.band_shift, job.window.raw.format.nchan),
              bin_shift = ws_bin_shift(mesh);
    int sums[RUN] = {};
    for (int c = (band << mesh.band_shift) + lane; c < end; c += RUN) {
        int fixed[RUN];
        normalise<layout>(job.window, job.scaling, c, t, fixed);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            sums[i] += fixed[i];
    }
#pragma unroll
    for (int half = RUN / 2; half; half /= 2)
#pragma unroll
        for (int i = 0; i < RUN / 2; i++) {
            if (i >= half) continue;
            const int lower = sums[i], upper = sums[i + half];
            sums[i] = (lane & half ? upper : lower) + __shfl_xor_sync(~0u, lane & half ? lower : upper, half);
        }
    for (int step = 1; step < 1 << bin_shift; step *= 2)
        sums[0] += __shfl_xor_sync(~0u, sums[0], step);
    if (band < mesh.nbands && lane % (1 << bin_shift) == 0)
        job.sums[(size_t)band * job.stride + ((t + lane) >> bin_shift)] = ws_band_sum(sums[0], mesh);
}

/* A block of threads gathers a span of 32 channels' bins in shared memory, so that it can write whole lines.
 */
constexpr int RUN_LEVELS = 4, SPAN_LEVELS = 9, SPAN = 1 << SPAN_LEVELS, SPAN_WARPS = 8;
static_assert(RUN == 1 << RUN_LEVELS);

struct Span {
    /* A channel's level l starts at 2 SPAN (1 - 2^-l). The padding spreads channels over the banks. */
    alignas(16) uint8_t bytes[WARP][2 * SPAN + 16];
    int runs[SPAN / RUN][WARP];
};

__device__ __forceinline__ int level_start(int level) {
    return 2 * SPAN - (2 * SPAN >> level);
}

template <int count> struct alignas(count) Bytes { uint8_t at[count]; };

/* Keeps the run's bins at `level` and above, down to one, which is left in sums[0]. */
template <int level> __device__ __forceinline__ void keep_run(uint8_t *bytes, int run, int *sums) {
    constexpr int count = RUN >> level;
    Bytes<count> bins;
#pragma unroll
    for (int i = 0; i < count; i++)
        bins.at[i] = ws_to_byte(sums[i], ws_level_gain(level));
    reinterpret_cast<Bytes<count> *>(bytes + level_start(level))[run] = bins;
    if constexpr (count > 1) {
#pragma unroll
        for (int i = 0; i < count / 2; i++)
            sums[i] = sums[2 * i] + sums[2 * i + 1];
        keep_run<level + 1>(bytes, run, sums);
    }
}

template <typename Bins>
__device__ __forceinline__ void write_bins(const ws_transpose_job &job, int c, int level, int64_t bin,
                                           Bins bins) {
    if (!job.rings[level]) return;
    const ws_ring ring = job.rings[level][c];
    const uint32_t place = ws_ring_place(ring, bin);
    uint8_t *to = job.arena + ws_ring_start(ring) + place;
    *reinterpret_cast<Bins *>(to) = bins;
    if (place < WS_TILE) *reinterpret_cast<Bins *>(to + ring.length) = bins;
}

/* Levels above a run's have few bins, which one thread a channel makes by carrying each pair's first half. */
__device__ __forceinline__ void write_coarse(const ws_transpose_job &job, const Span &span, int c, int first,
                                             int *halves) {
    for (int run = 0; run < SPAN / RUN; run++) {
        const int i = first + run * RUN;
        int sum = span.runs[run][threadIdx.x];
        for (int level = RUN_LEVELS; level + 1 < job.nlevels; level++) {
            if ((i >> level) % 2 == 0) {
                halves[level] = sum;
                break;
            }
            sum += halves[level];
            write_bins(job, c, level + 1, (job.time + i) >> (level + 1),
                       ws_to_byte(sum, ws_level_gain(level + 1)));
        }
    }
}

__device__ __forceinline__ void write_fine(const ws_transpose_job &job, const Span &span, int first_channel,
                                           int channels, int64_t time) {
    constexpr int QUADS = (2 * SPAN - (SPAN >> RUN_LEVELS)) / sizeof(uint4);
    for (int own = threadIdx.y - 1; own < channels; own += SPAN_WARPS - 1)
        for (int quad = threadIdx.x; quad < QUADS; quad += WARP) {
            const int at = quad * sizeof(uint4), level = __clz(2 * SPAN - 1 - at) - __clz(2 * SPAN - 1);
            write_bins(job, first_channel + own, level, (time >> level) + at - level_start(level),
                       *reinterpret_cast<const uint4 *>(span.bytes[own] + at));
        }
}

template <Layout layout>
__global__ void __launch_bounds__(WARP *SPAN_WARPS, 4)
    transpose(const __grid_constant__ ws_transpose_job job, int length) {
    __shared__ Span span;
    const int first_channel = blockIdx.x * WARP, c = first_channel + threadIdx.x;
    const int channels = min(WARP, job.window.raw.format.nchan - first_channel);
    const bool has_channel = (int)threadIdx.x < channels;
    int halves[WS_MAX_LEVELS];
    for (int first = blockIdx.y * length; first < (int)(blockIdx.y + 1) * length; first += SPAN) {
        for (int run = threadIdx.y; has_channel && run < SPAN / RUN; run += SPAN_WARPS) {
            int sums[RUN];
            normalise<layout>(job.window, job.scaling, c, job.first + first + run * RUN, sums);
            keep_run<0>(span.bytes[threadIdx.x], run, sums);
            span.runs[run][threadIdx.x] = sums[0];
        }
        __syncthreads();
        if (threadIdx.y > 0)
            write_fine(job, span, first_channel, channels, job.time + first);
        else if (has_channel)
            write_coarse(job, span, c, first, halves);
        __syncthreads();
    }
}

constexpr int CUT_WARPS = 4, CUT_BLOCKS = 8; /* share the times of 32 channels */

/* Sums for one bin at a time, as a thread goes forward through a channel. */
struct BinSum {
    const ws_cut cut;
    int64_t origin;
    size_t row;
    int64_t bin = -1, sum = 0;
    int count = 0;

    __device__ void flush() {
        if (count) {
            atomicAdd(reinterpret_cast<unsigned long long *>(cut.sums + row + bin), sum);
            atomicAdd(cut.counts + row + bin, count);
        }
        sum = count = 0;
    }

    __device__ void add(int64_t time, float sigmas) {
        const int64_t own = (2 * time - origin) >> cut.bin_shift;
        if (own < 0 || own >= cut.nbins || !ws_finite(sigmas)) return;
        if (own != bin) flush();
        bin = own;
        sum += ws_to_wide_fixed(sigmas);
        count++;
    }
};

template <Layout layout> __global__ void cut_out(const __grid_constant__ ws_cut_job job) {
    const int nchan = job.windows[0].window.raw.format.nchan, c = blockIdx.x * WARP + threadIdx.x;
    if (c >= nchan) return;
    const int sub = ((int64_t)(c + 1) * job.nsub - 1) / nchan;
    const ws_cut cut = job.cuts[blockIdx.z];
    BinSum bins = {cut, ws_track_origin(cut.start, cut.dm, job.delays[c]), (size_t)sub * cut.nbins};
    const int64_t held = job.first_window * job.window_length;
    const int64_t first = max(bins.origin >> 1, held) / RUN;
    const int64_t end = min(((bins.origin + ((int64_t)cut.nbins << cut.bin_shift)) >> 1) / RUN + 1,
                            (held + (int64_t)job.nwindows * job.window_length) / RUN);
    const int64_t share = (end - first + CUT_WARPS * CUT_BLOCKS - 1) / (CUT_WARPS * CUT_BLOCKS);
    const int64_t from = first + (blockIdx.y * CUT_WARPS + threadIdx.y) * share;
    for (int64_t time = from * RUN; time < min(from + share, end) * RUN; time += RUN) {
        const int w = (uint32_t)(time - held) / job.window_length, t = time - job.origins[w];
        const ws_window &window = job.windows[w].window;
        const ws_scaling &scaling = job.windows[w].scaling;
        if (t >= window.count) continue;
        const ws_level fit = ws_level_at(&window, &scaling, t, c, false);
        if (isnan(fit.gain)) continue;
        float x[RUN];
        Channel<layout>(window, c).read(t, x);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            bins.add(time + i,
                     ws_normalise(x[i], fit.mean, fit.slope, fit.gain, ws_from_middle(&window, t + i)) -
                         scaling.common[t + i]);
    }
    bins.flush();
}

} // namespace

void ws_gpu_examine(ws_device *device, ws_queue queue, const ws_examine_job *job) {
    const int nchan = job->window.raw.format.nchan;
    const cudaStream_t stream = ws_gpu_stream(device, queue);
    const dim3 grid(ws_blocks(nchan, THREADS), ws_blocks(job->window.count, 1 << job->window.cell_shift));
    FOR_LAYOUT(measure_cells, job->window)<<<grid, THREADS, 0, stream>>>(*job);
    /* Each channel's sorting goes its own way, so few share a warp. */
    constexpr int together = 8;
    summarise_channels<<<ws_blocks(nchan, together), together, 0, stream>>>(*job);
    ws_gpu_check(device, cudaGetLastError());
}

void ws_gpu_sum_bands(ws_device *device, ws_queue queue, const ws_bands_job *job) {
    const int run = 1 << job->scaling.mesh.run_shift;
    const dim3 block(RUN, THREADS / RUN);
    const dim3 grid(ws_blocks(job->window.count, run) * (run / RUN),
                    ws_blocks(job->scaling.mesh.nbands, block.y));
    FOR_LAYOUT(sum_bands, job->window)<<<grid, block, 0, ws_gpu_stream(device, queue)>>>(*job);
    ws_gpu_check(device, cudaGetLastError());
}

void ws_gpu_transpose(ws_device *device, ws_queue queue, const ws_transpose_job *job) {
    const int length = WS_MAX(SPAN, 1 << (job->nlevels - 1));
    const dim3 grid(ws_blocks(job->window.raw.format.nchan, WARP), job->count / length),
        block(WARP, SPAN_WARPS);
    FOR_LAYOUT(transpose, job->window)<<<grid, block, 0, ws_gpu_stream(device, queue)>>>(*job, length);
    ws_gpu_check(device, cudaGetLastError());
}

void ws_gpu_cut_out(ws_device *device, ws_queue queue, const ws_cut_job *job) {
    const ws_window &window = job->windows[0].window;
    const dim3 grid(ws_blocks(window.raw.format.nchan, WARP), CUT_BLOCKS, job->ncuts), block(WARP, CUT_WARPS);
    FOR_LAYOUT(cut_out, window)<<<grid, block, 0, ws_gpu_stream(device, queue)>>>(*job);
    ws_gpu_check(device, cudaGetLastError());
}
