/* How overlap-save cuts a recording into blocks. The cut depends on the band, the DMs and the detection, and
 * never on the device, threads or memory. Lengths count the output channels' voltage samples. */
#pragma once
#include "backend/coherent_kernels.h"
#include "formats/source.h"

/* What is asked for. */
typedef struct {
    const ws_source *source;
    ws_pipe *pipe;           /* if the source's samples must be waited for */
    const ws_header *header; /* of the part of it that is used */
    int64_t first;           /* the source's sample at which the first block's output starts */
    int first_channel;       /* in the source */
    int split;               /* channels that each recorded one becomes */
    int64_t count;           /* samples wanted */
    ws_detection detection;
    int factor;         /* samples in a detected one; 1 for voltages */
    double constant_dm; /* the largest that is to be removed, times the dispersion constant */
} ws_convolution;

typedef struct {
    int64_t length; /* of the inverse transform */
    int64_t lead;   /* dropped from the start */
    int64_t step;   /* kept: a multiple of the factor */
} ws_block_shape;

#define WS_LONGEST_BLOCK ((int64_t)1 << 30)

/* The length may pass WS_LONGEST_BLOCK, and is then good only for saying how much memory it would take. */
ws_block_shape ws_choose_blocks(const ws_convolution *what);

/* Recorded samples in one of the output's. */
int64_t ws_decimation(const ws_convolution *what);

/* Whether the output's voltages are the recorded ones. */
bool ws_is_identity(const ws_convolution *what);

/* Floats in one time of the output. */
int64_t ws_output_floats(const ws_convolution *what);

ws_subchannel ws_subchannel_at(const ws_convolution *what, int c, int64_t length);

/* How far around itself a sample's filter reaches, in the lowest part of a recorded channel. */
typedef struct {
    double before, after;
} ws_reach;

ws_reach ws_filter_reach(const ws_convolution *what, int recorded, double constant_dm);
/* The furthest of any channel. */
ws_reach ws_widest_reach(const ws_convolution *what, double constant_dm);
