/* PSRDADA voltages. An impulse is made in the time domain, as the falling tone that dispersion turns it into,
 * so that it tests a filter's sign and size without using the filter's formula. */
#include <math.h>

#include "simulate.h"

#define DISPERSION (1 / 2.41e-4)

enum { HEADER_BYTES = 4096, ROW_SAMPLES = 8192, CODES = 4 /* in a sample: two polarisations, complex */ };

static void write_header(const observation *obs, FILE *out) {
    char text[HEADER_BYTES] = {0};
    snprintf(text, sizeof text,
             "HDR_VERSION 1.0\nHDR_SIZE %d\nSOURCE simulated\nTELESCOPE Parkes\nINSTRUMENT simulate\n"
             "UTC_START 2023-02-25-00:00:00\nOBS_OFFSET 0\nFREQ %.17g\nBW %.17g\nTSAMP %.17g\n"
             "NBIT 8\nNDIM 2\nNPOL 2\nNCHAN 1\n",
             HEADER_BYTES, obs->centre_mhz, obs->width_mhz, 1 / fabs(obs->width_mhz));
    fwrite(text, 1, sizeof text, out);
}

static size_t row_bytes(const observation *obs, int nsamples) {
    return (size_t)nsamples * CODES;
}

/* At time u after it would have come with no dispersion, the tone is at f = sqrt(k / u), and it has made
 * 2 f u turns. Its spectrum is flat if its power follows |df/du| = f / 2u. */
static void add_impulse(const observation *obs, const burst *p, int64_t first, int nsamples, float *values) {
    const double k = DISPERSION * p->dm, centre = obs->centre_mhz, width = fabs(obs->width_mhz);
    const double rate_hz = 1e6 * width, origin_s = p->time_s - k / pow(centre, 2);
    const double from = ceil((origin_s + k / pow(centre + width / 2, 2)) * rate_hz) - (double)first;
    const double to = ceil((origin_s + k / pow(centre - width / 2, 2)) * rate_hz) - (double)first;
    const double energy = 2 * NOISE_SIGMA * NOISE_SIGMA * p->snr;
    for (int64_t t = (int64_t)fmax(from, 0); t < (int64_t)fmin(to, nsamples); t++) {
        const double u = (double)(first + t) / rate_hz - origin_s, f = sqrt(k / u);
        const double angle = 2 * M_PI * remainder(1e6 * u * (2 * f - centre), 1);
        const double amplitude = sqrt(energy * f / (2 * u * rate_hz * width));
        for (int code = 0; code < CODES; code += 2) {
            values[t * CODES + code] += (float)(amplitude * cos(angle));
            values[t * CODES + code + 1] += (float)(amplitude * sin(obs->width_mhz > 0 ? angle : -angle));
        }
    }
}

static void write_row(const observation *obs, int64_t first, int nsamples, uint8_t *dst) {
    float values[ROW_SAMPLES * CODES];
    normals(draws_for(obs->seed, DRAW_NOISE, first), 0, obs->silent ? 0 : NOISE_SIGMA, values,
            nsamples * CODES);
    for (int i = 0; i < obs->nbursts; i++)
        add_impulse(obs, &obs->bursts[i], first, nsamples, values);
    for (int i = 0; i < nsamples * CODES; i++) {
        const float above = values[i] > -127 ? values[i] : -127, clipped = above < 127 ? above : 127;
        dst[i] = (uint8_t)((int)(clipped + 128.5f) - 128);
    }
}

const format voltages_format = {ROW_SAMPLES, 1, write_header, row_bytes, write_row};
