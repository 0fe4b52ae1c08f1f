/* Writes PSRFITS: search mode, with the keys and columns that PRESTO, DSPSR, `your` and sigpyproc ask for,
 * and archives of folded profiles. */
#include <endian.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/outfile.h"
#include "formats/archive.h"
#include "formats/fits.h"
#include "formats/labels.h"
#include "formats/writer.h"

enum { CARD = 80, MOST_ROW_SPECTRA = 1024, MOST_ROW_SAMPLES = 1 << 24, UNIX_EPOCH_MJD = 40587 };

/* Those after the position are 0, but `your` needs DATA to be the 17th column. */
static const struct {
    const char *name, *unit;
    bool wide;
} scalars[] = {{"TSUBINT", "s", true},    {"OFFS_SUB", "s", true},  {"LST_SUB", "s", true},
               {"RA_SUB", "deg", true},   {"DEC_SUB", "deg", true}, {"GLON_SUB", "deg", true},
               {"GLAT_SUB", "deg", true}, {"FD_ANG", "deg", false}, {"POS_ANG", "deg", false},
               {"PAR_ANG", "deg", false}, {"TEL_AZ", "deg", false}, {"TEL_ZEN", "deg", false}};
enum { SCALARS = sizeof scalars / sizeof scalars[0], SCALAR_BYTES = 7 * 8 + 5 * 4 };

static ws_row_layout lay_out(const ws_header *header) {
    int64_t spectra = MOST_ROW_SPECTRA;
    while (spectra > 8 && (spectra / 2 >= header->nsamp || spectra * header->nchan > MOST_ROW_SAMPLES))
        spectra /= 2;
    return (ws_row_layout){spectra, SCALAR_BYTES + (int64_t)header->nchan * (8 + 4 + 8 * header->npol),
                           WS_FITS_BLOCK};
}

static void put_card(FILE *out, const char *key, const char *value) {
    fprintf(out, value[0] == '\'' ? "%-8s= %-70s" : "%-8s= %20s%50s", key, value, "");
}

static void put_integer(FILE *out, const char *key, int64_t value) {
    char text[CARD];
    snprintf(text, sizeof text, "%lld", (long long)value);
    put_card(out, key, text);
}

static void put_real(FILE *out, const char *key, double value) {
    fprintf(out, "%-8s= %-#70.17G", key, value);
}

__attribute__((format(printf, 3, 4))) static void put_text(FILE *out, const char *key, const char *format,
                                                           ...) {
    char text[CARD - 11], quoted[CARD] = "'";
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    size_t length = 1;
    for (const char *at = text; *at && length < sizeof text - 1; at++) {
        if (*at == '\'') quoted[length++] = '\'';
        quoted[length++] = (char)(*at >= ' ' && *at <= '~' ? *at : '?');
    }
    while (length < 9)
        quoted[length++] = ' ';
    quoted[length] = '\'';
    put_card(out, key, quoted);
}

static void put_end(FILE *out) {
    fputs("END", out);
    fprintf(out, "%*s", (int)(WS_FITS_BLOCK - ftell(out) % WS_FITS_BLOCK), "");
}

static void put_start(FILE *out, const ws_header *header) {
    const double seconds = header->mjd_s + header->start_s, days = floor(seconds / 86400);
    const int64_t day = header->mjd_day + (int64_t)days, whole = (int64_t)(seconds - 86400 * days);
    char date[CARD] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){(day - UNIX_EPOCH_MJD) * 86400 + whole}, &parts))
        strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", &parts);
    put_text(out, "DATE-OBS", "%s", date);
    put_integer(out, "STT_IMJD", day);
    put_integer(out, "STT_SMJD", whole);
    put_real(out, "STT_OFFS", seconds - 86400 * days - (double)whole);
}

static double signed_width(const ws_header *header) {
    return copysign(header->chan_width_mhz, header->freqs_mhz[header->nchan - 1] - header->freqs_mhz[0]);
}

static void put_feed(FILE *out, const ws_polarisation *pol) {
    put_integer(out, "NRCVR", 2);
    put_text(out, "FD_POLN", pol->circular ? "CIRC" : "LIN");
    put_integer(out, "FD_HAND", pol->swapped ? -1 : 1);
    put_real(out, "FD_SANG", pol->orientation_deg + ws_nominal_symmetry_deg(pol));
    put_real(out, "FD_XYPH", pol->diode_phase_deg);
    put_text(out, "FD_MODE", pol->celestial ? "CPA" : "FA");
    put_real(out, "FA_REQ", pol->feed_angle_deg);
    put_integer(out, "BE_PHASE", pol->conjugated ? -1 : 1);
    put_integer(out, "BE_DCC", 1); /* BE_PHASE includes it */
}

