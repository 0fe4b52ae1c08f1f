#include <math.h>
#include <stdlib.h>

#include "simulate.h"

static const double DISPERSION = 1 / 2.41e-4; /* s MHz^2 cm^3 / pc */
static const double REACH = 5.5;              /* sigmas beyond which a pulse is left out */
enum { SPIKE_SAMPLES = 6 };

double channel_width_mhz(const band *b) {
    return (b->top_mhz - b->bottom_mhz) / b->nchan;
}

double channel_mhz(const band *b, int chan) {
    return b->top_mhz - (chan + 0.5) * channel_width_mhz(b);
}

double delay_s(const band *b, double dm, int chan) {
    return DISPERSION * dm * (pow(channel_mhz(b, chan), -2) - pow(channel_mhz(b, 0), -2));
}

burst random_burst(const observation *obs, draws *from, const double time_s[2], const double dm[2],
                   const double fwhm_s[2], double band_fraction) {
    burst p = {0};
    p.time_s = uniform(from, time_s[0], time_s[1]);
    p.dm = uniform(from, dm[0], dm[1]);
    p.fwhm_s = exp(uniform(from, log(fwhm_s[0]), log(fwhm_s[1])));
    int nchan = (int)fmax(1, round(band_fraction * obs->band.nchan));
    p.first_chan = (int)uniform(from, 0, obs->band.nchan - nchan + 1);
    p.end_chan = p.first_chan + nchan;
    return p;
}

/* Every channel gets the same fluence. */
static double pulse(const burst *p, int chan, int64_t sample) {
    double z = ((double)sample - p->centre[chan]) / p->sigma[chan];
    return exp(-z * z / 2) / p->sigma[chan];
}

/* The root of the summed squares of the dedispersed profile, at unit amplitude. */
static double profile_norm(const burst *p, const band *b) {
    int64_t reach = (int64_t)(REACH * p->sigma[p->end_chan - 1]) + 2, length = 2 * reach + 1;
    double *profile = allocate(length, sizeof *profile), power = 0;
    for (int c = p->first_chan; c < p->end_chan; c++) {
        int64_t start = (int64_t)(p->time_s / b->tsamp_s) + llrint(delay_s(b, p->dm, c) / b->tsamp_s) - reach;
        for (int64_t i = 0; i < length; i++)
            profile[i] += pulse(p, c, start + i);
    }
    for (int64_t i = 0; i < length; i++)
        power += profile[i] * profile[i];
    free(profile);
    return sqrt(power);
}

void burst_prepare(burst *p, const band *b) {
    p->centre = allocate(b->nchan, sizeof *p->centre);
    p->sigma = allocate(b->nchan, sizeof *p->sigma);
    double intrinsic_s = p->fwhm_s / sqrt(8 * M_LN2);
    for (int c = p->first_chan; c < p->end_chan; c++) {
        /* The sweep within the channel and the sample each widen the pulse as a boxcar would. */
        double sweep_s = 2 * DISPERSION * p->dm * channel_width_mhz(b) / pow(channel_mhz(b, c), 3);
        p->sigma[c] = hypot(intrinsic_s, hypot(sweep_s, b->tsamp_s) / sqrt(12)) / b->tsamp_s;
        p->centre[c] = (p->time_s + delay_s(b, p->dm, c)) / b->tsamp_s - 0.5;
    }
    double reach = REACH * p->sigma[p->end_chan - 1] + 2;
    p->first_sample = (int64_t)(p->centre[p->first_chan] - reach);
    p->end_sample = (int64_t)(p->centre[p->end_chan - 1] + reach);
    p->amplitude = p->snr * NOISE_SIGMA * sqrt(p->end_chan - p->first_chan) / profile_norm(p, b);
}

static void add_burst(const burst *p, int nchan, int64_t first, int nsamples, float *block) {
    if (first >= p->end_sample || first + nsamples <= p->first_sample) return;
    for (int c = p->first_chan; c < p->end_chan; c++) {
        int64_t from = (int64_t)(p->centre[c] - REACH * p->sigma[c]) - first;
        int64_t to = (int64_t)(p->centre[c] + REACH * p->sigma[c]) + 2 - first;
        for (int64_t t = from < 0 ? 0 : from; t < to && t < nsamples; t++)
            block[t * nchan + c] += (float)(p->amplitude * pulse(p, c, first + t));
    }
}

interference *interference_new(const observation *obs) {
    int nchan = obs->band.nchan;
    draws from = draws_for(obs->seed, DRAW_RFI, 0);
    interference *rfi = allocate(1, sizeof *rfi);
    rfi->ndead = nchan / 50;
    rfi->ncarriers = nchan / 16 - rfi->ndead;
    rfi->nspikes = (int)fmax(3, (double)obs->nsamples * obs->band.tsamp_s / 2);
    rfi->channels = allocate(nchan, sizeof *rfi->channels);
    rfi->rates_hz = allocate(rfi->ncarriers, sizeof *rfi->rates_hz);
    rfi->spikes = allocate(rfi->nspikes, sizeof *rfi->spikes);
    for (int c = 0; c < nchan; c++) { /* a shuffle */
        int other = (int)uniform(&from, 0, c + 1);
        rfi->channels[c] = rfi->channels[other];
        rfi->channels[other] = c;
    }
    for (int i = 0; i < rfi->ncarriers; i++)
        rfi->rates_hz[i] = uniform(&from, 0.3, 40);
    for (int i = 0; i < rfi->nspikes; i++)
        rfi->spikes[i] = (int64_t)uniform(&from, 0, (double)obs->nsamples);
    return rfi;
}

static void add_interference(const interference *rfi, const band *b, int64_t sample, float *spectrum) {
    double turn = 2 * M_PI * (double)sample * b->tsamp_s;
    float broadband = (float)(0.03 * sin(50 * turn) + 0.3 * sin(turn / 23));
    for (int i = 0; i < rfi->nspikes; i++)
        if (sample >= rfi->spikes[i] && sample < rfi->spikes[i] + SPIKE_SAMPLES) broadband += 2;
    for (int c = 0; c < b->nchan; c++)
        spectrum[c] += NOISE_SIGMA * broadband;
    for (int i = 0; i < rfi->ncarriers; i++)
        if (sin(rfi->rates_hz[i] * turn) > 0.8) spectrum[rfi->channels[rfi->ndead + i]] += 3 * NOISE_SIGMA;
    for (int i = 0; i < rfi->ndead; i++)
        spectrum[rfi->channels[i]] = 0;
}

static void reverse(float *values, int count) {
    for (int i = 0; i < count / 2; i++) {
        float kept = values[i];
        values[i] = values[count - 1 - i];
        values[count - 1 - i] = kept;
    }
}

void spectra(const observation *obs, int64_t first, int nsamples, float *dst) {
    int nchan = obs->band.nchan;
    for (int t = 0; t < nsamples; t++)
        normals(draws_for(obs->seed, DRAW_NOISE, first + t), NOISE_MEAN, NOISE_SIGMA, dst + t * nchan, nchan);
    for (int i = 0; i < obs->nbursts; i++)
        add_burst(&obs->bursts[i], nchan, first, nsamples, dst);
    for (int t = 0; t < nsamples; t++) {
        if (obs->rfi) add_interference(obs->rfi, &obs->band, first + t, dst + t * nchan);
        if (obs->ascending) reverse(dst + t * nchan, nchan);
    }
}
