/* Cleaning: each channel to zero mean and unit variance, with interference removed. */
#pragma once
#include "stages/stream.h"

typedef struct {
    double threshold; /* robust sigma by which a channel must stand out to be masked; default 4 */
    double window_s;  /* statistics window, rounded up to a power of two samples; default 1.5 */
    bool channels;    /* mask channels automatically */
    bool undispersed; /* remove what arrives across the band at once, where it is detected */
} ws_clean_options;

#define WS_CLEAN_WINDOW_S 1.5

extern const ws_stage ws_clean_stage; /* settings: ws_clean_options */

/* Masked samples read as the cursor's absent value. */
ws_stream *ws_stream_clean(ws_stream *input, const ws_clean_options *options, ws_error *err);
