/* Search-mode PSRFITS laid out as FAST's: rows of 1024 spectra, one or four polarisation products. Each
 * row, product and channel has a scale and an offset of its own, so a reader must apply them all. */
#include <endian.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "simulate.h"

enum { NSBLK = 1024, BLOCK = 2880 };

__attribute__((format(printf, 3, 4))) static void card(FILE *out, const char *key, const char *value, ...) {
    char text[71];
    va_list args;
    va_start(args, value);
    vsnprintf(text, sizeof text, value, args);
    va_end(args);
    if (text[0] == '\'')
        fprintf(out, "%-8s= %-70s", key, text);
    else
        fprintf(out, "%-8s= %20s%50s", key, text, "");
}

static void end_header(FILE *out) {
    fprintf(out, "%-*s", (int)(BLOCK - ftell(out) % BLOCK), "END");
}

static size_t spectrum_bytes(const observation *obs) {
    return (size_t)obs->band.nchan * obs->nbits / 8;
}

static size_t row_bytes(const observation *obs, int nsamples) {
    return 2 * sizeof(double) + (2 + 2 * obs->npol) * obs->band.nchan * sizeof(float) +
           NSBLK * obs->npol * spectrum_bytes(obs);
}

static void primary_header(const observation *obs, FILE *out) {
    const band *b = &obs->band;
    static const char *const fixed[][2] = {
        {"SIMPLE", "T"},
        {"BITPIX", "8"},
        {"NAXIS", "0"},
        {"EXTEND", "T"},
        {"HDRVER", "'3.4     '"},
        {"FITSTYPE", "'PSRFITS '"},
        {"TELESCOP", "'FAST    '"},
        {"BACKEND", "'MB4K    '"},
        {"FRONTEND", "'19BEAM  '"},
        {"OBS_MODE", "'SEARCH  '"},
        {"FD_POLN", "'LIN     '"},
        {"SRC_NAME", "'simulated'"},
        {"RA", "'05:31:58.7000'"},
        {"DEC", "'+33:08:52.500'"},
        {"IBEAM", "1"},
        {"CHAN_DM", "0."},
        {"STT_SMJD", "0"},
        {"STT_OFFS", "0."},
    };
    for (size_t i = 0; i < sizeof fixed / sizeof *fixed; i++)
        card(out, fixed[i][0], "%s", fixed[i][1]);
    card(out, "STT_IMJD", "%d", START_MJD);
    card(out, "OBSFREQ", "%.6f", (b->top_mhz + b->bottom_mhz) / 2);
    card(out, "OBSBW", "%.6f", b->top_mhz - b->bottom_mhz);
    card(out, "OBSNCHAN", "%d", b->nchan);
    end_header(out);
}

static void column(FILE *out, int number, const char *name, size_t repeat, char type) {
    char key[24];
    snprintf(key, sizeof key, "TTYPE%d", number);
    card(out, key, "'%-8s'", name);
    snprintf(key, sizeof key, "TFORM%d", number);
    card(out, key, "'%zu%c'", repeat, type);
}

static void header(const observation *obs, FILE *out) {
    int nchan = obs->band.nchan, npol = obs->npol;
    primary_header(obs, out);
    card(out, "XTENSION", "'BINTABLE'");
    card(out, "BITPIX", "8");
    card(out, "NAXIS", "2");
    card(out, "NAXIS1", "%zu", row_bytes(obs, NSBLK));
    card(out, "NAXIS2", "%lld", (long long)(obs->nsamples + NSBLK - 1) / NSBLK);
    card(out, "PCOUNT", "0");
    card(out, "GCOUNT", "1");
    card(out, "TFIELDS", "7");
    column(out, 1, "TSUBINT", 1, 'D');
    column(out, 2, "OFFS_SUB", 1, 'D');
    column(out, 3, "DAT_FREQ", nchan, 'E');
    column(out, 4, "DAT_WTS", nchan, 'E');
    column(out, 5, "DAT_OFFS", nchan * npol, 'E');
    column(out, 6, "DAT_SCL", nchan * npol, 'E');
    column(out, 7, "DATA", NSBLK * npol * spectrum_bytes(obs), 'B');
    card(out, "TDIM7", "'(1,%d,%d,%d)'", nchan, npol, NSBLK * obs->nbits / 8);
    card(out, "EXTNAME", "'SUBINT  '");
    card(out, "NPOL", "%d", npol);
    card(out, "POL_TYPE", npol == 1 ? "'AA+BB   '" : "'AABBCRCI'");
    card(out, "TBIN", "%.12E", obs->band.tsamp_s);
    card(out, "NBIN", "1");
    card(out, "NBITS", "%d", obs->nbits);
    card(out, "NSUBOFFS", "0");
    card(out, "NCHAN", "%d", nchan);
    card(out, "CHAN_BW", "%.12E", channel_width_mhz(&obs->band));
    card(out, "NCHNOFFS", "0");
    card(out, "NSBLK", "%d", NSBLK);
    card(out, "NSTOT", "%lld", (long long)obs->nsamples);
    end_header(out);
}

