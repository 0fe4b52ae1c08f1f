/* Code in this folder is compiled as C for the CPU and as CUDA for the GPU. */
#pragma once
#include <float.h>
#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define WS_SHARED static __device__ __forceinline__
#define WS_UNROLL _Pragma("unroll")
#else
#define WS_SHARED static inline __attribute__((always_inline, unused))
#define WS_UNROLL _Pragma("GCC unroll 16")
#endif

#define WS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WS_MAX(a, b) ((a) > (b) ? (a) : (b))
#define WS_CLAMP(x, low, high) WS_MIN(WS_MAX(x, low), high)

#define WS_SIGMA_PER_MAD 1.4826f

/* Unlike isfinite, this vectorises. */
WS_SHARED int ws_finite(float x) {
    return fabsf(x) <= FLT_MAX;
}

/* The value that sorting would put at `rank`. Reorders `values`, which must hold no NAN. */
WS_SHARED float ws_select(float *values, int count, int rank) {
    for (int low = 0, high = count - 1; low < high;) {
        float pivot = values[rank];
        int i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (pivot < values[j])
                j--;
            if (i > j) break;
            float swapped = values[i];
            values[i++] = values[j];
            values[j--] = swapped;
        }
        if (j < rank) low = i;
        if (rank < i) high = j;
    }
    return values[rank];
}

WS_SHARED float ws_median(float *values, int count) {
    return ws_select(values, count, count / 2);
}
