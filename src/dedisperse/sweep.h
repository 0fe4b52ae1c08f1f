/* The dispersion sweep across a band, by channel and by sub-band. */
#pragma once
#include "core/error.h"
#include "pipeline/windows.h"

#define WS_SUBBANDS 64

/* Delays in samples per unit DM, after the highest channel. */
typedef struct {
    int nchan, nsub;
    double *channel;
    double longest;
    double top_mhz;
    double top; /* the highest channel's delay after an infinite frequency */
    struct {
        double least, mean, most;
    } sub[WS_SUBBANDS];
} ws_sweep;

/* False if memory runs out. Free `channel`. */
bool ws_sweep_make(ws_sweep *sweep, const ws_header *header, double dispersion_constant);

/* Fails if the sweep at that DM is too long to search. */
bool ws_check_sweep(const ws_sweep *sweep, double dm, ws_error *err);

/* The least and most delay in sub-bands [first, end). */
void ws_sweep_range(const ws_sweep *sweep, int first, int end, double *least, double *most);
