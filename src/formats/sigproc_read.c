/* SIGPROC filterbanks and time series: a header of named values, then spectra. */
#include <endian.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/list.h"
#include "formats/coding.h"
#include "formats/sigproc.h"

enum { MAX_KEY = 15, MAX_TEXT = 4096, MAX_SKIPPED = 1 << 16, MAX_HEADER_BYTES = 24 * WS_MAX_CHANNELS };

/* Numbers that the header lacks are NAN. */
typedef struct {
    double telescope_id, data_type, barycentric, nbits, nchans, nifs, ibeam, nsamples, is_signed;
    double tstart, tsamp, fch1, foff, src_raj, src_dej, refdm, fchannel, unused;
} numbers;

typedef enum { NOTHING, INT8, INT32, FLOAT64, TEXT } value_type;

#define AT(field) offsetof(numbers, field)
static const struct keyword {
    const char *name;
    value_type type;
    size_t offset;
} keywords[] = {
    {"fchannel", FLOAT64, AT(fchannel)},
    {"HEADER_START", NOTHING, 0},
    {"HEADER_END", NOTHING, 0},
    {"FREQUENCY_START", NOTHING, 0},
    {"FREQUENCY_END", NOTHING, 0},
    {"source_name", TEXT, 0},
    {"rawdatafile", TEXT, 0},
    {"telescope_id", INT32, AT(telescope_id)},
    {"machine_id", INT32, AT(unused)},
    {"data_type", INT32, AT(data_type)},
    {"barycentric", INT32, AT(barycentric)},
    {"pulsarcentric", INT32, AT(unused)},
    {"nbits", INT32, AT(nbits)},
    {"nchans", INT32, AT(nchans)},
    {"nifs", INT32, AT(nifs)},
    {"nbeams", INT32, AT(unused)},
    {"ibeam", INT32, AT(ibeam)},
    {"nsamples", INT32, AT(nsamples)},
    {"nbins", INT32, AT(unused)},
    {"signed", INT8, AT(is_signed)},
    {"tstart", FLOAT64, AT(tstart)},
    {"tsamp", FLOAT64, AT(tsamp)},
    {"fch1", FLOAT64, AT(fch1)},
    {"foff", FLOAT64, AT(foff)},
    {"src_raj", FLOAT64, AT(src_raj)},
    {"src_dej", FLOAT64, AT(src_dej)},
    {"az_start", FLOAT64, AT(unused)},
    {"za_start", FLOAT64, AT(unused)},
    {"refdm", FLOAT64, AT(refdm)},
    {"refrm", FLOAT64, AT(unused)},
    {"period", FLOAT64, AT(unused)},
    {"npuls", FLOAT64, AT(unused)}, /* an integer of the same size */
};
enum { NKEYWORDS = sizeof keywords / sizeof keywords[0] };

typedef struct {
    ws_part *part;
    int64_t position;
    int64_t window_start, window_end;
    uint8_t window[2 * MAX_TEXT];
    numbers values;
    WS_LIST(double) table; /* of fchannel values */
    ws_band summed;
    const char *pol_type; /* NULL unless whistler wrote the file */
} parser;

static bool take(parser *in, void *dst, size_t bytes, ws_error *err) {
    int64_t size = ws_infile_size(in->part->file), end = in->position + (int64_t)bytes;
    if (end > size)
        return ws_fail(err, "%s: the file ends at byte %lld, inside its header; is it still being copied?",
                       in->part->path, (long long)size);
    if (end > in->window_end || in->position < in->window_start) {
        in->window_start = in->position;
        in->window_end = in->position + (int64_t)sizeof in->window;
        if (in->window_end > size) in->window_end = size;
        if (!ws_infile_read(in->part->file, in->position, in->window, in->window_end - in->position, err))
            return false;
    }
    memcpy(dst, in->window + (in->position - in->window_start), bytes);
    in->position = end;
    return true;
}

