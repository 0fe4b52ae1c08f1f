/* Search-mode PSRFITS: what the samples are, and how they are scaled. */
#include "formats/psrfits.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum { FAST_BEAMS = 19, BAND_PROBES = 8 };
#define SAME_BAND_CHANNELS 0.1 /* allows for Doppler tracking */

typedef struct {
    double start_mjd, start_s, centre_mhz, bandwidth_mhz;
    bool low_bits_first, signed_cross;
} primary;

static double number_or_zero(fitsfile *fits, const char *key) {
    const double value = ws_fits_number(fits, key);
    return isnan(value) ? 0 : value;
}

static double read_angle(fitsfile *fits, const char *key) {
    char text[FLEN_VALUE];
    ws_fits_text(fits, key, text, sizeof text);
    return ws_parse_angle(text);
}

/* FAST leaves out IBEAM, and names its files like source_tracking-M01_0001.fits or
 * field_snapshot-M01-P1-c2048b1.fits. The last match counts, since the source may be a Messier object. */
static int beam_in_name(const char *path) {
    const char *slash = strrchr(path, '/');
    char digits[3], after[2];
    int beam = -1;
    for (const char *at = slash ? slash : path; (at = strstr(at, "-M")); at++)
        if (sscanf(at, "-M%2[0-9]%1[_.-]", digits, after) == 2 && digits[1])
            beam = (int)strtol(digits, NULL, 10);
    return beam <= FAST_BEAMS ? beam : -1;
}

static void describe_pointing(ws_part *part, fitsfile *fits) {
    ws_header *header = &part->header;
    ws_fits_text(fits, "SRC_NAME", header->source, sizeof header->source);
    ws_fits_text(fits, "TELESCOP", header->telescope, sizeof header->telescope);
    ws_part_set_position(part, read_angle(fits, "RA"), read_angle(fits, "DEC"));
    const double beam = ws_fits_number(fits, "IBEAM");
    if (strcasecmp(header->telescope, "FAST") == 0) header->beam = beam_in_name(part->path);
    if (header->beam < 0 && beam >= 0 && beam <= INT32_MAX) header->beam = (int)beam;
    header->coherent_dm = fmax(0, ws_fits_number(fits, "CHAN_DM"));
}

/* As PSRCHIVE reads these keys. A lower sideband conjugates the cross product, unless BE_DCC says that the
 * back end undid that. whistler 0.1.0 did, and yet wrote 0, as it did for an FD_SANG that it did not know. */
static void describe_feed(ws_polarisation *pol, fitsfile *fits, const char *backend, bool lower_sideband) {
    char basis[FLEN_VALUE], mode[FLEN_VALUE];
    ws_fits_text(fits, "FD_MODE", mode, sizeof mode);
    ws_fits_text(fits, "FD_POLN", basis, sizeof basis);
    const bool no_dcc = ws_fits_number(fits, "BE_DCC") == 0,
               uncorrected = no_dcc && strcmp(backend, "whistler") != 0;
    const double symmetry_deg = no_dcc && !uncorrected ? NAN : ws_fits_number(fits, "FD_SANG");
    *pol = (ws_polarisation){.circular = strncasecmp(basis, "CIRC", 4) == 0,
                             .swapped = ws_fits_number(fits, "FD_HAND") < 0,
                             .conjugated =
                                 (ws_fits_number(fits, "BE_PHASE") < 0) != (uncorrected && lower_sideband),
                             .celestial = strcasecmp(mode, "CPA") == 0,
                             .feed_angle_deg = number_or_zero(fits, "FA_REQ"),
                             .diode_phase_deg = number_or_zero(fits, "FD_XYPH")};
    if (isfinite(symmetry_deg)) pol->orientation_deg = symmetry_deg - ws_nominal_symmetry_deg(pol);
}

