/* Cleaning: each channel to zero mean and unit variance, with interference removed. */
#pragma once
#include "pipeline/stream.h"

typedef struct {
    double threshold; /* robust sigma by which a channel must stand out to be masked; default 4 */
    double window_s;  /* statistics window, rounded up to a power of two samples; default 1.5 */
    bool channels;    /* mask channels automatically */
    bool undispersed; /* remove what arrives across the band at once, where it is detected */
    /* Of that, whether to spare what lasts, such as hum. A slow, wide pulse looks the same, so work on
     * pulsars does unless the user insists. */
    bool spare_common, common_given;
} ws_clean_options;

static inline void ws_spare_pulsars(ws_clean_options *options) {
    options->spare_common |= !options->common_given;
}

#define WS_CLEAN_WINDOW_S 1.5

extern const ws_stage ws_clean_stage; /* settings: ws_clean_options */

/* Masked samples read as the cursor's absent value. */
ws_stream *ws_stream_clean(ws_stream *input, const ws_clean_options *options, ws_error *err);
