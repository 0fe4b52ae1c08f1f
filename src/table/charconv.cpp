#include "table/charconv.h"

#include <charconv>

template <typename number> static bool from_all(const char *text, const char *end, number *value) {
    const auto result = std::from_chars(text, end, *value);
    return result.ec == std::errc() && result.ptr == end;
}

bool ws_float_from_chars(const char *text, const char *end, double *value) {
    return from_all(text, end, value);
}

bool ws_digits_from_chars(const char *text, const char *end, uint64_t *value) {
    return from_all(text, end, value);
}

char *ws_integer_to_chars(char *text, char *end, int64_t value) {
    return std::to_chars(text, end, value).ptr;
}

char *ws_float_to_chars(char *text, char *end, double value, bool with_exponent) {
    const auto format = with_exponent ? std::chars_format::scientific : std::chars_format::fixed;
    return std::to_chars(text, end, value, format).ptr;
}
