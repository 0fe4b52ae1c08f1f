/* Noise seldom crosses most of an integer's range from one sample to the next, unless it is misread. */
#include "formats/coding.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_JUMPS = 16 };

/* Integers come out in offset binary, from 0 up. */
static double decode(const ws_sample_format *format, int faults, const uint8_t *bytes, size_t index) {
    const int nbits = format->nbits, width = nbits / 8;
    const bool big_endian = format->high_first != !!(faults & WS_WRONG_BYTE_ORDER);
    union {
        uint32_t code;
        float real;
    } sample = {nbits == 4 ? bytes[index / 2] >> index % 2 * 4 & 15 : 0};
    for (int i = 0; i < width; i++)
        sample.code = sample.code << 8 | bytes[index * width + (big_endian ? i : width - 1 - i)];
    if (nbits == 32) return sample.real;
    const bool is_signed = (format->kind == WS_SAMPLE_SIGNED) != !!(faults & WS_WRONG_SIGN);
    return sample.code ^ (uint32_t)is_signed << (nbits - 1);
}

typedef struct {
    double jumps;     /* pairs that no noise would give */
    double roughness; /* ranks the codings */
} score;

static score try_coding(const ws_sample_format *format, int faults, const uint8_t *bytes, size_t count,
                        size_t lag) {
    const double top = ldexp(1, format->nbits) - 1;
    score sum = {0};
    for (size_t i = lag; i < count; i++) {
        const double a = decode(format, faults, bytes, i), b = decode(format, faults, bytes, i - lag);
        if (format->nbits == 32) { /* swapped floats have any exponent */
            sum.roughness = sum.jumps += a != 0 && (fabs(a) < 1e-30 || fabs(a) > 1e30);
        } else {
            /* Saturation and dropped packets jump to the ends of the range. */
            sum.jumps += fabs(a - b) > 0.75 * top && a > 0 && b > 0 && a < top && b < top;
            sum.roughness += fabs(a - b);
        }
    }
    return sum;
}

int ws_find_miscoding(const ws_sample_format *format, const uint8_t *bytes, size_t size, size_t lag) {
    if (format->nbits < 4) return 0;
    const size_t count = size * 8 / format->nbits;
    lag = lag * 8 / format->nbits;
    const score stated = try_coding(format, 0, bytes, count, lag);
    if (stated.jumps < fmax(LEAST_JUMPS, 0.005 * (double)count)) return 0;
    score best = stated;
    int likeliest = 0;
    for (int faults = 1; faults <= (WS_WRONG_SIGN | WS_WRONG_BYTE_ORDER); faults++) {
        const score other = try_coding(format, faults, bytes, count, lag);
        if (other.roughness < best.roughness) best = other, likeliest = faults;
    }
    return 10 * best.jumps < stated.jumps ? likeliest : 0;
}

/* Recordings often begin with zeros; then the middle is tried. */
/* Leaves out the first `skipped` bytes of each spectrum. */
static bool find_in_spectra(const ws_part *part, size_t skipped, int *faults, ws_error *err) {
    const size_t size = ws_spectrum_bytes(&part->format), lag = size - skipped;
    const int64_t nsamp = part->header.nsamp, wanted = 2 + (int64_t)(WS_CODING_BYTES / size);
    const int64_t count = wanted < nsamp ? wanted : nsamp;
    uint8_t *bytes = calloc(count + 1, size);
    if (!bytes) return ws_fail_memory(err);
    const bool ok = ws_part_read(part, 0, count, bytes, err) &&
                    (memcmp(bytes, bytes + size, count * size) != 0 ||
                     ws_part_read(part, (nsamp - count) / 2, count, bytes, err));
    for (int64_t t = 0; skipped && t < count; t++)
        memmove(bytes + t * lag, bytes + t * size + skipped, lag);
    *faults = ok ? ws_find_miscoding(&part->format, bytes, count * lag, lag) : 0;
    free(bytes);
    return ok;
}

bool ws_part_find_miscoding(const ws_part *part, int *faults, ws_error *err) {
    return find_in_spectra(part, 0, faults, err);
}

bool ws_part_find_signed_cross(ws_part *part, ws_error *err) {
    if (part->header.npol != 4 || part->format.nbits != 8 || part->format.kind != WS_SAMPLE_UNSIGNED)
        return true;
    ws_part all = *part;
    all.format.nproducts = 4;
    int faults = 0;
    const bool ok = find_in_spectra(&all, ws_spectrum_bytes(&part->format), &faults, err);
    if (faults & WS_WRONG_SIGN) part->signed_cross = true;
    return ok;
}