static bool take_number(parser *in, value_type type, double *number, ws_error *err) {
    union {
        uint64_t bits;
        double real;
    } value = {0};
    if (!take(in, &value, type == INT8 ? 1 : type == INT32 ? 4 : 8, err)) return false;
    value.bits = le64toh(value.bits);
    *number = type == INT8 ? (int8_t)value.bits : type == INT32 ? (int32_t)value.bits : value.real;
    return true;
}

static bool take_text(parser *in, char *label, size_t size, ws_error *err) {
    char text[MAX_TEXT + 1];
    double length;
    if (!take_number(in, INT32, &length, err)) return false;
    if (length < 0 || length > MAX_TEXT)
        return ws_fail(err, "%s: the header is corrupt at byte %lld", in->part->path,
                       (long long)in->position - 4);
    if (!take(in, text, (size_t)length, err)) return false;
    text[(size_t)length] = '\0';
    ws_copy_label(label, size, text);
    return true;
}

static bool take_rawdatafile(parser *in, ws_error *err) {
    char text[WS_SIGPROC_MAX_TEXT];
    const size_t prefix = strlen(WS_SIGPROC_COHERENT_DM);
    if (!take_text(in, text, sizeof text, err)) return false;
    if (isnan(in->values.refdm) && strncmp(text, WS_SIGPROC_COHERENT_DM, prefix) == 0)
        in->values.refdm = strtod(text + prefix, NULL);
    if (strncmp(text, WS_SIGPROC_BAND, strlen(WS_SIGPROC_BAND)) == 0) {
        char *at = text + strlen(WS_SIGPROC_BAND);
        in->summed.lo_mhz = strtod(at, &at);
        in->summed.hi_mhz = strtod(at, &at);
        in->summed.step_mhz = strtod(at, NULL);
    }
    if (strncmp(text, WS_SIGPROC_PRODUCTS, strlen(WS_SIGPROC_PRODUCTS)) == 0) {
        in->pol_type = strstr(text, "IQUV") ? "IQUV" : "AABB";
        in->part->header.pol = (ws_polarisation){.circular = strstr(text, "circular"),
                                                 .swapped = strstr(text, "swapped"),
                                                 .conjugated = strstr(text, "conjugated")};
    }
    if (strncmp(text, WS_SIGPROC_FEED, strlen(WS_SIGPROC_FEED)) == 0) {
        ws_polarisation *pol = &in->part->header.pol;
        char *at = text + strlen(WS_SIGPROC_FEED);
        pol->orientation_deg = strtod(at, &at);
        pol->feed_angle_deg = strtod(at, &at);
        pol->diode_phase_deg = strtod(at, &at);
        pol->celestial = strstr(at, "celestial");
    }
    return true;
}

static bool take_value(parser *in, const struct keyword *key, ws_error *err) {
    ws_header *header = &in->part->header;
    if (strcmp(key->name, "FREQUENCY_START") == 0) in->table.count = 0;
    if (key->type == NOTHING) return true;
    if (strcmp(key->name, "source_name") == 0)
        return take_text(in, header->source, sizeof header->source, err);
    if (key->type == TEXT) return take_rawdatafile(in, err);
    if (!take_number(in, key->type, (double *)((char *)&in->values + key->offset), err)) return false;
    return key->offset != AT(fchannel) || WS_APPEND(&in->table, in->values.fchannel) || ws_fail_memory(err);
}

/* If no known key is next, `key` is NULL and nothing is taken. */
static bool take_key(parser *in, const struct keyword **key, ws_error *err) {
    const int64_t start = in->position;
    char name[MAX_KEY + 2] = ""; /* some writers count a terminating NUL */
    double length;
    if (!take_number(in, INT32, &length, err) ||
        (length > 0 && length <= MAX_KEY + 1 && !take(in, name, (size_t)length, err)))
        return false;
    for (*key = keywords; *key < keywords + NKEYWORDS; ++*key)
        if (strcmp((*key)->name, name) == 0) return true;
    *key = NULL;
    in->position = start;
    return true;
}