/* The start of the primary header, for either mode. */
static void put_observation(FILE *out, const ws_header *header, const char *mode) {
    put_card(out, "SIMPLE", "T");
    put_integer(out, "BITPIX", 8);
    put_integer(out, "NAXIS", 0);
    put_card(out, "EXTEND", "T");
    put_text(out, "HDRVER", "6.1");
    put_text(out, "FITSTYPE", "PSRFITS");
    put_text(out, "OBS_MODE", "%s", mode);
    put_text(out, "TELESCOP", "%s", header->telescope[0] ? header->telescope : "unknown");
    put_text(out, "FRONTEND", "unknown");
    put_feed(out, &header->pol);
    put_text(out, "BACKEND", "whistler");
    put_text(out, "SRC_NAME", "%s", header->source[0] ? header->source : "unknown");
    put_text(out, "COORD_MD", "J2000");
    put_real(out, "EQUINOX", 2000);
    char ra[WS_ANGLE_BYTES], dec[WS_ANGLE_BYTES]; /* other readers need a position, so an unknown one is 0 */
    put_text(out, "RA", "%s", ws_format_angle(ra, header->ra_deg / 15, ""));
    put_text(out, "DEC", "%s", ws_format_angle(dec, header->dec_deg, "+"));
    put_text(out, "STT_CRD1", "%s", ra);
    put_text(out, "STT_CRD2", "%s", dec);
    put_real(out, "OBSFREQ", (header->freqs_mhz[0] + header->freqs_mhz[header->nchan - 1]) / 2);
    put_real(out, "OBSBW", header->nchan * signed_width(header));
    put_integer(out, "OBSNCHAN", header->nchan);
    put_real(out, "CHAN_DM", header->coherent_dm);
    put_start(out, header);
}

static void put_search_primary(FILE *out, const ws_header *header) {
    static const char *const texts[][2] = {
        {"OBSERVER", "unknown"}, {"PROJID", "unknown"}, {"TRK_MODE", "TRACK"}, {"BECONFIG", "unknown"}};
    static const char *const unknown[] = {"ANT_X", "ANT_Y", "ANT_Z", "BMAJ", "BMIN", "BE_DELAY", "TCYCLE"};
    put_observation(out, header, "SEARCH");
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++)
        put_text(out, texts[i][0], "%s", texts[i][1]);
    for (size_t i = 0; i < sizeof unknown / sizeof unknown[0]; i++)
        put_real(out, unknown[i], 0);
    if (header->beam >= 0) put_integer(out, "IBEAM", header->beam);
    put_real(out, "SCANLEN", (double)header->nsamp * header->tsamp_s);
    put_end(out);
}

static void put_extension(FILE *out, const char *name, int64_t row_bytes, int64_t nrows, int ncolumns) {
    put_text(out, "XTENSION", "BINTABLE");
    put_integer(out, "BITPIX", 8);
    put_integer(out, "NAXIS", 2);
    put_integer(out, "NAXIS1", row_bytes);
    put_integer(out, "NAXIS2", nrows);
    put_integer(out, "PCOUNT", 0);
    put_integer(out, "GCOUNT", 1);
    put_integer(out, "TFIELDS", ncolumns);
    put_text(out, "EXTNAME", "%s", name);
}

/* The start of the SUBINT table's header, for either mode. */
static void put_table(FILE *out, const ws_header *header, int64_t row_bytes, int64_t nrows, int ncolumns) {
    put_extension(out, "SUBINT", row_bytes, nrows, ncolumns);
    put_text(out, "INT_TYPE", "TIME");
    put_text(out, "INT_UNIT", "SEC");
    put_text(out, "SCALE", "FluxDen");
    put_text(out, "POL_TYPE", "%s", ws_pol_type(header));
    put_integer(out, "NPOL", header->npol);
}

static void put_column(FILE *out, int number, const char *name, int64_t count, char type, const char *unit) {
    char key[CARD];
    snprintf(key, sizeof key, "TTYPE%d", number);
    put_text(out, key, "%s", name);
    snprintf(key, sizeof key, "TFORM%d", number);
    put_text(out, key, "%lld%c", (long long)count, type);
    snprintf(key, sizeof key, "TUNIT%d", number);
    if (unit) put_text(out, key, "%s", unit);
}

