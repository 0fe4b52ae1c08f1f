#include "table/cell_text.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "table/charconv.h"

enum { LONGEST_NUMBER = 200 }; /* as in Lua */
#define MINUS_SIGN "\u2212"
#define INFINITIES "inf,+inf,-inf,infinity,+infinity,-infinity,"
#define WIDE_SPACES "\u00a0\u202f"

/* Run records hash saved tables, so the text must stay the first of %.15g, %.16g and %.17g that reads back.
 * That is the shortest, except for subnormals, long powers of two, and where %g may drop its exponent. */
static size_t float_text(double real, char *text) {
    const double size = fabs(real);
    const bool is_fixed = size == 0 || (size >= 1e-4 && size < 1e15);
    size_t length = (size_t)(ws_float_to_chars(text, text + WS_NUMBER_BYTES, real, !is_fixed) - text);
    const bool is_power_of_two = !((uint64_t)(ws_cell){.real = real}.whole << 12);
    if ((size > 0 && size < DBL_MIN) || (size >= 1e15 && size < 1e17) || (is_power_of_two && length > 15))
        for (int digits = 15; digits == 15 || (digits <= 17 && strtod(text, NULL) != real); digits++)
            length = (size_t)snprintf(text, WS_NUMBER_BYTES, "%.*g", digits, real);
    if (size != floor(size) || isinf(size) || memchr(text, 'e', length)) return length;
    text[length] = '.', text[length + 1] = '0';
    return length + 2;
}

size_t ws_number_text(ws_value number, char text[WS_NUMBER_BYTES]) {
    if (number.type == WS_INTEGER)
        return (size_t)(ws_integer_to_chars(text, text + WS_NUMBER_BYTES, number.cell.whole) - text);
    return float_text(isnan(number.cell.real) ? NAN : number.cell.real, text);
}

/* In any letter case. Each of `words` ends with a comma. */
static bool is_among(const char *text, size_t length, const char *words) {
    for (const char *end; *words; words = end + 1) {
        for (end = words; *end != ',';)
            end++;
        if ((size_t)(end - words) == length && strncasecmp(text, words, length) == 0) return true;
    }
    return false;
}

static bool skip(const char **text, const char *end, const char *prefix) {
    const size_t length = strlen(prefix);
    return (size_t)(end - *text) >= length && memcmp(*text, prefix, length) == 0 && (*text += length);
}

/* For what <charconv> refuses, such as 1e999. */
static bool read_with_libc(const char *text, size_t length, double *real) {
    char copy[LONGEST_NUMBER + 1], *end;
    if (!length || length > LONGEST_NUMBER) return false;
    memcpy(copy, text, length), copy[length] = '\0';
    *real = strtod(copy, &end);
    return end > copy && end + strspn(end, " \t\n\v\f\r") == copy + length;
}

static bool read_word(const char *text, size_t length, ws_value *number) {
    const bool is_infinite = length <= 9 && is_among(text, length, INFINITIES);
    *number = ws_float_value(!is_infinite ? NAN : *text == '-' ? -INFINITY : INFINITY);
    return is_infinite || (length <= 4 && is_among(text, length, "nan,-nan,"));
}