/* A value does not say how long it is, so this looks for the next key that is known. */
static bool skip_unknown(parser *in, const struct keyword **key, const ws_run *run, ws_error *err) {
    const int64_t start = in->position;
    char name[WS_SIGPROC_MAX_TEXT];
    if (!take_text(in, name, sizeof name, err)) return false;
    for (; in->position < start + MAX_SKIPPED && take_key(in, key, err); in->position++) {
        if (!*key) continue;
        ws_run_warn(run, "%s: skipped the unknown header key \"%s\", and what follows up to %s",
                    in->part->path, name, (*key)->name);
        return true;
    }
    return ws_fail(err, "%s: the header is corrupt or cut short: no known key follows \"%s\" at byte %lld",
                   in->part->path, name, (long long)start);
}

static bool parse(parser *in, const ws_run *run, ws_error *err) {
    const struct keyword *key;
    for (key = keywords; key < keywords + NKEYWORDS; key++)
        *(double *)((char *)&in->values + key->offset) = NAN;
    while (in->position < MAX_HEADER_BYTES) {
        if (!take_key(in, &key, err) || (!key && !skip_unknown(in, &key, run, err))) return false;
        if (strcmp(key->name, "HEADER_END") == 0) return true;
        if (!take_value(in, key, err)) return false;
    }
    return ws_fail(err, "%s: the header does not end within %d bytes", in->part->path, MAX_HEADER_BYTES);
}

static double or_else(double value, double fallback) {
    return isnan(value) ? fallback : value;
}

/* Some dedispersers leave the filterbank's nchans in a time series, and some tools a series' data_type in a
 * filterbank. The file's name is the only other witness. */
static double count_channels(const parser *in, const ws_open_options *options, const ws_run *run) {
    const numbers *values = &in->values;
    if (options->nchan) return options->nchan;
    if (values->data_type != WS_SIGPROC_SERIES) return or_else(values->nchans, (double)in->table.count);
    if (!(values->nchans > 1)) return 1;
    const char *extension = strrchr(in->part->path, '.');
    double nchan = extension && strcasecmp(extension, ".tim") == 0 ? 1 : values->nchans;
    ws_run_warn(run,
                "%s: data_type says time series but nchans is %.0f; reading %.0f; the option nchan of "
                "ws.open settles it",
                in->part->path, values->nchans, nchan);
    return nchan;
}

static bool describe_samples(const parser *in, const ws_open_options *options, const ws_run *run,
                             ws_error *err) {
    const numbers *values = &in->values;
    ws_part *part = in->part;
    if (values->data_type == WS_SIGPROC_PROFILES)
        return ws_fail(err, "%s: holds folded profiles (data_type 3), not spectra", part->path);
    if (isnan(values->nbits)) return ws_fail(err, "%s: the header has no nbits", part->path);
    const char *pol_type = options->pol_type ? options->pol_type : in->pol_type;
    if (!ws_part_set_shape(part, count_channels(in, options, run), or_else(values->nifs, 1), values->nbits,
                           pol_type, err))
        return false;
    if (part->header.npol == 4 && !pol_type)
        ws_run_warn(
            run,
            "%s: nifs is 4, and the first two are taken as AA and BB; for Stokes parameters give ws.open "
            "the option pol_type = \"IQUV\"",
            part->path);
    return true;
}

/* A flag of -1 means signed. So does +1 to PRESTO, which heeds it only at 8 bits, but to SIGPROC it means
 * unsigned; the samples then decide, if they can. */
