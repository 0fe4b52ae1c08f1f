/* Simulated observations with known bursts, for the demonstration, tests and benchmarks. This program
 * shares no code with whistler, so that it can be the truth that whistler is checked against. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define NOISE_MEAN 128.0f
#define NOISE_SIGMA 16.0f
#define START_MJD 60000

/* Channel 0 is the highest. */
typedef struct {
    int nchan;
    double bottom_mhz, top_mhz, tsamp_s;
} band;

/* `snr` is the ideal: the matched-filter S/N of the noise-free profile, dedispersed at the true DM by whole
 * samples over the channels that the burst fills, before rounding to the file's bits. `time_s` is the
 * burst's centre at the highest channel's centre, from the start of the first sample. */
typedef struct {
    double time_s, dm, fwhm_s, snr;
    int first_chan, end_chan;
    double *centre, *sigma; /* by channel, in samples; set by burst_prepare, as are the rest */
    double amplitude;
    int64_t first_sample, end_sample;
} burst;

/* Dead channels, flickering carriers, mains hum, drifting gain and undispersed spikes. */
typedef struct {
    int ndead, ncarriers, nspikes;
    int *channels; /* the dead ones, then the carriers */
    double *rates_hz;
    int64_t *spikes;
} interference;

typedef struct {
    band band;
    int64_t nsamples;
    uint64_t seed;
    int nbursts;
    burst *bursts;
    interference *rfi; /* or NULL */
    int nbits, npol;
    bool ascending;
    /* Voltages have these and no `band`. Their bursts are impulses, with `snr` for energy. */
    double centre_mhz, width_mhz;
    bool silent;
} observation;

/* A file is a header, then rows that can be made in any order. */
typedef struct {
    int row_samples;
    int block_bytes; /* the file is padded with zeros to a multiple of this */
    void (*header)(const observation *obs, FILE *out);
    size_t (*row_bytes)(const observation *obs, int nsamples);
    void (*row)(const observation *obs, int64_t first, int nsamples, uint8_t *dst);
} format;

extern const format filterbank_format, psrfits_format, voltages_format;

/* random.c. A draw depends only on the seed, its purpose and its index, so threads change nothing. */
enum { DRAW_NOISE, DRAW_POLARISED, DRAW_BURSTS = DRAW_POLARISED + 3, DRAW_RFI, DRAW_SCALES };
typedef struct {
    uint64_t state;
} draws;
void random_init(void);
draws draws_for(uint64_t seed, int purpose, uint64_t index);
double uniform(draws *from, double low, double high);
void normals(draws from, float mean, float sigma, float *dst, int count); /* count is a multiple of 4 */

/* signals.c */
double channel_mhz(const band *b, int chan);
double channel_width_mhz(const band *b);
double delay_s(const band *b, double dm, int chan);
burst random_burst(const observation *obs, draws *from, const double time_s[2], const double dm[2],
                   const double fwhm_s[2], double band_fraction);
void burst_prepare(burst *p, const band *b);
interference *interference_new(const observation *obs);
/* Total intensity as [time][channel], in the file's channel order. */
void spectra(const observation *obs, int64_t first, int nsamples, float *dst);

/* levels.c */
enum { BATCH = 16 }; /* spectra made at a time, to stay in cache */
/* The spacing of levels, in standard deviations, for samples of 8 bits or fewer. */
float level_spacing(int nbits);
/* Rounds to the nearest of 2^nbits levels and packs them, the first in a byte's high or low bits. */
void pack_levels(const float *levels, int count, int nbits, bool high_first, uint8_t *dst);

void *allocate(size_t count, size_t size); /* zeroed; exits when memory runs out */
