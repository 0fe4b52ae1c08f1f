/* The interface of a format's writer: a header, which spectra follow back to back or in rows. */
#pragma once
#include <stdio.h>

#include "core/error.h"
#include "core/header.h"
#include "core/samples.h"

/* How floats become stored samples: each product in whole bytes. */
typedef struct {
    ws_sample_format format;
    bool reverse;        /* the channels */
    const float *centre; /* [product][channel]: the value for mid-range; NULL to store as is */
    const float *gain;   /* [product][channel]: levels per unit */
} ws_packing;

typedef struct {
    int64_t spectra, lead_bytes; /* of a row */
    int64_t block_bytes;         /* the file is padded to a multiple of this */
} ws_row_layout;

typedef struct {
    const char *extension, *other_extension;
    bool high_first; /* as in ws_sample_format; 16 bits are then signed, and no others */
    bool descending; /* stores the highest channel first */
    bool integers;   /* can store 1 to 16 bits, besides floats */
    bool products;   /* says what they are, and so can store them as recorded */
    /* Optional: fails if the format cannot hold such a stream. */
    bool (*check)(const ws_header *header, const char *path, ws_error *err);
    /* `header` is the stream's, whatever order the channels are stored in; `npol` counts those stored. */
    void (*write_header)(FILE *out, const ws_header *header, const ws_sample_format *format);
    /* Optional, for a format that keeps spectra in rows, each after a lead that describes it. */
    ws_row_layout (*lay_out)(const ws_header *header);
    void (*write_lead)(uint8_t *lead, const ws_header *header, const ws_packing *packing,
                       const uint8_t *masked, int64_t row);
} ws_writer;

/* The writer for the path's extension, if it can hold the stream. NULL on failure. */
const ws_writer *ws_writer_for(const char *path, const ws_header *header, ws_error *err);

/* As PSRFITS's POL_TYPE. */
const char *ws_pol_type(const ws_header *header);

/* The middle of the range of a format of integers. */
float ws_middle_level(const ws_sample_format *format);

/* Replaces `count` spectra by their bytes. Returns the number of integers that are clipped or, without a
 * centre, not exact. NAN is stored as the centre, if there is one. */
int64_t ws_encode_in_place(const ws_packing *packing, float *spectra, int64_t count);