static bool read_primary(ws_part *part, fitsfile *fits, primary *keys, ws_error *err) {
    char mode[FLEN_VALUE], backend[FLEN_VALUE];
    ws_fits_text(fits, "OBS_MODE", mode, sizeof mode);
    ws_fits_text(fits, "BACKEND", backend, sizeof backend);
    if (!mode[0]) return ws_fail(err, "%s: is a FITS file but not PSRFITS: it has no OBS_MODE", part->path);
    if (strncasecmp(mode, "SEARCH", 6) != 0 && strcasecmp(mode, "SRCH") != 0)
        return ws_fail(err, "%s: is a fold-mode archive (OBS_MODE is %s), not search-mode data", part->path,
                       mode);
    /* PRESTO and PSRCHIVE both add BE_DELAY: it is how early the time stamp is. */
    const double later_s = number_or_zero(fits, "STT_OFFS") + number_or_zero(fits, "BE_DELAY");
    *keys = (primary){.start_mjd = ws_fits_number(fits, "STT_IMJD"),
                      .start_s = ws_fits_number(fits, "STT_SMJD") + later_s,
                      .centre_mhz = ws_fits_number(fits, "OBSFREQ"),
                      .bandwidth_mhz = ws_fits_number(fits, "OBSBW"),
                      .low_bits_first = strcasecmp(backend, "FB_1BIT") == 0,
                      .signed_cross = strstr(backend, "UPPI") || strstr(backend, "VEGAS")};
    describe_feed(&part->header.pol, fits, backend, keys->bandwidth_mhz < 0);
    describe_pointing(part, fits);
    return true;
}

static bool describe_shape(ws_part *part, fitsfile *fits, const ws_open_options *options, const ws_run *run,
                           ws_error *err) {
    static const char *const required[] = {"NCHAN", "NPOL", "NBITS", "NSBLK"};
    double sizes[4];
    for (int i = 0; i < 4; i++)
        if (isnan(sizes[i] = ws_fits_number(fits, required[i])))
            return ws_fail(err, "%s: the SUBINT table has no %s", part->path, required[i]);
    if (options->nchan && options->nchan != sizes[0])
        return ws_fail(err, "%s: the option nchan is for SIGPROC files; this one has %.15g channels",
                       part->path, sizes[0]);
    char pol_type[FLEN_VALUE];
    ws_fits_text(fits, "POL_TYPE", pol_type, sizeof pol_type);
    bool is_stokes = strncasecmp(pol_type, "IQ", 2) == 0 || strncasecmp(pol_type, "STOKE", 5) == 0;
    bool agrees = sizes[1] == 1 || is_stokes || ws_intensity_products(pol_type) == 2;
    const char *taken = options->pol_type ? options->pol_type : is_stokes ? "IQUV" : "AABB";
    if (!ws_part_set_shape(part, sizes[0], sizes[1], sizes[2], taken, err)) return false;
    if (!agrees && !options->pol_type)
        ws_run_warn(
            run,
            "%s: NPOL is %d but POL_TYPE is \"%s\"; adding the first two products; the option pol_type of "
            "ws.open settles it",
            part->path, part->header.npol, pol_type);
    if (sizes[3] < 1 || sizes[3] > INT32_MAX || sizes[3] != floor(sizes[3]))
        return ws_fail(err, "%s: NSBLK is %.15g, which is no number of spectra for a row", part->path,
                       sizes[3]);
    part->layout.row_spectra = (int64_t)sizes[3];
    return true;
}

/* Optional columns of floats. */
static bool find_numbers(const ws_part *part, fitsfile *fits, const char *name, int64_t least,
                         ws_fits_column *column, ws_error *err) {
    if (!ws_fits_find_column(fits, part->path, name, column, err)) return false;
    if (column->count == 0) return true;
    if (column->type != TFLOAT && column->type != TDOUBLE)
        return ws_fail(err, "%s: the column %s does not hold floats", part->path, name);
    return column->count >= least || ws_fail(err, "%s: NCHAN is %d but the column %s holds %lld values",
                                             part->path, part->header.nchan, name, (long long)column->count);
}

static bool find_columns(ws_part *part, fitsfile *fits, ws_error *err) {
    ws_subint *table = part->details = calloc(1, sizeof *table);
    if (!table) return ws_fail_memory(err);
    int nchan = part->header.nchan;
    return ws_fits_find_column(fits, part->path, "DATA", &table->data, err) &&
           find_numbers(part, fits, "DAT_FREQ", nchan, &table->freqs, err) &&
           find_numbers(part, fits, "DAT_WTS", nchan, &table->weights, err) &&
           find_numbers(part, fits, "DAT_SCL", nchan, &table->scales, err) &&
           find_numbers(part, fits, "DAT_OFFS", nchan, &table->offsets, err) &&
           find_numbers(part, fits, "TSUBINT", 1, &table->durations, err) &&
           find_numbers(part, fits, "OFFS_SUB", 1, &table->centres, err) &&
           ws_fits_find_column(fits, part->path, "INDEXVAL", &table->indices, err);
}

