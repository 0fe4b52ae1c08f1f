#include "formats/reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/place.h"
#include "formats/presto.h"
#include "formats/voltages/frames.h"

/* The surest to recognise come first. */
static const ws_reader *const readers[] = {&ws_sigproc_reader, &ws_psrfits_reader, &ws_guppi_reader,
                                           &ws_dada_reader,    &ws_mark5b_reader,  &ws_vdif_reader};

/* Files that people mistake for ones we read. */
static const struct {
    const char *magic, *advice;
} strangers[] = {
    {"\x1f\x8b", "is compressed with gzip; unpack it first"},
    {"\x89HDF", "is an HDF5 file; convert it to a filterbank first"},
    {"\x93NUMPY", "is a NumPy array, which has no frequencies or times; ws.load reads it"},
    {"version https://git-lfs", "is a Git LFS pointer, not the data; run git lfs pull"},
};

/* Bare floats can look like anything, so they are known by their name. */
static bool is_presto(const char *path) {
    if (!ws_has_extension(path, ".dat")) return ws_has_extension(path, ".inf");
    char inf[PATH_MAX];
    ws_presto_sibling(path, inf);
    return ws_place_exists(inf);
}

static const ws_reader *recognise(const ws_part *part, ws_error *err) {
    if (is_presto(part->path)) return &ws_presto_reader;
    char start[32] = {0};
    size_t size = (size_t)ws_infile_size(part->file);
    if (size > sizeof start) size = sizeof start;
    if (!ws_infile_read(part->file, 0, start, size, err)) return NULL;
    const char *cause = size ? NULL : "is empty";
    for (size_t i = 0; i < sizeof strangers / sizeof strangers[0]; i++)
        if (memcmp(start, strangers[i].magic, strlen(strangers[i].magic)) == 0) cause = strangers[i].advice;
    for (size_t i = 0; !cause && i < sizeof readers / sizeof readers[0]; i++) {
        const ws_reader *reader = readers[i];
        size_t compared = size < reader->magic_bytes ? size : reader->magic_bytes;
        if (reader->magic ? memcmp(start, reader->magic, compared) == 0 : reader->recognise(part->file))
            return reader;
    }
    if (!cause && ws_has_extension(part->path, ".dat")) return &ws_presto_reader; /* to ask for the .inf */
    ws_fail(err, "%s: %s", part->path,
            cause ? cause
                  : "is neither a SIGPROC filterbank or time series, nor PSRFITS, nor voltages as PSRDADA, "
                    "GUPPI raw, VDIF or Mark 5B");
    return NULL;
}

static bool check_options(const ws_part *part, const ws_reader *reader, const ws_open_options *options,
                          ws_error *err) {
    const struct {
        const char *name;
        bool given;
    } all[] = {{"signed", options->is_signed},    {"nchan", options->nchan},
               {"pol_type", options->pol_type},   {"npol", options->npol},
               {"nbits", options->nbits},         {"antenna", options->antenna},
               {"mjd", options->mjd != 0},        {"sideband", options->sideband},
               {"pol_order", options->pol_order}, {"freqs_mhz", options->nfreqs}};
    for (size_t i = 0; i < sizeof all / sizeof all[0]; i++)
        if (all[i].given && !strstr(reader->options, all[i].name))
            return ws_fail(err, "%s: is %s, for which ws.open has no option %s", part->path, reader->name,
                           all[i].name);
    return true;
}

const ws_reader *ws_part_open(ws_part *part, const char *path, const ws_open_options *options,
                              const ws_run *run, ws_error *err) {
    *part = (ws_part){.header = {.dm = NAN, .ra_deg = NAN, .dec_deg = NAN, .beam = -1}};
    part->file = ws_infile_open(path, err);
    if (!part->file) return NULL;
    part->path = ws_infile_path(part->file);
    const ws_reader *reader = recognise(part, err);
    return reader && check_options(part, reader, options, err) && reader->describe(part, options, run, err)
               ? reader
               : NULL;
}

void ws_part_close(ws_part *part) {
    ws_infile_close(part->file);
    ws_infile_close(part->companion);
    free(part->freqs_mhz);
    free(part->drops);
    free(part->details);
    ws_frames_free(part->frames);
}

int ws_intensity_products(const char *pol_type) {
    static const struct {
        const char *start;
        int products;
    } types[] = {{"AABB", 2},  {"XXYY", 2}, {"LLRR", 2},  {"RRLL", 2},
                 {"AA+BB", 1}, {"IQUV", 1}, {"INTEN", 1}, {"STOKE", 1}};
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++)
        if (strncasecmp(pol_type, types[i].start, strlen(types[i].start)) == 0) return types[i].products;
    return 0;
}

static bool is_count(double value, double most) {
    return value >= 1 && value <= most && value == floor(value);
}

