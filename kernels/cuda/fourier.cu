#include "common/whitening.h"
#include "cuda/gpu.cuh"
#include "cuda/subband_fft.cuh"

using namespace subband_fft;

namespace {

static_assert(THREADS * RADIX == WS_SUBBAND && THREADS * RADIX == WS_NOISE_BINS && WARP == WS_CELL);

template <typename... Jobs> void launch(ws_device *device, void (*kernel)(Jobs...), dim3 grid, Jobs... jobs) {
    ws_gpu_launch(device, WS_QUEUE_MAIN, kernel, grid, THREADS, jobs...);
}

__device__ __forceinline__ int64_t item() {
    return (int64_t)blockIdx.x * THREADS + threadIdx.x;
}

__device__ __forceinline__ float2 *spectrum(const ws_spectra &spectra) {
    return reinterpret_cast<float2 *>(spectra.values) + blockIdx.y * spectra.stride;
}

__device__ __forceinline__ float2 *subband(const ws_subbands &subbands, int b) {
    return reinterpret_cast<float2 *>(subbands.values) +
           ((int64_t)blockIdx.y * subbands.count + b) * WS_SUBBAND;
}

__device__ __forceinline__ float power_of(float2 x) {
    return x.x * x.x + x.y * x.y;
}

/* ---- Series ---- */

__global__ void expand(const ws_expand_job job) {
    const int64_t i = item(), place = job.first + i;
    if (i >= job.length) return;
    job.series[i] =
        i < job.count ? job.ring[place - (place >= job.ring_length ? job.ring_length : 0)] - WS_BYTE_ZERO : 0;
}

__global__ void resample(const ws_resample_job job) {
    const int64_t i = item(), within = i % WS_RESAMPLING_RUN;
    if (i >= job.length) return;
    const float *taps;
    const int64_t start = ws_resampling_start(&job, i - within, &taps);
    job.out[i] = ws_resampled(&job, start + within, taps);
}

/* ---- Whitening ---- */

__global__ void __launch_bounds__(THREADS) find_medians(const ws_whiten_job job) {
    __shared__ int below[32];
    const ws_bins window = job.windows[blockIdx.x];
    int32_t bits[RADIX], median = 0;
#pragma unroll
    for (int j = 0, k = threadIdx.x; j < RADIX; j++, k += THREADS)
        bits[j] = k < window.count ? ws_bits(power_of(spectrum(job.spectra)[window.first + k])) : INT32_MAX;
    if (threadIdx.x < 32) below[threadIdx.x] = 0;
    __syncthreads();
    for (int bit = 30; bit >= WS_MEDIAN_LAST_BIT; bit--) {
        const int32_t tried = median | 1 << bit;
        int count = 0;
#pragma unroll
        for (int j = 0; j < RADIX; j++)
            count += bits[j] < tried;
        for (int lanes = WARP / 2; lanes; lanes /= 2)
            count += __shfl_xor_sync(ALL_LANES, count, lanes);
        if (threadIdx.x % WARP == 0) atomicAdd(below + bit, count);
        __syncthreads();
        if (below[bit] <= window.count / 2) median = tried;
    }
    if (!threadIdx.x) job.medians[(int64_t)blockIdx.y * gridDim.x + blockIdx.x] = ws_from_bits(median);
}

__global__ void apply_gains(const ws_whiten_job job) {
    const ws_gain_ramp ramp = ws_ramp_at(&job, blockIdx.y, blockIdx.x);
    float2 *values = spectrum(job.spectra);
#pragma unroll 4
    for (int32_t k = ramp.first + threadIdx.x; k < ramp.end; k += THREADS) {
        const float gain = ws_gain_at(ramp, k, job.spectra.nbins);
        values[k] = {values[k].x * gain, values[k].y * gain};
    }
}

__global__ void find_reaches(const ws_zap_job job) {
    __shared__ int32_t reach;
    const ws_bins range = job.ranges[blockIdx.x];
    if (!threadIdx.x) reach = 0;
    __syncthreads();
    float most = 0;
    for (int k = threadIdx.x; k < range.count; k += THREADS)
        most = fmaxf(most, power_of(spectrum(job.spectra)[range.first + k]));
    if (const int32_t own = ws_sidelobe_reach(most)) atomicMax(&reach, own);
    __syncthreads();
    if (!threadIdx.x) job.reaches[(int64_t)blockIdx.y * job.nranges + blockIdx.x] = reach;
}

__global__ void zero_ranges(const ws_zap_job job) {
    const ws_bins range = job.ranges[blockIdx.x];
    const int32_t reach = job.reaches[(int64_t)blockIdx.y * job.nranges + blockIdx.x];
    const int64_t end = WS_MIN(range.first + range.count + reach, job.spectra.nbins);
    for (int64_t k = WS_MAX(range.first - reach, 0) + threadIdx.x; k < end; k += THREADS)
        spectrum(job.spectra)[k] = {0, 0};
}

/* ---- Powers ---- */

/* Conjugating before and after makes the transform an inverse one. */
__global__ void __launch_bounds__(THREADS) split(const ws_spectra spectra, const ws_subbands subbands) {
    __shared__ Exchange shared;
    float2 x[RADIX];
    int64_t bin = (int64_t)blockIdx.x * subbands.step - subbands.margin + threadIdx.x;
#pragma unroll
    for (int j = 0; j < RADIX; j++, bin += THREADS) {
        x[j] = bin >= 0 && bin < spectra.nbins ? spectrum(spectra)[bin] : float2{0, 0};
        x[j].y = -x[j].y;
    }
    transform(x, shared);
#pragma unroll
    for (int k = 0; k < RADIX; k++)
        subband(subbands, blockIdx.x)[k * THREADS + threadIdx.x] = {x[place(k)].x, -x[place(k)].y};
}

/* Trials vary fastest among blocks, so that a sub-band is read from memory once. */
__global__ void __launch_bounds__(THREADS, 3) powers(const __grid_constant__ ws_powers_job job) {
    __shared__ Exchange shared;
    const int trial = blockIdx.x % job.powers.ntrials, b = blockIdx.x / job.powers.ntrials;
    const int step = job.subbands.step;
    const ws_chirp_terms chirp = ws_trial_chirp(&job, trial, b);
    const float2 *in = subband(job.subbands, b) + threadIdx.x;
    uint8_t *out = const_cast<uint8_t *>(ws_powers_row(&job.powers, blockIdx.y, trial)) + 2L * b * step;
#pragma unroll 1
    for (int half = 0; half < 2; half++) {
        float2 x[RADIX];
        const float first = threadIdx.x / (float)WS_SUBBAND - job.middle;
#pragma unroll
        for (int j = 0; j < RADIX; j++) {
            const float u = first + j / (float)RADIX;
            x[j] = __ldg(in + j * THREADS) *
                   turn(fmaf(fmaf(chirp.cube, u, chirp.square), u, chirp.linear - 0.5f * half) * u);
        }
        transform(x, shared);
#pragma unroll
        for (int k = 0; k < RADIX; k++) {
            const unsigned bin = k * THREADS + threadIdx.x - job.subbands.margin;
            const float thirds = power_of(x[place(k)]) * ((float)WS_POWER_ONE / WS_SUBBAND / WS_SUBBAND);
            if (bin < step) out[2 * bin + half] = ws_encode_power(thirds);
        }
    }
}

/* ---- Harmonics ---- */

constexpr int WARP_CELLS = 8;

__device__ __noinline__ void rank_place(const ws_harmonics_job &job, const uint8_t *row, int stage,
                                        int32_t at) {
    if (const uint32_t key = ws_rank_sum(&job, row, blockIdx.y, stage, at))
        atomicMax(job.best + ((int64_t)blockIdx.z * job.nstages + stage) * job.ncells + at / WS_CELL, key);
}

/* A lane keeps its place within each of its warp's cells, so all its reads are at fixed offsets. */
__global__ void __launch_bounds__(THREADS) sum_harmonics(const __grid_constant__ ws_harmonics_job job) {
    const int wanted = item() / WARP * WARP_CELLS;
    if (wanted >= ws_cells_summed(&job)) return;
    const int32_t first = wanted * WS_CELL + threadIdx.x % WARP;
    const uint8_t *row = ws_powers_row(&job.powers, blockIdx.z, blockIdx.y);
    uint32_t sums[WARP_CELLS] = {};
#pragma unroll
    for (int stage = 0; stage < WS_HARMONIC_STAGES; stage++) {
        if (stage == job.nstages) return;
#pragma unroll
        for (int n = WS_CELL >> stage; n <= WS_CELL; n += 2 * WS_CELL >> stage) {
            const uint8_t *at = row + (wanted * n + (threadIdx.x % WARP * n + WS_CELL / 2) / WS_CELL);
#pragma unroll
            for (int c = 0; c < WARP_CELLS; c++)
                sums[c] += __ldg(at + c * n);
        }
        uint32_t most = 0;
#pragma unroll
        for (int c = 0; c < WARP_CELLS; c++)
            most = max(most, sums[c]);
        if (most < ws_screen(&job, stage)) continue;
#pragma unroll
        for (int c = 0; c < WARP_CELLS; c++)
            if (sums[c] >= ws_screen(&job, stage)) rank_place(job, row, stage, first + c * WS_CELL);
    }
}

__global__ void harvest(const __grid_constant__ ws_harvest_job job) {
    ws_hit hit;
    if (job.first + item() >= job.end || !ws_find_hit(&job.sums, job.first + item(), &hit)) return;
    const uint32_t at = atomicAdd(job.count, 1);
    if (at < job.capacity) job.hits[at] = hit;
}

__global__ void comb(const __grid_constant__ ws_comb_job job) {
    ws_copy_tooth(&job, blockIdx.x, threadIdx.x, THREADS);
}

} // namespace

