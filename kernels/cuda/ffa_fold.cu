/* Fast folding. A pass does several levels of the tree at once: a warp makes one trial by adding the rotated
 * trials of up to 16 descendants. The first pass reads edges, and the last tries the boxcars.
 *
 * Two series are `paired` in the halves of each word, since they have the same rotations. */
#include <algorithm>
#include <utility>
#include <vector>

#include "common/ffa.h"
#include "cuda/gpu.cuh"

namespace {

constexpr int THREADS = 256, WARPS = THREADS / WARP;
constexpr int LEAF_DEPTH = 4, LEAVES = 1 << LEAF_DEPTH;
constexpr int MOST_DEPTH = 3; /* of the other passes */
constexpr int MOST_WIDTH = 96;
constexpr int64_t MOST_WORDS = 64 << 20; /* in one pass, which keeps its grid within bounds */

/* Consecutive folds of some series. blockIdx.y is the fold, and blockIdx.z the series or the pair. */
struct Pass {
    const ws_ffa_fold *folds;
    const uint32_t *edges;
    uint64_t *cells;
    int64_t nedges, ncells;
    bool paired;
    const uint32_t *in; /* [series][fold][size], as `out` is: [row][bin] */
    uint32_t *out;
    int64_t size;
    int above,
        depth; /* levels above the nodes that it makes, and from those down to the ones that it reads */

    __device__ int64_t buffer() const { return (blockIdx.z * gridDim.y + blockIdx.y) * size; }
    __device__ int series(int half) const { return paired ? 2 * blockIdx.z + half : blockIdx.z; }
    __device__ unsigned long long *cells_of(const ws_ffa_fold &fold, int half) const {
        return (unsigned long long *)cells + series(half) * ncells + fold.first_cell;
    }
};

struct Node {
    int first_row, rows;

