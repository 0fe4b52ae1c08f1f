#include <cooperative_groups.h>

#include "common/blocks.h"
#include "common/statistics.h"
#include "cuda/channel.cuh"
#include "cuda/gpu.cuh"

namespace {

constexpr int THREADS = 256;

/* Whether the file has the sample, whatever its value. */
__device__ bool is_recorded(const ws_window &window, int t, int c) {
    const ws_raw &raw = window.raw;
    const int row = t < window.count ? raw.row[t] : WS_ROW_ABSENT;
    return row != WS_ROW_ABSENT &&
           !(raw.format.scaled && isnan(raw.offset[(size_t)row * raw.format.nchan + c]));
}

/* A thread takes a run of one channel. */
template <Layout layout> __global__ void decode(const __grid_constant__ ws_decode_job job) {
    const ws_window &window = job.window;
    const ws_scaling &scaling = job.scaling;
    const int64_t item = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    const int column = item % job.nchan, c = job.first_channel + column, end = job.first + job.count;
    const int start = (job.first / RUN + item / job.nchan) * RUN;
    if (start >= end) return;
    float x[RUN];
    Channel<layout>(window, c).read(start, x);
    bool masked = job.masked && job.masked[c];
    if (scaling.channels) {
        const ws_level fit = ws_level_at(&window, &scaling, start, c, job.polarised);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            x[i] =
                ws_weighted((x[i] - (fit.mean + fit.slope * ws_from_middle(&window, start + i))) * fit.gain,
                            scaling.common[start + i], job.polarised);
    }
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        const int t = start + i;
        if (t < job.first || t >= end) continue;
        const bool kept = !masked && (ws_finite(x[i]) || (job.verbatim && is_recorded(window, t, c)));
        job.out[(t - job.first) * job.stride + column] = kept ? x[i] : job.absent;
    }
}

/* A team of threads makes one mean. Each sums a channel over time, and all add those sums in order. */
template <int TEAM> __global__ void average(const __grid_constant__ ws_average_job job) {
    const auto team = cooperative_groups::tiled_partition<TEAM>(cooperative_groups::this_thread_block());
    const int64_t item = ((int64_t)blockIdx.x * THREADS + threadIdx.x) / TEAM;
    const int c = item % job.nchan;
    const ws_bin_range bins = ws_bins_in_piece(&job, c);
    const int64_t bin = bins.first + item / job.nchan;
    if (bin >= bins.end) return;
    const ws_bin_part part = ws_part_of_bin(&job, bins.origin, bin);
    double sum = 0, count = 0;
    for (int done = 0; done < job.channels; done += TEAM) {
        ws_running_sum own = {0, 0};
        const int mine = done + team.thread_rank();
        if (mine < job.channels) own = ws_sum_channel(&job, part, (int64_t)c * job.channels + mine);
        for (int i = 0; i < min(TEAM, job.channels - done); i++)
            sum += team.shfl(own.sum, i), count += team.shfl((double)own.count, i);
    }
    if (part.finished && team.thread_rank() == 0)
        job.means[bin * job.bin_stride + c * job.channel_stride] = ws_mean(sum, count, (double)job.least);
}

__global__ void mueller(const __grid_constant__ ws_mueller_job job) {
    const int64_t item = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    const int t = item / job.nchan, c = item % job.nchan;
    if (t >= job.count) return;
    ws_mueller_store(&job, 0, t, c, ws_mueller_row(&job, 0, t, c));
    if (job.nproducts > 1) ws_mueller_polarised(&job, t, c);
}

__global__ void gate(const __grid_constant__ ws_gate_job job) {
    const int64_t item = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (item < (int64_t)job.count * job.nchan) ws_gate_sample(&job, item / job.nchan, item % job.nchan);
}

void launch_decode(ws_device *device, ws_queue queue, const ws_decode_job *job) {
    const int64_t nruns = ws_blocks(job->first + job->count, RUN) - job->first / RUN;
    FOR_LAYOUT(
        decode,
        job->window)<<<ws_blocks(nruns * job->nchan, THREADS), THREADS, 0, ws_gpu_stream(device, queue)>>>(
        *job);
    ws_gpu_check(device, cudaGetLastError());
}

void launch_average(ws_device *device, ws_queue queue, const ws_average_job *job) {
    const int team = job->channels < 16 ? 1 : 32;
    const int64_t nbins = WS_MIN(job->count / job->step + 2, (int64_t)job->nbins);
    (team == 1 ? average<1> : average<32>)<<<ws_blocks(nbins * job->nchan * team, THREADS), THREADS, 0,
                                             ws_gpu_stream(device, queue)>>>(*job);
    ws_gpu_check(device, cudaGetLastError());
}

void launch_mueller(ws_device *device, ws_queue queue, const ws_mueller_job *job) {
    mueller<<<ws_blocks((int64_t)job->count * job->nchan, THREADS), THREADS, 0,
              ws_gpu_stream(device, queue)>>>(*job);
    ws_gpu_check(device, cudaGetLastError());
}

void launch_gate(ws_device *device, ws_queue queue, const ws_gate_job *job) {
    gate<<<ws_blocks((int64_t)job->count * job->nchan, THREADS), THREADS, 0, ws_gpu_stream(device, queue)>>>(
        *job);
    ws_gpu_check(device, cudaGetLastError());
}

} // namespace

const ws_block_kernels ws_gpu_block_kernels = {
    .decode = launch_decode, .average = launch_average, .mueller = launch_mueller, .gate = launch_gate};
