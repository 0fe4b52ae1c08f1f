/* Cells as CSV. Text that a spreadsheet would run, or that looks like a number with a comma, is protected by
 * an apostrophe. */
#pragma once
#include "table/column.h"

typedef WS_LIST(char) ws_csv_text;

/* Whether a column holds text that might be read as something else. Quotes around every cell then mark it. */
bool ws_csv_needs_marking(const ws_column *column);

/* Adds a cell and the character that ends it. Both functions return false if memory runs out. */
bool ws_csv_write_cell(ws_csv_text *out, ws_value value, bool marked, char ending);

/* Makes `out` from a column of text, without the apostrophes that protected it. */
bool ws_csv_unprotect(ws_column *out, const ws_column *cells);
