/* Exact dedispersion. */
#include "common/dedisperse.h"
#include "cuda/gpu.cuh"

namespace {

constexpr int WARPS = 8, EACH = WS_SERIES_TILE / WARP;

__global__ void turn(const __grid_constant__ ws_turn_job job, int squares_across) {
    __shared__ float square[WARP][WARP + 1];
    const int top = blockIdx.x / squares_across * WARP, left = blockIdx.x % squares_across * WARP;
    for (int i = threadIdx.y; i < WARP; i += WARPS) {
        const int r = top + i, c = left + threadIdx.x;
        const float x = r < job.nrows && c < job.ncolumns ? job.in[r * job.in_stride + c] : 0;
        square[i][threadIdx.x] = ws_finite(x) ? x : 0;
    }
    __syncthreads();
    for (int i = threadIdx.y; i < WARP; i += WARPS) {
        const int r = top + threadIdx.x, c = left + i;
        if (r < job.width && c < job.ncolumns) job.out[c * job.out_stride + r] = square[threadIdx.x][i];
    }
}

/* A warp makes one tile of one row. A block's rows are neighbours, and find each other's terms in the cache.
 */
__global__ void add_shifted(const __grid_constant__ ws_shift_job job) {
    const int64_t item = (int64_t)blockIdx.x * WARPS + threadIdx.y;
    const int64_t row = item % job.nrows, t = item / job.nrows * WS_SERIES_TILE;
    if (t >= (int64_t)job.ntiles * WS_SERIES_TILE) return;
    const ws_shifted_row *terms = job.terms + row * job.nterms;
    const int first = ws_terms_below(terms, job.nterms, 1 - WS_SERIES_TILE - job.first - t),
              end = ws_terms_below(terms, job.nterms, job.count - job.first - t);
    if (job.onto && first == end) return;
    float sums[EACH], *out = job.out + row * job.out_stride + t + threadIdx.x;
    const float *in = job.in + job.first + t + threadIdx.x;
#pragma unroll
    for (int i = 0; i < EACH; i++)
        sums[i] = job.onto ? out[i * WARP] : 0;
#pragma unroll 4
    for (int k = first; k < end; k++) {
        const float *x = in + terms[k].row * job.in_stride + terms[k].shift;
#pragma unroll
        for (int i = 0; i < EACH; i++)
            sums[i] += __ldg(x + i * WARP);
    }
#pragma unroll
    for (int i = 0; i < EACH; i++)
        out[i * WARP] = sums[i];
}

} // namespace

void ws_gpu_turn(ws_device *device, ws_queue queue, const ws_turn_job *job) {
    const unsigned across = ws_blocks(job->ncolumns, WARP);
    ws_gpu_launch(device, queue, turn, across * ws_blocks(job->width, WARP), dim3(WARP, WARPS), *job, across);
}

void ws_gpu_add_shifted(ws_device *device, ws_queue queue, const ws_shift_job *job) {
    const unsigned blocks = ws_blocks((int64_t)job->nrows * job->ntiles, WARPS);
    ws_gpu_launch(device, queue, add_shifted, blocks, dim3(WARP, WARPS), *job);
}
