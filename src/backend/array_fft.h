/* Fourier transforms of an array along one axis, with NumPy's conventions. */
#pragma once
#include "backend/array.h"

typedef enum {
    WS_NORM_BACKWARD,
    WS_NORM_ORTHO,
    WS_NORM_FORWARD
} ws_fft_norm; /* which way divides by length */

typedef struct {
    ws_fft_kind kind;
    int axis;
    int64_t length; /* the input is cut or padded with zeros to this; 0 leaves it as it is */
    ws_fft_norm norm;
} ws_fft_options;

/* Single precision stays single, and all else becomes double. */
bool ws_array_fft(ws_array *out, const ws_array *array, const ws_fft_options *options, ws_error *err);
