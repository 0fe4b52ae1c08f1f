/* The level and the scatter of noise that has bursts and interference in it. */
#pragma once
#include <stdint.h>

typedef struct {
    double mean, sigma;
    int64_t count; /* of finite values */
} ws_robust;

/* Leaves out outliers and values that are not finite. Sigma is 0 only if all are equal, or there are none. */
ws_robust ws_robust_moments(const float *values, int64_t count);
