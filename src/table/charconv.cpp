#include "table/charconv.h"

#include <charconv>

bool ws_float_from_chars(const char *text, const char *end, double *value) {
    const auto result = std::from_chars(text, end, *value);
    return result.ec == std::errc() && result.ptr == end;
}

char *ws_float_to_chars(char *text, char *end, double value, bool with_exponent) {
    const auto format = with_exponent ? std::chars_format::scientific : std::chars_format::fixed;
    return std::to_chars(text, end, value, format).ptr;
}
