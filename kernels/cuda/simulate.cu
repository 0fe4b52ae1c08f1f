#include "common/receiver.h"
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

constexpr int TIMES = 32;

/* A thread takes a run of one channel. Those of a block share each term's function of time. */
__global__ void make_received(const __grid_constant__ ws_receiver_job job, int columns) {
    __shared__ float levels[TIMES];
    const int64_t first = job.first / 4 * 4 + (int64_t)(blockIdx.x / columns) * TIMES;
    const int low = (int)(blockIdx.x % columns) * THREADS, c = low + (int)threadIdx.x;
    float power[TIMES], gain[TIMES];
    for (int t = 0; t < TIMES; t++)
        power[t] = gain[t] = 1;
    for (const ws_sky_term *term = job.terms; term < job.terms + job.nterms; term++) {
        if (term->end_channel <= low || term->first_channel >= low + THREADS ||
            !ws_term_reaches(term, first, first + TIMES))
            continue;
        __syncthreads();
        if (threadIdx.x < TIMES) levels[threadIdx.x] = ws_term_at(term, first + threadIdx.x, 0);
        __syncthreads();
        const bool inside = c >= term->first_channel && c < term->end_channel;
        const float weight = ws_spectrum_at(&term->spectrum, (float)c, 0);
        for (int t = 0; inside && t < TIMES; t++) {
            const float value = (term->lag != 0 ? ws_term_at(term, first + t, c) : levels[t]) * weight;
            if (term->is_gain)
                gain[t] *= ws_gain_of(value);
            else
                power[t] += value;
        }
    }
    for (int t = 0; c < job.nchan && t < TIMES; t += 4) {
        const ws_normals normals = ws_receiver_normals(job.seed, (first + t) / 4, c);
        for (int i = 0; i < 4; i++) {
            const int64_t row = first + t + i - job.first;
            const float value = ws_detected(&job, power[t + i] * gain[t + i], normals.value[i]);
            if (row < 0 || row >= job.count) continue;
            if (job.nbits == 32)
                reinterpret_cast<float *>(job.bytes)[row * job.nchan + c] = value;
            else
                job.bytes[row * job.nchan + c] = (uint8_t)ws_noise_code(value, 8);
        }
    }
}

void receive(ws_device *device, ws_queue queue, const ws_receiver_job *job) {
    const int columns = (int)ws_blocks(job->nchan, THREADS);
    const unsigned blocks = columns * ws_blocks(job->count + job->first % 4, TIMES);
    ws_gpu_launch(device, queue, make_received, blocks, THREADS, *job, columns);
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

const ws_simulate_kernels ws_gpu_simulate_kernels = {.noise = noise, .receive = receive, .inject = inject};
