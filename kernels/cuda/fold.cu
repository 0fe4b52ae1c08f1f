/* A block holds a tile of normalised samples, for a strip of channels. Each warp takes a fold through the
 * tile in order of phase, so that a bin is added to memory once. A warp's channels are neighbours in the
 * tallies, so its atomic additions travel together. */
#include "common/fold.h"
#include "cuda/channel.cuh"
#include "cuda/gpu.cuh"

namespace {

constexpr int THREADS = 1024, GATHERERS = 128;
static_assert(WS_FOLD_STRIP == 2 * WARP);

/* A row is one spectrum, with a word for each lane. Channels c and c + WARP share it if there are that many,
 * and then the limit keeps them within 16 bits. */
extern __shared__ int32_t tile[];

__device__ __forceinline__ bool is_wanted(const ws_tally_job &job, int t) {
    return t >= job.from && t < job.to;
}

template <Layout layout> __device__ void read_run(const ws_tally_job &job, int c, int t, int (&values)[RUN]) {
    const ws_window &window = job.window;
    const ws_level fit = ws_level_at(&window, &job.scaling, t, c, job.polarised);
    if (isnan(fit.gain)) return;
    float x[RUN];
    int present = 0;
    Channel<layout>(window, c).read(t, x);
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        const float own = (x[i] - (fit.mean + fit.slope * ws_from_middle(&window, t + i))) * fit.gain;
        int here;
        values[i] = ws_fold_sample(own, is_wanted(job, t + i) ? ws_fold_common(&job, t + i) : NAN,
                                   job.dropout, job.limit, &here);
        present += here;
    }
    atomicAdd(job.tallies.present + c, present);
}

template <Layout layout>
__device__ void load_samples(const ws_tally_job &job, int first, int length, bool paired) {
    const int width = WARP << paired, column = threadIdx.x % width, c = blockIdx.y * WS_FOLD_STRIP + column;
    for (int row = threadIdx.x / width * RUN; row < length; row += THREADS / width * RUN) {
        int values[RUN] = {};
        if (c < job.tallies.nchan && first + row + RUN > job.from && first + row < job.to)
            read_run<layout>(job, c, first + row, values);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            int32_t *word = tile + (row + i) * WARP + column % WARP;
            if (paired)
                reinterpret_cast<int16_t *>(word)[column / WARP] = (int16_t)values[i];
            else
                *word = values[i];
        }
    }
}

/* Evenly spaced phases come in order at the multiples of `up`, modulo `cycle`, which is under twice their
 * number: the three-distance theorem (Sos 1958, Ann. Univ. Sci. Budapest Eotvos Sect. Math. 1, 127). */
struct Walk {
    uint32_t up = 0, cycle = 1;

    __device__ Walk(uint32_t step, int count) {
        if (count < 2) return;
        uint64_t least = ~0ull, most = 0;
        for (uint32_t k = 1 + threadIdx.x % WARP; k < count; k += WARP) {
            const uint64_t key = (uint64_t)(k * step) << 32 | k;
            least = min(least, key), most = max(most, key);
        }
        for (int half = WARP / 2; half; half /= 2) {
            least = min(least, __shfl_xor_sync(ALL_LANES, least, half));
            most = max(most, __shfl_xor_sync(ALL_LANES, most, half));
        }
        up = (uint32_t)least, cycle = up + (uint32_t)most;
    }
};

/* Adds `count` rows, from spectrum t, to `sums`, which has `width` columns and `live` in use. The next row is
 * zero. Lanes find the next rows and their bins, and then add them together. */
template <bool PAIRED>
__device__ void add_to_folds(const ws_tally_job &job, const int32_t *rows, int t, int count, int32_t *sums,
                             int width, int live) {
    constexpr int AT_ONCE = 8;
    const int lane = threadIdx.x % WARP, nfolds = job.tallies.nfolds;
    const char *words = reinterpret_cast<const char *>(rows + lane);
    for (int fold = threadIdx.x / WARP; fold < nfolds; fold += THREADS / WARP) {
        const ws_fold_rows own = job.tallies.folds[fold];
        const ws_phase_line line = job.lines[(size_t)(t / WS_FOLD_CHUNK) * nfolds + fold];
        const uint32_t phase = line.phase + line.step * (t % WS_FOLD_CHUNK);
        const Walk walk(line.step, count);
        const uint32_t stride = WARP * walk.up % walk.cycle;
        int32_t *column = sums + (size_t)own.first_row * width + lane;
        int low = 0, high = 0;
        for (uint32_t n = lane, i = lane * walk.up % walk.cycle; n - lane < walk.cycle; n += WARP) {
            const int offset = (n < walk.cycle ? min(i, count) : count) * WARP * sizeof *rows;
            const uint32_t next = min(i + walk.up, i + walk.up - walk.cycle);
            const int bin = ws_phase_bin(phase + line.step * i, own.nbin);
            const bool ends_bin = n + 1 == walk.cycle ||
                                  (n < walk.cycle && ws_phase_bin(phase + line.step * next, own.nbin) != bin);
            const uint32_t ends = __ballot_sync(ALL_LANES, ends_bin);
#pragma unroll
            for (int first = 0; first < WARP; first += AT_ONCE) {
                int32_t word[AT_ONCE];
#pragma unroll
                for (int k = 0; k < AT_ONCE; k++)
                    word[k] =
                        *reinterpret_cast<const int32_t *>(words + __shfl_sync(ALL_LANES, offset, first + k));
#pragma unroll
                for (int k = 0; k < AT_ONCE; k++) {
                    low = PAIRED ? __dp2a_lo(word[k], 0x0001, low) : low + word[k];
                    if (PAIRED) high = __dp2a_lo(word[k], 0x0100, high);
                    if (!(ends >> (first + k) & 1)) continue;
                    int32_t *at = column + __shfl_sync(ALL_LANES, bin * width, first + k);
                    if (lane < live) atomicAdd(at, low);
                    if (PAIRED && lane + WARP < live) atomicAdd(at + WARP, high);
                    low = high = 0;
                }
            }
            i = min(i + stride, i + stride - walk.cycle);
        }
    }
}

