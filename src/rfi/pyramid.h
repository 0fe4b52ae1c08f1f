/* A window's bands at every time resolution, and the boxes in time and frequency that stand out of them. */
#pragma once
#include "rfi/bands.h"

#define WS_PYRAMID_LEVELS 24

/* In bins and bands. */
typedef struct {
    int first, end, first_band, end_band;
    float snr;     /* negative for a loss of power */
    bool is_spike; /* it fills the band, and its DM is surely below any pulsar's */
} ws_rectangle;

typedef WS_LIST(ws_rectangle) ws_rectangles;

/* At level 0 the bands' bins would have unit variance. Each of the next level's is the sum of two. */
typedef struct {
    const ws_bands *bands;
    int nbands, finest, nlevels, count;
    float *levels[WS_PYRAMID_LEVELS]; /* [band][bin], from the finest */
    int strides[WS_PYRAMID_LEVELS];
    int live[WS_MOST_BANDS + 1]; /* bands below each */
} ws_pyramid;

/* Floats of scratch for rows of that many bins. */
size_t ws_pyramid_scratch(int nbands, int stride);

/* Of what is left of the bands once their levels are off. With `by_runs`, of the raw bands, and no finer than
 * runs. */
ws_pyramid ws_pyramid_of(const ws_bands *bands, bool by_runs, float *scratch);
void ws_pyramid_erase(const ws_pyramid *p, const ws_rectangle *r);

static inline float *ws_pyramid_row(const ws_pyramid *p, int level, int band) {
    return p->levels[level] + (size_t)band * p->strides[level];
}

static inline int ws_live_bands(const ws_pyramid *p, int first_band, int end_band) {
    return p->live[end_band] - p->live[first_band];
}

/* In a level's bins [first, end), which may reach outside the window: of one band, or of a rectangle's. */
float ws_band_snr(const ws_pyramid *p, int level, int band, int first, int end);
float ws_group_snr(const ws_pyramid *p, int level, const ws_rectangle *r, int first, int end);

/* Sets `hits`, strongest first, to the boxes of one or two of a level's bins. False if memory runs out. */
bool ws_find_boxes(const ws_pyramid *p, int level, int width, ws_rectangles *hits);

/* A rectangle at a level where it is a few bins long, with each band's S/N in it, made positive. */
typedef struct {
    ws_rectangle r; /* in that level's bins */
    int level;
    float sign, snr[WS_MOST_BANDS];
} ws_blob;

/* From a box to the rectangle of highest S/N nearby. */
ws_blob ws_grow(const ws_pyramid *p, ws_rectangle box, int level, bool in_time_only);

/* All that it spoils, in the bins of level 0. */
ws_rectangle ws_blob_extent(const ws_pyramid *p, const ws_blob *e);
