/* From a signal in seconds and S/N to an emitter in samples and sigma. */
#pragma once
#include "stages/inject.h"
#include "stages/inject_levels.h"

typedef struct {
    const ws_header *header;
    ws_sky_channel *channels;
} ws_sky;

/* The caller frees `channels`. False if there is no memory. */
bool ws_sky_make(ws_sky *sky, const ws_header *header, double dispersion_constant);

/* With an area of 1. Fails if the signal misses the data, or cannot be represented in them. */
bool ws_emitter_make(ws_emitter *emitter, const ws_sky *sky, const ws_sky_signal *signal, ws_error *err);

/* The times between which it adds anything. */
typedef struct {
    double from, to;
} ws_lifespan;

ws_lifespan ws_emitter_reach(const ws_emitter *emitter, const ws_sky *sky);

/* Sets the area that gives this S/N in these levels, and fills `outcome` unless it is NULL. False if there is
 * no memory. */
bool ws_emitter_calibrate(ws_emitter *emitter, double snr, const ws_sky *sky, const ws_levels *levels,
                          ws_injected *outcome);
