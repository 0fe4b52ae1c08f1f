#include "plot/text.h"

#include <stdbool.h>
#include <stdint.h>

/* The bytes of the printable character at `text`, or 0. */
static size_t character_bytes(const unsigned char *text, size_t left) {
    static const uint32_t lowest[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (*text < 0xc0) return *text >= ' ' && *text < 0x7f;
    size_t bytes = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    if (bytes > left || *text > 0xf4) return 0;
    uint32_t code = *text & (0x7f >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool reserved = (code >= 0xd800 && code < 0xe000) || (code >= 0xfdd0 && code < 0xfdf0) ||
                    (code & 0xfffe) == 0xfffe || code > 0x10ffff;
    return code >= lowest[bytes] && !reserved ? bytes : 0;
}

void ws_printable(char *text, size_t bytes) {
    for (size_t at = 0; at < bytes;) {
        size_t good = character_bytes((const unsigned char *)text + at, bytes - at);
        if (!good) text[at++] = '?';
        at += good;
    }
}

void ws_base64(const unsigned char *src, size_t bytes, char *dst) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    for (size_t at = 0; at < bytes; at += 3) {
        uint32_t bits = 0;
        for (size_t i = 0; i < 3; i++)
            bits = bits << 8 | (at + i < bytes ? src[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *dst++ = digits[at + i <= bytes ? bits >> (18 - 6 * i) & 63 : 64];
    }
}
