/* Each window's baseline is fitted by itself, so a drifting gain leaves a step at every seam. Steps at
 * regular times would pass for slow pulsars. */
#pragma once
#include "pipeline/weights.h"

/* Spreads the step and kink that the channels share, between a window and the one before, smoothly over the
 * later one. */
void ws_hide_seam(ws_weights *weights, const ws_weights *before);