static bool describe_sign(const parser *in, const ws_open_options *options, const ws_run *run,
                          ws_error *err) {
    ws_part *part = in->part;
    const double flag = in->values.is_signed;
    const int nbits = part->format.nbits;
    bool is_signed = options->is_signed ? options->is_signed > 0 : flag < 0 || (flag > 0 && nbits == 8);
    part->format.kind = nbits == 32 ? WS_SAMPLE_FLOAT : is_signed ? WS_SAMPLE_SIGNED : WS_SAMPLE_UNSIGNED;
    if (nbits == 32 || options->is_signed || !(flag > 0)) return true;
    int faults;
    if (!ws_part_find_miscoding(part, &faults, err)) return false;
    is_signed ^= faults == WS_WRONG_SIGN;
    part->format.kind = is_signed ? WS_SAMPLE_SIGNED : WS_SAMPLE_UNSIGNED;
    ws_run_warn(
        run,
        "%s: signed = 1 means unsigned to SIGPROC but signed to PRESTO; reading %ssigned samples; the "
        "option signed of ws.open settles it",
        part->path, is_signed ? "" : "un");
    return true;
}

static int compare_channels(const void *a, const void *b, void *table) {
    const int i = *(const int *)a, j = *(const int *)b;
    const double *freqs = table;
    return freqs[i] != freqs[j] ? WS_ORDER(freqs[j], freqs[i]) : i - j;
}

/* SIGPROC's splice joins bands that may rise or overlap, and dice lists channels in any order. */
static bool sort_table(const parser *in, double *step_mhz, const ws_run *run, ws_error *err) {
    ws_part *part = in->part;
    const int nchan = part->header.nchan;
    double *table = in->table.items;
    bool in_order = true;
    for (int c = 1; c < nchan; c++)
        in_order &= !((table[c] - table[c - 1]) * *step_mhz < 0);
    if (in_order) return true;
    int *order = part->channel_order = malloc(nchan * sizeof *order);
    if (!order) return ws_fail_memory(err);
    for (int c = 0; c < nchan; c++)
        order[c] = c;
    qsort_r(order, nchan, sizeof *order, compare_channels, table);
    for (int c = 0; c < nchan; c++)
        part->freqs_mhz[c] = table[order[c]];
    *step_mhz = -fabs(*step_mhz);
    ws_run_warn(run, "%s: its channels are out of order; they are read, and numbered, from the highest down",
                part->path);
    return true;
}

/* A lone channel seldom records its width. */
static double stated_step(const parser *in) {
    return in->part->header.nchan == 1 && or_else(in->values.foff, 0) == 0 ? -1 : in->values.foff;
}

static bool describe_table(const parser *in, const ws_open_options *options, const ws_run *run,
                           ws_error *err) {
    ws_part *part = in->part;
    const double *table = in->table.items;
    const int count = (int)in->table.count;
    if (count != part->header.nchan)
        return ws_fail(
            err, "%s: nchans is %d but there are %d fchannel values; the option nchan of ws.open settles it",
            part->path, part->header.nchan, count);
    memcpy(part->freqs_mhz, table, count * sizeof *table);
    double step = count > 1 ? ws_narrowest_step(table, count) : stated_step(in);
    if (in->values.fch1 > 0 && fabs(in->values.fch1 - table[0]) > fabs(step) && options->fch1_mhz == 0)
        ws_run_warn(
            run,
            "%s: fch1 is %.9g MHz but the first fchannel is %.9g; using fchannel; the options fch1_mhz and "
            "foff_mhz of ws.open settle it",
            part->path, in->values.fch1, table[0]);
    return sort_table(in, &step, run, err) && ws_part_set_band(part, "fchannel", step, options, err);
}

static bool describe_band(const parser *in, const ws_open_options *options, const ws_run *run,
                          ws_error *err) {
    if (in->table.count && (options->fch1_mhz == 0 || options->foff_mhz == 0))
        return describe_table(in, options, run, err);
    ws_part *part = in->part;
    const double step = stated_step(in);
    part->freqs_mhz[0] = in->values.fch1;
    for (int c = 1; c < part->header.nchan; c++)
        part->freqs_mhz[c] = in->values.fch1 + c * step;
    return ws_part_set_band(part, "fch1 and foff", step, options, err);
}

