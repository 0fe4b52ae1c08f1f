/* Kernels that sum shifted rows of bytes, and search the last sum.
 *
 * A warp makes one tile of one row. Lane l holds bins 16 l to 16 l + 15 of each half of the tile, so it owns
 * cells l and l + 32. The warps of a block make neighbouring rows, which read the same bytes through L1. */
#include "common/filters.h"
#include "common/rings.h"
#include "cuda/gpu.cuh"

namespace {

constexpr int WARPS = 8;
constexpr int HALF = WS_TILE / 2;
constexpr int WORDS = 8; /* of four bins, that a lane holds */

/* Jobs that share a launch. Each has `across` blocks for every one of its tiles. */
template <typename Job> struct Batch {
    static constexpr int MOST = 12; /* a kernel's arguments are limited to 4 KiB */
    Job jobs[MOST];
    unsigned end[MOST], across[MOST];

    __device__ const Job &find(int &block, int &tile) const {
        int j = 0;
        while (blockIdx.x >= end[j])
            j++;
        const unsigned own = blockIdx.x - (j ? end[j - 1] : 0);
        tile = own / across[j];
        block = own - tile * across[j];
        return jobs[j];
    }
};

/* Word w holds the sums of bins 4 w and 4 w + 2 in `even`, and of 4 w + 1 and 4 w + 3 in `odd`. */
struct Sums {
    uint32_t even[WORDS], odd[WORDS];
    int terms;
};

struct Loaded {
    uint4 quads[2][2]; /* for each half, the 32 aligned bytes that hold the lane's 16 */
    int skew;
};

__device__ __forceinline__ Loaded load_term(const uint4 *mine, uint32_t quad, int skew, int term) {
    const uint4 *at = mine + __shfl_sync(ALL_LANES, quad, term);
    constexpr int second = HALF / sizeof(uint4);
    return {{{__ldg(at), __ldg(at + 1)}, {__ldg(at + second), __ldg(at + second + 1)}},
            __shfl_sync(ALL_LANES, skew, term)};
}

/* As a multiply-add, which runs beside the shifts and permutes that fill the integer unit. */
__device__ __forceinline__ uint32_t plus(uint32_t a, uint32_t b) {
    return a * blockDim.z + b;
}

template <int skipped> __device__ __forceinline__ void add_from_word(Sums &sums, const Loaded &loaded) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const uint4 a = loaded.quads[half][0], b = loaded.quads[half][1];
        const uint32_t words[] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            uint32_t four = __funnelshift_r(words[skipped + i], words[skipped + i + 1], loaded.skew);
            sums.even[4 * half + i] = plus(four, sums.even[4 * half + i]);
            sums.odd[4 * half + i] = plus(__byte_perm(four, 0, 0x4341), sums.odd[4 * half + i]);
        }
    }
}

__device__ __forceinline__ void add_term(Sums &sums, const Loaded &loaded) {
    if (loaded.skew < 64) {
        if (loaded.skew < 32)
            add_from_word<0>(sums, loaded);
        else
            add_from_word<1>(sums, loaded);
    } else if (loaded.skew < 96) {
        add_from_word<2>(sums, loaded);
    } else {
        add_from_word<3>(sums, loaded);
    }
}

__device__ __forceinline__ Sums sum_links(const uint8_t *arena, const ws_link *links, int radix,
                                          int64_t bin) {
    const int lane = threadIdx.x;
    const ws_link link = lane < radix ? links[lane] : ws_link{};
    const uint32_t place = link.ring.length ? ws_link_place(link, bin) : 0;
    const uint32_t quad = link.ring.offset * (WS_RING_UNIT / sizeof(uint4)) + place / sizeof(uint4);
    const int skew = place % sizeof(uint4) * 8; /* bits */
    const uint4 *mine = reinterpret_cast<const uint4 *>(arena) + lane;
    Sums sums = {};
    sums.terms = __popc(__ballot_sync(ALL_LANES, link.ring.length));
    int term = 0;
#pragma unroll 1
    for (; term + 1 < sums.terms; term += 2) {
        const Loaded first = load_term(mine, quad, skew, term),
                     second = load_term(mine, quad, skew, term + 1);
        add_term(sums, first);
        add_term(sums, second);
    }
    if (term < sums.terms) add_term(sums, load_term(mine, quad, skew, term));
        /* Whole words were added, which saves extracting the even bytes from each. */
#pragma unroll
    for (int w = 0; w < WORDS; w++)
        sums.even[w] -= sums.odd[w] << 8;
    return sums;
}

