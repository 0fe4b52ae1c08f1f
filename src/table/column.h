/* A table's column: numbers, booleans or text, in eight bytes a cell.
 *
 * Cells are only ever added, so a longer column can share its first cells with a shorter one. That makes
 * appending in a loop linear. Rows count from 0, except as the values of a column of row numbers: those are
 * Lua's, from 1, with 0 for no row. Functions that return false have run out of memory. */
#pragma once
#include <stdint.h>
#include <string.h>

#include "core/list.h"

/* Integers and floats may share a column, and each keeps its kind, as in Lua. No value is WS_MIXED. */
typedef enum { WS_FLOAT, WS_INTEGER, WS_MIXED, WS_BOOLEAN, WS_TEXT } ws_cell_type;

typedef union {
    double real;
    int64_t whole; /* also a boolean */
    struct {
        uint32_t start, length;
    };
} ws_cell;

typedef struct {
    ws_cell_type type;
    ws_cell cell;
    const char *text; /* of `cell.length` bytes, with no terminator */
} ws_value;

typedef struct {
    int users;
    WS_LIST(char) bytes;
} ws_text_store;

typedef struct {
    int users;
    ws_cell_type type;
    WS_LIST(ws_cell) cells;
    WS_LIST(bool) is_whole; /* of WS_MIXED cells */
    ws_text_store *text;    /* shared with the columns that were taken from this one */
} ws_cell_store;

/* Empty when zeroed. An empty column has no type. */
typedef struct {
    ws_cell_store *store;
    size_t count;
} ws_column;

static inline ws_value ws_float_value(double real) {
    return (ws_value){WS_FLOAT, {.real = real}, NULL};
}

static inline ws_value ws_integer_value(int64_t whole) {
    return (ws_value){WS_INTEGER, {.whole = whole}, NULL};
}

static inline ws_value ws_boolean_value(bool truth) {
    return (ws_value){WS_BOOLEAN, {.whole = truth}, NULL};
}

/* Text too long for a cell is given a length that no column accepts. */
static inline ws_value ws_text_value(const char *text, size_t length) {
    return (ws_value){WS_TEXT, {.length = length < UINT32_MAX ? (uint32_t)length : UINT32_MAX}, text};
}

/* NaN, false or empty text. */
ws_value ws_missing_value(ws_cell_type type);

/* Whether two values have the same type and bits, or bytes. */
static inline bool ws_same_value(ws_value a, ws_value b) {
    return a.type == b.type &&
           (a.type == WS_TEXT ? a.cell.length == b.cell.length && memcmp(a.text, b.text, a.cell.length) == 0
                              : a.cell.whole == b.cell.whole);
}

/* Whether values of these types may share a column. */
static inline bool ws_types_agree(ws_cell_type a, ws_cell_type b) {
    return a == b || (a <= WS_MIXED && b <= WS_MIXED);
}

/* Its text is valid until a cell is added to the column. */
static inline ws_value ws_column_get(const ws_column *column, size_t row) {
    const ws_cell_store *store = column->store;
    ws_value value = {store->type, store->cells.items[row], NULL};
    if (store->type == WS_MIXED) value.type = store->is_whole.items[row] ? WS_INTEGER : WS_FLOAT;
    if (store->type == WS_TEXT)
        value.text = value.cell.length ? store->text->bytes.items + value.cell.start : "";
    return value;
}

/* NaN for a boolean or text. */
static inline double ws_column_number(const ws_column *column, size_t row) {
    const ws_value value = ws_column_get(column, row);
    return value.type == WS_FLOAT     ? value.cell.real
           : value.type == WS_INTEGER ? (double)value.cell.whole
                                      : __builtin_nan("");
}

/* From now on, all columns together are held to what the function gives. Only one thread may use columns. */
void ws_limit_columns(size_t (*most_bytes)(void));

void ws_column_free(ws_column *column);
ws_column ws_column_share(const ws_column *column);
size_t ws_column_bytes(const ws_column *column);
/* Whether any of its text has the character. */
bool ws_column_holds(const ws_column *column, char c);
/* Whether appending would leave its cells where they are. */
bool ws_column_can_grow(const ws_column *column);

/* Makes room for `more` cells. With `type`, an empty column takes that type. */
bool ws_column_reserve(ws_column *column, ws_cell_type type, size_t more);
/* The type must agree with the column's. No other column may share the cells, except as ws_column_append
 * leaves them. */
bool ws_column_push_slowly(ws_column *column, ws_value value);
static inline bool ws_column_push(ws_column *column, ws_value value) {
    ws_cell_store *store = column->store;
    if (!column->count || value.type != store->type || value.type == WS_TEXT ||
        column->count == store->cells.capacity)
        return ws_column_push_slowly(column, value);
    store->cells.items[column->count] = value.cell;
    store->cells.count = ++column->count;
    return true;
}
/* Adds `more`, whose type must agree, or for NULL `count` missing values of `type`. Columns that share cells
 * with this one stay as they were. */
bool ws_column_append(ws_column *column, const ws_column *more, ws_cell_type type, size_t count);

/* Puts missing values before it, as far as `row`. */
static inline bool ws_column_push_at(ws_column *column, size_t row, ws_value value) {
    return ws_column_append(column, NULL, value.type, row - column->count) && ws_column_push(column, value);
}

/* Makes `out` from the cells at some row numbers, with a missing value for 0. */
bool ws_column_take(ws_column *out, const ws_column *from, const ws_cell *rows, size_t count);
/* Makes `out` a column of `count` zeros, and returns them to be set; NULL without memory. */
ws_cell *ws_column_of_zeros(ws_column *out, ws_cell_type type, size_t count);