static bool describe_samples(ws_part *part, fitsfile *fits, const primary *keys,
                             const ws_open_options *options, ws_error *err) {
    ws_subint *table = part->details;
    const ws_fits_column *data = &table->data;
    int nbits = part->header.nbits;
    int64_t bytes = (part->layout.row_spectra * part->header.npol * part->header.nchan * nbits + 7) / 8;
    if (data->bytes != bytes)
        return ws_fail(
            err, "%s: NSBLK, NPOL, NCHAN and NBITS call for %lld bytes a row but the column DATA holds %lld",
            part->path, (long long)bytes, (long long)data->bytes);
    const bool in_bytes = data->type == TBYTE || data->type == TBIT || data->type == TSBYTE;
    if (!in_bytes && !(nbits > 8 && data->type == (nbits == 32 ? TFLOAT : TSHORT)))
        return ws_fail(err, "%s: the type of the column DATA does not suit NBITS = %d", part->path, nbits);
    part->layout.first_byte = data->first_byte + data->offset;
    part->layout.row_bytes = data->row_bytes;
    bool flagged = nbits == 16 || (ws_fits_number(fits, "SIGNINT") == 1 && data->zero == 0);
    bool is_signed = options->is_signed ? options->is_signed > 0 : flagged;
    part->format.kind = nbits == 32 ? WS_SAMPLE_FLOAT : is_signed ? WS_SAMPLE_SIGNED : WS_SAMPLE_UNSIGNED;
    part->signed_cross =
        keys->signed_cross && part->header.npol == 4 && nbits == 8 && !flagged && !options->is_signed;
    /* cfitsio does not swap a column of bytes, so wider samples in one keep their recorder's order. */
    part->format.high_first = nbits > 8 ? !in_bytes : nbits == 8 || !keys->low_bits_first;
    part->format.scaled = true;
    table->zero_off = fabs(number_or_zero(fits, "ZERO_OFF"));
    return true;
}

static bool read_freqs(ws_part *part, int64_t row, ws_error *err) {
    const ws_subint *table = part->details;
    for (int c = 0, count; table->freqs.count && c < part->header.nchan; c += count) {
        count = part->header.nchan - c < WS_FITS_MAX_READ ? part->header.nchan - c : WS_FITS_MAX_READ;
        if (!ws_fits_read(part->file, &table->freqs, row, c, count, part->freqs_mhz + c, err)) return false;
    }
    return true;
}

/* Removes the rounding of single precision from an even band. Returns the step, or the narrowest one. */
static double even_out(double *freqs, int nchan) {
    double step = (freqs[nchan - 1] - freqs[0]) / (nchan - 1);
    double rounding = 2 * FLT_EPSILON * fmax(freqs[0], freqs[nchan - 1]);
    for (int c = 1; c < nchan; c++)
        if (!(fabs(freqs[0] + c * step - freqs[c]) <= rounding)) return ws_narrowest_step(freqs, nchan);
    for (int c = 1; c < nchan - 1; c++)
        freqs[c] = freqs[0] + c * step;
    return step;
}

static void warn_of_band(const ws_part *part, const primary *keys, double chan_bw, double step,
                         const ws_run *run) {
    static const char remedy[] = "using DAT_FREQ; the options fch1_mhz and foff_mhz of ws.open settle it";
    double first = part->freqs_mhz[0], last = part->freqs_mhz[part->header.nchan - 1];
    if (chan_bw != 0 && fabs(chan_bw - step) > 0.05 * fabs(step))
        ws_run_warn(run, "%s: CHAN_BW is %.9g MHz but DAT_FREQ steps by %.9g; %s", part->path, chan_bw, step,
                    remedy);
    else if (keys->bandwidth_mhz * step < 0 && !(chan_bw * step > 0))
        ws_run_warn(run, "%s: OBSBW is %.9g MHz but DAT_FREQ steps by %.9g; %s", part->path,
                    keys->bandwidth_mhz, step, remedy);
    double slack =
        fmax(fabs(last - first), fabs(keys->bandwidth_mhz)) / 2 + fabs(step); /* it may be a sub-band */
    if (keys->centre_mhz > 0 && fabs(keys->centre_mhz - (first + last) / 2) > slack)
        ws_run_warn(run, "%s: OBSFREQ is %.9g MHz but DAT_FREQ runs from %.9g to %.9g; %s", part->path,
                    keys->centre_mhz, first, last, remedy);
}

