/* Noise seldom crosses most of an integer's range from one sample to the next, unless it is misread. */
#include "formats/coding.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/voltage_source.h"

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
bool ws_part_find_miscoding(const ws_part *part, int *faults, ws_error *err) {
    const size_t lag = ws_spectrum_bytes(&part->format);
    const int64_t nsamp = part->header.nsamp, wanted = 2 + (int64_t)(WS_CODING_BYTES / lag);
    const int64_t count = wanted < nsamp ? wanted : nsamp;
    uint8_t *bytes = calloc(count + 1, lag);
    if (!bytes) return ws_fail_memory(err);
    const bool ok = ws_part_read(part, 0, count, bytes, err) &&
                    (memcmp(bytes, bytes + lag, count * lag) != 0 ||
                     ws_part_read(part, (nsamp - count) / 2, count, bytes, err));
    *faults = ok ? ws_find_miscoding(&part->format, bytes, count * lag, lag) : 0;
    free(bytes);
    return ok;
}

/* Voltages all have a mean of 0, so any neighbours will do. */
static bool find_in_voltages(const ws_source *source, int *faults, ws_error *err) {
    const ws_voltage_format *format = ws_source_voltage_format(source);
    const int64_t time_bits = (int64_t)format->nlanes * format->lane_signals * format->ndim * format->nbits;
    const int64_t count = 1 + (int64_t)8 * WS_CODING_BYTES / time_bits;
    uint8_t *bytes = calloc(ws_voltage_block_bytes(format, count), 1);
    if (!bytes) return ws_fail_memory(err);
    ws_voltages block;
    const bool ok = ws_source_read_voltages(source, 0, count, 1, bytes, &block, err);
    const ws_sample_format codes = {.nbits = format->nbits,
                                    .kind = format->offset ? WS_SAMPLE_UNSIGNED : WS_SAMPLE_SIGNED};
    *faults = ok ? ws_find_miscoding(&codes, bytes, block.flags_start, 4) : 0;
    free(bytes);
    return ok;
}

bool ws_source_check_coding(const ws_source *source, const ws_part *first, const ws_run *run, ws_error *err) {
    int faults = 0;
    if (first->header.nbits < 4 || first->header.nsamp == 0) return true;
    if (first->frames && ws_source_voltage_format(source)->half) return true;
    if (!(first->frames ? find_in_voltages(source, &faults, err)
                        : ws_part_find_miscoding(first, &faults, err)))
        return false;
    const bool is_signed =
        first->frames ? !ws_source_voltage_format(source)->offset : first->format.kind == WS_SAMPLE_SIGNED;
    if (faults & WS_WRONG_SIGN)
        ws_run_warn(run,
                    "%s: read as %ssigned, its samples wrap around; try the option signed = %s of ws.open",
                    first->path, is_signed ? "" : "un", is_signed ? "false" : "true");
    if (faults & WS_WRONG_BYTE_ORDER)
        ws_run_warn(run, "%s: its samples look byte-swapped%s", first->path,
                    first->frames              ? ", and are read as little-endian"
                    : first->format.high_first ? "; try the option big_endian = false of ws.open"
                                               : "; try the option big_endian = true of ws.open");
    return true;
}
