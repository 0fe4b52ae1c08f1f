/* Runs batches of blocks through the device: one forward transform, then the rest once for each DM. */
#pragma once
#include "backend/heap.h"
#include "core/run.h"
#include "dedisperse/coherent_blocks.h"

typedef struct {
    /* Set by the owner: */
    ws_convolution what;
    ws_block_shape shape;
    int ndms;
    const double *constant_dms;
    bool zero_copy;
    ws_heap plans; /* FFT plans, which outlast opening and closing; its device is the one that is used */
    int nblocks;   /* in a batch */

    ws_unpack_job unpack;
    ws_voltages *pieces; /* on the host */
    uint8_t *inputs[2];  /* the next batch is read while the device works on this one */
    int next_input;
    ws_subchannel *channels;
    float *spectra, *series;
    void *memory, *mapped, *work;
} ws_convolver;

/* Roughly what a batch takes on `device`, outputs aside. It may be far beyond any machine. */
double ws_batch_bytes(const ws_convolver *convolver, const ws_device *device, int nblocks);

bool ws_convolver_open(ws_convolver *convolver, ws_error *err);

/* Reads a batch and queues its work. DM first_dm + i's output goes to out + i * stride, on the device. */
bool ws_convolve(ws_convolver *convolver, int64_t batch, int first_dm, int ndms, float *out, int64_t stride,
                 const ws_run *run, ws_error *err);

/* Keeps the plans. Harmless if it is closed already, or failed to open. */
void ws_convolver_close(ws_convolver *convolver);
