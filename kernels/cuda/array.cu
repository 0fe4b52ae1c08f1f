/* Array kernels. Types and operations are chosen at run time by branches that a whole grid takes together,
 * which keeps the plugin to four kernels for arrays, and so quick to load. */
#include <algorithm>

#include "common/array_ops.h"
#include "cuda/gpu.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int64_t MAX_BLOCKS = 1 << 16;
constexpr int DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS;

unsigned grid_for(int64_t items, int per_block) {
    return (unsigned)std::min((items + per_block - 1) / per_block, MAX_BLOCKS);
}

__device__ int64_t first_item() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ int64_t grid_size() {
    return (int64_t)gridDim.x * blockDim.x;
}

template <bool is_complex> __device__ ws_complex fetch(const ws_map_operand &operand, int64_t at) {
    if (!operand.data) return operand.constant;
    return {ws_load(operand.data, operand.type, at),
            is_complex ? ws_load_imaginary(operand.data, operand.type, at) : 0};
}

template <bool is_complex> __global__ void map_kernel(const __grid_constant__ ws_map_job job) {
    for (int64_t index = first_item(); index < job.size; index += grid_size()) {
        int64_t rest = index, at_a = 0, at_b = 0, at_c = 0, at_out = 0;
#pragma unroll 1
        for (int axis = job.ndim - 1; axis >= 0; axis--) {
            int64_t outer = axis ? rest / job.shape[axis] : 0, position = rest - outer * job.shape[axis];
            at_a += position * job.in[0].stride[axis];
            at_b += position * job.in[1].stride[axis];
            at_c += position * job.in[2].stride[axis];
            at_out += position * job.out.stride[axis];
            rest = outer;
        }
        ws_complex a = fetch<is_complex>(job.in[0], at_a), b = fetch<is_complex>(job.in[1], at_b);
        ws_complex c = fetch<is_complex>(job.in[2], at_c);
        ws_complex z = is_complex ? ws_complex_op(job.op, a, b, c)
                                  : ws_cartesian(ws_real_op(job.op, a.re, b.re, c.re), 0);
        ws_store(job.out.data, job.out.type, at_out, z.re, z.im);
    }
}

__global__ void fold_kernel(const __grid_constant__ ws_fold_job job) {
    for (int64_t index = first_item(); index < job.outer * job.parts * job.inner; index += grid_size())
        job.out[index] = ws_fold_one(&job, index);
}

/* A row's elements as unsigned keys of 32 or 64 bits that sort as the numbers do, with NaN last. */
struct Keys {
    const void *data;
    int64_t first, length;
    int bits;

    __device__ uint64_t sign() const { return uint64_t{1} << (bits - 1); }
    __device__ uint64_t all() const { return sign() | (sign() - 1); }

    __device__ uint64_t key(int64_t i) const {
        uint64_t raw = bits == 32 ? ((const uint32_t *)data)[first + i] : ((const uint64_t *)data)[first + i];
        uint64_t infinity = bits == 32 ? 0x7f800000 : 0x7ff0000000000000;
        if ((raw & ~sign()) > infinity) return all();
        return raw ^ (raw & sign() ? all() : sign());
    }

    __device__ double value(uint64_t key) const {
        uint64_t raw = key ^ (key & sign() ? sign() : all());
        return bits == 32 ? (double)__uint_as_float((unsigned)raw) : __longlong_as_double((long long)raw);
    }
};

/* The whole block calls this and select_rank together, and every thread gets the result. */
__device__ unsigned count_numbers(const Keys &keys) {
    __shared__ unsigned total;
    unsigned own = 0;
    for (int64_t i = threadIdx.x; i < keys.length; i += blockDim.x)
        own += keys.key(i) != keys.all();
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, own);
    __syncthreads();
    unsigned count = total;
    __syncthreads();
    return count;
}

/* Radix selection: each pass counts the next digit of the keys that match so far. */
__device__ double select_rank(const Keys &keys, unsigned rank) {
    __shared__ unsigned counts[DIGITS];
    uint64_t found = 0, known = 0;
    for (int shift = keys.bits - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        for (int digit = threadIdx.x; digit < DIGITS; digit += blockDim.x)
            counts[digit] = 0;
        __syncthreads();
        for (int64_t i = threadIdx.x; i < keys.length; i += blockDim.x) {
            uint64_t key = keys.key(i);
            if ((key & known) == found) atomicAdd(&counts[key >> shift & (DIGITS - 1)], 1u);
        }
        __syncthreads();
        int digit = 0;
        while (digit < DIGITS - 1 && rank >= counts[digit])
            rank -= counts[digit++];
        found |= (uint64_t)digit << shift;
        known |= (uint64_t)(DIGITS - 1) << shift;
        __syncthreads();
    }
    return keys.value(found);
}

__global__ void __launch_bounds__(1024) median_kernel(const __grid_constant__ ws_median_job job) {
    for (int64_t row = blockIdx.x; row < job.rows; row += gridDim.x) {
        Keys keys = {job.in, row * job.length, job.length, job.type == WS_FLOAT32 ? 32 : 64};
        unsigned count = count_numbers(keys);
        double median = NAN;
        if (count == job.length || (count > 0 && job.skip_nan)) {
            median = select_rank(keys, count / 2);
            if (count % 2 == 0) median = ws_midpoint(select_rank(keys, count / 2 - 1), median);
        }
        if (threadIdx.x == 0) job.out[row] = median;
    }
}

void map(ws_device *device, const ws_map_job *job) {
    ws_gpu_launch(device, WS_QUEUE_MAIN, job->is_complex ? map_kernel<true> : map_kernel<false>,
                  grid_for(job->size, THREADS), THREADS, *job);
}

void fold(ws_device *device, const ws_fold_job *job) {
    ws_gpu_launch(device, WS_QUEUE_MAIN, fold_kernel, grid_for(job->outer * job->parts * job->inner, THREADS),
                  THREADS, *job);
}

void median(ws_device *device, const ws_median_job *job) {
    int threads = job->length > 1 << 15 ? 1024 : job->length > 1 << 10 ? THREADS : 32;
    ws_gpu_launch(device, WS_QUEUE_MAIN, median_kernel, grid_for(job->rows, 1), threads, *job);
}

} // namespace

const ws_array_kernels ws_gpu_array_kernels = {
    .map = map,
    .fold = fold,
    .median = median,
    .fft_plan = ws_gpu_fft_plan,
    .fft_run = ws_gpu_fft_run,
    .fft_free = ws_gpu_fft_free,
};
