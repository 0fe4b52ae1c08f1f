/* Notices samples that are read with the wrong sign or byte order, from a few kilobytes of them. */
#pragma once
#include "formats/reader.h"

enum { WS_CODING_BYTES = 32 << 10 }; /* enough to tell */

/* Flags for what is plainly wrong with a coding. */
enum { WS_WRONG_SIGN = 1, WS_WRONG_BYTE_ORDER = 2 };

/* Only the format's nbits, kind and high_first matter; offset binary is unsigned. Samples that are `lag`
 * bytes apart should have the same mean. Fewer than 4 bits never show a fault. */
int ws_find_miscoding(const ws_sample_format *format, const uint8_t *bytes, size_t size, size_t lag);

/* The same for a part that holds intensities. */
bool ws_part_find_miscoding(const ws_part *part, int *faults, ws_error *err);

/* Sets `signed_cross` if those products wrap around. No header says so, and many recorders do it. */
bool ws_part_find_signed_cross(ws_part *part, ws_error *err);
