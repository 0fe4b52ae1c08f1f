/* Every kernel here is bound by memory, so each reads its input once, with neighbours reading neighbours. */
#include "common/chirp.h"
#include "cuda/gpu.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int ROWS_AT_ONCE = 4; /* loads in flight */

/* ws_voltage is aligned to 4, and would move in halves. */
__device__ ws_voltage load(const ws_voltage *from) {
    const float2 value = __ldg(reinterpret_cast<const float2 *>(from));
    return {value.x, value.y};
}

__device__ void store(ws_voltage *to, ws_voltage value) {
    *reinterpret_cast<float2 *>(to) = {value.re, value.im};
}

__device__ int64_t thread_number() {
    return (int64_t)blockIdx.x * THREADS + threadIdx.x;
}

/* WORD: a time is one word, of two 8-bit complex signals. A warp then crosses the bus once, not four times.
 */
template <bool WORD> __global__ void unpack_kernel(const ws_unpack_job job, unsigned blocks_per_piece) {
    const unsigned number = blockIdx.x / blocks_per_piece;
    const int64_t within = (blockIdx.x % blocks_per_piece) * THREADS + threadIdx.x;
    if (within >= job.piece_samples) return;
    const ws_voltages piece = job.pieces[number];
    const uint8_t *bytes = job.bytes + number * job.piece_bytes;
    const int64_t time = number * job.piece_samples + within;
    const int64_t last = WS_MIN(time / job.step, job.nblocks - 1);
    uint32_t word = 0;
    if (WORD) word = reinterpret_cast<const uint32_t *>(bytes)[piece.lead + within];
    for (int s = 0; s < job.nsignals; s++) {
        const ws_signal signal = job.signals[s];
        ws_voltage value = {0, 0};
        if (!WORD) {
            value = ws_unpack(&piece, bytes, signal, within);
        } else if (!ws_voltage_absent(&piece, bytes, 0, within)) {
            const uint32_t codes = (word ^ (job.format.offset ? 0x80808080 : 0)) >> 16 * signal.place;
            value = {(int8_t)codes + job.format.bias, (int8_t)(codes >> 8) + job.format.bias};
        }
        for (int64_t block = last; block >= 0 && time - block * job.step < job.length; block--) {
            const int64_t at = (block * job.nsignals + s) * job.length + time - block * job.step;
            if (job.format.ndim == 2)
                store(reinterpret_cast<ws_voltage *>(job.rows) + at, value);
            else
                job.rows[at] = value.re;
        }
    }
}

/* A thread works out the filter at one bin and applies it to a share of the rows, so no table is kept. */
__global__ void filter_kernel(const ws_filter_job job, int length_bits) {
    const int64_t at = thread_number();
    const int index = (int)(at & (job.length - 1)), bin = index < job.length / 2 ? index : index - job.length;
    const ws_subchannel channel = job.channels[at >> length_bits];
    const ws_voltage chirp = ws_chirp(&job, &channel, bin);
    const auto *in =
        reinterpret_cast<const ws_voltage *>(job.spectra) + ws_spectrum_index(&job, &channel, bin);
    auto *out = reinterpret_cast<ws_voltage *>(job.filtered) + at;
    const int64_t in_row = job.nrecorded * job.spectrum_length, out_row = (int64_t)job.nchan * job.length;
    for (int row = blockIdx.y * ROWS_AT_ONCE; row < job.nrows; row += gridDim.y * ROWS_AT_ONCE) {
        ws_voltage values[ROWS_AT_ONCE];
        WS_UNROLL
        for (int i = 0; i < ROWS_AT_ONCE; i++)
            if (row + i < job.nrows) values[i] = load(in + (row + i) * in_row);
        WS_UNROLL
        for (int i = 0; i < ROWS_AT_ONCE; i++)
            if (row + i < job.nrows) store(out + (row + i) * out_row, ws_times(values[i], chirp));
    }
}

/* Goes through shared memory, to read along time and write along [polarisation][channel]. */
__global__ void voltages_kernel(const ws_collect_job job) {
    __shared__ ws_voltage tile[WARP][WARP + 1];
    const int nsignals = job.npol * job.nchan, across = (nsignals + WARP - 1) / WARP;
    const int along = (job.nbins + WARP - 1) / WARP, block = blockIdx.x / across / along;
    const int signal = blockIdx.x % across * WARP, bin = blockIdx.x / across % along * WARP;
    const int x = threadIdx.x % WARP;
    for (int y = threadIdx.x / WARP; y < WARP; y += THREADS / WARP)
        if (signal + y < nsignals && bin + x < job.nbins)
            tile[y][x] = load(ws_bin_samples(&job, block, 0, signal + y, bin + x));
    __syncthreads();
    auto *out =
        reinterpret_cast<ws_voltage *>(job.out) + ((int64_t)block * job.nbins + bin) * nsignals + signal;
    for (int y = threadIdx.x / WARP; y < WARP; y += THREADS / WARP)
        if (signal + x < nsignals && bin + y < job.nbins) store(out + (int64_t)y * nsignals + x, tile[x][y]);
}

