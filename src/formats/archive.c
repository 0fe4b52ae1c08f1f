#include "formats/archive.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>
#include <stdlib.h>

#include "core/outfile.h"
#include "formats/fits.h"
#include "formats/labels.h"

enum { TSUBINT = 1, OFFS_SUB, PERIOD, DAT_FREQ, DAT_WTS, DAT_OFFS, DAT_SCL, DATA };

typedef struct {
    fitsfile *fits;
    int status;
} fits_writer;

/* A header holds only printable ASCII. */
static void put_text(fits_writer *out, const char *key, const char *text) {
    char plain[FLEN_VALUE];
    snprintf(plain, sizeof plain, "%s", text);
    for (char *at = plain; *at; at++)
        if (*at < ' ' || *at > '~') *at = '?';
    fits_write_key_str(out->fits, key, plain, NULL, &out->status);
}

static void put_number(fits_writer *out, const char *key, double value) {
    fits_write_key_dbl(out->fits, key, value, -15, NULL, &out->status);
}

static void put_integer(fits_writer *out, const char *key, int64_t value) {
    fits_write_key_lng(out->fits, key, value, NULL, &out->status);
}

static void put_start(fits_writer *out, const ws_header *header) {
    const double days = floor(header->mjd_s / ERFA_DAYSEC), seconds = header->mjd_s - days * ERFA_DAYSEC;
    const int64_t day = header->mjd_day + (int64_t)days;
    const int whole = (int)seconds;
    char date[FLEN_VALUE];
    int year, month, day_of_month;
    if (!eraJd2cal(ERFA_DJM0, (double)day, &year, &month, &day_of_month, &(double){0})) {
        snprintf(date, sizeof date, "%04d-%02d-%02dT%02d:%02d:%02d", year, month, day_of_month, whole / 3600,
                 whole / 60 % 60, whole % 60);
        put_text(out, "DATE-OBS", date);
    }
    put_integer(out, "STT_IMJD", day);
    put_integer(out, "STT_SMJD", whole);
    put_number(out, "STT_OFFS", seconds - whole);
}

/* Negative if the channels fall. */
static double bandwidth_mhz(const ws_header *header) {
    const bool falling = header->freqs_mhz[0] > header->freqs_mhz[header->nchan - 1];
    return (falling ? -1 : 1) * header->chan_width_mhz * header->nchan;
}

static void write_primary(fits_writer *out, const ws_archive *archive) {
    const ws_header *header = archive->header;
    fits_create_img(out->fits, BYTE_IMG, 0, NULL, &out->status);
    put_text(out, "HDRVER", "6.1");
    put_text(out, "FITSTYPE", "PSRFITS");
    put_text(out, "OBS_MODE", "PSR");
    put_text(out, "TELESCOP",
             header->barycentric  ? "SSB"
             : *header->telescope ? header->telescope
                                  : "unknown");
    put_text(out, "FRONTEND", "unknown");
    put_text(out, "FD_POLN", "LIN");
    put_text(out, "BACKEND", "whistler");
    put_text(out, "SRC_NAME", *archive->source ? archive->source : "unknown");
    put_number(out, "OBSFREQ", (header->freqs_mhz[0] + header->freqs_mhz[header->nchan - 1]) / 2);
    put_number(out, "OBSBW", bandwidth_mhz(header));
    put_integer(out, "OBSNCHAN", header->nchan);
    put_number(out, "CHAN_DM", header->coherent_dm);
    put_text(out, "COORD_MD", "J2000");
    put_number(out, "EQUINOX", 2000);
    char ra[WS_ANGLE_BYTES], dec[WS_ANGLE_BYTES];
    put_text(out, "RA", ws_format_angle(ra, archive->ra_deg / 15, ""));
    put_text(out, "DEC", ws_format_angle(dec, archive->dec_deg, "+"));
    put_text(out, "STT_CRD1", ra);
    put_text(out, "STT_CRD2", dec);
    put_start(out, header);
}

