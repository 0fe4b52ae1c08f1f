/* The checks that every reader's values pass on their way into a part. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "formats/reader.h"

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

bool ws_part_check_channels(const ws_part *part, double nchan, ws_error *err) {
    return is_count(nchan, WS_MAX_CHANNELS) ||
           ws_fail(err, "%s: the header gives %.15g channels; there must be 1 to %d", part->path, nchan,
                   WS_MAX_CHANNELS);
}

bool ws_part_set_shape(ws_part *part, double nchan, double npol, double nbits, const char *pol_type,
                       ws_error *err) {
    if (!ws_part_check_channels(part, nchan, err)) return false;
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
    header->pol.stokes = products && strcasecmp(pol_type, "IQUV") == 0;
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
    double step = 0;
    for (int c = 1; c < nchan; c++) {
        double next = freqs_mhz[c] - freqs_mhz[c - 1];
        if (next != 0 && (step == 0 || fabs(next) < fabs(step))) step = next;
    }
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
        if (c > 0 && !((freqs[c] - freqs[c - 1]) / step_mhz >= 0))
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

void ws_part_set_position(ws_part *part, double ra_h, double dec_deg) {
    if (!(ra_h >= 0 && ra_h <= 24 && fabs(dec_deg) <= 90) || (ra_h == 0 && dec_deg == 0)) return;
    part->header.ra_deg = 15 * ra_h;
    part->header.dec_deg = dec_deg;
}

void ws_part_warn_barycentric(const ws_part *part, const ws_run *run) {
    ws_run_warn(run, "%s: is barycentred, so the times, MJDs and periods found in it are not topocentric",
                part->path);
}
