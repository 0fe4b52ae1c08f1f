#include "formats/segy.h"

#include <endian.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define METRES_A_FOOT 0.3048
enum { FILE_HEADER_BYTES = 3600, TRACE_HEADER_BYTES = 240, CHUNK_BYTES = 256 << 10 };
enum { IBM_FLOAT = 1, IEEE_FLOAT = 5 };
/* Bytes of the file's header, and then of a trace's, from 1. */
enum { INTERVAL = 3217, NSAMP = 3221, FORMAT = 3225, SYSTEM = 3255, WIDE_NSAMP = 3269, REVISION = 3501 };
enum { FIXED_LENGTH = 3503, MORE_TEXTS = 3505, MORE_HEADERS = 3507 };
enum {
    IN_LINE = 1,
    IN_FILE = 5,
    SCALAR = 71,
    UNITS = 89,
    TRACE_NSAMP = 115,
    TRACE_INTERVAL = 117,
    TIME_SCALAR = 215
};

const ws_segy_field ws_segy_fields[] = {
    {"shot", 9, 4, WS_SEGY_NUMBER},
    {"cdp", 21, 4, WS_SEGY_NUMBER},
    {"trace_id", 29, 2, WS_SEGY_NUMBER},
    {"offset_m", 37, 4, WS_SEGY_LENGTH},
    {"source_x_m", 73, 4, WS_SEGY_COORDINATE},
    {"source_y_m", 77, 4, WS_SEGY_COORDINATE},
    {"receiver_x_m", 81, 4, WS_SEGY_COORDINATE},
    {"receiver_y_m", 85, 4, WS_SEGY_COORDINATE},
    {"start_s", 109, 2, WS_SEGY_TIME},
    {"cdp_x_m", 181, 4, WS_SEGY_COORDINATE},
    {"cdp_y_m", 185, 4, WS_SEGY_COORDINATE},
    {"inline", 189, 4, WS_SEGY_NUMBER},
    {"crossline", 193, 4, WS_SEGY_NUMBER},
};

static const struct ws_segy_format {
    int code, bytes;
    const char *name;
} formats[] = {{IBM_FLOAT, 4, "ibm32"}, {2, 4, "int32"},   {3, 2, "int16"}, {IEEE_FLOAT, 4, "float32"},
               {6, 8, "float64"},       {8, 1, "int8"},    {9, 8, "int64"}, {10, 4, "uint32"},
               {11, 2, "uint16"},       {12, 8, "uint64"}, {16, 1, "uint8"}};

static uint64_t get_unsigned(const ws_segy *segy, const uint8_t *header, int byte, int bytes) {
    uint64_t bits = 0;
    for (int i = 0; i < bytes; i++)
        bits = bits << 8 | header[byte - 1 + (segy->little_endian ? bytes - 1 - i : i)];
    return bits;
}

static int64_t get_signed(const ws_segy *segy, const uint8_t *header, int byte, int bytes) {
    return (int64_t)(get_unsigned(segy, header, byte, bytes) << (64 - 8 * bytes)) >> (64 - 8 * bytes);
}

const char *ws_segy_format_name(const ws_segy *segy) {
    return segy->format->name;
}

/* Every code is under 256, so its place tells the byte order. */
static bool find_format(ws_segy *segy, const uint8_t *header, ws_error *err) {
    segy->little_endian = header[FORMAT - 1] && !header[FORMAT];
    int code = (int)get_unsigned(segy, header, FORMAT, 2);
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (formats[i].code == code) segy->format = &formats[i];
    return segy->format ||
           ws_fail(err,
                   "%s: is not SEG-Y, or its samples are of a kind that is not read: the format code is %d",
                   ws_infile_path(segy->file), code);
}

