#include "common/simulate.h"
#include "cuda/gpu.cuh"

namespace {

constexpr int THREADS = 128;
constexpr int EACH = 8; /* samples of noise for a thread, which fill NBITS bytes */

template <int NBITS> __global__ void make_noise(const __grid_constant__ ws_noise_job job) {
    const int64_t first = (job.first / EACH + (int64_t)blockIdx.x * THREADS + threadIdx.x) * EACH;
    const int64_t at = (first - job.first) * NBITS / 8, end = job.count * NBITS / 8;
    if (at >= end) return;
    constexpr int WORDS = (NBITS + 3) / 4;
    uint32_t words[WORDS] = {};
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const ws_normals normals = ws_noise_group(job.seed, first / 4 + half);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float value = job.mean + job.sigma * normals.value[i];
            const int bit = (4 * half + i) * NBITS;
            words[bit / 32] |= (NBITS == 32 ? __float_as_uint(value) : ws_noise_code(value, NBITS % 32))
                               << bit % 32;
        }
    }
    if (NBITS >= 4 && at >= 0 && at + NBITS <= end && (uintptr_t)(job.bytes + at) % 4 == 0) {
#pragma unroll
        for (int i = 0; i < WORDS; i++)
            reinterpret_cast<uint32_t *>(job.bytes + at)[i] = words[i];
        return;
    }
#pragma unroll
    for (int i = 0; i < NBITS; i++)
        if (at + i >= 0 && at + i < end) job.bytes[at + i] = (uint8_t)(words[i / 4] >> i % 4 * 8);
}

void noise(ws_device *device, ws_queue queue, const ws_noise_job *job) {
    void (*const kernels[])(ws_noise_job) = {make_noise<1>, make_noise<2>,  make_noise<4>,
                                             make_noise<8>, make_noise<16>, make_noise<32>};
    const unsigned blocks = ws_blocks(job->count + EACH, EACH * THREADS);
    ws_gpu_launch(device, queue, kernels[__builtin_ctz(job->nbits)], blocks, THREADS, *job);
}

/* A thread takes a run of the channels in one byte, or of one wider channel. */
__global__ void add_signals(const __grid_constant__ ws_inject_job job, int together, int columns) {
    const int64_t index = (int64_t)blockIdx.x * THREADS + threadIdx.x,
                  start = index / columns * WS_INJECT_RUN;
    const int first = (int)(index % columns) * together;
    for (int c = first; start < job.count && c < min(first + together, job.raw.format.nchan); c++)
        ws_inject_run(&job, (int)start, c);
}

void inject(ws_device *device, ws_queue queue, const ws_inject_job *job) {
    const int together = WS_MAX(8 / job->raw.format.nbits, 1);
    const int columns = (int)ws_blocks(job->raw.format.nchan, together);
    const unsigned blocks = ws_blocks((int64_t)columns * ws_blocks(job->count, WS_INJECT_RUN), THREADS);
    ws_gpu_launch(device, queue, add_signals, blocks, THREADS, *job, together, columns);
}

} // namespace

const ws_simulate_kernels ws_gpu_simulate_kernels = {.noise = noise, .inject = inject};