/* Those that follow column `number` in either mode, up to DATA. */
static void put_vectors(FILE *out, int number, int64_t nchan, int64_t npol) {
    put_column(out, ++number, "DAT_FREQ", nchan, 'D', "MHz");
    put_column(out, ++number, "DAT_WTS", nchan, 'E', NULL);
    put_column(out, ++number, "DAT_OFFS", npol * nchan, 'E', NULL);
    put_column(out, ++number, "DAT_SCL", npol * nchan, 'E', NULL);
}

static void write_header(FILE *out, const ws_header *header, const ws_sample_format *format) {
    const ws_row_layout rows = lay_out(header);
    const int64_t times = format->nbits < 8 ? rows.spectra * format->nbits / 8 : rows.spectra;
    put_search_primary(out, header);
    put_table(out, header, rows.lead_bytes + rows.spectra * (int64_t)ws_spectrum_bytes(format),
              (header->nsamp + rows.spectra - 1) / rows.spectra, SCALARS + 5);
    for (int i = 0; i < SCALARS; i++)
        put_column(out, i + 1, scalars[i].name, 1, scalars[i].wide ? 'D' : 'E', scalars[i].unit);
    put_vectors(out, SCALARS, header->nchan, header->npol);
    put_column(out, 17, "DATA", times * header->npol * header->nchan, "BIE"[format->nbits / 16], NULL);
    put_text(out, "TDIM17", "(%d,%d,%lld)", header->nchan, header->npol, (long long)times);
    put_real(out, "TBIN", header->tsamp_s);
    put_integer(out, "NBIN", 1);
    put_integer(out, "NBITS", format->nbits);
    put_real(out, "ZERO_OFF", 0);
    put_integer(out, "SIGNINT", format->kind == WS_SAMPLE_SIGNED);
    put_integer(out, "NSUBOFFS", 0);
    put_integer(out, "NCHAN", header->nchan);
    put_real(out, "CHAN_BW", signed_width(header));
    put_integer(out, "NCHNOFFS", 0);
    put_integer(out, "NSBLK", rows.spectra);
    put_integer(out, "NSTOT", header->nsamp);
    put_end(out);
}

static uint8_t *store(uint8_t *at, double value, bool wide) {
    const union {
        double value;
        uint64_t bits;
    } as_double = {value};
    const union {
        float value;
        uint32_t bits;
    } as_float = {(float)value};
    return wide ? mempcpy(at, &(uint64_t){htobe64(as_double.bits)}, 8)
                : mempcpy(at, &(uint32_t){htobe32(as_float.bits)}, 4);
}

static void write_lead(uint8_t *at, const ws_header *header, const ws_packing *packing, const uint8_t *masked,
                       int64_t row) {
    const double row_s = (double)lay_out(header).spectra * header->tsamp_s;
    const double values[SCALARS] = {row_s, ((double)row + 0.5) * row_s, 0,
                                    isnan(header->ra_deg) ? 0 : header->ra_deg,
                                    isnan(header->dec_deg) ? 0 : header->dec_deg};
    const int nchan = header->nchan, all = header->npol * nchan;
    const double middle = ws_middle_level(&packing->format);
    for (int i = 0; i < SCALARS; i++)
        at = store(at, values[i], scalars[i].wide);
    for (int c = 0; c < nchan; c++)
        at = store(at, header->freqs_mhz[c], true);
    for (int c = 0; c < nchan; c++)
        at = store(at, !masked[c], false);
    for (int c = 0; c < all; c++)
        at = store(at, packing->centre ? packing->centre[c] - middle / packing->gain[c] : 0, false);
    for (int c = 0; c < all; c++)
        at = store(at, packing->centre ? 1.0 / packing->gain[c] : 1, false);
}

static bool check_spectra(const ws_header *header, const char *path, ws_error *err) {
    return (isnan(header->dm) && (header->nchan == 1 || header->freqs_mhz[0] != header->freqs_mhz[1])) ||
           ws_fail(err, "%s: PSRFITS holds channels, and this stream is dedispersed; save it as .tim or .npy",
                   path);
}

const ws_writer ws_psrfits_writer = {.extension = ".fits",
                                     .other_extension = ".sf",
                                     .integers = true,
                                     .products = true,
                                     .high_first = true,
                                     .check = check_spectra,
                                     .write_header = write_header,
                                     .lay_out = lay_out,
                                     .write_lead = write_lead};

/* ---- Archives ---- */

static void put_padding(FILE *out) {
    for (long at = ftell(out); at % WS_FITS_BLOCK; at++)
        fputc(0, out);
}

