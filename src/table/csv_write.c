#include "table/csv_write.h"

#include <csv.h>
#include <string.h>

#include "table/cell_text.h"

static inline bool is_in(char c, const char *set) {
    while (*set && *set != c)
        set++;
    return *set;
}

/* Whether one of `then` comes first, but for any of `after`. */
static bool starts_with(const char *text, const char *end, const char *after, const char *then) {
    while (text < end && is_in(*text, after))
        text++;
    return text < end && is_in(*text, then);
}

static bool needs_apostrophe(const char *text, const char *end) {
    return starts_with(text, end, "'", "=+-@\t\r") ||
           starts_with(text, end, "' \t\n\v\f\r0123456789.+-\u2212\u00a0\u202f", ",");
}

/* A spreadsheet that splits at semicolons or tabs ignores our quotes, and so starts cells within ours. */
static bool starts_inner_formula(char before, const char *text, const char *end) {
    return is_in(before, ";\t\r\n") && starts_with(text, end, "'\"", "=+-@");
}

bool ws_csv_needs_marking(const ws_column *column) {
    for (size_t row = 0; row < column->count && column->store->type == WS_TEXT; row++) {
        const ws_value value = ws_column_get(column, row);
        if (ws_is_ambiguous(value.text, value.cell.length)) return true;
    }
    return false;
}

/* `out` has room for twice the protected text and its quotes, and `spare` for that text. */
static size_t write_text(char *out, char *spare, ws_value value, bool quoted) {
    const char *end = value.text + value.cell.length;
    size_t length = 0;
    if (needs_apostrophe(value.text, end)) spare[length++] = '\'';
    for (const char *at = value.text; at < end; at++) {
        spare[length++] = *at;
        if (!is_in(*at, "\",;|\t\r\n")) continue;
        quoted = true;
        if (starts_inner_formula(*at, at + 1, end)) spare[length++] = '\'';
    }
    if (quoted || !length || is_in(spare[0], " \v\f#") || is_in(spare[length - 1], " \v\f"))
        return csv_write(out, 2 * length + 2, spare, length);
    memcpy(out, spare, length);
    return length;
}

bool ws_csv_write_cell(ws_csv_text *out, ws_value value, bool marked, char ending) {
    const size_t protected = value.type == WS_TEXT ? 2 * (size_t)value.cell.length + 1 : 0;
    if (!WS_RESERVE(out, 3 * protected + WS_NUMBER_BYTES + 1)) return false;
    char *at = out->items + out->count;
    if (value.type == WS_TEXT)
        at += write_text(at, at + 2 * protected + 2, value, marked);
    else if (value.type == WS_BOOLEAN)
        at = stpcpy(at, value.cell.whole ? "true" : "false");
    else
        at += ws_number_text(value, at);
    *at++ = ending;
    out->count = (size_t)(at - out->items);
    return true;
}

bool ws_csv_unprotect(ws_column *out, const ws_column *cells) {
    if (!ws_column_holds(cells, '\'')) return *out = ws_column_share(cells), true;
    ws_csv_text plain = {0};
    bool ok = true;
    for (size_t row = 0; ok && row < cells->count; row++) {
        const ws_value value = ws_column_get(cells, row);
        const char *end = value.text + value.cell.length;
        if (!(ok = WS_RESERVE(&plain, value.cell.length + 1))) break;
        size_t length = 0;
        for (const char *at = value.text; at < end; at++)
            if (*at != '\'' || !(at == value.text ? needs_apostrophe(at + 1, end)
                                                  : starts_inner_formula(at[-1], at + 1, end)))
                plain.items[length++] = *at;
        ok = ws_column_push(out, ws_text_value(plain.items, length));
    }
    free(plain.items);
    return ok;
}
