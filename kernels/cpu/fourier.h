#pragma once
#include <fftw3.h>

#include "cpu/cpu.h"

typedef void ws_cpu_resample_fn(int threads, const ws_resample_job *job);
typedef void ws_cpu_whiten_fn(int threads, const ws_whiten_job *job);
typedef void ws_cpu_powers_fn(int threads, const ws_powers_job *job, fftwf_plan forward);
typedef void ws_cpu_harmonics_fn(int threads, const ws_harmonics_job *job);
WS_DECLARE_SIMD(ws_cpu_resample_fn, ws_cpu_resample);
WS_DECLARE_SIMD(ws_cpu_whiten_fn, ws_cpu_whiten);
WS_DECLARE_SIMD(ws_cpu_powers_fn, ws_cpu_powers);
WS_DECLARE_SIMD(ws_cpu_harmonics_fn, ws_cpu_sum_harmonics);

/* A plan for one complex transform between distinct, aligned arrays, which lasts as long as the process. */
fftwf_plan ws_cpu_lasting_plan(int length, int sign);

extern const ws_fourier_kernels ws_cpu_fourier_kernels;
