/* White and red noise, as a function of a fold's harmonic k: white * (1 + (knee / k)^index). */
#pragma once

typedef struct {
    double white; /* variance of one sample */
    double knee;  /* 0 if there is no red noise */
    double index;
} ws_noise_spectrum;

/* A measured variance about some harmonic. */
typedef struct {
    double harmonic, variance, freedom;
} ws_noise_level;

double ws_noise_spectrum_at(const ws_noise_spectrum *spectrum, double harmonic);

/* The spectrum of highest Whittle likelihood. It has red noise only if the levels clearly do. */
ws_noise_spectrum ws_noise_spectrum_fit(const ws_noise_level *levels, int count);

/* A variance with that many degrees of freedom, moved toward the expected one unless they clearly differ. */
double ws_shrunk_variance(double measured, double freedom, double expected);
