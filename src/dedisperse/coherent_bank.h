/* What the streams of one convolution share: the convolver, and its latest output for all their DMs, kept on
 * the device a batch at a time. Reading one DM computes the others from the same forward FFT. A bank belongs
 * to one thread. */
#pragma once
#include "dedisperse/convolver.h"

typedef struct {
    ws_convolver convolver;
    int references, cursors;
    float *outputs; /* [buffer][DM][time][ws_output_floats] */
    int64_t *held;  /* [buffer][DM]: which batch, or -1 */
    bool *seen; /* [batch]: computed before, so if it is wanted again, only the DM asked for is redone. A pipe
                   has none */
    double window_s; /* of a live search that reads it, or 0 */
    int64_t nbuffers, nbatches;
    int64_t latest; /* the last batch computed */
    double constant_dms[];
} ws_bank;

/* The caller fills in constant_dms, and keeps the convolution's source and header alive. NULL on failure. */
ws_bank *ws_bank_new(const ws_convolution *what, int ndms, bool zero_copy, ws_error *err);
void ws_bank_release(ws_bank *bank); /* accepts NULL */

/* The most that a bank of many DMs keeps of its output. */
size_t ws_bank_capacity(const ws_run *run);

/* The most output times, both ways together, whose voltages are read besides those asked for from a pipe. */
int64_t ws_bank_reach(const ws_bank *bank);

/* One DM's output from time `first`, unflagged, on the device. Leaves in `count` how many of the times before
 * `end` follow there. Memory is taken on first use, or the DM refused. NULL on failure. */
const float *ws_bank_at(ws_bank *bank, int dm, int64_t first, int64_t end, int64_t *count, const ws_run *run,
                        ws_error *err);

/* Frees what is of no use until a cursor is opened again. */
void ws_bank_rest(ws_bank *bank);
