/* A burst is brief and broad in frequency, so interference must be lasting or narrow to be masked. */
#include "rfi/outliers.h"

#include <stdlib.h>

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
static void mask_outliers(live_channels *live, const ws_model *model, size_t field, double threshold,
                          float least_excess) {
    for (int i = 0; i < live->count; i++) {
        float value = *(const float *)((const char *)&model->channels[live->channel[i]] + field);
        live->values[i] = ws_finite(value) ? value : FLT_MAX;
    }
    float spread, median = typical(live, &spread);
    const double limit = median + WS_MAX(threshold * spread, least_excess);
    for (int i = 0; i < live->count; i++)
        if (live->values[i] > limit) live->worst[live->channel[i]] = 0;
}

/* Whether most channels around had nothing like this one's worst cell. A sweep passes through them all. */
static bool is_narrow(const live_channels *live, const ws_model *model, int i) {
    const int reach = WS_CLAMP(model->nchan / 64, 2, 16);
    const int first = WS_MAX(i - reach, 0), last = WS_MIN(i + reach, live->count - 1);
    const int own = model->channels[live->channel[i]].worst_score;
    int quiet = 0;
    for (int j = first; j <= last; j++)
        quiet += NARROW_CONTRAST * (model->channels[live->channel[j]].worst_score - 1) < own;
    return 2 * quiet > last - first + 1;
}

static void mask_cells(live_channels *live, const ws_model *model, double threshold) {
    const int highest = (int)WS_MIN(CELL_THRESHOLD * threshold, KEEP_ALL - 1.0);
    for (int i = 0; i < live->count; i++) {
        const int c = live->channel[i];
        int outliers = 0;
        for (int cell = 0; model->channels[c].worst_score > highest && cell < model->ncells; cell++)
            outliers += model->alive[(size_t)cell * model->nchan + c] > highest;
        live->values[i] = (float)outliers;
    }
    float spread;
    const float lasting = 2 * typical(live, &spread) + WS_WINDOW_CELLS / 4.0f;
    for (int i = 0; i < live->count; i++) {
        uint8_t *worst = &live->worst[live->channel[i]];
        if (live->values[i] >= lasting || (live->values[i] > 0 && is_narrow(live, model, i)))
            *worst = (uint8_t)WS_MIN(*worst, highest);
    }
}

static void choose(live_channels *live, ws_model *model, const uint8_t *masked,
                   const ws_clean_options *options) {
    for (int c = 0; c < model->nchan; c++) {
        const float gain = model->channels[c].gain;
        live->worst[c] = gain > 0 && ws_finite(gain) && !masked[c] ? KEEP_ALL : 0;
        if (live->worst[c]) live->channel[live->count++] = c;
    }
    if (options->channels && live->count >= LEAST_CHANNELS && model->ncells >= LEAST_CELLS) {
        mask_outliers(live, model, offsetof(ws_channel, wander), options->threshold, 0.7f);
        mask_outliers(live, model, offsetof(ws_channel, flicker), options->threshold, 0.7f);
        mask_outliers(live, model, offsetof(ws_channel, correlation), options->threshold, 0.05f);
        mask_cells(live, model, options->threshold);
    }
    for (int cell = 0; cell < model->ncells; cell++) {
        uint8_t *scores = model->alive + (size_t)cell * model->nchan;
        const uint8_t *worst = live->worst;
        const int nchan = model->nchan;
#pragma omp simd
        for (int c = 0; c < nchan; c++)
            scores[c] = (scores[c] > 0) & (scores[c] <= worst[c]);
    }
}

bool ws_choose_masks(ws_model *model, const uint8_t *masked, const ws_clean_options *options) {
    live_channels live = {.channel = malloc(model->nchan * sizeof(int)),
                          .values = malloc(model->nchan * sizeof(float)),
                          .worst = malloc(model->nchan)};
    const bool ok = live.channel && live.values && live.worst;
    if (ok) choose(&live, model, masked, options);
    free(live.channel);
    free(live.values);
    free(live.worst);
    return ok;
}
