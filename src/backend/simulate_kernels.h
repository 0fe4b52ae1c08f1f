/* The kernels that make noise and add signals to spectra. Every back end gives the same bits, for any range.
 */
#pragma once
#include "backend/block_kernels.h"

/* Samples [first, first + count) of an endless run, each mean + sigma * a Gaussian, as unsigned integers of
 * `nbits` (1 to 16, low bits first) or as floats (32). Both ends lie on whole bytes. */
typedef struct {
    uint64_t seed;
    int64_t first, count;
    int nbits;
    float mean, sigma;
    uint8_t *bytes;
} ws_noise_job;

/* The product of those of these shapes that have a size. Bursts count in MHz, and terms in channels. */
typedef struct {
    float centre, sigma; /* a Gaussian with a peak of 1 */
    float scintle;       /* random, with a mean of 1: the half-width of its autocorrelation */
    float ripple;        /* a cosine about the centre: its period */
    uint64_t seed;
} ws_spectral_shape;

/* A function of time multiplied by a spectrum. It adds to the system's power, which is 1, or is the
 * fractional change of a gain. Times are in samples, of which t lasts until t + 1. 0 leaves a factor out. */
typedef struct {
    double start, length;
    double lag;           /* by which each channel follows the one before */
    double decay;         /* it falls by e in this time; or */
    double period, pulse; /* it is on for `pulse` in each period */
    double turn;          /* a Gaussian beam passes at the start and once a turn; */
    float beam;           /* its sigma, in turns */
    float level;
    double fading; /* the slowest time of red noise: a gain follows that, and a power's logarithm half of it;
                      or */
    float chance;  /* it is on in this share of samples, in flurries that follow the red noise */
    int32_t first_channel, end_channel;
    int32_t is_gain;
    ws_spectral_shape spectrum;
} ws_sky_term;

/* Spectra [first, first + count), each value zero + scale * gains * powers * noise of mean 1. */
typedef struct {
    uint64_t seed;
    int64_t first;
    int count, nchan;
    int nbits;         /* 8, or 32 for floats */
    float noise_share; /* the noise's sigma */
    float zero, scale;
    const ws_sky_term *terms;
    int nterms;
    uint8_t *bytes;
} ws_receiver_job;

/* Times below are in samples, and spectrum t is taken at time t. */
typedef struct {
    double delay; /* per unit DM */
    float smear;  /* sigma, per unit DM */
    float freq_mhz;
    float scattering; /* over that at the middle of the band */
} ws_sky_channel;

/* By how much a train's clock lags at the times start + i * step. It stands still beyond them. */
typedef struct {
    const double *values; /* none, or at least 4 */
    int64_t count;
    double start, step;
} ws_lags;

/* A burst, or a train of pulses: Gaussians, each with an exponential tail. */
typedef struct {
    double time;   /* of a pulse's centre, before any delay */
    double period; /* 0 for a burst */
    double middle; /* where the train has that period. At s later, its clock lags by */
    double curve;  /* this times s^2, */
    double jerk;   /* this times s^3, */
    ws_lags lags;  /* and these, as in an orbit */
    double dm;
    double drift; /* delay per MHz above `middle_mhz` */
    float middle_mhz;
    float smeared_dm; /* what is left within channels */
    float sigma, tail;
    float before, after; /* no channel's pulse reaches further from its centre */
    float area;          /* of one pulse in one channel, in that channel's sigma */
    int32_t first_channel, end_channel;
    ws_spectral_shape spectrum; /* multiplies the area */
    int32_t repeats;            /* a burst's components after the first, which is at `time` */
    float spacing, step_mhz;    /* from each to the next, in time and in the spectrum's centre */
} ws_emitter;

#define WS_FEW_BITS 4
#define WS_FEW_LEVELS (1 << WS_FEW_BITS)

/* Adds signals to spectra in place. Integers are rounded at random, so that the faintest signal moves their
 * mean by its own size, and stop at their highest value. */
typedef struct {
    ws_raw raw;    /* `row` is needed only if the format is scaled */
    int64_t first; /* the time of its first spectrum */
    int count;
    uint64_t seed;
    const ws_emitter *emitters;
    int nemitters;
    const ws_sky_channel *channels;
    const float *sigmas; /* [channel]; 0 leaves a channel alone */
    /* Up to WS_FEW_BITS, [channel][k < WS_FEW_LEVELS]: the share of samples that can rise by more than k
     * levels. They make up for those that cannot. */
    const float *room;
} ws_inject_job;

typedef struct {
    void (*noise)(ws_device *device, ws_queue queue, const ws_noise_job *job);
    void (*receive)(ws_device *device, ws_queue queue, const ws_receiver_job *job);
    void (*inject)(ws_device *device, ws_queue queue, const ws_inject_job *job);
} ws_simulate_kernels;
