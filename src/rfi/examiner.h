/* Examines a window on the device and decides, on the host, how to clean it. */
#pragma once
#include "pipeline/feed.h"
#include "rfi/clean.h"
#include "rfi/zero_dm.h"

#define WS_EXAMINER_TIMER 0

typedef struct {
    ws_clean_options options;
    int64_t visible_from, visible_to; /* samples outside are blanked, after they have served in statistics */
} ws_clean_rules;

/* On the device: what a window's ws_scaling points to. */
typedef struct {
    ws_channel *channels;
    uint8_t *alive;
    float *common;
} ws_clean_buffers;

/* Each has a queue and scratch of its own, so several can work at once. */
typedef struct {
    /* Set by the owner: */
    const ws_clean_rules *rules;
    const ws_feed *feed;
    ws_queue queue;

    void *scratch; /* on the device, for injection */
    ws_moments *moments;
    int32_t *band_sums;
    ws_band_series series; /* on the host */
    double device_s[WS_MAX_TIMERS], deciding_s;
} ws_examiner;

void ws_examiner_lay_out(ws_examiner *examiner, ws_arena *device_memory);

/* Of window k, which has been read. The caller owns the model; NULL on failure. */
ws_model *ws_examine(ws_examiner *examiner, int64_t k, const ws_clean_buffers *buffers,
                     ws_clean_window *ready, ws_error *err);

void ws_examiner_close(ws_examiner *examiner);
