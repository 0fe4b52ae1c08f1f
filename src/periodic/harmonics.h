/* The FFT search of a batch of whitened spectra: powers at each acceleration and jerk, every half of a
 * Fourier bin, and their incoherent harmonic sums (Ransom, Eikenberry & Middleditch 2002, AJ 124, 1788). */
#pragma once
#include "periodic/grid.h"
#include "periodic/lines.h"

typedef struct {
    const ws_grid *grid;
    const ws_spectrum *spectrum;
    ws_powers_job powers;
    ws_harvest_job harvest;
    size_t powers_bytes; /* of one series */
} ws_harmonics;

/* The number of trials in one series. */
double ws_harmonics_chances(const ws_grid *grid, int harmonics);

/* Sums whose chance in noise is above `log_p` are dropped. */
ws_harmonics ws_harmonics_plan(const ws_grid *grid, const ws_spectrum *spectrum, int harmonics, double log_p);
void ws_harmonics_lay_out(ws_harmonics *search, ws_arena *device_memory);

/* Searches the spectra at the accelerations of a segment, and appends their lines in no order. Each starts as
 * its series' entry of `origins`, which names the segment. */
bool ws_harmonics_search(ws_harmonics *search, const ws_line *origins, int nseries, ws_lines *lines,
                         ws_error *err);