/* `before` moves up by two bytes, and `high` and `low`, saturated, fill them. */
__device__ __forceinline__ uint32_t pack_bytes(uint32_t before, int high, int low) {
    uint32_t packed;
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(packed) : "r"(high), "r"(low), "r"(before));
    return packed;
}

__global__ void __launch_bounds__(WARP *WARPS) sum_rows(const __grid_constant__ Batch<ws_sum_job> batch) {
    int block, tile;
    const ws_sum_job &job = batch.find(block, tile);
    const int row = block * WARPS + threadIdx.y;
    if (row >= job.nrows) return;
    const int64_t bin = (job.first_tile + tile) * WS_TILE;
    const Sums sums = sum_links(job.arena, job.links + (size_t)row * job.radix, job.radix, bin);
    const int bias = (1 << 14) + (WS_BYTE_ZERO << 15) - sums.terms * WS_BYTE_ZERO * job.gain;
    const auto scaled = [&](uint32_t sum) { return ((int)sum * job.gain + bias) >> 15; };
    uint32_t words[WORDS];
#pragma unroll
    for (int w = 0; w < WORDS; w++)
        words[w] = pack_bytes(pack_bytes(0, scaled(sums.odd[w] >> 16), scaled(sums.even[w] >> 16)),
                              scaled(sums.odd[w] & 0xffff), scaled(sums.even[w] & 0xffff));
    const ws_ring ring = job.rings[row];
    const uint32_t place = ws_ring_place(ring, bin);
    uint4 *out = reinterpret_cast<uint4 *>(job.arena + ws_ring_start(ring) + place) + threadIdx.x;
#pragma unroll
    for (int half = 0; half < 2; half++, out += HALF / sizeof(uint4)) {
        const uint4 quad = {words[4 * half], words[4 * half + 1], words[4 * half + 2], words[4 * half + 3]};
        *out = quad;
        if (place == 0) out[ring.length / sizeof(uint4)] = quad;
    }
}

/* Bin i of the lane's first cell in the low half of pairs[i], and of its second in the high half. */
__device__ __forceinline__ void sum_trial(const ws_search_job &job, int trial, int64_t tile,
                                          uint32_t *pairs) {
    const Sums sums =
        sum_links(job.arena, job.links + (size_t)trial * WS_BANDS, WS_BANDS, ws_tile_start(&job, tile));
#pragma unroll
    for (int w = 0; w < 4; w++) {
        pairs[4 * w] = __byte_perm(sums.even[w], sums.even[w + 4], 0x5410);
        pairs[4 * w + 1] = __byte_perm(sums.odd[w], sums.odd[w + 4], 0x5410);
        pairs[4 * w + 2] = __byte_perm(sums.even[w], sums.even[w + 4], 0x7632);
        pairs[4 * w + 3] = __byte_perm(sums.odd[w], sums.odd[w + 4], 0x7632);
    }
}

struct alignas(16) Tile {
    uint16_t x[WS_TILE];
    float sums[WS_TILE_CELLS];
};