static bool read_ends(const ws_part *part, int64_t row, double ends_mhz[2], ws_error *err) {
    const ws_fits_column *freqs = &((const ws_subint *)part->details)->freqs;
    return ws_fits_read(part->file, freqs, row, 0, 1, ends_mhz, err) &&
           ws_fits_read(part->file, freqs, row, part->header.nchan - 1, 1, ends_mhz + 1, err);
}

/* Some writers fill in only the first row's DAT_FREQ. */
static bool is_retuned(const ws_part *part, const double ends_mhz[2]) {
    const double *kept = ((const ws_subint *)part->details)->ends_mhz;
    return ends_mhz[0] > 0 && fmax(fabs(ends_mhz[0] - kept[0]), fabs(ends_mhz[1] - kept[1])) >
                                  SAME_BAND_CHANNELS * part->header.chan_width_mhz;
}

/* A stream has one band: the first row's, or the one that starts at fch1_mhz. To keep opening quick, only a
 * few rows are compared here; read_scales checks every row. */
static bool choose_band(ws_part *part, int64_t *chosen, const ws_open_options *options, const ws_run *run,
                        ws_error *err) {
    ws_subint *table = part->details;
    if (!table->freqs.count) return true;
    if (!read_ends(part, 0, table->ends_mhz, err)) return false;
    const double slack_mhz = SAME_BAND_CHANNELS * part->header.chan_width_mhz;
    for (int probe = 0; probe <= BAND_PROBES && table->ends_mhz[0] > 0 && !table->skip_retuned; probe++) {
        const int64_t row = (table->nrows - 1) * probe / BAND_PROBES;
        double ends_mhz[2];
        if (!read_ends(part, row, ends_mhz, err)) return false;
        if (fabs(ends_mhz[0] - options->fch1_mhz) <= slack_mhz && ends_mhz[0] > 0) {
            memcpy(table->ends_mhz, ends_mhz, sizeof ends_mhz);
            *chosen = row;
            table->skip_retuned = true;
        } else if (options->fch1_mhz == 0 && is_retuned(part, ends_mhz)) {
            ws_run_warn(run,
                        "%s: DAT_FREQ changes from %.9g-%.9g MHz to %.9g-%.9g by row %lld; rows outside the "
                        "first band count as missing; the option fch1_mhz = %.9g of ws.open reads the other",
                        part->path, table->ends_mhz[0], table->ends_mhz[1], ends_mhz[0], ends_mhz[1],
                        (long long)row + 1, ends_mhz[0]);
            table->skip_retuned = true;
        }
    }
    return true;
}

static bool describe_band(ws_part *part, fitsfile *fits, int64_t row, const primary *keys,
                          const ws_open_options *options, const ws_run *run, ws_error *err) {
    double *freqs = part->freqs_mhz, chan_bw = ws_fits_number(fits, "CHAN_BW");
    int nchan = part->header.nchan;
    double step = fabs(chan_bw) > 0 ? chan_bw : keys->bandwidth_mhz / nchan;
    if (!read_freqs(part, row, err)) return false;
    if (freqs[0] == 0 && freqs[nchan - 1] == 0) {
        for (int c = 0; c < nchan; c++)
            freqs[c] = keys->centre_mhz + (c - (nchan - 1) / 2.0) * step;
        return ws_part_set_band(part, "no DAT_FREQ, so OBSFREQ and CHAN_BW", step, options, err);
    }
    if (nchan > 1) step = even_out(freqs, nchan);
    if (!ws_part_set_band(part, "DAT_FREQ", step, options, err)) return false;
    if (options->fch1_mhz == 0 && options->foff_mhz == 0) warn_of_band(part, keys, chan_bw, step, run);
    return true;
}

