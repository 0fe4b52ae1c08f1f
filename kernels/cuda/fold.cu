/* A thread holds a run of one channel's samples in registers and adds it to each fold. A warp's channels are
 * neighbours in the tallies, so its atomic additions travel together. */
#include "common/fold.h"
#include "cuda/channel.cuh"
#include "cuda/gpu.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int FOLDS_A_THREAD = 16;

__device__ __forceinline__ void add_to_folds(const ws_tally_job &job, int t, const int (&values)[RUN],
                                             int32_t *sums, size_t width) {
    const ws_tallies &tallies = job.tallies;
    const int first = blockIdx.y * FOLDS_A_THREAD;
    for (int fold = first; fold < min(first + FOLDS_A_THREAD, tallies.nfolds); fold++) {
        const ws_fold_rows rows = tallies.folds[fold];
        const ws_phase_line line = job.lines[(size_t)(t / WS_FOLD_CHUNK) * tallies.nfolds + fold];
        int32_t *own = sums + rows.first_row * width;
        uint32_t phase = line.phase + line.step * (t % WS_FOLD_CHUNK);
        int bin = ws_phase_bin(phase, rows.nbin), sum = 0;
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            sum += values[i];
            phase += line.step;
            const int next = ws_phase_bin(phase, rows.nbin);
            if (next != bin || i == RUN - 1) {
                atomicAdd(own + bin * width, sum);
                sum = 0;
            }
            bin = next;
        }
    }
}

__device__ __forceinline__ bool is_wanted(const ws_tally_job &job, int t) {
    return t >= job.from && t < job.to;
}

template <Layout layout> __device__ void add_samples(const ws_tally_job &job, int c, int t) {
    const ws_window &window = job.window;
    const ws_level fit = ws_level_at(&window, &job.scaling, t, c, false);
    if (isnan(fit.gain)) return;
    float x[RUN];
    int values[RUN], present = 0;
    Channel<layout>(window, c).read(t, x);
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        const float own = (x[i] - (fit.mean + fit.slope * ws_from_middle(&window, t + i))) * fit.gain;
        int here;
        values[i] = ws_fold_sample(own, is_wanted(job, t + i) ? job.scaling.common[t + i] : NAN, job.dropout,
                                   job.limit, &here);
        present += here;
    }
    if (blockIdx.y == 0) atomicAdd(job.tallies.present + c, present);
    add_to_folds(job, t, values, job.tallies.sums + ws_tally_place(&job.tallies, 0, c),
                 ws_tally_width(&job.tallies));
}

__device__ void count_hits(const ws_tally_job &job, int t) {
    int values[RUN];
#pragma unroll
    for (int i = 0; i < RUN; i++)
        values[i] = is_wanted(job, t + i) && ws_finite(job.scaling.common[t + i]);
    add_to_folds(job, t, values, job.tallies.hits, 1);
}

/* One thread for each run of each channel, and then one for each run's hits. */
template <Layout layout> __global__ void add_runs(const __grid_constant__ ws_tally_job job, int nruns) {
    const int64_t item = (int64_t)blockIdx.x * THREADS + threadIdx.x, nchan = job.tallies.nchan;
    const int first = job.from / RUN;
    if (item < nruns * nchan)
        add_samples<layout>(job, item % nchan, (first + item / nchan) * RUN);
    else if (item < nruns * (nchan + 1))
        count_hits(job, (first + item - nruns * nchan) * RUN);
}

__global__ void gather_bands(const __grid_constant__ ws_gather_job job) {
    const ws_tallies &tallies = job.tallies;
    const int band = blockIdx.x, fold = blockIdx.y;
    const int64_t nchan = tallies.nchan;
    const ws_fold_rows rows = tallies.folds[fold];
    for (int bin = threadIdx.x; bin < rows.nbin; bin += blockDim.x) {
        ws_band_bin out = {0, 0};
        for (int c = band * nchan / job.nband; c < (band + 1) * nchan / job.nband; c++) {
            const int from = bin + ws_channel_shift(job.rates[fold], job.delays[c], rows.nbin);
            const int row = rows.first_row + (from < rows.nbin ? from : from - rows.nbin);
            out.sum += tallies.sums[ws_tally_place(&tallies, row, c)];
            out.exposure += (int64_t)tallies.present[c] * tallies.hits[row];
        }
        job.bins[(size_t)band * tallies.nrows + rows.first_row + bin] = out;
    }
}

void add(ws_device *device, ws_queue queue, const ws_tally_job *job) {
    const int nruns = ws_blocks(job->to, RUN) - job->from / RUN;
    const dim3 grid(ws_blocks((int64_t)nruns * (job->tallies.nchan + 1), THREADS),
                    ws_blocks(job->tallies.nfolds, FOLDS_A_THREAD));
    ws_gpu_launch(device, queue, FOR_LAYOUT(add_runs, job->window), grid, THREADS, *job, nruns);
}

void gather(ws_device *device, ws_queue queue, const ws_gather_job *job) {
    ws_gpu_launch(device, queue, gather_bands, dim3(job->nband, job->tallies.nfolds), THREADS / 2, *job);
}

} // namespace

const ws_fold_kernels ws_gpu_fold_kernels = {.add = add, .gather = gather};
