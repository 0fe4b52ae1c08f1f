#include "formats/writer.h"

#include <endian.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "core/cloned.h"

enum { TILE = 1024 };

extern const ws_writer ws_filterbank_writer, ws_series_writer, ws_npy_writer, ws_psrfits_writer;

static const ws_writer *const writers[] = {&ws_filterbank_writer, &ws_series_writer, &ws_npy_writer,
                                           &ws_psrfits_writer};

const ws_writer *ws_writer_for(const char *path, const ws_header *header, ws_error *err) {
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < sizeof writers / sizeof writers[0]; i++)
        if (strcasecmp(extension, writers[i]->extension) == 0 ||
            (writers[i]->other_extension && strcasecmp(extension, writers[i]->other_extension) == 0))
            return !writers[i]->check || writers[i]->check(header, path, err) ? writers[i] : NULL;
    ws_fail(err, "%s: a stream is saved as .fil, .fits, .tim, .dat or .npy, chosen by the name's ending",
            path);
    return NULL;
}

WS_CLONED static void scale(const ws_packing *packing, int64_t first, float middle, float *spectrum) {
    const float *centre = packing->centre + first, *gain = packing->gain + first;
#pragma omp simd
    for (int c = 0; c < packing->format.nchan; c++) {
        float level = (spectrum[c] - centre[c]) * gain[c] + middle;
        spectrum[c] = isnan(level) ? middle : level;
    }
}

static void reverse(float *spectrum, int nchan) {
    for (int low = 0, high = nchan - 1; low < high; low++, high--) {
        float kept = spectrum[low];
        spectrum[low] = spectrum[high];
        spectrum[high] = kept;
    }
}

/* Returns how many values are further than `tolerance` from their code. */
WS_CLONED static int round_to_codes(const float *values, int count, int lowest, int highest, float tolerance,
                                    int *codes) {
    float low = (float)lowest, high = (float)highest;
    int misfits = 0;
#pragma omp simd reduction(+ : misfits)
    for (int i = 0; i < count; i++) {
        float clipped = values[i] > low ? values[i] : low;
        clipped = clipped < high ? clipped : high;
        codes[i] = (int)(clipped - low + 0.5F) + lowest;
        misfits += !(fabsf(values[i] - (float)codes[i]) <= tolerance);
    }
    return misfits;
}

WS_CLONED static void pack(const int *restrict codes, int count, const ws_sample_format *format,
                           uint8_t *restrict bytes) {
    const int nbits = format->nbits, flip = format->high_first ? (nbits == 16 ? 8 : 8 - nbits) : 0;
    if (nbits == 8) {
#pragma omp simd
        for (int i = 0; i < count; i++)
            bytes[i] = (uint8_t)codes[i];
    } else if (nbits == 16) {
#pragma omp simd
        for (ptrdiff_t i = 0; i < count; i++) {
            bytes[2 * i] = (uint8_t)(codes[i] >> flip);
            bytes[2 * i + 1] = (uint8_t)(codes[i] >> (8 - flip));
        }
    } else {
        for (int i = 0; i < count; bytes++) {
            int byte = 0;
            for (int shift = 0; shift < 8 && i < count; shift += nbits)
                byte |= codes[i++] << (shift ^ flip);
            *bytes = (uint8_t)byte;
        }
    }
}

static void store_floats(float *values, int64_t count, bool big_endian) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        bits = big_endian ? htobe32(bits) : htole32(bits);
        memcpy(&values[i], &bits, sizeof bits);
    }
}

const char *ws_pol_type(const ws_header *header) {
    return header->npol == 1    ? "AA+BB"
           : header->pol.stokes ? "IQUV"
           : header->npol == 4  ? "AABBCRCI"
                                : "AABB";
}

float ws_middle_level(const ws_sample_format *format) {
    return format->kind == WS_SAMPLE_SIGNED ? -0.5F : 0.5F * (float)((1LL << format->nbits) - 1);
}

int64_t ws_encode_in_place(const ws_packing *packing, float *spectra, int64_t count) {
    const ws_sample_format *format = &packing->format;
    int levels = format->kind == WS_SAMPLE_FLOAT ? 0 : 1 << format->nbits;
    int lowest = format->kind == WS_SAMPLE_SIGNED ? -levels / 2 : 0, highest = lowest + levels - 1;
    const int64_t width = (int64_t)format->nproducts * format->nchan, total = count * width;
    for (int64_t at = 0; at < total; at += format->nchan) {
        if (packing->centre) scale(packing, at % width, ws_middle_level(format), spectra + at);
        if (packing->reverse) reverse(spectra + at, format->nchan);
    }
    int64_t misfits = 0;
    if (format->kind == WS_SAMPLE_FLOAT) store_floats(spectra, total, format->high_first);
    for (int64_t done = 0; levels && done < total; done += TILE) {
        int codes[TILE], tile = total - done < TILE ? (int)(total - done) : TILE;
        misfits += round_to_codes(spectra + done, tile, lowest, highest, packing->centre ? 0.51F : 0, codes);
        pack(codes, tile, format, (uint8_t *)spectra + done * format->nbits / 8);
    }
    return misfits;
}
