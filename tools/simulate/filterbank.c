#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "simulate.h"

static void put_word(FILE *out, const char *word) {
    int32_t length = (int32_t)strlen(word);
    fwrite(&length, sizeof length, 1, out);
    fputs(word, out);
}

static void put_int(FILE *out, const char *key, int32_t value) {
    put_word(out, key);
    fwrite(&value, sizeof value, 1, out);
}

static void put_real(FILE *out, const char *key, double value) {
    put_word(out, key);
    fwrite(&value, sizeof value, 1, out);
}

static void header(const observation *obs, FILE *out) {
    const band *b = &obs->band;
    put_word(out, "HEADER_START");
    put_word(out, "source_name");
    put_word(out, "simulated");
    put_int(out, "telescope_id", 4);
    put_int(out, "machine_id", 0);
    put_int(out, "data_type", 1);
    put_int(out, "nchans", b->nchan);
    put_int(out, "nbits", obs->nbits);
    put_int(out, "nifs", 1);
    put_real(out, "src_raj", 53158.7);
    put_real(out, "src_dej", 330852.5);
    put_real(out, "tstart", START_MJD);
    put_real(out, "tsamp", b->tsamp_s);
    put_real(out, "fch1", channel_mhz(b, obs->ascending ? b->nchan - 1 : 0));
    put_real(out, "foff", (obs->ascending ? 1 : -1) * channel_width_mhz(b));
    put_word(out, "HEADER_END");
}

static size_t row_bytes(const observation *obs, int nsamples) {
    return (size_t)nsamples * obs->band.nchan * obs->nbits / 8;
}

static void encode(float *values, int count, int nbits, uint8_t *dst) {
    if (nbits == 32) {
        memcpy(dst, values, count * sizeof *values);
    } else if (nbits == 16) {
        for (int i = 0; i < count; i++)
            ((uint16_t *)dst)[i] = (uint16_t)lrintf(fminf(fmaxf(256 * values[i], 0), UINT16_MAX));
    } else {
        float gain = 1 / (NOISE_SIGMA * level_spacing(nbits)), middle = (float)((1 << nbits) - 1) / 2;
        for (int i = 0; nbits < 8 && i < count; i++)
            values[i] = (values[i] - NOISE_MEAN) * gain + middle;
        pack_levels(values, count, nbits, false, dst);
    }
}

static void row(const observation *obs, int64_t first, int nsamples, uint8_t *dst) {
    float *values = allocate(BATCH * obs->band.nchan, sizeof *values);
    for (int t = 0; t < nsamples; t += BATCH) {
        int count = nsamples - t < BATCH ? nsamples - t : BATCH;
        spectra(obs, first + t, count, values);
        encode(values, count * obs->band.nchan, obs->nbits, dst + row_bytes(obs, t));
    }
    free(values);
}

const format filterbank_format = {256, 1, header, row_bytes, row};
