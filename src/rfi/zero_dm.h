/* Interference that arrives across the band at once. */
#pragma once
#include "pipeline/model.h"

typedef struct {
    int32_t *sums;                        /* [time][band] from the sum_bands kernel; used up */
    float *scratch;                       /* WS_UNDISPERSED_SCRATCH floats for each sample of a window */
    double delay_per_dm[WS_COMMON_BANDS]; /* of each band, in samples */
} ws_band_series;

#define WS_UNDISPERSED_SCRATCH 5

/* Fills `model->common`, whose absent spectra are NAN already: with NAN where a spike is blanked, with the
 * signal common to all channels where one persists, and elsewhere with 0. */
void ws_find_undispersed(ws_model *model, const ws_band_series *series, bool spare_common);
