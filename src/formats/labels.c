#include "formats/labels.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void ws_copy_label(char *dst, size_t size, const char *text) {
    text += strspn(text, " ");
    size_t length = strnlen(text, size - 1);
    while (length > 0 && (unsigned char)text[length - 1] <= ' ')
        length--;
    for (size_t i = 0; i < length; i++)
        dst[i] = (char)((unsigned char)text[i] < ' ' || text[i] == 0x7f ? '?' : text[i]);
    dst[length] = '\0';
}

double ws_parse_angle(const char *text) {
    const char *at = text;
    char *end;
    double angle = 0;
    for (int divisor = 1; divisor <= 3600 && (divisor == 1 || *at); divisor *= 60) {
        angle += fabs(strtod(at, &end)) / divisor;
        if (end == at) return NAN;
        at = end + strspn(end, ": ");
    }
    return *at ? NAN : text[0] == '-' ? -angle : angle;
}

const char *ws_format_angle(char text[static WS_ANGLE_BYTES], double angle, const char *plus) {
    const long long steps = isnan(angle) ? 0 : llround(fabs(angle) * 3600e4);
    snprintf(text, WS_ANGLE_BYTES, "%s%02lld:%02lld:%02lld.%04lld", angle < 0 ? "-" : plus, steps / 36000000,
             steps / 600000 % 60, steps / 10000 % 60, steps % 10000);
    return text;
}
