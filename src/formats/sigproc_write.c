/* SIGPROC headers, with only the keys that every reader knows, unless the channels are unevenly spaced. */
#include <endian.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "formats/sigproc.h"
#include "formats/writer.h"

static void put_bits(FILE *out, uint64_t bits, size_t bytes) {
    bits = htole64(bits);
    fwrite(&bits, 1, bytes, out);
}

static void put_text(FILE *out, const char *text) {
    size_t length = strnlen(text, WS_SIGPROC_MAX_TEXT - 1);
    put_bits(out, length, 4);
    fwrite(text, 1, length, out);
}

static void put_int(FILE *out, const char *key, int value) {
    put_text(out, key);
    put_bits(out, (uint64_t)value, 4);
}

static void put_double(FILE *out, const char *key, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_text(out, key);
    put_bits(out, bits, sizeof bits);
}

static double freq_from_top(const ws_header *header, int c) {
    const double *freqs = header->freqs_mhz;
    return freqs[freqs[0] < freqs[header->nchan - 1] ? header->nchan - 1 - c : c];
}

static void put_band(FILE *out, const ws_header *header) {
    double top = freq_from_top(header, 0), width = header->chan_width_mhz;
    bool even = true;
    for (int c = 1; c < header->nchan; c++)
        even = even && fabs(top - c * width - freq_from_top(header, c)) <= 1e-3 * width;
    if (even) {
        put_double(out, "fch1", top);
        put_double(out, "foff", -width);
        put_int(out, "nchans", header->nchan);
        return;
    }
    put_text(out, "FREQUENCY_START");
    put_int(out, "nchans", header->nchan);
    for (int c = 0; c < header->nchan; c++)
        put_double(out, "fchannel", freq_from_top(header, c));
    put_text(out, "FREQUENCY_END");
}

static void put_pointing(FILE *out, const ws_header *header) {
    int telescope_id = ws_sigproc_telescope_id(header->telescope);
    put_text(out, "source_name");
    put_text(out, header->source[0] ? header->source : "unknown");
    put_int(out, "telescope_id", telescope_id < 0 ? 0 : telescope_id);
    put_int(out, "machine_id", 0);
    if (header->beam >= 0) put_int(out, "ibeam", header->beam);
    if (isnan(header->ra_deg) || isnan(header->dec_deg)) return;
    put_double(out, "src_raj", ws_sigproc_pack_angle(header->ra_deg / 15));
    put_double(out, "src_dej", ws_sigproc_pack_angle(header->dec_deg));
}

/* SIGPROC's readers stop at a key that they do not know, so what it has no key for goes in a file's name. */
__attribute__((format(printf, 2, 3))) static void put_note(FILE *out, const char *format, ...) {
    char text[WS_SIGPROC_MAX_TEXT];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    put_text(out, "rawdatafile");
    put_text(out, text);
}

static void put_header(FILE *out, const ws_header *header, const ws_sample_format *format, bool is_series) {
    double dm = isnan(header->dm) ? header->coherent_dm : header->dm;
    put_text(out, "HEADER_START");
    put_pointing(out, header);
    put_int(out, "data_type", is_series ? WS_SIGPROC_SERIES : WS_SIGPROC_FILTERBANK);
    put_band(out, header);
    put_int(out, "nifs", header->npol);
    put_int(out, "nbits", format->nbits);
    if (format->kind == WS_SAMPLE_SIGNED || (is_series && format->nbits == 8)) { /* riptide needs it there */
        put_text(out, "signed");
        put_bits(out, format->kind == WS_SAMPLE_SIGNED ? 0xff : 0, 1);
    }
    put_double(out, "tstart", (double)header->mjd_day + (header->mjd_s + header->start_s) / 86400);
    put_double(out, "tsamp", header->tsamp_s);
    if (is_series) put_double(out, "refdm", dm);
    const ws_band band = header->summed;
    if (band.step_mhz > 0)
        put_note(out, WS_SIGPROC_BAND "%.15g %.15g %.15g", band.lo_mhz, band.hi_mhz, band.step_mhz);
    if (header->npol > 1)
        put_note(out, WS_SIGPROC_PRODUCTS "%s%s%s%s", ws_pol_type(header),
                 header->pol.circular ? " circular" : "", header->pol.swapped ? " swapped" : "",
                 header->pol.conjugated ? " conjugated" : "");
    const ws_polarisation *pol = &header->pol;
    if (header->npol == 4 &&
        (pol->celestial || pol->orientation_deg || pol->feed_angle_deg || pol->diode_phase_deg))
        put_note(out, WS_SIGPROC_FEED "%.9g %.9g %.9g%s", pol->orientation_deg, pol->feed_angle_deg,
                 pol->diode_phase_deg, pol->celestial ? " celestial" : "");
    if (header->barycentric) put_int(out, "barycentric", 1);
    /* Not as refdm, after which the `your` package finds the samples a byte late. */
    if (!is_series && dm != 0) put_note(out, WS_SIGPROC_COHERENT_DM "%.17g", dm);
    put_text(out, "HEADER_END");
}

static void write_filterbank_header(FILE *out, const ws_header *header, const ws_sample_format *format) {
    put_header(out, header, format, !isnan(header->dm));
}

static void write_series_header(FILE *out, const ws_header *header, const ws_sample_format *format) {
    put_header(out, header, format, true);
}

static bool check_filterbank(const ws_header *header, const char *path, ws_error *err) {
    return header->nchan == 1 || header->freqs_mhz[0] != header->freqs_mhz[1] ||
           ws_fail(err,
                   "%s: the stream's %d columns are DM trials, not channels; save it as .npy, or dedisperse "
                   "at one DM for a .tim",
                   path, header->nchan);
}

static bool check_series(const ws_header *header, const char *path, ws_error *err) {
    if (!check_filterbank(header, path, err)) return false;
    if (header->all_stokes)
        return ws_fail(err, "%s: a .tim cannot hold Stokes IQUV; save it as .fil, or take :stokes \"I\"",
                       path);
    return header->nchan == 1 ||
           ws_fail(err,
                   "%s: a .tim holds one series but the stream has %d channels; dedisperse it at one DM "
                   "first, or save it as .fil",
                   path, header->nchan);
}

const ws_writer ws_filterbank_writer = {.extension = ".fil",
                                        .descending = true,
                                        .products = true,
                                        .integers = true,
                                        .check = check_filterbank,
                                        .write_header = write_filterbank_header};
const ws_writer ws_series_writer = {
    .extension = ".tim", .integers = true, .check = check_series, .write_header = write_series_header};