/* Finds the traces if they follow this many further pages of text. */
static bool find_traces(ws_segy *segy, const uint8_t *header, int64_t texts, ws_error *err) {
    const char *path = ws_infile_path(segy->file);
    uint8_t trace[TRACE_HEADER_BYTES];
    if (texts < 0) return ws_fail(err, "%s: does not say how many extended text headers it has", path);
    segy->first_byte = FILE_HEADER_BYTES + texts * WS_SEGY_TEXT_BYTES;
    int64_t bytes = ws_infile_size(segy->file) - segy->first_byte;
    if (bytes < TRACE_HEADER_BYTES) return ws_fail(err, "%s: has no traces after its headers", path);
    if (!ws_infile_read(segy->file, segy->first_byte, trace, sizeof trace, err)) return false;
    segy->first_nsamp = (int)get_unsigned(segy, trace, TRACE_NSAMP, 2);
    segy->first_interval_us = (int)get_unsigned(segy, trace, TRACE_INTERVAL, 2);
    segy->nsamp = segy->revision == 2 ? (int64_t)get_unsigned(segy, header, WIDE_NSAMP, 4) : 0;
    if (!segy->nsamp) segy->nsamp = (int64_t)get_unsigned(segy, header, NSAMP, 2);
    if (!segy->nsamp) segy->nsamp = segy->first_nsamp;
    if (!segy->nsamp) return ws_fail(err, "%s: no header gives the number of samples in a trace", path);
    segy->header_bytes = TRACE_HEADER_BYTES;
    if (segy->revision == 2) segy->header_bytes *= 1 + (int64_t)get_unsigned(segy, header, MORE_HEADERS, 4);
    segy->trace_bytes = segy->header_bytes + segy->nsamp * segy->format->bytes;
    segy->ntraces = bytes / segy->trace_bytes;
    return bytes % segy->trace_bytes == 0 ||
           ws_fail(err,
                   "%s: ends within trace %lld, if each has %lld samples of %s; it is cut short, or its "
                   "traces differ in length",
                   path, (long long)segy->ntraces + 1, (long long)segy->nsamp, segy->format->name);
}

bool ws_segy_open(ws_segy *segy, const char *path, ws_error *err) {
    uint8_t header[FILE_HEADER_BYTES];
    if (!(segy->file = ws_infile_open(path, err))) return false;
    if (ws_infile_size(segy->file) < FILE_HEADER_BYTES)
        return ws_fail(err, "%s: is shorter than the %d bytes of SEG-Y's headers", path, FILE_HEADER_BYTES);
    if (!ws_infile_read(segy->file, 0, header, sizeof header, err) || !find_format(segy, header, err))
        return false;
    memcpy(segy->text, header, sizeof segy->text);
    /* Writers disagree on which of two bytes holds the revision. */
    segy->revision = header[REVISION - 1] > header[REVISION] ? header[REVISION - 1] : header[REVISION];
    segy->in_feet = get_signed(segy, header, SYSTEM, 2) == 2;
    /* Before revision 1, the count's bytes were free for any use. */
    if (!find_traces(segy, header, get_signed(segy, header, MORE_TEXTS, 2), err) &&
        (segy->revision == 1 || segy->revision == 2 || !find_traces(segy, header, 0, err)))
        return false;
    segy->interval_us = (int)get_unsigned(segy, header, INTERVAL, 2);
    if (!segy->interval_us) segy->interval_us = segy->first_interval_us;
    return segy->interval_us || ws_fail(err, "%s: no header gives the sample interval", path);
}

static double scaled(double value, int64_t scalar) {
    return scalar < 0 ? value / (double)-scalar : scalar > 0 ? value * (double)scalar : value;
}

static double read_field(const ws_segy *segy, const uint8_t *header, const ws_segy_field *field) {
    double value = (double)get_signed(segy, header, field->byte, field->bytes);
    double unit_m = segy->in_feet ? METRES_A_FOOT : 1;
    int64_t units = get_signed(segy, header, UNITS, 2);
    switch (field->kind) {
    case WS_SEGY_LENGTH: return value * unit_m;
    case WS_SEGY_COORDINATE:
        return units >= 2 && units <= 4 ? NAN : scaled(value, get_signed(segy, header, SCALAR, 2)) * unit_m;
    case WS_SEGY_TIME:
        return scaled(value, segy->revision ? get_signed(segy, header, TIME_SCALAR, 2) : 0) / 1000;
    default: return value;
    }
}

