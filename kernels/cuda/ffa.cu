/* Prepares series for fast folding: their baselines, and their running sums at every resolution. */
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "common/ffa.h"
#include "cuda/gpu.cuh"

namespace {

constexpr int THREADS = 256, WARPS = THREADS / WARP, PER_THREAD = WS_FFA_CHUNK / THREADS;

/* In all of these, blockIdx.y is the series. */

__global__ void means_kernel(const ws_ffa_job job) {
    const int64_t block = (int64_t)blockIdx.x * WARPS + threadIdx.x / WARP;
    if (block >= job.nblocks) return;
    const float *samples = job.samples + blockIdx.y * job.stride + block * job.block;
    const float origin = ws_ffa_or_zero(samples[0]);
    float sum = 0;
    for (int t = threadIdx.x % WARP; t < job.block; t += WARP)
        sum += ws_ffa_or_zero(samples[t] - origin);
    for (int half = WARP / 2; half; half /= 2)
        sum += __shfl_down_sync(~0u, sum, half);
    if (threadIdx.x % WARP == 0)
        job.means[blockIdx.y * job.nblocks + block] = ws_ffa_or_zero(origin + sum / (float)job.block);
}

__global__ void medians_kernel(const ws_ffa_job job) {
    const int64_t block = (int64_t)blockIdx.x * THREADS + threadIdx.x, first = blockIdx.y * job.nblocks;
    if (block < job.nblocks)
        job.baseline[first + block] = ws_ffa_median(job.means + first, job.nblocks, block);
}

__device__ float residual_at(const ws_ffa_job &job, int t) {
    return ws_ffa_residual(ws_ffa_piece_at(&job, blockIdx.y, t), t, job.samples[blockIdx.y * job.stride + t]);
}

__global__ void histogram_kernel(const __grid_constant__ ws_ffa_job job) {
    const int64_t t = ((int64_t)blockIdx.x * THREADS + threadIdx.x) * job.counted;
    if (t < job.length)
        atomicAdd(job.histogram + blockIdx.y * WS_FFA_LEVELS + ws_ffa_level(residual_at(job, (int)t)), 1);
}

__device__ uint32_t units_at(const ws_ffa_job &job, int in_chunk) {
    const int t = blockIdx.x * WS_FFA_CHUNK + in_chunk;
    return t < job.length ? ws_ffa_quantise(residual_at(job, t), job.gains[blockIdx.y]) : 0;
}

__global__ void totals_kernel(const __grid_constant__ ws_ffa_job job) {
    uint32_t sum = 0;
    for (int i = threadIdx.x; i < WS_FFA_CHUNK; i += THREADS)
        sum += units_at(job, i);
    sum = cub::BlockReduce<uint32_t, THREADS>().Sum(sum);
    if (threadIdx.x == 0) job.totals[(size_t)blockIdx.y * gridDim.x + blockIdx.x] = sum;
}

/* Each of `count` values becomes `before` plus the sum of those before it. Every thread takes a run of them.
 */
__device__ uint32_t scan(uint32_t *values, int count, int run, uint32_t before) {
    const int first = threadIdx.x * run, end = min(first + run, count);
    uint32_t sum = 0, total;
    for (int i = first; i < end; i++)
        sum += values[i];
    cub::BlockScan<uint32_t, THREADS>().ExclusiveSum(sum, sum, total);
    for (int i = first; i < end; i++) {
        const uint32_t value = values[i];
        values[i] = before + sum;
        sum += value;
    }
    return before + total;
}

__global__ void scan_totals_kernel(uint32_t *totals, int nchunks) {
    scan(totals + (size_t)blockIdx.y * nchunks, nchunks, nchunks / THREADS + 1, 0);
}

__global__ void edges_kernel(const __grid_constant__ ws_ffa_job job) {
    __shared__ uint32_t sums[WS_FFA_CHUNK + 1];
    for (int i = threadIdx.x; i < WS_FFA_CHUNK; i += THREADS)
        sums[i] = units_at(job, i);
    __syncthreads();
    /* Runs of odd length keep the threads in different banks. */
    const uint32_t last =
        scan(sums, WS_FFA_CHUNK, PER_THREAD + 1, job.totals[(size_t)blockIdx.y * gridDim.x + blockIdx.x]);
    if (threadIdx.x == 0) sums[WS_FFA_CHUNK] = last;
    __syncthreads();
    const int64_t first = (int64_t)blockIdx.x * WS_FFA_CHUNK;
    for (int i = threadIdx.x / WARP; i < job.nscales; i += WARPS) {
        const ws_ffa_scale scale = job.scales[i];
        uint32_t *edges = job.edges + blockIdx.y * job.nedges + scale.first_edge;
        const int64_t end = ws_ffa_first_edge(scale, first + WS_FFA_CHUNK);
        for (int64_t k = ws_ffa_first_edge(scale, first) + threadIdx.x % WARP; k < end; k += WARP)
            edges[k] = ws_ffa_edge(sums, first, k * scale.step);
    }
}

void detrend(ws_device *device, const ws_ffa_job *job) {
    ws_gpu_launch(device, WS_QUEUE_MAIN, means_kernel, dim3(ws_blocks(job->nblocks, WARPS), job->nseries),
                  THREADS, *job);
    ws_gpu_launch(device, WS_QUEUE_MAIN, medians_kernel, dim3(ws_blocks(job->nblocks, THREADS), job->nseries),
                  THREADS, *job);
    ws_gpu_launch(device, WS_QUEUE_MAIN, histogram_kernel,
                  dim3(ws_blocks(job->length / job->counted + 1, THREADS), job->nseries), THREADS, *job);
}

void integrate(ws_device *device, const ws_ffa_job *job) {
    const int nchunks = (int)(job->length / WS_FFA_CHUNK) + 1;
    ws_gpu_launch(device, WS_QUEUE_MAIN, totals_kernel, dim3(nchunks, job->nseries), THREADS, *job);
    ws_gpu_launch(device, WS_QUEUE_MAIN, scan_totals_kernel, dim3(1, job->nseries), THREADS, job->totals,
                  nchunks);
    ws_gpu_launch(device, WS_QUEUE_MAIN, edges_kernel, dim3(nchunks, job->nseries), THREADS, *job);
}

} // namespace

const ws_ffa_kernels ws_gpu_ffa_kernels = {
    .detrend = detrend, .integrate = integrate, .fold = ws_gpu_ffa_fold};
