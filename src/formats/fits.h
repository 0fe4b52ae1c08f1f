/* FITS binary tables: cfitsio reads the headers, and rows are read straight from the file. */
#pragma once
#include <fitsio.h>

#include "core/infile.h"

enum { WS_FITS_BLOCK = 2880 };

typedef struct {
    int64_t first_byte, row_bytes; /* of the table */
    int64_t offset, bytes, count;  /* of the column in a row; count is 0 if there is no such column */
    int type;                      /* cfitsio's, such as TFLOAT */
    double scale, zero;            /* TSCAL and TZERO */
} ws_fits_column;

/* Always fails, describing a cfitsio status. */
bool ws_fits_fail(const char *path, const char *doing, int status, ws_error *err);

/* Keys of the current header. One that is missing, or unset as '*', gives NAN or "". */
double ws_fits_number(fitsfile *fits, const char *key);
void ws_fits_text(fitsfile *fits, const char *key, char *text, size_t size);

/* Call it before cfitsio opens the file, which would look for the header's end through all of it. */
bool ws_fits_check_primary(const ws_infile *file, ws_error *err);

/* Moves on to the binary table of that name, or for NULL to any table. `file` is the one that `fits` has
 * open. */
bool ws_fits_find_table(fitsfile *fits, const ws_infile *file, const char *name, ws_error *err);

/* A column of the current table. */
bool ws_fits_find_column(fitsfile *fits, const char *path, const char *name, ws_fits_column *column,
                         ws_error *err);

enum { WS_FITS_MAX_READ = 4096 };

/* At most WS_FITS_MAX_READ elements of a column of TFLOAT or TDOUBLE. Safe from many threads. */
bool ws_fits_read(const ws_infile *file, const ws_fits_column *column, int64_t row, int64_t first, int count,
                  double *values, ws_error *err);
