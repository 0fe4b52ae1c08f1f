/* Decodes the blocks that core/voltages.h describes. `bytes` must be aligned to 4. */
#pragma once
#include "common/shared.h"
#include "core/voltages.h"

typedef struct {
    float re, im;
} ws_voltage;

/* Exact. Infinities and NANs become 0. */
WS_SHARED float ws_unpack_half(uint16_t code) {
    const int exponent = code >> 10 & 31, fraction = code & 1023;
    if (exponent == 31) return 0;
    const float size =
        (float)(exponent ? 1024 + fraction : 2 * fraction) * (float)(1 << exponent) / (1 << 25);
    return code >> 15 ? -size : size;
}

WS_SHARED float ws_unpack_code(const ws_voltage_format *format, const uint8_t *lane, int64_t index) {
    const int nbits = format->nbits;
    if (nbits == 8) return (float)(int8_t)(lane[index] ^ (format->offset ? 0x80 : 0)) + format->bias;
    if (nbits == 32) {
        float value = ((const float *)lane)[index];
        return ws_finite(value) ? value : 0; /* one NAN would spread through a whole transform */
    }
    if (nbits == 16) {
        uint16_t code = ((const uint16_t *)lane)[index];
        if (format->half) return ws_unpack_half(code);
        return (float)(int16_t)(format->offset && code ? code ^ 0x8000 : code);
    }
    int64_t bit = index * nbits;
    int code = lane[bit >> 3] >> ((int)(bit & 7) ^ (format->high_first ? 8 - nbits : 0)) & ((1 << nbits) - 1);
    if (nbits == 4) return (float)((code ^ (format->offset ? 0 : 8)) - 8) + format->bias;
    /* An index would move a GPU's copy of the levels out of its registers. */
    return code & 2 ? (code & 1 ? format->levels[3] : format->levels[2])
                    : (code & 1 ? format->levels[1] : format->levels[0]);
}

/* Whether the sample is missing, marked invalid, or outside the observation. */
WS_SHARED bool ws_voltage_absent(const ws_voltages *block, const uint8_t *bytes, int lane, int64_t time) {
    time += block->lead;
    return block->any_absent &&
           bytes[block->flags_start + lane * block->flag_bytes + (time >> 3)] >> (time & 7) & 1;
}

/* The value as recorded, whatever the sideband. An absent sample is 0, as is a real one's `im`. */
WS_SHARED ws_voltage ws_unpack(const ws_voltages *block, const uint8_t *bytes, ws_signal signal,
                               int64_t time) {
    const ws_voltage_format *format = &block->format;
    ws_voltage value = {0, 0};
    if (ws_voltage_absent(block, bytes, signal.lane, time)) return value;
    const uint8_t *lane = bytes + signal.lane * block->lane_bytes;
    int64_t index = ((time + block->lead) * format->lane_signals + signal.place) * format->ndim;
    value.re = ws_unpack_code(format, lane, index);
    if (format->ndim == 2) value.im = ws_unpack_code(format, lane, index + 1);
    return value;
}
