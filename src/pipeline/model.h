/* What cleaning decided about one window: enough to clean any of its samples on the host. */
#pragma once
#include "pipeline/windows.h"

typedef struct {
    ws_window_span span;
    int nchan, cell_shift, ncells;
    int64_t bad_samples; /* NaN or infinite */
    ws_channel *channels;
    uint8_t *alive; /* [cell][channel]: 0 or 1 */
    float *common;  /* [time from the origin] */
} ws_model;

ws_model *ws_model_new(int nchan, const ws_windows *windows, int64_t k); /* NULL if out of memory */
void ws_model_free(ws_model *model);                                     /* accepts NULL */

size_t ws_model_bytes(int nchan, const ws_windows *windows);

/* Cleans channels [first, first + count) of the stream's spectrum `time`, in place. */
void ws_model_apply(const ws_model *model, int64_t time, int first, int count, float absent, float *x);

/* Live channels in each of `nbands` bands of a cell. */
void ws_model_count_live(const ws_model *model, int cell, int nbands, int32_t *live);

/* Spectra in [from, to) of the window that are neither missing nor blanked. */
int ws_model_count_present(const ws_model *model, int from, int to);

/* Live samples among the stream's spectra [first, end) that the window owns. */
int64_t ws_model_count_samples(const ws_model *model, int64_t first, int64_t end);
