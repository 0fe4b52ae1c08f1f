/* Names and angles as headers write them. */
#pragma once
#include <stddef.h>

/* Copies a header's text without padding and with control characters replaced. */
void ws_copy_label(char *dst, size_t size, const char *text);

/* "dd:mm:ss.s", or its first fields; otherwise NAN. */
double ws_parse_angle(const char *text);

enum { WS_ANGLE_BYTES = 40 };

/* Fills and returns `text` as "dd:mm:ss.ssss", after "-" or `plus`. NAN becomes 0. */
const char *ws_format_angle(char text[static WS_ANGLE_BYTES], double angle, const char *plus);
