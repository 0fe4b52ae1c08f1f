/* A cut-out summed over part of its band at a DM near its own, and filters on that sum. Units are bins. */
#pragma once
#include "single_pulse/cutout.h"

typedef struct {
    const ws_cutout *cutout;
    const ws_sweep *sweep;
    float *values, *weights; /* [sub-band][bin]: sums of samples, and how many */
    double window; /* whose mean the samples have lost; infinite once a local baseline replaces it */
    double variance_ratio;

    int first_sub, end_sub;
    double pivot; /* the delay at which changing the DM moves nothing: that of the band's middle */
    double dm;    /* from the cut-out's */
    float *sum, *weight;
} ws_profile;

/* False if memory runs out; free it either way. */
bool ws_profile_open(ws_profile *profile, const ws_cutout *cutout, const ws_sweep *sweep, int window);
void ws_profile_free(ws_profile *profile);

/* Returns how far the pivot moved. The sum is stale until ws_profile_set_dm. */
double ws_profile_set_band(ws_profile *profile, int first_sub, int end_sub);
void ws_profile_set_dm(ws_profile *profile, double dm);

/* Leaves a pulse's track out. The sum is stale until ws_profile_set_dm. */
void ws_profile_blank(ws_profile *profile, const ws_pulse *pulse);

/* Subtracts the level around the event, if it is clearly not zero. */
void ws_profile_level(ws_profile *profile);

/* A Gaussian that passes the pivot at `centre`. Its DM is from the cut-out's. */
typedef struct {
    double centre, fwhm, dm;
    double tail;   /* the scattering time at the pivot */
    bool straight; /* it sweeps linearly in frequency, as it would at the pivot */
} ws_template;

/* Of a Gaussian on the sum. */
double ws_profile_snr(const ws_profile *profile, double centre, double fwhm);

/* Sets responses[first..end), scaled so that a signal over its sigma is an S/N. */
void ws_profile_respond(const ws_profile *profile, ws_template shape, int first, int end,
                        ws_response *responses);

/* The variance at the scale of a pulse, over that of white noise, that the data on either side of it surely
 * have; infinite if they are too few to tell. */
double ws_profile_noise(const ws_profile *profile, double centre, double fwhm);

/* Of the samples that the band could hold under the filter, the share that it does. */
double ws_profile_share(const ws_profile *profile, double centre, double fwhm);