static bool describe_length(const parser *in, const ws_run *run, ws_error *err) {
    ws_part *part = in->part;
    ws_header *header = &part->header;
    int64_t data_bytes = ws_infile_size(part->file) - in->position;
    int64_t spectrum_bits = (int64_t)header->nchan * header->npol * header->nbits;
    header->nsamp = data_bytes * 8 / spectrum_bits;
    part->layout = (ws_layout){.first_byte = in->position, .row_spectra = header->nsamp};
    if (header->nsamp == 0)
        return ws_fail(err, "%s: has a header but no whole spectrum; is it still being copied?", part->path);
    if (ws_infile_pipe(part->file)) return true;
    int64_t spare_bytes = data_bytes * 8 % spectrum_bits / 8;
    if (spare_bytes)
        ws_run_warn(run, "%s: is cut %lld bytes into a spectrum; reading the %lld whole ones", part->path,
                    (long long)spare_bytes, (long long)header->nsamp);
    else if (in->values.nsamples > (double)header->nsamp)
        ws_run_warn(run, "%s: may be cut short: nsamples is %.0f but it holds %lld spectra", part->path,
                    in->values.nsamples, (long long)header->nsamp);
    return true;
}

static void describe_pointing(const numbers *values, ws_part *part) {
    ws_header *header = &part->header;
    ws_part_set_position(part, ws_sigproc_unpack_angle(values->src_raj),
                         ws_sigproc_unpack_angle(values->src_dej));
    if (values->ibeam >= 0) header->beam = (int)values->ibeam;
    ws_copy_label(header->telescope, sizeof header->telescope,
                  ws_sigproc_telescope_name((int)or_else(values->telescope_id, 0)));
}

/* A series' band is in a rawdatafile of ours, or in the channels that a dedisperser left in its header. */
static void describe_summed(const parser *in, const ws_open_options *options) {
    ws_header *header = &in->part->header;
    const double step = fabs(in->values.foff), top = header->ref_freq_mhz + step / 2;
    if (isnan(header->dm) || options->fch1_mhz != 0 || options->foff_mhz != 0) return;
    if (in->summed.step_mhz > 0 && in->summed.hi_mhz > in->summed.lo_mhz &&
        isfinite(in->summed.hi_mhz - in->summed.lo_mhz))
        header->summed = in->summed;
    else if (in->values.nchans > 1 && in->values.foff < 0)
        header->summed = (ws_band){top - in->values.nchans * step, top, step};
}

static bool interpret(const parser *in, const ws_open_options *options, const ws_run *run, ws_error *err) {
    const numbers *values = &in->values;
    ws_part *part = in->part;
    if (!describe_samples(in, options, run, err) ||
        !ws_part_set_tsamp(part, "tsamp", values->tsamp, options, err) ||
        !describe_band(in, options, run, err) ||
        !ws_part_set_start(part, "tstart", or_else(values->tstart, 0), 0, err) ||
        !describe_length(in, run, err) || !describe_sign(in, options, run, err))
        return false;
    describe_pointing(values, part);
    double dm = values->refdm > 0 && isfinite(values->refdm) ? values->refdm : 0;
    if (values->data_type == WS_SIGPROC_SERIES && part->header.nchan == 1)
        part->header.dm = dm;
    else
        part->header.coherent_dm = dm;
    part->header.barycentric = values->barycentric > 0;
    if (part->header.barycentric) ws_part_warn_barycentric(part, run);
    describe_summed(in, options);
    return true;
}

static bool describe(ws_part *part, const ws_open_options *options, const ws_run *run, ws_error *err) {
    parser in = {.part = part};
    bool ok = parse(&in, run, err) && interpret(&in, options, run, err);
    free(in.table.items);
    return ok;
}

const ws_reader ws_sigproc_reader = {.name = "SIGPROC",
                                     .magic = "\x0c\0\0\0HEADER_START",
                                     .magic_bytes = 16,
                                     .options = "signed big_endian nchan pol_type",
                                     .describe = describe};