static void put_lines(FILE *out, const char *name, const char *column, ws_archive_text text) {
    int width = 128;
    for (int i = 0; i < text.count; i++)
        if ((int)strlen(text.lines[i]) > width) width = (int)strlen(text.lines[i]);
    if (!text.count) return;
    put_extension(out, name, width, text.count, 1);
    put_column(out, 1, column, width, 'A', NULL);
    put_end(out);
    for (int i = 0; i < text.count; i++)
        fprintf(out, "%-*s", width, text.lines[i]);
    put_padding(out);
}

static void put_archive_header(FILE *out, const ws_archive *archive, int64_t row_bytes) {
    static const char *const times[] = {"TSUBINT", "OFFS_SUB", "PERIOD"};
    ws_header header = *archive->header;
    header.start_s = 0, header.npol = archive->npol, header.ra_deg = archive->ra_deg,
    header.dec_deg = archive->dec_deg;
    snprintf(header.source, sizeof header.source, "%s", archive->source);
    snprintf(header.telescope, sizeof header.telescope, "%s", archive->telescope);
    put_observation(out, &header, "PSR");
    put_end(out);
    put_lines(out, "PSRPARAM", "PARAM", archive->par);
    put_lines(out, "T2PREDICT", "PREDICT", archive->predictor);
    put_table(out, &header, row_bytes, archive->nsubint, 8);
    for (int i = 0; i < 3; i++)
        put_column(out, i + 1, times[i], 1, 'D', "s");
    put_vectors(out, 3, archive->nchan, archive->npol);
    put_column(out, 8, "DATA", (int64_t)archive->npol * archive->nchan * archive->nbin, 'I', NULL);
    put_text(out, "TDIM8", "(%d,%d,%d)", archive->nbin, archive->nchan, archive->npol);
    put_text(out, "EPOCHS", "VALID");
    put_integer(out, "NCHAN", archive->nchan);
    put_integer(out, "NBIN", archive->nbin);
    put_integer(out, "NBITS", 1);
    put_integer(out, "NSBLK", 1);
    put_real(out, "TBIN", archive->rows[0].period_s / archive->nbin);
    put_real(out, "CHAN_BW", header.nchan * signed_width(&header) / archive->nchan);
    put_real(out, "DM", archive->dm);
    put_real(out, "RM", 0);
    put_end(out);
}

static void store_subint(uint8_t *at, const ws_archive *archive, int subint) {
    const ws_archive_row *row = archive->rows + subint;
    const size_t nchan = archive->nchan, nbin = archive->nbin, all = archive->npol * nchan;
    at = store(store(store(at, row->length_s, true), row->epoch_s, true), row->period_s, true);
    for (size_t c = 0; c < nchan; c++)
        at = store(at, archive->freqs_mhz[c], true);
    for (size_t c = 0; c < nchan; c++)
        at = store(at, archive->weights[subint * nchan + c], false);
    uint8_t *codes = at + 8 * all;
    for (size_t cell = subint * all; cell < (subint + 1) * all; cell++, at += 4) {
        const float *profile = archive->profiles + cell * nbin;
        float low = profile[0], high = low;
        for (size_t bin = 0; bin < nbin; bin++)
            low = fminf(low, profile[bin]), high = fmaxf(high, profile[bin]);
        const float offset = (low + high) / 2, scale = high > low ? (high - low) / (2 * (INT16_MAX - 1)) : 1;
        store(at, offset, false);
        store(at + 4 * all, scale, false);
        for (size_t bin = 0; bin < nbin; bin++) {
            const float code = fmaxf(-INT16_MAX, fminf(rintf((profile[bin] - offset) / scale), INT16_MAX));
            codes = mempcpy(codes, &(uint16_t){htobe16((int16_t)code)}, 2);
        }
    }
}

bool ws_archive_write(const ws_archive *archive, const char *path, ws_error *err) {
    const int64_t row_bytes = 24 + archive->nchan * (12 + archive->npol * (8 + 2 * (int64_t)archive->nbin));
    uint8_t *row = malloc(row_bytes);
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = row ? open_memstream(&bytes, &size) : NULL;
    bool ok = out;
    if (out) {
        put_archive_header(out, archive, row_bytes);
        for (int subint = 0; ok && subint < archive->nsubint; subint++) {
            store_subint(row, archive, subint);
            ok = fwrite(row, row_bytes, 1, out);
        }
        put_padding(out);
        ok = !fclose(out) && ok && size % WS_FITS_BLOCK == 0;
    }
    ok = ok ? ws_write_file(path, bytes, size, err) : ws_fail_memory(err);
    free(row), free(bytes);
    return ok;
}