static uint8_t *put_double(uint8_t *dst, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = htobe64(bits);
    return mempcpy(dst, &bits, sizeof bits);
}

static uint8_t *put_float(uint8_t *dst, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = htobe32(bits);
    return mempcpy(dst, &bits, sizeof bits);
}

/* Writes the row's columns before DATA, and returns where DATA starts. */
static uint8_t *describe_row(const observation *obs, int64_t first, float *offset, float *scale,
                             uint8_t *dst) {
    int nchan = obs->band.nchan, count = obs->npol * nchan;
    draws from = draws_for(obs->seed, DRAW_SCALES, first);
    for (int i = 0; i < count; i++) {
        double sigma = obs->npol == 1 ? NOISE_SIGMA : NOISE_SIGMA / M_SQRT2;
        double mean = obs->npol == 1 ? NOISE_MEAN : i < 2 * nchan ? NOISE_MEAN / 2 : 0;
        scale[i] = (float)(sigma * level_spacing(obs->nbits) * uniform(&from, 0.8, 1.25));
        offset[i] =
            (float)(mean + sigma * uniform(&from, -0.2, 0.2) - scale[i] * ((1 << obs->nbits) - 1) / 2.0);
    }
    dst = put_double(dst, NSBLK * obs->band.tsamp_s);
    dst = put_double(dst, ((double)first + NSBLK / 2.0) * obs->band.tsamp_s);
    for (int c = nchan - 1; c >= 0; c--)
        dst = put_float(dst, (float)channel_mhz(&obs->band, c));
    uint8_t *weights = dst;
    for (int c = 0; c < nchan; c++)
        dst = put_float(dst, 1);
    /* Unflagged, a dead channel would flicker with its changing scale. */
    for (int i = 0; obs->rfi && i < obs->rfi->ndead; i++)
        put_float(weights + (nchan - 1 - obs->rfi->channels[i]) * sizeof(float), 0);
    for (int i = 0; i < count; i++)
        dst = put_float(dst, offset[i]);
    for (int i = 0; i < count; i++)
        dst = put_float(dst, scale[i]);
    return dst;
}

/* AA and BB are independent and sum to the total; the cross products are noise. */
static void split_products(const observation *obs, int64_t sample, const float *total, float *products) {
    int nchan = obs->band.nchan;
    for (int p = 1; p < 4; p++)
        normals(draws_for(obs->seed, DRAW_POLARISED + p - 1, sample), 0,
                p == 1 ? NOISE_SIGMA : NOISE_SIGMA / (float)M_SQRT2, products + p * nchan, nchan);
    for (int c = 0; c < nchan; c++) {
        products[c] = (total[c] + products[nchan + c]) / 2;
        products[nchan + c] = total[c] - products[c];
    }
}

static void row(const observation *obs, int64_t first, int nsamples, uint8_t *dst) {
    int nchan = obs->band.nchan, count = obs->npol * nchan;
    float *total = allocate(BATCH * nchan + 3 * count, sizeof *total);
    float *offset = total + BATCH * nchan, *scale = offset + count, *products = scale + count;
    dst = describe_row(obs, first, offset, scale, dst);
    for (int t = 0; t < NSBLK; t++, dst += obs->npol * spectrum_bytes(obs)) {
        if (t % BATCH == 0) spectra(obs, first + t, BATCH, total);
        float *levels = total + t % BATCH * nchan;
        if (obs->npol == 4) {
            split_products(obs, first + t, levels, products);
            levels = products;
        }
        for (int i = 0; i < count; i++)
            levels[i] = (levels[i] - offset[i]) / scale[i];
        pack_levels(levels, count, obs->nbits, true, dst);
    }
    free(total);
}

const format psrfits_format = {NSBLK, BLOCK, header, row_bytes, row};