__device__ float team_sum(float value, int team) {
    for (int distance = team / 2; distance; distance /= 2)
        value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

/* A team of neighbouring threads sums each bin. Teams past the end repeat the last, to keep warps whole. */
template <bool IQUV> __global__ void detect_kernel(const ws_collect_job job, int team_bits) {
    const int team = 1 << team_bits, member = threadIdx.x & (team - 1), block = blockIdx.y;
    const int64_t number = thread_number() >> team_bits, count = (int64_t)job.nchan * job.nbins;
    const int64_t own = WS_MIN(number, count - 1);
    const int c = (int)(own / job.nbins), bin = (int)(own % job.nbins);
    ws_coherency sums = {0, 0, 0, 0};
    int pol = 0;
    for (; pol + 1 < job.npol; pol += 2) {
        const ws_voltage *x = ws_bin_samples(&job, block, pol, c, bin);
        const ws_voltage *y = ws_bin_samples(&job, block, pol + 1, c, bin);
#pragma unroll 4
        for (int i = member; i < job.factor; i += team)
            ws_add_coherency(&sums, load(x + i), load(y + i));
    }
    if (pol < job.npol)
        for (int i = member; i < job.factor; i += team)
            sums.xx += ws_power(load(ws_bin_samples(&job, block, pol, c, bin) + i));
    const int64_t time = (int64_t)block * job.nbins + bin;
    const bool stores = member == 0 && number < count;
    if (IQUV) {
        sums = {team_sum(sums.xx, team), team_sum(sums.yy, team), team_sum(sums.re, team),
                team_sum(sums.im, team)};
        if (stores) ws_store_stokes(&job, time, c, sums);
    } else {
        const float sum = team_sum(sums.xx + sums.yy, team);
        if (stores) job.out[time * job.nchan + c] = sum / (float)job.factor;
    }
}

template <typename... Arguments>
void launch(ws_device *device, void (*kernel)(Arguments...), dim3 blocks, Arguments... arguments) {
    ws_gpu_launch(device, WS_QUEUE_MAIN, kernel, blocks, THREADS, arguments...);
}

void *map(ws_device *device, size_t bytes) {
    void *memory = nullptr;
    ws_gpu_stream(device, WS_QUEUE_MAIN);
    if (cudaHostAlloc(&memory, bytes, cudaHostAllocMapped) == cudaSuccess) return memory;
    cudaGetLastError();
    return nullptr;
}

void unmap(ws_device *device, void *memory) {
    if (!memory) return;
    ws_gpu_check(device, cudaStreamSynchronize(ws_gpu_stream(device, WS_QUEUE_MAIN)));
    ws_gpu_check(device, cudaFreeHost(memory));
}

void unpack(ws_device *device, const ws_unpack_job *job) {
    const ws_voltage_format &format = job->format;
    const bool word = format.nbits == 8 && format.ndim == 2 && format.nlanes == 1 && format.lane_signals == 2;
    const unsigned blocks_per_piece = ws_blocks(job->piece_samples, THREADS);
    launch(device, word ? unpack_kernel<true> : unpack_kernel<false>, blocks_per_piece * job->npieces, *job,
           blocks_per_piece);
}

void filter(ws_device *device, const ws_filter_job *job) {
    const unsigned blocks = ws_blocks((int64_t)job->nchan * job->length, THREADS);
    /* Rows are shared out only when the bins alone would leave the chip idle. */
    const unsigned shares = WS_MIN(ws_blocks(4096, (int)blocks), ws_blocks(job->nrows, ROWS_AT_ONCE));
    launch(device, filter_kernel, dim3(blocks, shares), *job, __builtin_ctz(job->length));
}

void collect(ws_device *device, const ws_collect_job *job) {
    if (job->detection == WS_KEEP_VOLTAGES) {
        const unsigned tiles = ws_blocks((int64_t)job->npol * job->nchan, WARP) * ws_blocks(job->nbins, WARP);
        return launch(device, voltages_kernel, tiles * job->nblocks, *job);
    }
    int team_bits = 0;
    while (1 << team_bits < WARP && 8 << team_bits <= job->factor)
        team_bits++;
    const dim3 blocks(ws_blocks((int64_t)job->nchan * job->nbins << team_bits, THREADS), job->nblocks);
    launch(device, job->detection == WS_STOKES_IQUV ? detect_kernel<true> : detect_kernel<false>, blocks,
           *job, team_bits);
}

} // namespace

const ws_coherent_kernels ws_gpu_coherent_kernels = {.preload = ws_gpu_fft_load,
                                                     .map = map,
                                                     .unmap = unmap,
                                                     .unpack = unpack,
                                                     .filter = filter,
                                                     .collect = collect};