__device__ __forceinline__ void store_tile(Tile &tile, const uint32_t *pairs) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        uint32_t words[WS_PEAK_CELL / 2];
#pragma unroll
        for (int i = 0; i < WS_PEAK_CELL / 2; i++)
            words[i] = __byte_perm(pairs[2 * i], pairs[2 * i + 1], half ? 0x7632 : 0x5410);
        uint4 *out = reinterpret_cast<uint4 *>(tile.x + half * HALF + threadIdx.x * WS_PEAK_CELL);
        out[0] = {words[0], words[1], words[2], words[3]};
        out[1] = {words[4], words[5], words[6], words[7]};
    }
}

/* The value at `rank` among the warp's two a lane, none of them negative: such floats sort as integers. */
__device__ __noinline__ float warp_select(float first, float second, int rank) {
    const uint32_t a = __float_as_uint(first), b = __float_as_uint(second);
    uint32_t found = 0;
#pragma unroll 4
    for (uint32_t bit = 1u << 30; bit; bit >>= 1) {
        uint32_t tried = found | bit;
        int below = __popc(__ballot_sync(ALL_LANES, a < tried)) + __popc(__ballot_sync(ALL_LANES, b < tried));
        found = below <= rank ? tried : found;
    }
    return __uint_as_float(found);
}

/* Fills in the stored tile's cell sums, and returns its own noise. */
__device__ __forceinline__ ws_noise measure_cells(const ws_search_job &job, const ws_trial &trial,
                                                  int64_t index, Tile &tile, float (&white_variance)[2]) {
    for (int cell = threadIdx.x; cell < WS_TILE_CELLS; cell += WARP)
        tile.sums[cell] = ws_cell_sum(tile.x + cell * WS_PEAK_CELL);
    __syncwarp();
    ws_noise cells[2], noise;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int cell = half * WARP + threadIdx.x;
        int live = 0;
        for (int band = trial.first_band; band < trial.first_band + trial.nbands; band++)
            live +=
                ws_live_at(&job, band, ws_cell_middle(&job, index, cell) + ws_band_lead(&job, &trial, band));
        white_variance[half] = ws_white_variance(&job, &trial, live);
        cells[half] = ws_cell_noise(tile.x + cell * WS_PEAK_CELL, tile.sums[cell],
                                    tile.sums[ws_next_cell(cell)], white_variance[half]);
    }
#pragma unroll
    for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
        noise.ratio[scale] = warp_select(cells[0].ratio[scale], cells[1].ratio[scale], WS_TILE_CELLS / 2);
    return noise;
}

__global__ void __launch_bounds__(WARP *WARPS)
    estimate_noise(const __grid_constant__ Batch<ws_search_job> batch) {
    __shared__ Tile tiles[WARPS];
    __shared__ ws_noise rows[WS_PROBE_ROWS];
    int block, tile;
    const ws_search_job &job = batch.find(block, tile);
    const ws_noise_probe sample = job.probes[block];
    const int64_t index = job.first_tile + tile;
    for (int row = threadIdx.y; row < sample.nrows; row += WARPS) {
        const int trial = sample.first_trial + row * sample.step;
        uint32_t pairs[WS_PEAK_CELL];
        float white_variance[2];
        sum_trial(job, trial, index, pairs);
        store_tile(tiles[threadIdx.y], pairs);
        const ws_noise noise =
            measure_cells(job, job.trials[trial], index, tiles[threadIdx.y], white_variance);
        if (threadIdx.x == 0) rows[row] = noise;
    }
    __syncthreads();
    const int scale = threadIdx.y;
    if (scale >= WS_NOISE_SCALES) return;
    float mine = (int)threadIdx.x < sample.nrows ? rows[threadIdx.x].ratio[scale] : INFINITY;
    float median = warp_select(mine, INFINITY, sample.nrows / 2);
    if (threadIdx.x == 0) ws_noise_at(&job, block, index)->ratio[scale] = median;
}

