/* Coherent dedispersion of recorded voltages, and their detection. Samples whose filter reaches past the
 * recording's ends, or into a gap, read as absent. A slice of a recording still sees the data around it. */
#pragma once
#include "dedisperse/coherent_blocks.h"
#include "pipeline/stream.h"

#define WS_MAX_SHARED_DMS 4096

typedef struct {
    double dm, dispersion_constant;
    int nchan;      /* a multiple of the input's */
    bool zero_copy; /* a GPU unpacks from host memory, not from a copy of its own */
} ws_coherent_options;

/* Complex voltages, each channel dedispersed about its own centre. NULL on failure. */
ws_stream *ws_stream_coherent(ws_stream *input, const ws_coherent_options *options, ws_error *err);

typedef struct {
    int64_t factor; /* complex samples to average; two real samples count as one */
    bool all_stokes;
    const ws_stream *beside; /* optional: gives no output, but its DM counts in choosing the FFT length */
} ws_detect_options;

/* Sets detected[i] to the power of inputs[i], which is recorded or dedispersed voltages, perhaps sliced in
 * time. Several inputs must differ in DM alone, and share their forward transforms. */
bool ws_stream_detect(ws_stream **detected, ws_stream *const *inputs, int count,
                      const ws_detect_options *options, ws_error *err);

typedef struct {
    ws_block_shape shape;
    double length_s;          /* of a block */
    double before_s, after_s; /* the filter's reach, in the lowest channel */
} ws_coherent_summary;

/* Of the latest stage that dedisperses or detects. False if there is none. */
bool ws_stream_convolution(const ws_stream *stream, ws_coherent_summary *summary);

/* The most bytes of output that streams which were detected together keep for each other. */
size_t ws_shared_output_bytes(const ws_run *run);