static double from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* 24 bits of fraction, times a power of 16 with a bias of 64. */
static float from_ibm(uint32_t word) {
    uint64_t exponent = 4 * (uint64_t)(word >> 24 & 127) + (1023 - 4 * 64 - 24);
    return (float)((word & 0xffffff) * from_bits((uint64_t)(word >> 31) << 63 | exponent << 52));
}

static void read_floats(const ws_segy *segy, const uint8_t *bytes, float *samples) {
    for (int64_t i = 0; i < segy->nsamp; i++) {
        uint32_t word;
        memcpy(&word, bytes + 4 * i, sizeof word);
        word = segy->little_endian ? le32toh(word) : be32toh(word);
        if (segy->format->code == IBM_FLOAT)
            samples[i] = from_ibm(word);
        else
            memcpy(&samples[i], &word, sizeof word);
    }
}

static void read_samples(const ws_segy *segy, const uint8_t *bytes, float *samples) {
    if (segy->format->code == IBM_FLOAT || segy->format->code == IEEE_FLOAT)
        return read_floats(segy, bytes, samples);
    const int size = segy->format->bytes;
    const char kind = segy->format->name[0];
    for (int64_t i = 0; i < segy->nsamp; i++, bytes += size)
        samples[i] = kind == 'i'   ? (float)get_signed(segy, bytes, 1, size)
                     : kind == 'u' ? (float)get_unsigned(segy, bytes, 1, size)
                                   : (float)from_bits(get_unsigned(segy, bytes, 1, size));
}

static bool read_chunk(const ws_segy *segy, int64_t first, int64_t from, int64_t to,
                       const ws_segy_traces *traces, ws_error *err) {
    size_t bytes = (size_t)((to - from) * segy->trace_bytes);
    uint8_t *chunk = malloc(bytes);
    if (!chunk) return ws_fail_memory(err);
    bool ok =
        ws_infile_read(segy->file, segy->first_byte + (first + from) * segy->trace_bytes, chunk, bytes, err);
    for (int64_t i = from; ok && i < to; i++) {
        const uint8_t *trace = chunk + (i - from) * segy->trace_bytes;
        int nsamp = (int)get_unsigned(segy, trace, TRACE_NSAMP, 2);
        if (nsamp && nsamp != segy->nsamp && nsamp != segy->first_nsamp)
            ok = ws_fail(err, "%s: trace %lld says that it has %d samples, and the file's header says %lld",
                         ws_infile_path(segy->file), (long long)first + i + 1, nsamp, (long long)segy->nsamp);
        for (int k = 0; k < WS_SEGY_FIELDS; k++)
            traces->fields[k][i] = read_field(segy, trace, &ws_segy_fields[k]);
        if (traces->samples)
            read_samples(segy, trace + segy->header_bytes, traces->samples + i * segy->nsamp);
    }
    free(chunk);
    return ok;
}

bool ws_segy_read(const ws_segy *segy, int64_t first, const ws_segy_traces *traces, int threads,
                  ws_error *err) {
    const int64_t step = CHUNK_BYTES / segy->trace_bytes + 1, count = traces->count;
    int64_t failed = count;
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (count > step)
    for (int64_t from = 0; from < count; from += step) {
        ws_error why;
        if (read_chunk(segy, first, from, from + step < count ? from + step : count, traces, &why)) continue;
#pragma omp critical(segy)
        if (from < failed) failed = from, *err = why;
    }
    return failed == count;
}