bool ws_part_set_shape(ws_part *part, double nchan, double npol, double nbits, const char *pol_type,
                       ws_error *err) {
    if (!is_count(nchan, WS_MAX_CHANNELS))
        return ws_fail(err, "%s: the header gives %.15g channels; there must be 1 to %d", part->path, nchan,
                       WS_MAX_CHANNELS);
    if (!is_count(npol, 4))
        return ws_fail(err, "%s: the header gives %.15g polarisations or IFs; there must be 1 to 4",
                       part->path, npol);
    if (!is_count(nbits, 32) || ((int)nbits & ((int)nbits - 1)))
        return ws_fail(err, "%s: the header gives %.15g bits a sample; it must be 1, 2, 4, 8, 16 or 32",
                       part->path, nbits);
    ws_header *header = &part->header;
    header->nchan = part->format.nchan = (int)nchan;
    header->nbits = part->format.nbits = (int)nbits;
    header->npol = (int)npol;
    int products = pol_type ? ws_intensity_products(pol_type) : 0;
    if (!products) products = header->npol == 4 ? 2 : header->npol;
    part->format.nproducts = products < header->npol ? products : header->npol;
    part->format.product_bytes = (header->nchan * header->nbits + 7) / 8;
    header->freqs_mhz = part->freqs_mhz = calloc((size_t)header->nchan, sizeof *part->freqs_mhz);
    return part->freqs_mhz || ws_fail_memory(err);
}

bool ws_part_set_tsamp(ws_part *part, const char *key, double tsamp_s, const ws_open_options *options,
                       ws_error *err) {
    if (options->tsamp_s != 0) {
        key = "the option tsamp_s";
        tsamp_s = options->tsamp_s;
    }
    part->header.tsamp_s = tsamp_s;
    if (isnan(tsamp_s))
        return ws_fail(err, "%s: %s is missing; give ws.open the option tsamp_s", part->path, key);
    return (tsamp_s >= 1e-12 && tsamp_s <= 1e6) ||
           ws_fail(err, "%s: %s is %g s, outside 1e-12 to 1e6; the option tsamp_s of ws.open sets it",
                   part->path, key, tsamp_s);
}

double ws_narrowest_step(const double *freqs_mhz, int nchan) {
    double step = freqs_mhz[1] - freqs_mhz[0];
    for (int c = 2; c < nchan; c++)
        if (fabs(freqs_mhz[c] - freqs_mhz[c - 1]) < fabs(step)) step = freqs_mhz[c] - freqs_mhz[c - 1];
    return step;
}

static bool check_band(const ws_part *part, const char *key, double step_mhz, ws_error *err) {
    static const char remedy[] = "the options fch1_mhz and foff_mhz of ws.open set the band";
    const double *freqs = part->freqs_mhz;
    if (isnan(freqs[0]) || isnan(step_mhz))
        return ws_fail(err, "%s: the band is missing (%s); %s", part->path, key, remedy);
    if (step_mhz == 0 || fabs(step_mhz) > 1e7)
        return ws_fail(err, "%s: channels are %g MHz wide (%s); %s", part->path, fabs(step_mhz), key, remedy);
    for (int c = 0; c < part->header.nchan; c++) {
        if (!(freqs[c] >= 1e-3 && freqs[c] <= 1e7))
            return ws_fail(err, "%s: channel %d is at %g MHz (%s), outside 0.001 to 1e7; %s", part->path,
                           c + 1, freqs[c], key, remedy);
        if (c > 0 && !((freqs[c] - freqs[c - 1]) / step_mhz > 0))
            return ws_fail(err, "%s: channel %d, at %.9g MHz, is out of order (%s); %s", part->path, c + 1,
                           freqs[c], key, remedy);
    }
    return true;
}

bool ws_part_set_band(ws_part *part, const char *key, double step_mhz, const ws_open_options *options,
                      ws_error *err) {
    double *freqs = part->freqs_mhz;
    int nchan = part->header.nchan;
    if (options->fch1_mhz != 0 || options->foff_mhz != 0) {
        double first = options->fch1_mhz != 0 ? options->fch1_mhz : freqs[0];
        if (options->foff_mhz != 0) step_mhz = options->foff_mhz;
        for (int c = 0; c < nchan; c++)
            freqs[c] = first + c * step_mhz;
        key = "with the options given";
    }
    part->header.chan_width_mhz = fabs(step_mhz);
    part->header.ref_freq_mhz = fmax(freqs[0], freqs[nchan - 1]);
    return check_band(part, key, step_mhz, err);
}

bool ws_part_set_start(ws_part *part, const char *key, double mjd, double plus_s, ws_error *err) {
    if (!(fabs(mjd) < 1e7 && fabs(plus_s) < 1e10))
        return ws_fail(err, "%s: the start time (%s) is MJD %g, which is no date", part->path, key,
                       mjd + plus_s / 86400);
    double seconds = (mjd - floor(mjd)) * 86400 + plus_s, days = floor(seconds / 86400);
    part->header.mjd_day = (int64_t)(floor(mjd) + days);
    part->header.mjd_s = seconds - days * 86400;
    return true;
}

void ws_part_warn_barycentric(const ws_part *part, const ws_run *run) {
    ws_run_warn(run, "%s: is barycentred, so the times, MJDs and periods found in it are not topocentric",
                part->path);
}

void ws_copy_label(char *dst, size_t size, const char *text) {
    text += strspn(text, " ");
    size_t length = strnlen(text, size - 1);
    while (length > 0 && (unsigned char)text[length - 1] <= ' ')
        length--;
    for (size_t i = 0; i < length; i++)
        dst[i] = (char)((unsigned char)text[i] < ' ' || text[i] == 0x7f ? '?' : text[i]);
    dst[length] = '\0';
}

double ws_parse_angle(const char *text) {
    const char *at = text;
    char *end;
    double angle = 0;
    for (int divisor = 1; divisor <= 3600 && (divisor == 1 || *at); divisor *= 60) {
        angle += fabs(strtod(at, &end)) / divisor;
        if (end == at) return NAN;
        at = end + strspn(end, ": ");
    }
    return *at ? NAN : text[0] == '-' ? -angle : angle;
}
