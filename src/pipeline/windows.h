/* How a stream is cut into windows for statistics. The cut depends on nothing but the stream and the window's
 * length, so neither do results. */
#pragma once
#include "backend/search_kernels.h"
#include "common/shared.h"
#include "core/header.h"

typedef struct {
    int64_t nsamp;
    int length; /* a power of two */
    int cell_shift;
    int lookback;   /* samples before its own that every window looks at */
    bool hindsight; /* see ws_window_in_hindsight */
} ws_windows;

/* Window k owns samples from k * length. The last also looks back over the one before, to see enough. */
typedef struct {
    int64_t origin; /* the first sample that it looks at */
    int count;
    int first_owned; /* from the origin */
} ws_window_span;

static inline ws_windows ws_windows_for(const ws_header *header, double window_s) {
    enum { SHORTEST_SHIFT = 10, USUAL_SHORTEST = 2048, LONGEST_SHIFT = 22, CELLS_SHIFT = 6 };
    const double wanted = WS_MIN(WS_MAX(window_s / header->tsamp_s, USUAL_SHORTEST), (double)header->nsamp);
    int shift = SHORTEST_SHIFT;
    while (shift < LONGEST_SHIFT && (1 << shift) < wanted)
        shift++;
    return (ws_windows){header->nsamp, 1 << shift, shift - CELLS_SHIFT, 0, false};
}

/* The longest windows within `most_s`, or else the shortest that there are. Each also looks back, since so
 * short a mean would take much of a wide pulse with it, and so short a stretch hides what is lasting
 * interference. */
static inline ws_windows ws_windows_within(ws_windows windows, const ws_header *header, double most_s,
                                           double slowest_s) {
    enum { SHORTEST = 128, LEAST_EXTENT = 2048, IN_EXTENT = 4 };
    int extent = windows.length;
    while (windows.length > SHORTEST && windows.length * header->tsamp_s > most_s)
        windows.length /= 2;
    while (extent > WS_MAX(IN_EXTENT * windows.length, LEAST_EXTENT))
        extent /= 2, windows.cell_shift--;
    windows.lookback = extent - windows.length;
    /* A much shorter extent that saw the whole of the widest pulse would take it for the baseline. */
    windows.hindsight = windows.lookback && 3 * extent * header->tsamp_s >= 2 * slowest_s;
    return windows;
}

/* The most samples that a window looks at. */
static inline int ws_window_extent(const ws_windows *windows) {
    return windows->length + windows->lookback;
}

static inline ws_window_span ws_window_at(const ws_windows *windows, int64_t k) {
    const int64_t start = k * windows->length, end = WS_MIN(start + windows->length, windows->nsamp);
    const int64_t cell = (int64_t)1 << windows->cell_shift;
    const int64_t origin = (WS_MAX(end - ws_window_extent(windows), 0) + cell - 1) / cell * cell;
    return (ws_window_span){origin, (int)(end - origin), (int)(start - origin)};
}

/* Whose weights measure window k's samples, once windows before `end` have come. A live window cannot tell
 * what begins near its end, so the next takes over if it looks back so far. */
static inline int64_t ws_window_in_hindsight(const ws_windows *windows, int64_t k, int64_t end) {
    return k +
           (windows->hindsight && k + 1 < end && ws_window_at(windows, k + 1).origin <= k * windows->length);
}

/* Bands have several channels where they can. Long windows get long runs, to bound the host's work. */
static inline ws_mesh ws_mesh_for(int nchan, const ws_windows *windows) {
    enum { MOST_VALUES = 1 << 22, LONGEST_RUN_SHIFT = 8 };
    ws_mesh mesh = {nchan, 0, 4};
    while (mesh.nbands > WS_CLAMP(nchan / 8, 16, WS_MOST_BANDS))
        mesh.nbands = ((nchan - 1) >> ++mesh.band_shift) + 1;
    while (mesh.run_shift < LONGEST_RUN_SHIFT &&
           (ws_window_extent(windows) >> mesh.run_shift) * mesh.nbands > MOST_VALUES / WS_RUN_BINS)
        mesh.run_shift++;
    return mesh;
}

static inline int ws_band_start(int nchan, int band, int nbands) {
    return (int)((int64_t)band * nchan / nbands);
}
