/* Means over time and channels. */
#pragma once
#include "pipeline/stage.h"

/* Means of `time` samples by `channels` channels. A mean is absent if all of its samples are or, with
 * `strict`, if any is. A remainder is dropped. */
ws_stream *ws_stream_downsample(ws_stream *input, int64_t time, int channels, bool strict, ws_error *err);

/* On the device, for ws_average. */
typedef struct {
    float *floats;        /* the worker's block_floats, or one time's */
    ws_running_sum *sums; /* two for each column of each product */
} ws_averaging;

ws_averaging ws_averaging_lay_out(const ws_cursor *reader, ws_arena *device_memory);

/* Runs the job over a range of the input, in pieces, and fills in those. Each product's means are
 * `product_stride` after the last's. */
bool ws_average(ws_cursor *input, ws_range range, ws_average_job job, int64_t product_stride,
                ws_averaging room, ws_error *err);
