/* Reads the rows of a CSV file into columns, a piece of the file at a time. */
#pragma once
#include "core/run.h"
#include "table/column.h"
#include "table/csv_records.h"

typedef struct {
    ws_column values;
    bool as_text;  /* set it to keep numbers as text; it is set for a column that starts with anything else */
    bool has_bare; /* some cell is not in quotes */
    bool has_marked; /* some cell is in quotes that it does not need for a separator */
} ws_csv_column;

typedef struct {
    const char *path;
    const char *text; /* of `bytes`, to read in place of the file; can be NULL */
    size_t bytes;
    ws_csv_format format;      /* without `take` */
    size_t skipped;            /* records, of which the header is the last */
    size_t width, least_width; /* of the header, and of a row. Further cells must be empty */
    ws_csv_column *columns;    /* `width` of them, to be filled. The caller frees their values, and `lines` */
    ws_column lines;           /* of each row */
} ws_csv_table;

/* A column holds numbers if it starts with one out of quotes, and the rest are numbers or missing. Otherwise
 * it holds the cells' text. A table too large for memory is refused after the file's first piece. */
bool ws_csv_read(ws_csv_table *table, const ws_run *run, ws_error *err);
