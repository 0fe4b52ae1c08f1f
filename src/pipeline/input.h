/* A stream as raw spectra. A file or simulated noise that is only sliced in time, masked or injected into
 * keeps its own packed bytes; anything else is computed on the host, as floats. */
#pragma once
#include "backend/backend.h"
#include "stages/inject.h"
#include "stages/mask_intervals.h"

typedef struct {
    const ws_stream *stream; /* an injection */
    int64_t offset;          /* of the input within it */
} ws_layer;

typedef struct {
    const ws_header *header;
    ws_sample_format format;
    uint8_t *masked;         /* [channel]: masks that the bytes do not show */
    const ws_source *source; /* NULL if the spectra are computed */
    const ws_stream *noise;  /* or NULL, if they are not simulated */
    int64_t offset;          /* of the stream within the source or the noise */
    ws_layer *layers;        /* what is added to those bytes, last first */
    int nlayers;
    /* A mask that changes with time travels as rows of scales, like the weights in PSRFITS. May be NULL. */
    const ws_interval_mask *intervals;
    int64_t intervals_offset;
    bool serial; /* only the run's own thread may read */
    int readers;
    ws_cursor *cursors[WS_MAX_READERS];
} ws_input;

/* Whether the stream keeps packed bytes. */
bool ws_keeps_bytes(const ws_stream *stream);

/* For up to `readers` threads. Close it even if this fails. */
bool ws_input_open(ws_input *input, const ws_stream *stream, int readers, const ws_run *run, ws_error *err);
void ws_input_close(ws_input *input);

bool ws_input_read_bytes(const ws_input *input, int reader, int64_t first, int count, uint8_t *bytes,
                         ws_error *err);

/* The same in two steps, for a device that makes noise and adds signals itself. The first gives a file's or a
 * cursor's bytes, and simulated noise needs none. */
bool ws_input_read_stored(const ws_input *input, int reader, int64_t first, int count, uint8_t *bytes,
                          ws_error *err);
bool ws_input_finish(const ws_input *input, int64_t first, int count, const ws_raw *raw,
                     const ws_workplace *place, ws_error *err);
size_t ws_input_scratch_bytes(const ws_input *input);

/* Does ahead of time what the host must do for ws_input_finish. Safe on any thread. */
bool ws_input_prepare(const ws_input *input, int64_t first, int count, ws_error *err);

/* The part of a ws_raw that is not bytes, for up to `count` spectra. */
typedef struct {
    int32_t *row;
    float *scale, *offset;
    size_t row_bytes, scale_bytes, offset_bytes;
} ws_rows;

/* Sets only the sizes. */
ws_rows ws_rows_for(const ws_input *input, int count);
bool ws_rows_alloc(ws_rows *rows); /* on the host; free them even if this fails */
void ws_rows_free(ws_rows *rows);
bool ws_input_read_rows(const ws_input *input, int64_t first, int count, const ws_rows *rows, ws_error *err);