static void start_table(fits_writer *out, const ws_archive *archive) {
    char doubles[24], floats[24], shorts[24];
    snprintf(doubles, sizeof doubles, "%dD", archive->nchan);
    snprintf(floats, sizeof floats, "%dE", archive->nchan);
    snprintf(shorts, sizeof shorts, "%dI", archive->nchan * archive->nbin);
    char *names[] = {"TSUBINT", "OFFS_SUB", "PERIOD", "DAT_FREQ", "DAT_WTS", "DAT_OFFS", "DAT_SCL", "DATA"};
    char *forms[] = {"1D", "1D", "1D", doubles, floats, floats, floats, shorts};
    char *units[] = {"s", "s", "s", "MHz", "", "", "", ""};
    fits_create_tbl(out->fits, BINARY_TBL, archive->nsubint, DATA, names, forms, units, "SUBINT",
                    &out->status);
    fits_write_tdim(out->fits, DATA, 3, (long[]){archive->nbin, archive->nchan, 1}, &out->status);
    put_text(out, "EPOCHS", "VALID");
    put_text(out, "INT_TYPE", "TIME");
    put_text(out, "INT_UNIT", "SEC");
    put_text(out, "SCALE", "FluxDen");
    put_text(out, "POL_TYPE", "AA+BB");
    put_integer(out, "NPOL", 1);
    put_integer(out, "NCHAN", archive->nchan);
    put_integer(out, "NBIN", archive->nbin);
    put_integer(out, "NBITS", 1);
    put_integer(out, "NSBLK", 1);
    put_number(out, "TBIN", archive->rows[0].period_s / archive->nbin);
    put_number(out, "CHAN_BW", bandwidth_mhz(archive->header) / archive->nchan);
    put_number(out, "DM", archive->dm);
    put_number(out, "RM", 0);
}

static void write_profile(fits_writer *out, const ws_archive *archive, int subint, int channel,
                          short *codes) {
    const int nbin = archive->nbin;
    const size_t cell = (size_t)subint * archive->nchan + channel;
    const float *profile = archive->profiles + cell * nbin;
    float low = profile[0], high = low, weight = archive->weights[cell];
    for (int bin = 0; bin < nbin; bin++)
        low = fminf(low, profile[bin]), high = fmaxf(high, profile[bin]);
    float offset = (low + high) / 2, scale = high > low ? (high - low) / (2 * (INT16_MAX - 1)) : 1;
    for (int bin = 0; bin < nbin; bin++)
        codes[bin] = (short)fmaxf(-INT16_MAX, fminf(rintf((profile[bin] - offset) / scale), INT16_MAX));
    fits_write_col_flt(out->fits, DAT_WTS, subint + 1, channel + 1, 1, &weight, &out->status);
    fits_write_col_flt(out->fits, DAT_OFFS, subint + 1, channel + 1, 1, &offset, &out->status);
    fits_write_col_flt(out->fits, DAT_SCL, subint + 1, channel + 1, 1, &scale, &out->status);
    fits_write_col_sht(out->fits, DATA, subint + 1, (LONGLONG)channel * nbin + 1, nbin, codes, &out->status);
}

static void write_row(fits_writer *out, const ws_archive *archive, int subint, short *codes) {
    ws_archive_row row = archive->rows[subint];
    fits_write_col_dbl(out->fits, TSUBINT, subint + 1, 1, 1, &row.length_s, &out->status);
    fits_write_col_dbl(out->fits, OFFS_SUB, subint + 1, 1, 1, &row.epoch_s, &out->status);
    fits_write_col_dbl(out->fits, PERIOD, subint + 1, 1, 1, &row.period_s, &out->status);
    fits_write_col_dbl(out->fits, DAT_FREQ, subint + 1, 1, archive->nchan, (double *)archive->freqs_mhz,
                       &out->status);
    for (int channel = 0; channel < archive->nchan; channel++)
        write_profile(out, archive, subint, channel, codes);
}

bool ws_archive_write(const ws_archive *archive, const char *path, ws_error *err) {
    short *codes = malloc(archive->nbin * sizeof *codes);
    if (!codes) return ws_fail_memory(err);
    fits_writer out = {0};
    void *bytes = NULL;
    size_t size = 0;
    LONGLONG end = 0;
    fits_create_memfile(&out.fits, &bytes, &size, 1 << 20, realloc, &out.status);
    if (!out.status) {
        write_primary(&out, archive);
        start_table(&out, archive);
        for (int subint = 0; subint < archive->nsubint; subint++)
            write_row(&out, archive, subint, codes);
        fits_get_hduaddrll(out.fits, NULL, NULL, &end, &out.status);
        fits_close_file(out.fits, &out.status);
    }
    const bool ok = out.status ? ws_fits_fail(path, "make an archive", out.status, err)
                               : ws_write_file(path, bytes, (size_t)end, err);
    free(bytes);
    free(codes);
    return ok;
}
