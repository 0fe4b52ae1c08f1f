/* The CPU's kernels. The back end's table and every *_simd.c file exist once for each instruction set. */
#pragma once
#include <fftw3.h>

#include "backend/backend.h"
#include "core/isa.h"

extern const ws_array_kernels WS_SIMD(ws_cpu_array_kernels);
extern const ws_block_kernels WS_SIMD(ws_cpu_block_kernels);
extern const ws_ffa_kernels WS_SIMD(ws_cpu_ffa_kernels);
extern const ws_fold_kernels WS_SIMD(ws_cpu_fold_kernels);
extern const ws_fourier_kernels WS_SIMD(ws_cpu_fourier_kernels);
extern const ws_search_kernels WS_SIMD(ws_cpu_search_kernels);
extern const ws_simulate_kernels WS_SIMD(ws_cpu_simulate_kernels);
extern const ws_coherent_kernels ws_cpu_coherent_kernels;
extern const ws_user_kernels ws_cpu_user_kernels;

/* Work on fewer elements of arrays is done before a sleeping thread wakes. */
#define WS_PARALLEL_ELEMENTS (1 << 17)

/* Kernels that are in another file than their table. */
void WS_SIMD(ws_cpu_array_fold)(ws_device *device, const ws_fold_job *job);
void WS_SIMD(ws_cpu_array_locate)(ws_device *device, const ws_fold_job *job);
void WS_SIMD(ws_cpu_array_median)(ws_device *device, const ws_median_job *job);
void WS_SIMD(ws_cpu_examine)(ws_device *device, ws_queue queue, const ws_examine_job *job);
void WS_SIMD(ws_cpu_sum_bands)(ws_device *device, ws_queue queue, const ws_bands_job *job);
void WS_SIMD(ws_cpu_transpose)(ws_device *device, ws_queue queue, const ws_transpose_job *job);
void WS_SIMD(ws_cpu_turn)(ws_device *device, ws_queue queue, const ws_turn_job *job);
void WS_SIMD(ws_cpu_add_shifted)(ws_device *device, ws_queue queue, const ws_shift_job *job);
ws_fft_plan *ws_cpu_fft_plan(ws_device *device, const ws_fft_shape *shape, size_t *work_bytes, ws_error *err);
bool ws_cpu_fft_run(ws_device *device, ws_fft_plan *plan, void *in, void *out, void *work, ws_error *err);
void ws_cpu_fft_free(ws_device *device, ws_fft_plan *plan);
bool ws_cpu_target(ws_device *device, char target[WS_TARGET_BYTES], ws_error *err);
bool ws_cpu_compile(const char *target, const char *source, bool fast, ws_bytes *binary, ws_bytes *log,
                    ws_error *err);

/* A plan for one complex transform between distinct, aligned arrays, which lasts as long as the process. */
fftwf_plan ws_cpu_lasting_plan(int length, int sign);
