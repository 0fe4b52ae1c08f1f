/* Text on its way into a figure, a terminal or a page. */
#pragma once
#include <stddef.h>

/* Replaces with '?' each byte of a control character or of broken UTF-8, so that text from a file's header
 * can neither steer a terminal nor stop cairo. */
void ws_printable(char *text, size_t bytes);

static inline size_t ws_base64_bytes(size_t bytes) {
    return (bytes + 2) / 3 * 4;
}

void ws_base64(const unsigned char *src, size_t bytes, char *dst);
