/* A forward FFT of 4,096 points by a block of 256 threads, in three steps of 16. It stays on the chip, so
 * that the work before and after it costs no further trip to memory. */
#pragma once

namespace subband_fft {

constexpr int RADIX = 16, THREADS = 256, PADDED = RADIX + 1;

struct Exchange {
    float2 at[THREADS * PADDED];
};

__device__ __forceinline__ float2 operator+(float2 a, float2 b) {
    return {a.x + b.x, a.y + b.y};
}

__device__ __forceinline__ float2 operator-(float2 a, float2 b) {
    return {a.x - b.x, a.y - b.y};
}

__device__ __forceinline__ float2 operator*(float2 a, float2 b) {
    return {fmaf(a.x, b.x, -a.y * b.y), fmaf(a.x, b.y, a.y * b.x)};
}

__device__ __forceinline__ float2 turn(float turns) {
    float2 unit;
    __sincosf(6.2831853f * (turns - rintf(turns)), &unit.y, &unit.x);
    return unit;
}

__device__ __forceinline__ void four_points(float2 &a, float2 &b, float2 &c, float2 &d) {
    const float2 sum = a + c, difference = a - c, odd_sum = b + d, odd = b - d, rotated = {odd.y, -odd.x};
    a = sum + odd_sum, b = difference + rotated, c = sum - odd_sum, d = difference - rotated;
}

/* Output k is left in x[place(k)]. */
__device__ constexpr int place(int k) {
    return k % 4 * 4 + k / 4;
}

__device__ __forceinline__ void sixteen_points(float2 *x) {
    constexpr float C = 0.92387953f, S = 0.38268343f, R = 0.70710678f;
#pragma unroll
    for (int i = 0; i < 4; i++)
        four_points(x[i], x[i + 4], x[i + 8], x[i + 12]);
    x[5] = x[5] * float2{C, -S}, x[6] = x[6] * float2{R, -R}, x[7] = x[7] * float2{S, -C};
    x[9] = x[9] * float2{R, -R}, x[10] = {x[10].y, -x[10].x}, x[11] = x[11] * float2{-R, -R};
    x[13] = x[13] * float2{S, -C}, x[14] = x[14] * float2{-R, -R}, x[15] = x[15] * float2{-C, S};
#pragma unroll
    for (int i = 0; i < RADIX; i += 4)
        four_points(x[i], x[i + 1], x[i + 2], x[i + 3]);
}

/* Stores output k, turned by k * turns, at out[k * stride]. */
__device__ __forceinline__ void twist(const float2 *x, float turns, float2 *out, int stride) {
    const float2 step = turn(turns);
    float2 factor = step;
    out[0] = x[0];
#pragma unroll
    for (int k = 1; k < RADIX; k++, factor = factor * step)
        out[k * stride] = x[place(k)] * factor;
}

/* Thread t brings point t + 256 j in x[j], and is left with output t + 256 k in x[place(k)]. */
__device__ __forceinline__ void transform(float2 *x, Exchange &shared) {
    const int t = threadIdx.x, high = t / RADIX, low = t % RADIX;
    sixteen_points(x);
    __syncthreads();
    twist(x, -t / 4096.0f, shared.at + t, THREADS);
    __syncthreads();
#pragma unroll
    for (int j = 0; j < RADIX; j++)
        x[j] = shared.at[high * THREADS + j * RADIX + low];
    sixteen_points(x);
    __syncthreads();
    twist(x, -low / 256.0f, shared.at + high * PADDED + low, RADIX * PADDED);
    __syncthreads();
#pragma unroll
    for (int j = 0; j < RADIX; j++)
        x[j] = shared.at[t * PADDED + j];
    sixteen_points(x);
}

} // namespace subband_fft
