/* The host's copy of one window's ws_scaling, which cleaning steps decide and sinks count. */
#pragma once
#include "core/list.h"
#include "pipeline/windows.h"

/* Undispersed interference that was blanked. Times count from the window's origin. */
typedef struct {
    int first, end, first_channel, end_channel;
    float snr;
} ws_impulse;

/* Where one band has a very bright pulse, and the gain that would make it merely bright. */
typedef struct {
    int band, first_run, end_run;
    float gain;
} ws_damper;

typedef WS_LIST(ws_damper) ws_dampers;

typedef struct {
    ws_window_span span;
    int nchan, cell_shift, ncells;
    int64_t bad_samples; /* NaN or infinite */
    float redness;       /* slow zero-DM power that cleaning saw and left, over white noise's; or 0 */
    ws_channel *channels;
    uint8_t *alive; /* [cell][channel]: scores, as in ws_examine_job */
    float *common;  /* [time from the origin] */
    float *levels;  /* [run][band], or NULL */
    ws_mesh mesh;
    WS_LIST(ws_impulse) impulses;
    ws_dampers dampers;
    struct ws_zero_dm *zero_dm; /* lent by a step that summed these bands, for the next; or NULL */
} ws_weights;

ws_weights *ws_weights_new(int nchan, const ws_windows *windows, int64_t k); /* NULL if out of memory */
void ws_weights_free(ws_weights *weights);                                   /* accepts NULL */

size_t ws_weights_bytes(int nchan, const ws_windows *windows);
size_t ws_levels_bytes(int nchan, const ws_windows *windows);

static inline int ws_weights_runs(const ws_weights *weights) {
    return ((weights->span.count - 1) >> weights->mesh.run_shift) + 1;
}

/* Live channels in one band of the mesh, during a cell. */
int ws_weights_count_band(const ws_weights *weights, int cell, int band);

/* Masks the channels whose gain is unusable, and those in `masked`, which may be NULL. */
void ws_weights_mask(ws_weights *weights, const uint8_t *masked);

/* Live channels in each of `nbands` bands of a cell. */
void ws_weights_count_live(const ws_weights *weights, int cell, int nbands, int32_t *live);

/* Spectra in [from, to) of the window that are neither missing nor blanked. */
int ws_weights_count_present(const ws_weights *weights, int from, int to);

/* Live samples among the stream's spectra [first, end) that the window owns. */
int64_t ws_weights_count_samples(const ws_weights *weights, int64_t first, int64_t end);
