/* The arithmetic of the fast folding algorithm. */
#pragma once
#include "backend/ffa_kernels.h"
#include "common/shared.h"

enum { WS_FFA_LANES = 32, WS_FFA_MEDIAN_REACH = 50, WS_FFA_LEAST_REACH = 12 };

/* Each is 1.5 times the last, rounded down. */
WS_SHARED int ws_ffa_width(int index) {
    const uint64_t bytes = index < 8 ? 0x130d090604030201 : 0x5e3f2a1c;
    return (int)(bytes >> 8 * (index & 7) & 0xff);
}

WS_SHARED float ws_ffa_or_zero(float x) {
    return ws_finite(x) ? x : 0;
}

/* The window narrows toward the ends, to stay centred on a slope. */
WS_SHARED float ws_ffa_median(const float *means, int64_t count, int64_t at) {
    float window[2 * WS_FFA_MEDIAN_REACH + 1];
    const int64_t nearer_end = WS_MIN(at, count - 1 - at);
    const int64_t reach = WS_CLAMP(nearer_end, (int64_t)WS_FFA_LEAST_REACH, (int64_t)WS_FFA_MEDIAN_REACH);
    const int64_t first = WS_MAX(at - reach, 0);
    const int taken = (int)(WS_MIN(at + reach + 1, count) - first);
    window[0] = means[first];
    for (int i = 1; i < taken; i++)
        window[i] = means[first + i];
    return ws_median(window, taken);
}

/* The straight piece of baseline that holds a sample, from one block's middle to the next. */
typedef struct {
    int first, end; /* samples */
    float level, slope;
} ws_ffa_piece;

WS_SHARED ws_ffa_piece ws_ffa_piece_at(const ws_ffa_job *job, int series, int sample) {
    const float *baseline = job->baseline + series * job->nblocks;
    const int half = job->block / 2, last = (int)job->nblocks - 1;
    const int index = sample < half ? -1 : WS_MIN((sample - half) / job->block, last);
    ws_ffa_piece piece;
    piece.first = index * job->block + half;
    piece.end = index == last ? (int)job->length : piece.first + job->block;
    piece.level = baseline[WS_MAX(index, 0)];
    piece.slope = (baseline[WS_MIN(index + 1, last)] - piece.level) / (float)job->block;
    return piece;
}

WS_SHARED float ws_ffa_residual(ws_ffa_piece piece, int sample, float value) {
    return ws_ffa_or_zero(value - piece.level - piece.slope * (float)(sample - piece.first));
}

/* Its place in the histogram. */
WS_SHARED uint32_t ws_ffa_level(float residual) {
    union {
        float real;
        uint32_t bits;
    } value = {residual};
    return value.bits >> 18;
}

WS_SHARED uint32_t ws_ffa_round(float x) {
    return (uint32_t)(int32_t)rintf(x);
}

WS_SHARED uint32_t ws_ffa_quantise(float residual, float gain) {
    const float units = residual * gain;
    return ws_ffa_round(WS_CLAMP(units, -0x1p20f, 0x1p20f));
}

/* The first edge of a scale at or after a sample. */
WS_SHARED int64_t ws_ffa_first_edge(ws_ffa_scale scale, int64_t sample) {
    const int64_t edge = (int64_t)((((uint64_t)sample << 32) + scale.step - 1) / scale.step);
    return WS_MIN(edge, scale.nedges);
}

/* `sums` are the series' up to each sample, from `first` on. */
WS_SHARED uint32_t ws_ffa_edge(const uint32_t *sums, int64_t first, uint64_t position) {
    const uint32_t *at = sums + ((int64_t)(position >> 32) - first);
    const int64_t share = (int64_t)(int32_t)(at[1] - at[0]) * (int32_t)((uint32_t)position >> 16);
    return at[0] + (uint32_t)((share + 0x8000) >> 16);
}

/* A row of edges, less its mean's ramp, is periodic. So it can be rotated and added like the samples
 * themselves, and any boxcar of zero mean is one difference. */
typedef struct {
    uint32_t start;
    float gain, slope;
} ws_ffa_ramp;

WS_SHARED ws_ffa_ramp ws_ffa_row_ramp(const uint32_t *edges, int bins, float gain) {
    const ws_ffa_ramp ramp = {edges[0], gain, (float)(int32_t)(edges[bins] - edges[0]) * gain / (float)bins};
    return ramp;
}

WS_SHARED uint32_t ws_ffa_levelled(const uint32_t *edges, ws_ffa_ramp ramp, int bin) {
    return ws_ffa_round((float)(int32_t)(edges[bin] - ramp.start) * ramp.gain - ramp.slope * (float)bin);
}

/* Rows are halved into a head of rows / 2 and a tail. A trial is the sum of the halves' nearest trials, with
 * the tail's rotated left by trial - ws_ffa_tail_trial. */
WS_SHARED int ws_ffa_head_trial(int rows, int trial) {
    return (trial >> 1) - (rows & ~trial & (trial > rows >> 1));
}

WS_SHARED int ws_ffa_tail_trial(int rows, int trial) {
    return (trial + (rows & (rows > 1))) >> 1;
}

WS_SHARED uint64_t ws_ffa_cell(int32_t sum, int trial) {
    return (uint64_t)WS_MAX(sum, 0) << 32 | (uint32_t)trial;
}

/* Sums of 16 bits are twice as fast, and exact unless they wrap. If every levelled edge is within the first
 * of these, and there are as many trials as the second, a sum that wraps has grown from trial to trial, and
 * so shows as one that reaches the third. Otherwise the fold is done again in 32 bits. */
enum { WS_FFA_CALM_ROW = 1 << 13, WS_FFA_FEWEST_NARROW_TRIALS = 32, WS_FFA_NEAR_WRAPPING = 3 << 13 };

WS_SHARED int ws_ffa_count_cells(const ws_ffa_fold *fold) {
    return ((fold->trials - 1) / fold->bins + 1) * fold->nwidths;
}

/* How often rows must be halved to leave no more than one. */
static inline int ws_ffa_depth(int rows) {
    return rows > 1 ? 32 - __builtin_clz((unsigned)rows - 1) : 0;
}
