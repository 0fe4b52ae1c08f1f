#include "formats/fits.h"

#include <ctype.h>
#include <endian.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "formats/labels.h"

enum { CARD = FLEN_CARD - 1, MAX_HEADER_BYTES = 4 << 20 };

bool ws_fits_fail(const char *path, const char *doing, int status, ws_error *err) {
    char cause[FLEN_STATUS];
    fits_get_errstatus(status, cause);
    fits_clear_errmsg();
    return ws_fail(err, "%s: cannot %s: %s", path, doing,
                   status == END_OF_FILE || status == READ_ERROR
                       ? "the file ends too soon; is it still being copied?"
                       : cause);
}

/* Through the text, which also serves for numbers in quotes. */
double ws_fits_number(fitsfile *fits, const char *key) {
    char text[FLEN_VALUE], *end;
    ws_fits_text(fits, key, text, sizeof text);
    char *fortran_exponent = strpbrk(text, "Dd");
    if (fortran_exponent) *fortran_exponent = 'E';
    double value = strtod(text, &end);
    return end > text && !*end && isfinite(value) ? value : NAN;
}

void ws_fits_text(fitsfile *fits, const char *key, char *text, size_t size) {
    char value[FLEN_VALUE];
    int status = 0;
    fits_read_key(fits, TSTRING, key, value, NULL, &status);
    ws_copy_label(text, size, status ? "" : value);
    if (strcmp(text, "*") == 0) text[0] = '\0';
    fits_clear_errmsg();
}

/* Unlike cfitsio, strtoll skips control characters that count as white space. */
static bool is_count(const char *card, long long most) {
    char *end;
    if (isspace((unsigned char)card[10 + strspn(card + 10, " ")])) return false;
    long long value = strtoll(card + 10, &end, 10);
    return strncmp(card + 8, "= ", 2) == 0 && end > card + 10 && strchr(" /", *end) && value >= 0 &&
           value <= most;
}

/* cfitsio 4.2 fills memory for any number of columns, which it leaves unset if a card before it is faulty. */
static bool suits_table(const char *card, int64_t place) {
    static const char *const keys[] = {"XTENSION", "BITPIX  ", "NAXIS   ", "NAXIS1  ",
                                       "NAXIS2  ", "PCOUNT  ", "GCOUNT  ", "TFIELDS "};
    return place < 1 || place > 7 ||
           (strncmp(card, keys[place], 8) == 0 && is_count(card, place == 7 ? 999 : 1LL << 53));
}

/* It also overruns a buffer on a column name that is long and not in quotes. */
static bool is_safe_card(const char *card) {
    if (strncmp(card, "NAXIS", 5) == 0 || strncmp(card + 1, "COUNT ", 6) == 0)
        return is_count(card, 1LL << 53);
    const char *value = strchr(card, '=');
    if (!value || strncasecmp(card, "TTYPE", 5) != 0) return isprint((unsigned char)card[0]);
    return strchr("'/", value[1 + strspn(value + 1, " ")]) != NULL;
}

/* Fails if the header at `offset` is too long. One that the file's end cuts short is not safe. */
static bool scan_header(const ws_infile *file, int64_t offset, bool *is_safe, ws_error *err) {
    char card[FLEN_CARD] = {0};
    bool is_table = false;
    *is_safe = true;
    for (int64_t at = offset; strncmp(card, "END     ", 8) != 0; at += CARD) {
        if (at + CARD > ws_infile_size(file)) return *is_safe = false, true;
        if (at - offset > MAX_HEADER_BYTES)
            return ws_fail(err, "%s: a FITS header does not end within %d MiB", ws_infile_path(file),
                           MAX_HEADER_BYTES >> 20);
        if (!ws_infile_read(file, at, card, CARD, err)) return false;
        if (at == offset) is_table = strstr(card, "TABLE");
        *is_safe = *is_safe && is_safe_card(card) && (!is_table || suits_table(card, (at - offset) / CARD));
    }
    return true;
}

