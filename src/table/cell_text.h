/* Values to and from the text of a cell, allowing for the ways that people write numbers. */
#pragma once
#include "table/column.h"

enum { WS_NUMBER_BYTES = 32 };

/* Writes the shortest text that reads back as the same number, of the same kind, and returns its length. */
size_t ws_number_text(ws_value number, char text[WS_NUMBER_BYTES]);

/* Reads a decimal number, "inf" or "nan". */
bool ws_read_number(const char *text, size_t length, ws_value *number);
/* Whether the text is empty, or a word such as "NA". */
bool ws_is_missing(const char *text, size_t length);
/* Whether it could be taken for a number, a missing one, true, false or the label of a row of totals. */
bool ws_is_ambiguous(const char *text, size_t length);
bool ws_is_total_label(const char *text, size_t length);

typedef struct {
    char decimal_mark; /* '.' or ',', and then thousands may be separated; 0 for plain numbers and booleans */
    const char *unit;  /* that may follow a number; can be NULL */
} ws_number_style;

typedef struct {
    ws_column *values;  /* whole only if no row is refused */
    size_t accepted;    /* cells that hold a value; after a refusal, counted only without a decimal mark */
    size_t refused_row; /* the first that neither holds one nor is missing, from 1; or 0 */
} ws_parsed;

/* Reads a column of text into `out`, whose column starts empty. False if memory runs out. */
bool ws_parse_column(const ws_column *cells, ws_number_style style, ws_parsed *out);
