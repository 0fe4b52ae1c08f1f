/* A user's kernel as a stage. The kernel maps x[time][channel] to y[time][channel] for one block.
 *
 * Blocks are fixed to the stream's sample numbers, are all of one length, and overlap by the halo, whose
 * outputs are dropped. So no result depends on how the stream is read, even if the halo is too small. */
#pragma once
#include "backend/program.h"
#include "pipeline/stream.h"

#define WS_MAX_BLOCK_FLOATS ((int64_t)1 << 28)

/* The slots that change from block to block are named by number; `first_slot` is 0 if there is none. */
typedef struct {
    ws_program_text text;
    ws_launch launch;
    ws_bytes tables[WS_LAUNCH_SLOTS]; /* host arrays for the slots that point to one */
    int input_slot, output_slot, first_slot;
    int64_t halo;
    int64_t length; /* of the blocks that `launch` is for; ws_stream_apply sets it */
} ws_apply_settings;

/* The samples in each block, halos included. */
int64_t ws_apply_block_length(const ws_header *header, int64_t halo);

/* Copies all that `settings` points to. */
ws_stream *ws_stream_apply(ws_stream *input, const ws_apply_settings *settings, ws_error *err);
