#include "formats/npy.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/writer.h"

#define MAGIC "\x93NUMPY"
#define SPACE " \t\r\n"
enum { MAGIC_BYTES = 6, MAX_TEXT = 10000, CHUNK_BYTES = 64 << 10 };

size_t ws_npy_header(char header[WS_NPY_HEADER_BYTES], const char *descr, int ndim, const int64_t *shape) {
    int length = MAGIC_BYTES + 4;
    length += snprintf(header + length, 64, "{'descr': '%.4s', 'fortran_order': False, 'shape': (", descr);
    for (int axis = 0; axis < ndim; axis++)
        length += snprintf(header + length, 24, "%lld, ", (long long)shape[axis]);
    int padded = (length + 3 + 63) / 64 * 64, text_bytes = padded - MAGIC_BYTES - 4;
    snprintf(header + length, (size_t)(WS_NPY_HEADER_BYTES - length), "%-*s\n", padded - length - 1, ")}");
    const uint8_t start[] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, text_bytes & 0xff, text_bytes >> 8};
    memcpy(header, start, sizeof start);
    return (size_t)padded;
}

static void write_header(FILE *out, const ws_header *header, const ws_sample_format *format) {
    char text[WS_NPY_HEADER_BYTES];
    const int64_t shape[] = {header->nsamp, header->all_stokes ? 4 : header->nchan, header->nchan};
    fwrite(text, 1, ws_npy_header(text, "<f4", header->all_stokes ? 3 : 2, shape), out);
}

const ws_writer ws_npy_writer = {.extension = ".npy", .write_header = write_header};

static uint64_t load_bits(const uint8_t *bytes, int size, bool big_endian) {
    uint64_t bits = 0;
    for (int i = 0; i < size; i++)
        bits = bits << 8 | bytes[big_endian ? i : size - 1 - i];
    return bits;
}

/* What follows a key of the header's Python dictionary; "" if the key is missing. */
static const char *value_of(const char *text, const char *key) {
    const char *at = strstr(text, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, SPACE) : "";
}

static bool parse_type(const char *text, ws_npy *npy) {
    static const char known[] = " b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 ";
    char order[2], name[4], word[6], quote[2];
    if (sscanf(text, "%*1['\"]%1[<>|=]%3[a-z0-9]%1['\"]", order, name, quote) != 3) return false;
    snprintf(word, sizeof word, " %s ", name);
    npy->kind = name[0];
    npy->item_bytes = (int)strtol(name + 1, NULL, 10);
    npy->big_endian = order[0] == '>';
    return strstr(known, word) != NULL;
}

static bool parse_shape(const char *text, ws_npy *npy) {
    if (*text++ != '(') return false;
    int64_t extent = 1; /* as count, but with empty axes left out */
    for (npy->count = 1; text += strspn(text, SPACE ",L"), *text != ')';) {
        char *end;
        int64_t length = strtoll(text, &end, 10);
        if (end == text || length < 0 || npy->ndim == WS_NPY_MAX_DIMS) return false;
        if (length > INT64_MAX / 16 / extent) return false;
        npy->shape[npy->ndim++] = length;
        npy->count *= length;
        if (length) extent *= length;
        text = end;
    }
    return true;
}

static bool read_text(const ws_infile *file, ws_npy *npy, char text[MAX_TEXT + 1], ws_error *err) {
    const char *path = ws_infile_path(file);
    uint8_t start[MAGIC_BYTES + 6] = {0};
    if (ws_infile_size(file) >= (int64_t)sizeof start && !ws_infile_read(file, 0, start, sizeof start, err))
        return false;
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        return ws_fail(err, "%s: %s", path,
                       memcmp(start, "PK", 2) == 0 ? "is a .npz archive; save one array with numpy.save"
                                                   : "is not a NumPy .npy file");
    int version = start[MAGIC_BYTES], length_bytes = version == 1 ? 2 : 4;
    if (version < 1 || version > 3) return ws_fail(err, "%s: .npy version %d is unknown", path, version);
    int64_t length = (int64_t)load_bits(start + MAGIC_BYTES + 2, length_bytes, false);
    npy->first_byte = MAGIC_BYTES + 2 + length_bytes + length;
    if (npy->first_byte > ws_infile_size(file))
        return ws_fail(err, "%s: the header is cut short or corrupt", path);
    if (length > MAX_TEXT) return ws_fail(err, "%s: the header is over %d bytes long", path, MAX_TEXT);
    text[length] = '\0';
    return ws_infile_read(file, npy->first_byte - length, text, (size_t)length, err);
}

