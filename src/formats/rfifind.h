/* The masks that PRESTO's rfifind writes. */
#pragma once
#include <stdint.h>

#include "core/error.h"

typedef struct {
    double mjd, interval_s;
    double lowest_mhz, width_mhz; /* channel 0 is the lowest, whatever the observation's order */
    int nchan, nintervals;
    uint8_t *always; /* [channel]: masked throughout */
    /* Kept as lists, as in the file, since a small one can describe a vast grid. */
    uint8_t *whole; /* [interval]: all its channels are masked */
    int *starts;    /* [interval + 1]: where its channels start in `listed` */
    int32_t *listed;
    uint8_t *row;
} ws_rfifind;

/* Whether the file starts as such a mask does. */
bool ws_is_rfifind(const char *path);

/* Free the mask even if this fails. */
bool ws_rfifind_read(ws_rfifind *mask, const char *path, ws_error *err);
void ws_rfifind_free(ws_rfifind *mask);

/* [channel]: whether it is masked in that interval. Valid until the next call. */
const uint8_t *ws_rfifind_interval(const ws_rfifind *mask, int interval);