__device__ __noinline__ void find_peaks(const ws_search_job &job, int trial, int64_t index, Tile &tile,
                                        ws_noise noise) {
    float white_variance[2];
    const ws_noise own = measure_cells(job, job.trials[trial], index, tile, white_variance);
#pragma unroll
    for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
        noise.ratio[scale] = ws_worse_noise(scale, noise.ratio[scale], own.ratio[scale]);
    const float median =
        warp_select(tile.sums[threadIdx.x], tile.sums[threadIdx.x + WARP], WS_TILE_CELLS / 2);
#pragma unroll 1
    for (int cell = threadIdx.x; cell + 1 < WS_TILE_CELLS; cell += WARP) {
        const float variance = cell < WARP ? white_variance[0] : white_variance[1];
        ws_peak peak = ws_best_in_cell(&job, tile.x, tile.sums, cell, median, variance, &noise);
        peak.bin += ws_tile_start(&job, index);
        if (!ws_is_given(&job, &peak)) continue;
        peak.trial = trial;
        peak.pass = job.pass;
        const size_t list = ws_peak_list(&job, &peak);
        const uint32_t place = atomicAdd(job.npeaks + list, 1);
        if (place < job.capacity) job.peaks[list * job.capacity + place] = peak;
    }
}

/* Whether either half of `top` exceeds the level that lane f holds for filter f. */
__device__ __forceinline__ bool exceeds(uint32_t top, uint32_t levels, int f) {
    const uint32_t level = __shfl_sync(ALL_LANES, levels, f);
    return __vmaxu2(top, level) != level;
}

/* One octave's filters from sums over `unit` bins, which become sums over twice that. */
template <int unit> __device__ __forceinline__ bool screen_octave(uint32_t *blocks, uint32_t levels, int f) {
    uint32_t tops[5] = {};
#pragma unroll
    for (int t = 0; t < WS_PEAK_CELL; t++) {
        const uint32_t a = blocks[t], b = blocks[t + unit], c = blocks[t + 2 * unit],
                       d = blocks[t + 3 * unit];
        const uint32_t ab = a + b, bc = b + c, cd = c + d, triangle = ab + bc;
        const uint32_t filtered[] = {ab, ab + c, triangle, triangle + cd, ab + cd};
#pragma unroll
        for (int k = 0; k < 5; k++)
            tops[k] = __vmaxu2(tops[k], filtered[k]);
    }
#pragma unroll
    for (int t = 0; t + 2 * unit < 2 * WS_PEAK_CELL; t++)
        blocks[t] += blocks[t + unit];
    bool passed = false;
#pragma unroll
    for (int k = 0; k < (unit == 4 ? 5 : 4); k++)
        passed |= exceeds(tops[k], levels, f + k);
    return passed;
}

__device__ __forceinline__ int fewest_live(const ws_search_job &job, const ws_trial &trial, int64_t index) {
    const bool has_band = (int)threadIdx.x < trial.nbands;
    const int band = has_band ? trial.first_band + threadIdx.x : 0, lead = ws_band_lead(&job, &trial, band);
    int fewest = INT_MAX;
#pragma unroll
    for (int place = 0; place < WS_SCREEN_PLACES; place++)
        fewest =
            min(fewest,
                warp_sum(has_band ? ws_live_at(&job, band, ws_screen_place(&job, index, place) + lead) : 0));
    return fewest;
}