bool ws_npy_describe(const ws_infile *file, ws_npy *npy, ws_error *err) {
    const char *path = ws_infile_path(file);
    char text[MAX_TEXT + 1];
    *npy = (ws_npy){0};
    if (!read_text(file, npy, text, err)) return false;
    if (*value_of(text, "descr") == '[')
        return ws_fail(err, "%s: holds named fields, not plain numbers; ws.load reads it as a table", path);
    if (!parse_type(value_of(text, "descr"), npy))
        return ws_fail(
            err, "%s: its elements are not plain numbers (booleans, integers, or floats of up to 64 bits)",
            path);
    const char *order = value_of(text, "fortran_order");
    npy->fortran_order = *order == 'T';
    if ((*order != 'T' && *order != 'F') || !parse_shape(value_of(text, "shape"), npy))
        return ws_fail(err, "%s: the header's shape or order is corrupt", path);
    int64_t held = (ws_infile_size(file) - npy->first_byte) / npy->item_bytes;
    return held >= npy->count || ws_fail(err, "%s: is cut short, with %lld of its %lld elements", path,
                                         (long long)held, (long long)npy->count);
}

static double from_half(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static double load_number(const ws_npy *npy, const uint8_t *bytes, int size) {
    uint64_t bits = load_bits(bytes, size, npy->big_endian);
    if (npy->kind == 'b') return bits != 0;
    if (npy->kind == 'u') return (double)bits;
    if (npy->kind == 'i') return (double)((int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size));
    if (size == 2) return from_half(bits);
    union {
        uint32_t bits;
        float real;
    } narrow = {(uint32_t)bits};
    union {
        uint64_t bits;
        double real;
    } wide = {bits};
    return size == 4 ? narrow.real : wide.real;
}

/* Where the file's element `index` belongs when the last axis is fastest. */
static int64_t place_of(const ws_npy *npy, int64_t index) {
    if (!npy->fortran_order) return index;
    int64_t place = 0;
    for (int axis = 0; axis < npy->ndim; axis++) {
        place = place * npy->shape[axis] + index % npy->shape[axis];
        index /= npy->shape[axis];
    }
    return place;
}

bool ws_npy_read(const ws_infile *file, const ws_npy *npy, bool as_double, void *dst, ws_error *err) {
    int parts = npy->kind == 'c' ? 2 : 1, size = npy->item_bytes / parts;
    bool native = npy->big_endian == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) && !npy->fortran_order;
    if (native && strchr("fc", npy->kind) && size == (as_double ? 8 : 4))
        return ws_infile_read(file, npy->first_byte, dst, npy->count * npy->item_bytes, err);
    uint8_t chunk[CHUNK_BYTES];
    for (int64_t first = 0, count; first < npy->count; first += count) {
        count = CHUNK_BYTES / npy->item_bytes;
        if (count > npy->count - first) count = npy->count - first;
        if (!ws_infile_read(file, npy->first_byte + first * npy->item_bytes, chunk, count * npy->item_bytes,
                            err))
            return false;
        for (int64_t i = 0; i < count * parts; i++) {
            double value = load_number(npy, chunk + i * size, size);
            int64_t place = place_of(npy, first + (i >> (parts - 1))) * parts + (i & (parts - 1));
            if (as_double)
                ((double *)dst)[place] = value;
            else
                ((float *)dst)[place] = (float)value;
        }
    }
    return true;
}
