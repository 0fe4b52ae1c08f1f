/* Sparks, radar and packets: rectangles in time and frequency that no dispersed track explains. */
#pragma once
#include "rfi/pyramid.h"

/* Each takes a pyramid's scratch, and is false if memory runs out. */

/* Sets `bands->bursts` where wide bursts are bright enough to pass for a receiver's trends. */
bool ws_find_wide_bursts(ws_bands *bands, float *scratch);

/* Sets `found` and `dampers`, once the trends are known. */
bool ws_find_impulses(const ws_bands *bands, float *scratch, ws_rectangles *found, ws_dampers *dampers);
