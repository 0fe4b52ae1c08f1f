/* A burst is brief and broad in frequency, so interference must be lasting or narrow to be masked. */
#include "rfi/outliers.h"

#include "pipeline/stage.h"
#include "rfi/normalise.h"

#define LEAST_CHANNELS 8   /* with fewer, none can be told from the rest */
#define LEAST_CELLS 16     /* likewise */
#define CELL_THRESHOLD 1.5 /* times a channel's, for there are many more cells */
#define NARROW_CONTRAST 3  /* of a channel's worst cell over its neighbours' */
#define SAMPLED 512        /* channels that stand for all, in medians */
#define KEEP_ALL UINT8_MAX

typedef struct {
    int count;
    int *channel;   /* the live ones */
    float *values;  /* one for each of those */
    uint8_t *worst; /* [all channels]: the highest score kept */
} live_channels;

/* The median of the values, and through `spread` their robust sigma. */
static float typical(const live_channels *live, float *spread) {
    float some[SAMPLED] = {0};
    const int count = WS_MIN(live->count, SAMPLED);
    for (int i = 0; i < count; i++)
        some[i] = live->values[(int64_t)i * live->count / count];
    const float median = ws_median(some, count);
    for (int i = 0; i < count; i++)
        some[i] = fabsf(some[i] - median);
    *spread = WS_SIGMA_PER_MAD * ws_median(some, count);
    return median;
}

/* Masks whole channels that exceed the typical value by `threshold` robust sigmas, and by enough to matter.
 */
static void mask_outliers(live_channels *live, const ws_weights *weights, size_t field, double threshold,
                          float least_excess) {
    for (int i = 0; i < live->count; i++) {
        float value = *(const float *)((const char *)&weights->channels[live->channel[i]] + field);
        live->values[i] = ws_finite(value) ? value : FLT_MAX;
    }
    float spread, median = typical(live, &spread);
    const double limit = median + WS_MAX(threshold * spread, least_excess);
    for (int i = 0; i < live->count; i++)
        if (live->values[i] > limit) live->worst[live->channel[i]] = 0;
}

/* Whether most channels around had nothing like this one's worst cell. A sweep passes through them all. */
static bool is_narrow(const live_channels *live, const ws_weights *weights, int i) {
    const int reach = WS_CLAMP(weights->nchan / 64, 2, 16);
    const int first = WS_MAX(i - reach, 0), last = WS_MIN(i + reach, live->count - 1);
    const int own = weights->channels[live->channel[i]].worst_score;
    int quiet = 0;
    for (int j = first; j <= last; j++)
        quiet += NARROW_CONTRAST * (weights->channels[live->channel[j]].worst_score - 1) < own;
    return 2 * quiet > last - first + 1;
}

static void mask_cells(live_channels *live, const ws_weights *weights, double threshold) {
    const int highest = (int)WS_MIN(CELL_THRESHOLD * threshold, KEEP_ALL - 1.0);
    for (int i = 0; i < live->count; i++) {
        const int c = live->channel[i];
        int outliers = 0;
        for (int cell = 0; weights->channels[c].worst_score > highest && cell < weights->ncells; cell++)
            outliers += weights->alive[(size_t)cell * weights->nchan + c] > highest;
        live->values[i] = (float)outliers;
    }
    float spread;
    const float lasting = 2 * typical(live, &spread) + WS_WINDOW_CELLS / 4.0f;
    for (int i = 0; i < live->count; i++) {
        uint8_t *worst = &live->worst[live->channel[i]];
        if (live->values[i] >= lasting || (live->values[i] > 0 && is_narrow(live, weights, i)))
            *worst = (uint8_t)WS_MIN(*worst, highest);
    }
}

static void choose(live_channels *live, ws_weights *weights, double threshold) {
    live->count = 0;
    for (int c = 0; c < weights->nchan; c++) {
        live->worst[c] = KEEP_ALL;
        if (weights->channels[c].gain > 0) live->channel[live->count++] = c;
    }
    if (live->count < LEAST_CHANNELS || weights->ncells < LEAST_CELLS) return;
    mask_outliers(live, weights, offsetof(ws_channel, wander), threshold, 0.7f);
    mask_outliers(live, weights, offsetof(ws_channel, flicker), threshold, 0.7f);
    mask_outliers(live, weights, offsetof(ws_channel, correlation), threshold, 0.05f);
    mask_cells(live, weights, threshold);
    const uint8_t *worst = live->worst;
    const int nchan = weights->nchan;
    for (uint8_t *scores = weights->alive; scores < weights->alive + (size_t)weights->ncells * nchan;
         scores += nchan) {
#pragma omp simd
        for (int c = 0; c < nchan; c++)
            scores[c] &= (uint8_t) - (scores[c] <= worst[c]);
    }
    for (int c = 0; c < nchan; c++)
        if (!worst[c]) weights->channels[c].gain = 0;
    weights->zero_dm = NULL;
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    const size_t nchan = cursor->stream->header.nchan;
    live_channels *live = cursor->state;
    live->channel = ws_arena_take(&memory->host, nchan * sizeof *live->channel);
    live->values = ws_arena_take(&memory->host, nchan * sizeof *live->values);
    live->worst = ws_arena_take(&memory->host, nchan);
    return true;
}

static bool read_window(ws_cursor *cursor, ws_block *block, ws_error *err) {
    if (!ws_cursor_read(cursor->input, block->first, block->count, block, err)) return false;
    const double started_s = ws_now_s();
    choose(cursor->state, block->weights, *(const double *)cursor->stream->settings);
    cursor->worker->costs.deciding_s += ws_now_s() - started_s;
    ws_upload_alive(cursor->worker, block);
    return true;
}

static const ws_stage stage = {.name = "mask_outliers",
                               .takes = WS_ANY_BLOCK,
                               .state_bytes = sizeof(live_channels),
                               .lay_out = lay_out,
                               .read = read_window};

ws_stream *ws_stream_mask_outliers(ws_stream *input, double threshold, ws_error *err) {
    ws_stream *stream = ws_rfi_derive(&stage, input, sizeof threshold, err);
    if (stream) *(double *)stream->settings = threshold;
    return stream;
}