/* blockIdx.y is the strip. One more counts the hits. */
template <Layout layout>
__global__ void __launch_bounds__(THREADS) add_tiles(const __grid_constant__ ws_tally_job job, int length) {
    const ws_tallies &tallies = job.tallies;
    const int first = (job.from / length + blockIdx.x) * length, c = blockIdx.y * WS_FOLD_STRIP;
    const int from = max(first, job.from), count = min(first + length, job.to) - from;
    const bool hits = c >= tallies.nchan, paired = !hits && tallies.nchan > WARP;
    if (!hits) load_samples<layout>(job, first, length, paired);
    for (int t = from + threadIdx.x; hits && t < from + count; t += THREADS)
        tile[(t - first) * WARP] = ws_finite(job.scaling.common[t]);
    __syncthreads();
    if (threadIdx.x < WARP) tile[(from - first + count) * WARP + threadIdx.x] = 0;
    __syncthreads();
    const int32_t *rows = tile + (from - first) * WARP;
    int32_t *sums = hits ? tallies.hits : tallies.sums + ws_tally_place(&tallies, 0, c);
    if (paired)
        add_to_folds<true>(job, rows, from, count, sums, ws_tally_width(&tallies), tallies.nchan - c);
    else
        add_to_folds<false>(job, rows, from, count, sums, hits ? 1 : tallies.nchan, hits ? 1 : tallies.nchan);
}

__global__ void gather_bands(const __grid_constant__ ws_gather_job job) {
    __shared__ int shifts[GATHERERS];
    const ws_tallies &tallies = job.tallies;
    const int band = blockIdx.x, fold = blockIdx.y;
    const int first = band * (int64_t)tallies.nchan / job.nband,
              end = (band + 1) * (int64_t)tallies.nchan / job.nband;
    const ws_fold_rows rows = tallies.folds[fold];
    ws_band_bin *bins = job.bins + ws_band_place(rows, job.nband, band);
    for (int bin = threadIdx.x; bin - (int)threadIdx.x < rows.nbin; bin += GATHERERS) {
        int64_t sum = 0, exposure = 0;
        for (int c = first; c < end; c += GATHERERS) {
            const int count = min(end - c, GATHERERS);
            __syncthreads();
            if (threadIdx.x < count)
                shifts[threadIdx.x] =
                    ws_channel_shift(job.rates[fold], job.delays[c + threadIdx.x], rows.nbin);
            __syncthreads();
#pragma unroll 4
            for (int i = 0; i < (bin < rows.nbin ? count : 0); i++) {
                const int from = bin + shifts[i],
                          row = rows.first_row + (from < rows.nbin ? from : from - rows.nbin);
                sum += __ldg(tallies.sums + ws_tally_place(&tallies, row, c + i));
                exposure += (int64_t)__ldg(tallies.present + c + i) * __ldg(tallies.hits + row);
            }
        }
        if (bin < rows.nbin) bins[bin] = {(float)sum, (float)exposure};
    }
}

void add(ws_device *device, ws_queue queue, const ws_tally_job *job) {
    if (job->to <= job->from) return;
    const cudaStream_t stream = ws_gpu_stream(device, queue);
    const auto kernel = FOR_LAYOUT(add_tiles, job->window);
    int room = 0, length = WS_FOLD_CHUNK;
    ws_gpu_check(device,
                 cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device->index));
    while (length > RUN && (length + 1) * WARP * (int)sizeof *tile > room)
        length /= 2;
    const int bytes = (length + 1) * WARP * sizeof *tile;
    const dim3 grid(ws_blocks(job->to, length) - job->from / length,
                    ws_blocks(job->tallies.nchan, WS_FOLD_STRIP) + 1);
    ws_gpu_check(device, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    kernel<<<grid, THREADS, bytes, stream>>>(*job, length);
    ws_gpu_check(device, cudaGetLastError());
}

void gather(ws_device *device, ws_queue queue, const ws_gather_job *job) {
    ws_gpu_launch(device, queue, gather_bands, dim3(job->nband, job->tallies.nfolds), GATHERERS, *job);
}

} // namespace

const ws_fold_kernels ws_gpu_fold_kernels = {.add = add, .gather = gather};