    __device__ void halve(bool to_tail) {
        const int head = rows >> 1;
        first_row += to_tail ? head : 0;
        rows = to_tail ? rows - head : head;
    }
};

/* What a descendant adds to a trial: a row, rotated left. An empty descendant has the row -1. */
struct Term {
    int row, shift;
};

/* The bits of `path`, highest first, choose the tails. */
__device__ Term descend(Node node, int trial, int path, int depth, int bins) {
    int shift = 0;
    while (depth--) {
        const bool to_tail = path >> depth & 1;
        const int next = to_tail ? ws_ffa_tail_trial(node.rows, trial) : ws_ffa_head_trial(node.rows, trial);
        shift += to_tail ? trial - next : 0;
        trial = next;
        node.halve(to_tail);
    }
    return {node.rows ? node.first_row + trial : -1, (int)((unsigned)shift % (unsigned)bins)};
}

/* In these, a lane holds bins lane + 32 i for i below COLUMNS. Those past the end wrap around. */

template <int COLUMNS> __device__ void store(uint32_t *row, const uint32_t (&sums)[COLUMNS], int bins) {
#pragma unroll
    for (int i = 0; i < COLUMNS; i++)
        if (const int bin = threadIdx.x % WARP + i * WARP; bin < bins) row[bin] = sums[i];
}

/* A block makes every trial of one node of up to LEAVES rows. Each row is held twice over, so none wraps. */
template <int COLUMNS> __global__ void __launch_bounds__(THREADS) leaves_kernel(const Pass pass) {
    constexpr int PITCH = 2 * COLUMNS * WARP;
    extern __shared__ uint32_t leaves[];
    const ws_ffa_fold fold = pass.folds[blockIdx.y];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    Node node = {0, fold.rows};
    for (int level = pass.above; level--;)
        node.halve(blockIdx.x >> level & 1);
    for (int row = warp; row < node.rows; row += WARPS) {
        uint32_t words[COLUMNS] = {};
        for (int half = 0; half <= pass.paired; half++) {
            const uint32_t *edges = pass.edges + pass.series(half) * pass.nedges + fold.first_edge +
                                    (int64_t)(node.first_row + row) * fold.bins;
            const ws_ffa_ramp ramp = ws_ffa_row_ramp(edges, fold.bins, fold.gain);
            uint32_t spread = 0;
#pragma unroll
            for (int i = 0; i < COLUMNS; i++)
                if (const int bin = lane + i * WARP; bin < fold.bins) {
                    const uint32_t levelled = ws_ffa_levelled(edges, ramp, bin);
                    words[i] += levelled << 16 * half, spread |= levelled + WS_FFA_CALM_ROW;
                }
            if (pass.paired && spread >= 2 * WS_FFA_CALM_ROW) *pass.cells_of(fold, half) = ~0ull;
        }
        store(leaves + row * PITCH, words, fold.bins);
        store(leaves + row * PITCH + fold.bins, words, fold.bins);
    }
    __syncthreads();
    for (int trial = warp; trial < node.rows; trial += WARPS) {
        const Term term = descend({0, node.rows}, trial, lane, pass.depth, fold.bins);
        uint32_t sums[COLUMNS] = {};
        for (int path = 0; path < 1 << pass.depth; path++) {
            const int start = __shfl_sync(~0u, term.row * PITCH + term.shift, path);
            if (start < 0) continue;
#pragma unroll
            for (int i = 0; i < COLUMNS; i++)
                sums[i] += leaves[start + lane + i * WARP];
        }
        store(pass.out + pass.buffer() + (int64_t)(node.first_row + trial) * fold.bins, sums, fold.bins);
    }
}

/* Rows are found by lanes 0 to 2^depth - 1. None is empty above the first pass. */
template <int COLUMNS>
__device__ void add_terms(const Pass &pass, Node node, int trial, int bins, uint32_t (&sums)[COLUMNS]) {
    const unsigned lane = threadIdx.x % WARP;
    const Term term = descend(node, trial, lane, pass.depth, bins);
    const uint32_t *in = pass.in + pass.buffer();
#pragma unroll 2
    for (int path = 0; path < 1 << pass.depth; path++) {
        const uint32_t *row = in + (unsigned)(__shfl_sync(~0u, term.row, path) * bins);
        const unsigned first = __shfl_sync(~0u, term.shift, path) + lane;
        const uint32_t *straight = row + first, *wrapped = straight - bins;
        const int before_wrap = bins - (int)first;
#pragma unroll
        for (int i = 0; i < COLUMNS; i++)
            sums[i] += __ldg((i * WARP < before_wrap ? straight : wrapped) + i * WARP);
    }
}

template <int COLUMNS> __global__ void __launch_bounds__(THREADS) middle_kernel(const Pass pass) {
    const ws_ffa_fold fold = pass.folds[blockIdx.y];
    const int row = blockIdx.x * WARPS + threadIdx.x / WARP;
    if (row >= fold.rows) return;
    Node node = {0, fold.rows};
    for (int level = pass.above; level--;)
        node.halve(row >= node.first_row + (node.rows >> 1));
    uint32_t sums[COLUMNS] = {};
    add_terms(pass, node, row - node.first_row, fold.bins, sums);
    store(pass.out + pass.buffer() + (int64_t)row * fold.bins, sums, fold.bins);
}

__device__ uint32_t warp_max(uint32_t x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(~0u, x);
#else
    for (int half = WARP / 2; half; half /= 2)
        x = max(x, __shfl_xor_sync(~0u, x, half));
    return x;
#endif
}

/* Boxcars are compared with half their range added, so that the lower of a pair borrows nothing. */
template <int COLUMNS, bool PAIRED> __global__ void __launch_bounds__(THREADS) root_kernel(const Pass pass) {
    __shared__ uint32_t profiles[WARPS][COLUMNS * WARP + MOST_WIDTH];
    const ws_ffa_fold fold = pass.folds[blockIdx.y];
    const int lane = threadIdx.x % WARP, trial = blockIdx.x * WARPS + threadIdx.x / WARP;
    if (trial >= fold.trials) return;
    uint32_t sums[COLUMNS] = {}, *profile = profiles[threadIdx.x / WARP];
    add_terms(pass, {0, fold.rows}, trial, fold.bins, sums);
    store(profile, sums, fold.bins);
    __syncwarp();
    for (int bin = lane; bin < ws_ffa_width(fold.nwidths - 1); bin += WARP)
        profile[fold.bins + bin] = profile[bin];
    __syncwarp();
    constexpr uint32_t ZERO = PAIRED ? 0x80008000 : 0x80000000;
    uint32_t own = ZERO; /* lane w keeps width w */
#pragma unroll
    for (int w = 0; w < WS_FFA_WIDTHS; w++) {
        if (w >= fold.nwidths) break;
        uint32_t best = ZERO;
#pragma unroll
        for (int i = 0; i < COLUMNS; i++)
            if (lane + i * WARP < fold.bins) {
                const uint32_t sum = profile[lane + i * WARP + ws_ffa_width(w)] - sums[i] + ZERO;
                best = PAIRED ? __vmaxu2(best, sum) : max(best, sum);
            }
        best = PAIRED ? (warp_max(best) & 0xffff0000) | warp_max(best & 0xffff) : warp_max(best);
        own = lane == w ? best : own;
    }
    if (lane >= fold.nwidths) return;
    for (int half = 0; half <= PAIRED; half++) {
        unsigned long long *cell = pass.cells_of(fold, half) + trial / fold.bins * fold.nwidths + lane;
        const unsigned long long key =
            ws_ffa_cell(PAIRED ? (own - ZERO) >> 16 * half & 0xffff : own - ZERO, trial);
        if (key > __ldcg(cell)) atomicMax(cell, key);
    }
}

/* A warp judges one fold of a pair, and empties its cells if they must be made again. A sum that wraps
 * carries into its partner. */
__global__ void find_wrapped(const __grid_constant__ ws_ffa_job job) {
    const ws_ffa_fold fold = job.folds[blockIdx.x];
    uint64_t *low = job.cells + 2 * blockIdx.y * job.ncells + fold.first_cell, *high = low + job.ncells;
    bool wrapped = fold.trials < WS_FFA_FEWEST_NARROW_TRIALS;
    for (int i = threadIdx.x; i < ws_ffa_count_cells(&fold); i += WARP)
        wrapped |= WS_MAX(low[i], high[i]) >> 32 >= WS_FFA_NEAR_WRAPPING;
    wrapped = __any_sync(~0u, wrapped);
    for (int i = threadIdx.x; wrapped && i < ws_ffa_count_cells(&fold); i += WARP)
        low[i] = high[i] = 0;
    job.wrapped[blockIdx.y * job.nfolds + blockIdx.x] = wrapped;
}

/* Consecutive folds that take the same kernels and the same passes. */
struct Set {
    int first, count, rows, columns;
    int64_t size;
};

template <int COLUMNS> void run_passes(ws_device *device, Pass pass, const Set &set, int nseries) {
    const cudaStream_t stream = ws_gpu_stream(device, WS_QUEUE_MAIN);
    constexpr int LEAF_BYTES = LEAVES * 2 * COLUMNS * WARP * sizeof(uint32_t);
    if (LEAF_BYTES > 48 << 10)
        ws_gpu_check(device, cudaFuncSetAttribute(leaves_kernel<COLUMNS>,
                                                  cudaFuncAttributeMaxDynamicSharedMemorySize, LEAF_BYTES));
    uint32_t *other = pass.out + set.size * set.count * nseries;
    const int levels = ws_ffa_depth(set.rows);
    pass.depth = WS_MIN(levels, LEAF_DEPTH);
    pass.above = levels - pass.depth;
    leaves_kernel<COLUMNS><<<dim3(1u << pass.above, set.count, nseries), THREADS, LEAF_BYTES, stream>>>(pass);
    const dim3 blocks(ws_blocks(set.rows, WARPS), set.count, nseries);
    for (int passes = WS_MAX((pass.above + MOST_DEPTH - 1) / MOST_DEPTH, 1); passes; passes--) {
        pass.in = pass.out;
        std::swap(pass.out, other);
        pass.depth = (pass.above + passes - 1) / passes;
        pass.above -= pass.depth;
        const auto root = pass.paired ? root_kernel<COLUMNS, true> : root_kernel<COLUMNS, false>;
        (passes > 1 ? middle_kernel<COLUMNS> : root)<<<blocks, THREADS, 0, stream>>>(pass);
    }
    ws_gpu_check(device, cudaGetLastError());
}

struct Variant {
    int columns;
    void (*run)(ws_device *, Pass, const Set &, int);
};
constexpr Variant VARIANTS[] = {{1, run_passes<1>},  {2, run_passes<2>}, {4, run_passes<4>},
                                {8, run_passes<8>},  {9, run_passes<9>}, {12, run_passes<12>},
                                {15, run_passes<15>}};

const Variant *variant_for(int bins) {
    const Variant *variant = VARIANTS;
    while (variant->columns * WARP < bins)
        variant++;
    return variant;
}

/* The longest set from `first` whose folds take no more than `room` words together. It has at least one. */
Set next_set(const ws_ffa_job *job, int first, int64_t room) {
    const ws_ffa_fold *folds = job->host_folds + first;
    Set set = {first, 0, 0, 0, 0};
    for (; first + set.count < job->nfolds; set.count++) {
        const ws_ffa_fold &fold = folds[set.count];
        const int64_t size = WS_MAX(set.size, (int64_t)fold.rows * fold.bins);
        const int columns = variant_for(fold.bins)->columns;
        if (set.count && (columns != set.columns || ws_ffa_depth(fold.rows) != ws_ffa_depth(set.rows) ||
                          size * (set.count + 1) > room))
            break;
        set = {first, set.count, WS_MAX(set.rows, fold.rows), columns, size};
    }
    return set;
}

/* For series [first, end), which are in pairs if `paired`. */
void run_set(ws_device *device, const ws_ffa_job *job, const Set &set, int64_t room, int first, int end,
             bool paired) {
    const int at_once = (int)WS_CLAMP(room / (set.size * set.count), 1, job->nseries) << paired;
    for (int series = first; series < end && !(job->interrupted && *job->interrupted); series += at_once) {
        const Pass pass = {job->folds + set.first,
                           job->edges + series * job->nedges,
                           job->cells + series * job->ncells,
                           job->nedges,
                           job->ncells,
                           paired,
                           nullptr,
                           job->work,
                           set.size};
        variant_for(set.columns * WARP)->run(device, pass, set, WS_MIN(at_once, end - series) >> paired);
    }
}

} // namespace

