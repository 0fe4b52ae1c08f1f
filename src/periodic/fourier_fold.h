/* A fold that is made from the whitened spectrum, and not from the samples. The few bins about each harmonic
 * transform to that harmonic's complex amplitude in each sub-integration (Ransom, Eikenberry & Middleditch
 * 2002, AJ 124, 1788). It costs microseconds, is free of red noise, and lets any harmonic be left out. */
#pragma once
#include <complex.h>

#include "periodic/lines.h"
#include "periodic/spectrum.h"

enum { WS_SUBINTS = 32, WS_MOST_FOLDED_HARMONICS = 4096 };

/* Noise gives the sum of a row a mean power of 1. */
typedef struct {
    float re[WS_SUBINTS], im[WS_SUBINTS];
} ws_harmonic_row;

typedef struct {
    ws_line line;          /* that led to it */
    double freq_hz;        /* at which it was folded, on the line's arc */
    double turns;          /* in the series */
    double start, reach;   /* the line's offset from that, and how far it may be wrong, in turns */
    double padding;        /* the sub-integrations span this many times the series */
    int count, unaliased;  /* harmonics, and those of them that are below Nyquist */
    bool crowded;          /* as for ws_scope */
    ws_harmonic_row *rows; /* from the fundamental up; the owner frees them */
} ws_fourier_fold;

/* Fills in the rest from `line`, `freq_hz` and `count`. `arc` is the part of the line's that the
 * spectrum still has. Several threads may do this at once. */
bool ws_fourier_fold_make(ws_fourier_fold *fold, const ws_spectrum *spectrum, int series, ws_arc arc,
                          ws_error *err);

/* Moves the fundamental's phase by drift u + curve u^2 + cubic ws_cubic(u, 1) turns, where u runs from -0.5
 * to 0.5. */
typedef struct {
    double drift, curve, cubic;
} ws_motion;

/* Calls to ws_aligned_row give harmonics step, 2 step... with the motion undone. */
typedef struct {
    const ws_harmonic_row *next;
    int step;
    ws_harmonic_row turn, by;
} ws_aligner;

void ws_aligner_start(ws_aligner *aligner, const ws_fourier_fold *fold, int step, ws_motion motion);

/* Returns the row's sum. */
float complex ws_aligned_row(ws_aligner *aligner, ws_harmonic_row *row);

/* An unnormalised inverse transform, of a power of two up to 4 WS_MOST_FOLDED_HARMONICS, on any thread. Both
 * arrays are aligned to 64 bytes. */
void ws_small_inverse_fft(int length, float complex *in, float complex *out);