const ws_fourier_kernels ws_gpu_fourier_kernels = {
    .expand = [](ws_device *device,
                 const ws_expand_job *job) { launch(device, expand, ws_blocks(job->length, THREADS), *job); },
    .resample =
        [](ws_device *device, const ws_resample_job *job) {
            launch(device, resample, ws_blocks(job->length, THREADS), *job);
        },
    .whiten =
        [](ws_device *device, const ws_whiten_job *job) {
            launch(device, find_medians, dim3(job->nwindows + 1, job->spectra.nseries), *job);
            launch(device, apply_gains, dim3(job->nwindows + 1, job->spectra.nseries), *job);
        },
    .zap =
        [](ws_device *device, const ws_zap_job *job) {
            launch(device, find_reaches, dim3(job->nranges, job->spectra.nseries), *job);
            launch(device, zero_ranges, dim3(job->nranges, job->spectra.nseries), *job);
        },
    .split =
        [](ws_device *device, const ws_spectra *spectra, const ws_subbands *subbands) {
            launch(device, split, dim3(subbands->count, spectra->nseries), *spectra, *subbands);
        },
    .powers =
        [](ws_device *device, const ws_powers_job *job) {
            launch(device, powers, dim3(job->nbands * job->powers.ntrials, job->powers.nseries), *job);
        },
    .sum_harmonics =
        [](ws_device *device, const ws_harmonics_job *job) {
            const unsigned blocks = ws_blocks(job->end_place, THREADS * WARP_CELLS);
            launch(device, sum_harmonics, dim3(blocks, job->powers.ntrials, job->powers.nseries), *job);
        },
    .harvest =
        [](ws_device *device, const ws_harvest_job *job) {
            launch(device, harvest, ws_blocks(job->end - job->first, THREADS), *job);
        },
    .comb = [](ws_device *device, const ws_comb_job *job) { launch(device, comb, job->comb.count, *job); },
};