static void put(uint8_t *header, int byte, int bytes, int64_t value) {
    for (int i = 0; i < bytes; i++)
        header[byte - 1 + i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
}

static bool write_file_header(ws_outfile *out, const char *text, int interval_us, int64_t nsamp,
                              ws_error *err) {
    uint8_t header[FILE_HEADER_BYTES] = {0};
    memcpy(header, text, WS_SEGY_TEXT_BYTES);
    put(header, INTERVAL, 2, interval_us);
    put(header, NSAMP, 2, nsamp);
    put(header, FORMAT, 2, IEEE_FLOAT);
    put(header, SYSTEM, 2, 1);
    put(header, REVISION, 1, 1);
    put(header, FIXED_LENGTH, 2, 1);
    return ws_outfile_write(out, header, sizeof header, err);
}

/* Centimetres reach 21,000 km, which is enough for any map of the Earth but those with a zone's prefix. */
static int steps_a_metre(const ws_segy_traces *traces, int64_t i) {
    for (int k = 0; k < WS_SEGY_FIELDS; k++)
        if (ws_segy_fields[k].kind == WS_SEGY_COORDINATE && traces->fields[k] &&
            fabs(traces->fields[k][i]) * 100 > INT32_MAX)
            return 10;
    return 100;
}

static bool put_fields(uint8_t *header, const ws_segy_traces *traces, int64_t i, int64_t number,
                       ws_error *err) {
    const int steps = steps_a_metre(traces, i);
    put(header, SCALAR, 2, -steps);
    put(header, UNITS, 2, 1);
    for (int k = 0; k < WS_SEGY_FIELDS; k++) {
        const ws_segy_field *field = &ws_segy_fields[k];
        double given = traces->fields[k] ? traces->fields[k][i] : 0;
        double value = given * (field->kind == WS_SEGY_COORDINATE ? steps
                                : field->kind == WS_SEGY_TIME     ? 1000
                                                                  : 1);
        bool may_round = field->kind == WS_SEGY_COORDINATE || field->kind == WS_SEGY_LENGTH;
        if (!(fabs(rint(value)) < ldexp(1, 8 * field->bytes - 1)) ||
            (!may_round && fabs(value - rint(value)) > 1e-3))
            return ws_fail(err, "SEG-Y cannot hold %g as the %s of trace %lld", given, field->name,
                           (long long)number);
        put(header, field->byte, field->bytes, llrint(value));
    }
    return true;
}

static void put_floats(uint8_t *bytes, const float *samples, int64_t nsamp) {
    for (int64_t i = 0; i < nsamp; i++) {
        uint32_t word;
        memcpy(&word, &samples[i], sizeof word);
        word = htobe32(word);
        memcpy(bytes + 4 * i, &word, sizeof word);
    }
}

bool ws_segy_write(ws_outfile *out, const char text[WS_SEGY_TEXT_BYTES], int interval_us, int64_t first,
                   const ws_segy_traces *traces, ws_error *err) {
    const int64_t trace_bytes = TRACE_HEADER_BYTES + 4 * traces->nsamp, step = CHUNK_BYTES / trace_bytes + 1;
    uint8_t *chunk = calloc((size_t)step, (size_t)trace_bytes);
    if (!chunk) return ws_fail_memory(err);
    bool ok = first > 0 || write_file_header(out, text, interval_us, traces->nsamp, err);
    for (int64_t i = 0; ok && i < traces->count; i++) {
        uint8_t *trace = chunk + i % step * trace_bytes;
        put(trace, IN_LINE, 4, first + i + 1);
        put(trace, IN_FILE, 4, first + i + 1);
        put(trace, TRACE_NSAMP, 2, traces->nsamp);
        put(trace, TRACE_INTERVAL, 2, interval_us);
        put_floats(trace + TRACE_HEADER_BYTES, traces->samples + i * traces->nsamp, traces->nsamp);
        ok = put_fields(trace, traces, i, first + i + 1, err);
        if (ok && ((i + 1) % step == 0 || i + 1 == traces->count))
            ok = ws_outfile_write(out, chunk, (size_t)(trace + trace_bytes - chunk), err);
    }
    free(chunk);
    return ok;
}
