/* The Fourier power that known sources account for, by frequency, DM and acceleration. */
#pragma once
#include "periodic/scope.h"

/* A harmonic, as seen in one series. */
typedef struct {
    double bin;          /* its frequency, in turns over the series */
    float drift, wobble; /* in bins */
    float dm;
    int level;
} ws_harmonic;

typedef struct {
    ws_harmonic at;
    float amplitude; /* noise has a mean square of 1 */
    float skirt;     /* d bins away, it has at most skirt / d of that */
    float slack;     /* bins by which its frequency may be off */
    float persistence;
    int source;
} ws_claim;

/* Amplitudes that a harmonic may owe to claims. */
typedef struct {
    float direct;   /* from one at its own frequency, so perhaps in step with its other harmonics */
    float sidelobe; /* from those nearby */
    bool taken;     /* one has its frequency and its DM */
    int source;     /* that gives the most, or -1 */
} ws_leak;

typedef struct {
    const ws_scope *scope;
    bool ignores_dm; /* every claim counts in full, at any DM */
    WS_LIST(struct ws_filed_claim) filed;
    WS_LIST(struct ws_claim_link) links;
    int32_t *heads;
} ws_claims;

/* Both are false if memory runs out. Close it either way. A claim covers its aliases too. */
bool ws_claims_open(ws_claims *claims, const ws_scope *scope);
bool ws_claims_add(ws_claims *claims, ws_claim claim);
void ws_claims_close(ws_claims *claims);

ws_leak ws_leak_into(const ws_claims *claims, ws_harmonic harmonic, double slack);

/* Harmonic k of a fundamental with the line's DM, jerk and resolution. */
ws_harmonic ws_harmonic_of(const ws_scope *scope, const ws_line *line, double freq_hz, double accel_m_s2,
                           int k);