static bool describe_opened(ws_part *part, fitsfile *fits, const ws_open_options *options, const ws_run *run,
                            ws_error *err) {
    primary keys = {0};
    int64_t row = 0;
    return read_primary(part, fits, &keys, err) && ws_fits_find_table(fits, part->file, "SUBINT", err) &&
           describe_shape(part, fits, options, run, err) && find_columns(part, fits, err) &&
           describe_samples(part, fits, &keys, options, err) &&
           ws_part_set_tsamp(part, "TBIN", ws_fits_number(fits, "TBIN"), options, err) &&
           ws_psrfits_place_rows(part, fits, keys.start_mjd, keys.start_s, options, run, err) &&
           describe_band(part, fits, 0, &keys, options, run, err) &&
           choose_band(part, &row, options, run, err) &&
           (row == 0 || describe_band(part, fits, row, &keys, options, run, err));
}

static bool describe(ws_part *part, const ws_open_options *options, const ws_run *run, ws_error *err) {
    fitsfile *fits = NULL;
    int status = 0;
    if (!ws_fits_check_primary(part->file, err)) return false;
    if (fits_open_diskfile(&fits, ws_infile_real_path(part->file), READONLY, &status))
        return ws_fits_fail(part->path, "read its FITS header", status, err);
    bool ok = describe_opened(part, fits, options, run, err);
    fits_close_file(fits, &status);
    return ok;
}

/* A column with one value a channel serves every product, and one that is missing reads as `fallback`. */
static bool read_vector(const ws_part *part, const ws_fits_column *column, int64_t row, int product,
                        int first, int count, double fallback, double *values, ws_error *err) {
    int64_t nchan = part->header.nchan;
    if (column->count >= (product + 1) * nchan) first += product * part->header.nchan;
    if (column->count) return ws_fits_read(part->file, column, row, first, count, values, err);
    for (int c = 0; c < count; c++)
        values[c] = fallback;
    return true;
}

/* Folds ((raw - ZERO_OFF) * DAT_SCL + DAT_OFFS) * DAT_WTS into one scale a product and one offset. */
static bool read_tile(const ws_part *part, int64_t row, const ws_mix *mix, int first, int count, bool flagged,
                      float *scale, float *offset, ws_error *err) {
    const ws_subint *table = part->details;
    double weights[WS_FITS_MAX_READ], scales[WS_FITS_MAX_READ], offsets[WS_FITS_MAX_READ];
    if (!read_vector(part, &table->weights, row, 0, first, count, 1, weights, err)) return false;
    memset(offset, 0, count * sizeof *offset);
    for (int p = 0; p < mix->count; p++, scale += part->header.nchan) {
        if (!read_vector(part, &table->scales, row, mix->first + p, first, count, 1, scales, err) ||
            !read_vector(part, &table->offsets, row, mix->first + p, first, count, 0, offsets, err))
            return false;
        for (int c = 0; c < count; c++) {
            const double weight = weights[c] * mix->weights[p];
            float gain = (float)(table->data.scale * scales[c] * weight);
            float sum =
                (float)(offset[c] + ((table->data.zero - table->zero_off) * scales[c] + offsets[c]) * weight);
            bool usable = !flagged && weights[c] != 0 && isfinite(gain) && isfinite(sum);
            scale[c] = usable ? gain : 0;
            offset[c] = usable ? sum : NAN;
        }
    }
    return true;
}

/* A row in another band has all its channels flagged. */
static bool read_scales(const ws_part *part, int64_t row, const ws_mix *mix, float *scale, float *offset,
                        ws_error *err) {
    const ws_subint *table = part->details;
    const int nchan = part->header.nchan;
    double ends_mhz[2] = {0};
    if (table->ends_mhz[0] > 0 && !read_ends(part, row, ends_mhz, err)) return false;
    const bool retuned = is_retuned(part, ends_mhz);
    if (retuned && !table->skip_retuned)
        return ws_fail(
            err,
            "%s: DAT_FREQ changes to %.9g-%.9g MHz in row %lld; the option fch1_mhz = %.9g of ws.open "
            "leaves such rows out",
            part->path, ends_mhz[0], ends_mhz[1], (long long)row + 1, table->ends_mhz[0]);
    for (int c = 0, count; c < nchan; c += count) {
        count = nchan - c < WS_FITS_MAX_READ ? nchan - c : WS_FITS_MAX_READ;
        if (!read_tile(part, row, mix, c, count, retuned, scale + c, offset + c, err)) return false;
    }
    return true;
}

const ws_reader ws_psrfits_reader = {.name = "PSRFITS",
                                     .magic = "SIMPLE  =",
                                     .magic_bytes = 9,
                                     .options = "signed big_endian nchan pol_type",
                                     .describe = describe,
                                     .read_scales = read_scales};
