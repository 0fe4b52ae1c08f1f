/* Search-mode PSRFITS: which rows a file holds, and when they were recorded. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "formats/psrfits.h"

enum { LEAST_PADDING_BYTES = 16 };

/* A recorder that dies leaves NAXIS2 behind the rows that it wrote, and a broken copy leaves it ahead. */
static bool count_rows(const ws_part *part, fitsfile *fits, int64_t *nrows, const ws_run *run,
                       ws_error *err) {
    const ws_fits_column *data = &((const ws_subint *)part->details)->data;
    int64_t size = ws_infile_size(part->file), held = (size - data->first_byte) / data->row_bytes;
    double stated = fmax(0, ws_fits_number(fits, "NAXIS2"));
    *nrows = (int64_t)fmin((double)held, stated);
    int64_t end =
        (data->first_byte + *nrows * data->row_bytes + WS_FITS_BLOCK - 1) / WS_FITS_BLOCK * WS_FITS_BLOCK;
    if (size - end >= data->row_bytes && size - end >= WS_FITS_BLOCK &&
        !(ws_fits_number(fits, "PCOUNT") > 0)) {
        char next[8];
        if (!ws_infile_read(part->file, end, next, sizeof next, err)) return false;
        if (memcmp(next, "XTENSION", sizeof next) != 0) *nrows = held;
    }
    if (*nrows < 1)
        return ws_fail(err, "%s: has a header but no whole row; is it still being copied?", part->path);
    if ((double)*nrows != stated)
        ws_run_warn(run, "%s: %s: NAXIS2 is %.0f but it holds %lld whole rows, which are read", part->path,
                    (double)*nrows < stated ? "is cut short" : "was left unfinished", stated,
                    (long long)*nrows);
    return true;
}

/* Filler that no NSTOT declares would look like a sudden fall in power. It is found by its zero bytes, where
 * a spectrum is too long to be all zero by chance. */
static bool count_zero_spectra(const ws_part *part, int64_t *zeros, ws_error *err) {
    size_t size = ws_spectrum_bytes(&part->format);
    *zeros = 0;
    if (size < LEAST_PADDING_BYTES) return true;
    uint8_t *spectrum = malloc(size);
    if (!spectrum) return ws_fail_memory(err);
    bool ok = true;
    while (*zeros < part->layout.row_spectra &&
           (ok = ws_part_read(part, part->header.nsamp - 1 - *zeros, 1, spectrum, err)) && spectrum[0] == 0 &&
           memcmp(spectrum, spectrum + 1, size - 1) == 0)
        ++*zeros;
    free(spectrum);
    if (*zeros == part->layout.row_spectra) *zeros = 0; /* a row is never written just to be filler */
    return ok;
}

static bool count_spectra(ws_part *part, fitsfile *fits, int64_t nrows, const ws_run *run, ws_error *err) {
    int64_t row_spectra = part->layout.row_spectra;
    double valid = ws_fits_number(fits, "NSTOT");
    part->header.nsamp = nrows * row_spectra;
    if (valid >= (double)((nrows - 1) * row_spectra + 1) && valid <= (double)part->header.nsamp) {
        part->header.nsamp = (int64_t)valid;
        return true;
    }
    if (!count_zero_spectra(part, &part->padding, err)) return false;
    part->header.nsamp -= part->padding;
    if (part->padding)
        ws_run_warn(run, "%s: its last %lld spectra are zeros that fill the row, and count as missing",
                    part->path, (long long)part->padding);
    return true;
}

/* 0 if the column is missing or unusable. */
static bool read_cell(const ws_part *part, const ws_fits_column *column, int64_t row, double *value,
                      ws_error *err) {
    *value = 0;
    if (column->count == 0 || (column->type != TFLOAT && column->type != TDOUBLE)) return true;
    if (!ws_fits_read(part->file, column, row, 0, 1, value, err)) return false;
    if (!isfinite(*value)) *value = 0;
    return true;
}

typedef struct {
    int64_t row;
    double centre_s;
} stamp;

static bool read_stamp(const ws_part *part, int64_t row, stamp *out, ws_error *err) {
    out->row = row;
    return read_cell(part, &((const ws_subint *)part->details)->centres, row, &out->centre_s, err);
}

typedef struct {
    ws_part *part;
    double tick_s; /* by which OFFS_SUB advances in a row */
    bool disordered;
} search;

static bool add_drop(ws_part *part, int64_t row, double rows_lost, ws_error *err) {
    if ((part->ndrops & (part->ndrops - 1)) == 0) {
        ws_drop *grown = realloc(part->drops, (2 * (size_t)part->ndrops + 1) * sizeof *grown);
        if (!grown) return ws_fail_memory(err);
        part->drops = grown;
    }
    int64_t row_spectra = part->layout.row_spectra;
    part->drops[part->ndrops++] =
        (ws_drop){row * row_spectra, (int64_t)fmin(rows_lost * (double)row_spectra, 0x1p62)};
    return true;
}