__device__ __forceinline__ bool screen(const ws_search_job &job, const ws_trial &trial, const uint32_t *pairs,
                                       int live, const ws_noise &noise) {
    constexpr uint32_t BOTH = 0x10001;
    const int lane = threadIdx.x;
    const uint32_t move = (uint16_t)(WS_SCREEN_ZERO - trial.nbands * WS_BYTE_ZERO) * BOTH;
    uint32_t blocks[2 * WS_PEAK_CELL - 1], total = 0, top = 0;
#pragma unroll
    for (int t = 0; t < WS_PEAK_CELL; t++) {
        blocks[t] = __viaddmin_s16x2_relu(pairs[t], move, WS_SCREEN_MAX * BOTH);
        total += blocks[t];
        top = __vmaxu2(top, blocks[t]);
    }
    /* The last lane's first cell runs on into the first lane's second, and its second into zeros. */
#pragma unroll
    for (int t = 0; t + 1 < WS_PEAK_CELL; t++)
        blocks[WS_PEAK_CELL + t] = __shfl_sync(ALL_LANES, blocks[t] >> (lane ? 0 : 16), (lane + 1) % WARP);
    const int sum = warp_sum((total & 0xffff) + (total >> 16));
    const int f = min(lane, WS_FILTERS - 1);
    const float norm = job.norm[f] * ws_filter_inflation(f, &noise);
    const uint32_t levels =
        ws_screen_level(&job, &trial, norm, ws_filter_sum(ws_filter_at(f)), sum, live) * BOTH;
    bool passed = exceeds(top, levels, 0);
    passed |= screen_octave<1>(blocks, levels, 1);
    passed |= screen_octave<2>(blocks, levels, 5);
    passed |= screen_octave<4>(blocks, levels, 9);
    return __any_sync(ALL_LANES, passed);
}

__global__ void __launch_bounds__(WARP *WARPS, 3) search(const __grid_constant__ Batch<ws_search_job> batch) {
    __shared__ Tile tiles[WARPS];
    int block, tile;
    const ws_search_job &job = batch.find(block, tile);
    const int row = block * WARPS + threadIdx.y;
    if (row >= job.ntrials) return;
    const int64_t index = job.first_tile + tile;
    const ws_trial trial = job.trials[row];
    const ws_noise noise = ws_estimated_noise(&job, &trial, index);
    const int live = fewest_live(job, trial, index);
    uint32_t pairs[WS_PEAK_CELL];
    sum_trial(job, row, index, pairs);
    if (!screen(job, trial, pairs, live, noise)) return;
    store_tile(tiles[threadIdx.y], pairs);
    find_peaks(job, row, index, tiles[threadIdx.y], noise);
}

template <typename Job, typename Across>
void launch(void (*kernel)(Batch<Job>), ws_device *device, ws_queue queue, const Job *jobs, int count,
            Across across) {
    for (int first = 0; first < count; first += Batch<Job>::MOST) {
        Batch<Job> batch = {};
        unsigned blocks = 0;
        for (int j = 0; j < WS_MIN(count - first, Batch<Job>::MOST); j++) {
            batch.jobs[j] = jobs[first + j];
            batch.across[j] = across(batch.jobs[j]);
            batch.end[j] = blocks += batch.across[j] * batch.jobs[j].ntiles;
        }
        if (blocks) kernel<<<blocks, dim3(WARP, WARPS), 0, ws_gpu_stream(device, queue)>>>(batch);
    }
    ws_gpu_check(device, cudaGetLastError());
}

void launch_sum_rows(ws_device *device, ws_queue queue, const ws_sum_job *jobs, int count) {
    launch(sum_rows, device, queue, jobs, count,
           [](const ws_sum_job &job) { return ws_blocks(job.nrows, WARPS); });
}

void launch_estimate_noise(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count) {
    launch(estimate_noise, device, queue, jobs, count, [](const ws_search_job &job) { return job.nprobes; });
}

void launch_search(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count) {
    launch(search, device, queue, jobs, count,
           [](const ws_search_job &job) { return ws_blocks(job.ntrials, WARPS); });
}

} // namespace

const ws_search_kernels ws_gpu_search_kernels = {
    .examine = ws_gpu_examine,
    .sum_bands = ws_gpu_sum_bands,
    .transpose = ws_gpu_transpose,
    .sum_rows = launch_sum_rows,
    .estimate_noise = launch_estimate_noise,
    .search = launch_search,
    .turn = ws_gpu_turn,
    .add_shifted = ws_gpu_add_shifted,
    .cut_out = ws_gpu_cut_out,
};
