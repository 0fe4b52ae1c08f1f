/* Sparks, radar and packets: rectangles in time and frequency that no dispersed track explains. */
#pragma once
#include "rfi/bands.h"

/* In bins and bands. */
typedef struct {
    int first, end, first_band, end_band;
    float snr;     /* negative for a loss of power */
    bool is_spike; /* it fills the band, and its DM is surely near 0 */
} ws_rectangle;

typedef WS_LIST(ws_rectangle) ws_rectangles;

/* Floats of scratch for rows of that many bins. */
size_t ws_impulses_scratch(int nbands, int stride);

/* Sets `found` from what is left of the bands once their levels are off. False if memory runs out. */
bool ws_find_impulses(const ws_bands *bands, float *scratch, ws_rectangles *found);