/* Bisects, so that opening a file with few drops reads few of its rows. */
static bool find_drops(search *job, stamp from, stamp to, ws_error *err) {
    double lost = round((to.centre_s - from.centre_s) / job->tick_s) - (double)(to.row - from.row);
    if (!(lost >= 0)) job->disordered = true;
    if (lost == 0 || job->disordered) return true;
    if (to.row == from.row + 1) return add_drop(job->part, to.row, lost, err);
    stamp middle;
    return read_stamp(job->part, (from.row + to.row) / 2, &middle, err) &&
           find_drops(job, from, middle, err) && find_drops(job, middle, to, err);
}

static bool is_near(double a, double b) {
    return fabs(a - b) <= 0.01 * fabs(b);
}

/* When TBIN is wrong, OFFS_SUB may share its error or be right. The first step, or else TSUBINT, tells. */
static double choose_tick(double step_s, double row_s, double header_row_s, double tsubint_s) {
    if (is_near(step_s, row_s)) return row_s;
    if (is_near(step_s, header_row_s)) return header_row_s;
    if (step_s > 0 && is_near(step_s, tsubint_s)) return tsubint_s;
    return header_row_s > 0 && !is_near(tsubint_s, row_s) ? header_row_s : row_s;
}

/* How many rows' time passed between the observation's start and this file's. */
static bool count_rows_before(const ws_part *part, fitsfile *fits, double first_s, double last_s,
                              double tick_s, double *rows, ws_error *err) {
    const ws_subint *table = part->details;
    if (first_s == 0 && last_s == 0) {
        if (!read_cell(part, &table->indices, 0, rows, err)) return false;
        *rows = fmax(0, fmax(*rows - 1, ws_fits_number(fits, "NSUBOFFS")));
        return true;
    }
    *rows = first_s / tick_s - 0.5;
    if (table->centres.type == TFLOAT && fabs(*rows - round(*rows)) <= FLT_EPSILON * (fabs(*rows) + 1))
        *rows = round(*rows);
    return true;
}

static bool time_rows(ws_part *part, fitsfile *fits, int64_t nrows, const ws_open_options *options,
                      double *rows_before, const ws_run *run, ws_error *err) {
    const ws_subint *table = part->details;
    double row_spectra = (double)part->layout.row_spectra, row_s = row_spectra * part->header.tsamp_s,
           tsubint_s;
    stamp first, second, last;
    if (!read_stamp(part, 0, &first, err) || !read_stamp(part, nrows > 1, &second, err) ||
        !read_stamp(part, nrows - 1, &last, err) || !read_cell(part, &table->durations, 0, &tsubint_s, err))
        return false;
    bool is_short = part->header.nsamp < part->layout.row_spectra;
    if (tsubint_s > 0 && !is_near(tsubint_s, row_s) && !is_short && options->tsamp_s == 0)
        ws_run_warn(
            run,
            "%s: TBIN is %.9g s but TSUBINT / NSBLK is %.9g; using TBIN; the option tsamp_s of ws.open "
            "settles it",
            part->path, part->header.tsamp_s, tsubint_s / row_spectra);
    search job = {.part = part,
                  .tick_s = choose_tick(second.centre_s - first.centre_s, row_s,
                                        row_spectra * ws_fits_number(fits, "TBIN"), tsubint_s)};
    if ((first.centre_s != 0 || last.centre_s != 0) && !find_drops(&job, first, last, err)) return false;
    if (job.disordered) {
        part->ndrops = 0;
        ws_run_warn(
            run,
            "%s: OFFS_SUB does not advance by NSBLK * TBIN (%.9g s) a row; taking the rows as consecutive; "
            "if TBIN is wrong, the option tsamp_s of ws.open settles it",
            part->path, row_s);
    }
    return count_rows_before(part, fits, first.centre_s, last.centre_s, job.tick_s, rows_before, err);
}

bool ws_psrfits_place_rows(ws_part *part, fitsfile *fits, double start_mjd, double start_s,
                           const ws_open_options *options, const ws_run *run, ws_error *err) {
    int64_t *nrows = &((ws_subint *)part->details)->nrows;
    double rows_before, row_s = (double)part->layout.row_spectra * part->header.tsamp_s;
    return count_rows(part, fits, nrows, run, err) && count_spectra(part, fits, *nrows, run, err) &&
           time_rows(part, fits, *nrows, options, &rows_before, run, err) &&
           ws_part_set_start(part, "STT_IMJD, STT_SMJD and OFFS_SUB", start_mjd,
                             start_s + rows_before * row_s, err);
}
