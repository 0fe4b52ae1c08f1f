/* FFTs whose length has a factor that FFTW has no vector code for: ws_summed_factor, which is odd and mostly
 * prime. One step of Cooley and Tukey's method (1965, Math. Comp. 19, 297) takes it out by direct sums. */
#pragma once
#include "backend/array_kernels.h"

typedef struct ws_prime_fft ws_prime_fft;

/* The complex transforms that are left after that. */
ws_fft_shape ws_prime_fft_rest(const ws_fft_shape *shape);

/* NULL if there is no memory; release with free. */
ws_prime_fft *ws_prime_fft_new(const ws_fft_shape *shape);

/* The steps before and after the rest. `work` holds the rest's rows. A real inverse passes through `out`
 * in the first, and overwrites `in` in the second. */
void ws_prime_fft_begin(const ws_prime_fft *fft, void *in, void *out, void *work);
void ws_prime_fft_end(const ws_prime_fft *fft, void *in, void *out, void *work);
