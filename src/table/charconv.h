/* C++'s <charconv>, which converts numbers exactly and several times faster than strtod and printf do. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whether all of the text is a float in range. */
bool ws_float_from_chars(const char *text, const char *end, double *value);
/* Writes the fewest digits that read back as the value, and returns their end. */
char *ws_float_to_chars(char *text, char *end, double value, bool with_exponent);

/* The same for integers. */
bool ws_digits_from_chars(const char *text, const char *end, uint64_t *value);
char *ws_integer_to_chars(char *text, char *end, int64_t value);

#ifdef __cplusplus
}
#endif