bool ws_read_number(const char *text, size_t length, ws_value *number) {
    const char *at = text, *end = text + length;
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    while (at < end && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    const bool negative = skip(&at, end, "-") || skip(&at, end, MINUS_SIGN);
    if (!negative) skip(&at, end, "+");
    if (at == end || !(isdigit((unsigned char)*at) || *at == '.')) return read_word(text, length, number);
    uint64_t size;
    if (ws_digits_from_chars(at, end, &size) && size <= (uint64_t)INT64_MAX + negative)
        return *number = ws_integer_value((int64_t)(negative ? -size : size)), true;
    double real;
    length = (size_t)(end - at);
    if (!ws_float_from_chars(at, end, &real) &&
        (memchr(at, 'x', length) || memchr(at, 'X', length) || !read_with_libc(at, length, &real)))
        return false;
    *number = ws_float_value(negative ? -real : real);
    return true;
}

bool ws_is_missing(const char *text, size_t length) {
    return length <= 4 && is_among(text, length, ",nan,-nan,na,n/a,#n/a,null,none,-,--,<na>,");
}

bool ws_is_total_label(const char *text, size_t length) {
    length -= length && text[length - 1] == ':';
    return length <= 11 && is_among(text, length, "total,totals,grand total,sum,mean,average,");
}

bool ws_is_ambiguous(const char *text, size_t length) {
    if (!length) return false;
    size_t at = 0;
    const size_t word = length - (text[length - 1] == ':');
    while (at < length && text[at] && strchr(" \t\n\v\f\r." MINUS_SIGN WIDE_SPACES, text[at]))
        at++;
    if ((at < length && isdigit((unsigned char)text[at])) || ws_is_missing(text, word) ||
        ws_is_total_label(text, length) || (word <= 9 && is_among(text, word, INFINITIES "true,false,")))
        return true;
    return at < length && (text[at] == '-' || text[at] == '+') && !memchr(text, 'n', length) &&
           !memchr(text, 'N', length) && read_with_libc(text, length, &(double){0});
}

static bool skip_space(const char **text, const char *end) {
    return skip(text, end, " ") || skip(text, end, "\u00a0") || skip(text, end, "\u202f");
}

static size_t count_digits(const char *text, const char *end) {
    const char *at = text;
    while (at < end && isdigit((unsigned char)*at))
        at++;
    return (size_t)(at - text);
}

/* Such as "1,234.5 s" or "1 234,5". */
static bool read_decorated(const char *at, size_t length, ws_number_style style, ws_value *number) {
    if (read_word(at, length, number)) return true;
    if (length > LONGEST_NUMBER) return false;
    const char *end = at + length, *other_mark = style.decimal_mark == '.' ? "," : ".";
    char plain[LONGEST_NUMBER];
    size_t used = 0;
    if (skip(&at, end, "-") || skip(&at, end, MINUS_SIGN)) plain[used++] = '-';
    size_t digits = count_digits(at, end);
    const bool may_be_grouped = digits >= 1 && digits <= 3 && *at != '0';
    for (const char *next = at;; at = next, digits = 3) {
        memcpy(plain + used, at, digits), used += digits, next = at += digits;
        if (!may_be_grouped ||
            !(skip_space(&next, end) || skip(&next, end, "'") || skip(&next, end, other_mark)) ||
            count_digits(next, end) != 3)
            break;
    }
    for (; at < end; at++) {
        const char *unit = at;
        skip_space(&unit, end);
        if (style.unit && used && isdigit((unsigned char)plain[used - 1]) &&
            (size_t)(end - unit) == strlen(style.unit) &&
            strncasecmp(unit, style.unit, (size_t)(end - unit)) == 0)
            break;
        if (*at == *other_mark) return false;
        plain[used++] = (char)(*at == style.decimal_mark ? '.' : *at);
    }
    return !read_word(plain, used, number) && ws_read_number(plain, used, number);
}

static bool read_value(ws_value cell, ws_number_style style, ws_value *value) {
    const size_t length = cell.cell.length;
    if (style.decimal_mark) return read_decorated(cell.text, length, style, value);
    if (ws_read_number(cell.text, length, value)) return true;
    *value = ws_boolean_value(length == 4);
    return length <= 5 && is_among(cell.text, length, "true,false,");
}

bool ws_parse_column(const ws_column *cells, ws_number_style style, ws_parsed *out) {
    ws_cell_type type = WS_FLOAT;
    size_t held = 0; /* values other than NaN, which may stand among booleans too */
    for (size_t row = 0; row < cells->count; row++) {
        const ws_value cell = ws_column_get(cells, row);
        ws_value value;
        const bool is_read = read_value(cell, style, &value);
        out->accepted += is_read;
        if (out->refused_row) {
            if (row + 1 - out->accepted > cells->count / 2) break; /* it is plainly text */
        } else if (is_read ? value.type == WS_FLOAT && isnan(value.cell.real)
                           : ws_is_missing(cell.text, cell.cell.length)) {
            continue;
        } else if (!is_read || (held++ && !ws_types_agree(type, value.type))) {
            out->refused_row = row + 1;
            if (style.decimal_mark) break;
        } else if (type = value.type, !ws_column_push_at(out->values, row, value)) {
            return false;
        }
    }
    return out->refused_row || ws_column_append(out->values, NULL, type, cells->count - out->values->count);
}
