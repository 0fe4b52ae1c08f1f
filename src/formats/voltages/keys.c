#include "formats/voltages/keys.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "formats/labels.h"

const char *ws_key_text(const char *text, const char *key, char value[static WS_VALUE_BYTES]) {
    size_t length = strlen(key);
    *value = '\0';
    for (; *(text += strspn(text, " \t\r\n")); text += strcspn(text, "\r\n")) {
        if (strncasecmp(text, key, length) != 0 || (text[length] != ' ' && text[length] != '\t')) continue;
        text += length + strspn(text + length, " \t");
        size_t size = strcspn(text, "#\r\n") + 1;
        ws_copy_label(value, size < WS_VALUE_BYTES ? size : WS_VALUE_BYTES, text);
        if (strcmp(value, "unset") == 0) *value = '\0';
        break;
    }
    return value;
}

bool ws_key_is(const char *text, const char *key, const char *words) {
    char value[WS_VALUE_BYTES];
    const size_t length = strlen(ws_key_text(text, key, value));
    for (; *(words += strspn(words, " ")); words += strcspn(words, " "))
        if (strcspn(words, " ") == length && strncasecmp(words, value, length) == 0) return true;
    return false;
}

double ws_key_number(const char *text, const char *key, double fallback) {
    char value[WS_VALUE_BYTES], *end;
    if (!*ws_key_text(text, key, value)) return fallback;
    double number = strtod(value, &end);
    return *end || !isfinite(number) ? NAN : number;
}

void ws_key_labels(const char *text, const char *source, const char *telescope, const char *ra,
                   const char *dec, ws_header *header) {
    char value[WS_VALUE_BYTES];
    ws_copy_label(header->source, sizeof header->source, ws_key_text(text, source, value));
    ws_copy_label(header->telescope, sizeof header->telescope, ws_key_text(text, telescope, value));
    double hours = ws_parse_angle(ws_key_text(text, ra, value));
    double degrees = ws_parse_angle(ws_key_text(text, dec, value));
    if (hours >= 0 && hours <= 24 && fabs(degrees) <= 90)
        header->ra_deg = 15 * hours, header->dec_deg = degrees;
}
