/* Voltages as a recorder packs them, which is how they travel to a device. common/unpack.h decodes them.
 *
 * A signal is one polarisation of one channel. A block of memory holds a stretch of time as lanes, each a
 * plain array of codes in [time][place][re, im] order with `lane_signals` places. An ordinary DADA file is
 * one lane; GUPPI has a lane for each channel, and VDIF for each thread. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int ndim;        /* codes in a sample: 1 real, 2 complex */
    int nbits;       /* of a code: 1, 2, 4, 8, 16 (little-endian), or 32 for floats */
    bool high_first; /* packed codes start in a byte's highest bits */
    float levels[4]; /* 1 and 2 bits: each code's value */
    bool offset;     /* 4 to 16 bits: offset binary, not two's complement; a 16-bit code of 0 still means 0 */
    bool half;       /* 16 bits: IEEE half-precision floats */
    float bias;      /* added to 4 and 8 bits */
    int nlanes, lane_signals;
} ws_voltage_format;

typedef struct {
    int32_t lane, place;
} ws_signal;

/* A filled block. It holds offsets and no pointers, so it describes a copy or a mapping just as well. */
typedef struct {
    ws_voltage_format format;
    int lead;            /* 0 to 7 samples in each lane come before time 0, so that lanes start on a byte */
    int64_t lane_bytes;  /* from one lane to the next; a multiple of 16 */
    bool any_absent;     /* if not, the flags are unset and must not be read */
    int64_t flags_start; /* the byte after the last lane, where each lane's flags follow: a bit a sample */
    int64_t flag_bytes;  /* from one lane's flags to the next's */
    int64_t used_bytes;  /* what a copy of the block must include */
} ws_voltages;
