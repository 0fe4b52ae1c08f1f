#include "formats/presto.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "core/place.h"
#include "formats/labels.h"

enum { EXTENSION_BYTES = 4, LONGEST_NAME = 99 }; /* PRESTO refuses longer values */

bool ws_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static int stem_length(const char *path) {
    return (int)strlen(path) - EXTENSION_BYTES;
}

void ws_presto_sibling(const char *path, char sibling[static PATH_MAX]) {
    const bool of_data = ws_has_extension(path, ".dat");
    snprintf(sibling, PATH_MAX, "%.*s%s", stem_length(path), path, of_data ? ".inf" : ".dat");
    if (ws_place_exists(sibling)) return;
    char upper[PATH_MAX];
    snprintf(upper, PATH_MAX, "%.*s%s", stem_length(path), path, of_data ? ".INF" : ".DAT");
    if (ws_place_exists(upper)) memcpy(sibling, upper, PATH_MAX);
}

double ws_presto_epoch_lag_s(const ws_header *header) {
    const ws_band band = ws_header_band(header);
    const double own_mhz = header->barycentric ? INFINITY : band.hi_mhz - band.step_mhz / 2;
    const double dm = isnan(header->dm) ? 0 : header->dm;
    return WS_DISPERSION_CONSTANT * dm * (pow(header->ref_freq_mhz, -2) - pow(own_mhz, -2));
}

/* PRESTO and riptide go by the order of the lines, and expect `=` in column 41. */
#define PUT(out, key, format, ...) fprintf(out, " %-39s=  " format "\n", key, __VA_ARGS__)

static void put_name(FILE *out, const char *path) {
    const char *slash = strrchr(path, '/'), *start = slash ? slash + 1 : path;
    char name[LONGEST_NAME + 1];
    snprintf(name, sizeof name, "%.*s", stem_length(start), start);
    for (char *at = name; *at; at++)
        if (iscntrl((unsigned char)*at)) *at = '?';
    PUT(out, "Data file name without suffix", "%s", name);
}

static void put_epoch(FILE *out, const ws_header *header) {
    const long long per_day = 1000000000000000;
    const double days = (header->mjd_s + header->start_s - ws_presto_epoch_lag_s(header)) / 86400;
    const long long fraction = llround((days - floor(days)) * (double)per_day);
    PUT(out, "Epoch of observation (MJD)", "%lld.%015lld",
        header->mjd_day + (long long)floor(days) + fraction / per_day, fraction % per_day);
}

/* Each pair is the first and last sample of a run of data. They must start at 0 and end at the last sample,
 * so padding at either end is marked by a pair of one sample. */
static void put_breaks(FILE *out, int64_t nsamp, const ws_gap *gaps, size_t ngaps) {
    PUT(out, "Any breaks in the data? (1 yes, 0 no)", "%d", ngaps > 0);
    for (size_t i = 0; ngaps && i <= ngaps; i++) {
        const long long first = i ? gaps[i - 1].first + gaps[i - 1].count : 0;
        const long long last = (i < ngaps ? gaps[i].first : nsamp) - 1;
        char key[48];
        snprintf(key, sizeof key, "On/Off bin pair #%3zu", i + 1);
        PUT(out, key, "%-11lld, %-11lld", first < nsamp ? first : last, last < 0 ? 0 : last);
    }
}

static void put_band(FILE *out, const ws_header *header) {
    const ws_band band = ws_header_band(header);
    PUT(out, "Type of observation (EM band)", "%s", "Radio");
    PUT(out, "Beam diameter (arcsec)", "%d", 0);
    PUT(out, "Dispersion measure (cm-3 pc)", "%.15g", isnan(header->dm) ? header->coherent_dm : header->dm);
    PUT(out, "Central freq of low channel (MHz)", "%.15g", band.lo_mhz + band.step_mhz / 2);
    PUT(out, "Total bandwidth (MHz)", "%.15g", band.hi_mhz - band.lo_mhz);
    const double nchan = round((band.hi_mhz - band.lo_mhz) / band.step_mhz);
    PUT(out, "Number of channels", "%.0f", nchan);
    PUT(out, "Channel bandwidth (MHz)", "%.15g",
        nchan > 1 ? (band.hi_mhz - band.lo_mhz - band.step_mhz) / (nchan - 1) : band.step_mhz);
}

void ws_presto_write_inf(FILE *out, const char *path, const ws_header *header, const ws_gap *gaps,
                         size_t ngaps) {
    char angle[WS_ANGLE_BYTES];
    put_name(out, path);
    PUT(out, "Telescope used", "%s", header->telescope[0] ? header->telescope : "Unknown");
    PUT(out, "Instrument used", "%s", "Unknown");
    PUT(out, "Object being observed", "%s", header->source[0] ? header->source : "Unknown");
    PUT(out, "J2000 Right Ascension (hh:mm:ss.ssss)", "%s", ws_format_angle(angle, header->ra_deg / 15, ""));
    PUT(out, "J2000 Declination     (dd:mm:ss.ssss)", "%s", ws_format_angle(angle, header->dec_deg, ""));
    PUT(out, "Data observed by", "%s", "Unknown");
    put_epoch(out, header);
    PUT(out, "Barycentered?           (1 yes, 0 no)", "%d", header->barycentric);
    PUT(out, "Number of bins in the time series", "%-11lld", (long long)header->nsamp);
    PUT(out, "Width of each time series bin (sec)", "%.15g", header->tsamp_s);
    put_breaks(out, header->nsamp, gaps, ngaps);
    put_band(out, header);
    PUT(out, "Data analyzed by", "%s", "Unknown");
    fputs(" Any additional notes:\n    Written by whistler.\n\n", out);
}
