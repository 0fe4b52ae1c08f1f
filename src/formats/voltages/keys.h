/* Headers of text, with a key and its value on each line. `#` starts a comment. */
#pragma once
#include "core/header.h"

#define WS_VALUE_BYTES 128

/* Copies the key's value, or "" if it is missing or unset, and returns `value`. */
const char *ws_key_text(const char *text, const char *key, char value[static WS_VALUE_BYTES]);

/* Whether the value is one of the words, which spaces separate, in either case. */
bool ws_key_is(const char *text, const char *key, const char *words);

/* `fallback` if the key is missing; NAN if its value is not a number. */
double ws_key_number(const char *text, const char *key, double fallback);

/* Sets the source's name and position, and the telescope, from these keys. */
void ws_key_labels(const char *text, const char *source, const char *telescope, const char *ra,
                   const char *dec, ws_header *header);