bool ws_fits_check_primary(const ws_infile *file, ws_error *err) {
    return scan_header(file, 0, &(bool){0}, err);
}

bool ws_fits_find_table(fitsfile *fits, const ws_infile *file, const char *name, ws_error *err) {
    int status = 0, type;
    for (LONGLONG next;
         !fits_get_hduaddrll(fits, NULL, NULL, &next, &status) && next >= 0 && next < ws_infile_size(file);) {
        bool is_safe;
        if (!scan_header(file, next, &is_safe, err)) return false;
        if (!is_safe || fits_movrel_hdu(fits, 1, &type, &status)) break;
        if (type == ASCII_TBL && fits->Fptr->rowlength == 0) continue; /* which cfitsio would divide by */
        char found[FLEN_VALUE];
        ws_fits_text(fits, "EXTNAME", found, sizeof found);
        if (name ? type == BINARY_TBL && strcasecmp(found, name) == 0 : type != IMAGE_HDU)
            return ws_infile_hash(file, 0, next, NULL, err); /* which cfitsio has read by itself */
    }
    fits_clear_errmsg();
    if (!name) return ws_fail(err, "%s: holds no readable table", ws_infile_path(file));
    return ws_fail(err, "%s: has no readable %s table; is it cut short or corrupt?", ws_infile_path(file),
                   name);
}

static double column_number(fitsfile *fits, const char *key, int number, double fallback) {
    char name[FLEN_KEYWORD];
    snprintf(name, sizeof name, "%s%d", key, number);
    double value = ws_fits_number(fits, name);
    return isnan(value) ? fallback : value;
}

bool ws_fits_find_column(fitsfile *fits, const char *path, const char *name, ws_fits_column *column,
                         ws_error *err) {
    int status = 0, number = 0;
    LONGLONG first_byte = 0, count = 0, width = 0;
    *column = (ws_fits_column){0};
    fits_get_colnum(fits, CASEINSEN, (char *)name, &number, &status);
    if (status == COL_NOT_FOUND) return true;
    for (int i = 1; i <= number && !status; i++) {
        fits_get_coltypell(fits, i, &column->type, &count, &width, &status);
        column->offset += column->bytes;
        if (column->type < 0 || count < 0 || count > INT64_MAX >> 16) status = BAD_TFORM;
        if (!status)
            column->bytes = column->type == TBIT      ? (count + 7) / 8
                            : column->type == TSTRING ? count
                                                      : count * width;
    }
    fits_get_hduaddrll(fits, NULL, &first_byte, NULL, &status);
    double row_bytes = ws_fits_number(fits, "NAXIS1");
    if (!status && !(row_bytes >= (double)(column->offset + column->bytes) && row_bytes < 0x1p53))
        status = BAD_ROW_WIDTH;
    if (status) return ws_fits_fail(path, "read the table's columns", status, err);
    column->count = count;
    column->first_byte = first_byte;
    column->row_bytes = (int64_t)row_bytes;
    column->scale = column_number(fits, "TSCAL", number, 1);
    column->zero = column_number(fits, "TZERO", number, 0);
    return true;
}

bool ws_fits_read(const ws_infile *file, const ws_fits_column *column, int64_t row, int64_t first, int count,
                  double *values, ws_error *err) {
    union {
        uint32_t narrow[WS_FITS_MAX_READ];
        uint64_t wide[WS_FITS_MAX_READ];
        float floats[WS_FITS_MAX_READ];
        double doubles[WS_FITS_MAX_READ];
    } stored;
    int64_t size = column->type == TFLOAT ? 4 : 8;
    int64_t offset = column->first_byte + row * column->row_bytes + column->offset + first * size;
    if (!ws_infile_read(file, offset, &stored, count * size, err)) return false;
    for (int i = 0; i < count; i++) {
        if (size == 4)
            stored.narrow[i] = be32toh(stored.narrow[i]);
        else
            stored.wide[i] = be64toh(stored.wide[i]);
        values[i] = (size == 4 ? stored.floats[i] : stored.doubles[i]) * column->scale + column->zero;
    }
    return true;
}
