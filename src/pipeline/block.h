/* A block is what passes between stages: a range of time, on a device, with one plane of [time][column] for
 * each polarisation product. A column is a channel, a trial DM, or one part of a complex voltage. */
#pragma once
#include "core/arena.h"
#include "pipeline/weights.h"

#define WS_MAX_PRODUCTS 4

typedef struct {
    int64_t first, end;
} ws_range;

typedef struct {
    int64_t first; /* sample of the stream. A window may start before a slice does, and so before 0 */
    int count;
    ws_plane planes[WS_MAX_PRODUCTS];
    const uint8_t *masked; /* on the device, or NULL: the header's mask, which is yet to be applied */
    float *levels;         /* on the device: room for those of the scaling */
    ws_weights *weights;   /* the host's copy of the planes' scaling, or NULL. The block owns it */
} ws_block;

/* What all the blocks of one stream have in common. */
typedef struct {
    ws_sample_format format; /* of one plane */
    int nproducts;
    int64_t nrows;      /* the most rows of scales in a block */
    ws_windows windows; /* with weights, each block is one of these; otherwise their length is 0 */
    bool verbatim;      /* values are the file's own, so a NAN is a bad sample rather than a masked one */
    float mean, sigma;  /* of the noise, if that is known exactly; otherwise 0 */
    const uint8_t
        *occupied; /* with those, NULL or [channel]: whether interference always covers that noise */
} ws_encoding;

static inline int ws_columns(const ws_header *header) {
    return header->sampling == WS_INTENSITIES ? header->nchan : 2 * header->nchan;
}

/* Room for `length` spectra. */
void ws_block_lay_out(ws_block *block, const ws_encoding *encoding, int length, ws_arena *device_memory);

/* The part of a ws_raw that is not bytes. */
typedef struct {
    int32_t *row;
    float *scale, *offset;
    size_t scale_bytes, offset_bytes;
} ws_rows;

ws_rows ws_rows_lay_out(const ws_encoding *encoding, int length, ws_arena *memory);

/* Where decoded samples go: value [t][p][c] is at data + t * stride + p * product_stride + c. */
typedef struct {
    float *data;
    int64_t stride, product_stride;
    int first_column, columns; /* those that are wanted */
    float absent;              /* what gaps and masked samples become */
} ws_floats;

/* The planes of a block of floats. */
ws_floats ws_block_floats(const ws_block *block);