void ws_gpu_ffa_fold(ws_device *device, const ws_ffa_job *job) {
    /* Lanes past a profile's end read up to a row beyond it, into what the CPU uses for scratch. */
    const int64_t room =
        WS_MIN((int64_t)(job->nbuffers * job->buffer_bytes - WS_FFA_SCRATCH_BYTES) / 8, MOST_WORDS);
    const int paired = job->nseries / 2 * 2;
    std::vector<Set> sets;
    for (int first = 0; first < job->nfolds; first += sets.back().count) {
        sets.push_back(next_set(job, first, room));
        run_set(device, job, sets.back(), room, 0, paired, true);
    }
    std::vector<uint8_t> wrapped((size_t)job->nseries * job->nfolds, true);
    if (paired) {
        const cudaStream_t stream = ws_gpu_stream(device, WS_QUEUE_MAIN);
        ws_gpu_launch(device, WS_QUEUE_MAIN, find_wrapped, dim3(job->nfolds, paired / 2), WARP, *job);
        ws_gpu_check(device, cudaMemcpyAsync(wrapped.data(), job->wrapped, (size_t)paired / 2 * job->nfolds,
                                             cudaMemcpyDeviceToHost, stream));
        ws_gpu_check(device, cudaStreamSynchronize(stream));
    }
    for (const Set &set : sets) {
        const auto is_wrapped = [&](int series) {
            const uint8_t *own = wrapped.data() + (size_t)series / 2 * job->nfolds + set.first;
            return std::count(own, own + set.count, true) > 0;
        };
        for (int first = 0, end; first < job->nseries; first = end + 1) {
            for (end = first; end < job->nseries && is_wrapped(end);)
                end++;
            run_set(device, job, set, room, first, end, false);
        }
    }
}
