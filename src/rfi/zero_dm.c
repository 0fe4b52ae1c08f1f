#include "rfi/zero_dm.h"

#include <string.h>

#include "core/physics.h"
#include "pipeline/stage.h"
#include "rfi/normalise.h"

#define BANDS WS_COMMON_BANDS
#define LEAST_BANDS 4
#define SPIKE_SIGMA 6.0f
#define SPIKE_DM 5.0 /* a spike is blanked only if its DM is surely below this */
#define SAMPLED 512  /* blocks that stand for all, in medians */
#define MAX_SCALES 20

/* A window's series in a few sub-bands. */
typedef struct ws_zero_dm {
    ws_weights *weights;
    int32_t *device_sums, *sums; /* [time][band] */
    float *scratch;              /* 4 floats for each time */
    double delay_per_dm[BANDS];  /* in samples */
    int middle;                  /* the first band of the upper half; 0 if too few are live */
    bool any_spikes;
    int count, nscales;                   /* blocks of 2^0 to 2^(nscales - 1) samples are examined */
    int32_t live[WS_WINDOW_CELLS][BANDS]; /* channels */
    float weight[WS_WINDOW_CELLS];        /* of a sum over all bands, to unit variance */
    float *blocks[MAX_SCALES];            /* of that series; each scale's are half as many */
    uint8_t *in_burst; /* [time]: holds an event that was not blanked, and so says nothing of interference */
} window;

static int32_t *sums_at(const window *w, int t) {
    return w->sums + (size_t)t * BANDS;
}

static const int32_t *live_at(const window *w, int t) {
    return w->live[t >> w->weights->cell_shift];
}

static void add_pairs(const float *from, int npairs, float *to) {
    for (ptrdiff_t i = 0; i < npairs; i++)
        to[i] = from[2 * i] + from[2 * i + 1];
}

/* The sum of bands [first, end), where all bands together would have unit variance, at every scale. */
static void sum_bands(const window *w, int first, int end, float *const *blocks) {
    for (int t = 0; t < w->count; t++) {
        const int32_t *sums = sums_at(w, t);
        int64_t sum = 0;
        for (int band = first; band < end; band++)
            sum += sums[band];
        blocks[0][t] = w->in_burst[t] ? 0 : (float)sum * w->weight[t >> w->weights->cell_shift];
    }
    for (int scale = 1; scale < w->nscales; scale++)
        add_pairs(blocks[scale - 1], w->count >> scale, blocks[scale]);
}

static void place_blocks(const window *w, float *memory, float **blocks) {
    for (int scale = 0; scale < w->nscales; memory += w->count >> scale++)
        blocks[scale] = memory;
}

static void blank(const window *w, int first, int end) {
    for (int t = first; t < end; t++) {
        w->weights->common[t] = NAN;
        memset(sums_at(w, t), 0, BANDS * sizeof(int32_t));
    }
}

/* ---- Spikes ---- */

typedef struct {
    int first, width;
    float sigmas; /* signed */
} spike;

static void insert_sorted(float *values, int count, float value) {
    for (; count > 0 && values[count - 1] > value; count--)
        values[count] = values[count - 1];
    values[count] = value;
}

/* Whether the spike is in all bands alike, as far as noise can tell, or clearly in the weaker half too. Part
 * of a bright burst's sweep is a spike in the sum as well, but in only a few bands. */
static bool fills_band(const window *w, spike event) {
    const int32_t *live = live_at(w, event.first + event.width / 2);
    float sigmas[BANDS], squares = 0, total = 0, channels = 0;
    int bands = 0;
    for (int band = 0; band < BANDS; band++) {
        if (!live[band]) continue;
        double area = 0;
        for (int t = event.first; t < event.first + event.width; t++)
            area += sums_at(w, t)[band];
        const float own =
            (float)(area / copysign(WS_FIXED_ONE * sqrt((double)live[band] * event.width), event.sigmas));
        insert_sorted(sigmas, bands++, own);
        squares += own * own, total += own * sqrtf((float)live[band]), channels += (float)live[band];
    }
    if (bands < LEAST_BANDS) return false;
    const float unevenness = squares - total * total / channels; /* chi-squared */
    return unevenness < 3.0f * (float)bands || sigmas[bands / 4] > WS_MAX(3, 0.2f * sigmas[bands / 2]);
}

/* Whether the excess in [first, end) comes no later in the low bands than a DM near 0 allows. */
static bool lacks_sweep(const window *w, int first, int end) {
    const int32_t *live = live_at(w, (first + end) / 2);
    const double *delay = w->delay_per_dm;
    double channels = 0, mean_delay = 0, total = 0, lever = 0, lean = 0;
    for (int band = 0; band < BANDS; band++)
        channels += live[band], mean_delay += live[band] * delay[band];
    for (int band = 0; band < BANDS; band++) {
        const double later = delay[band] - mean_delay / channels;
        lever += live[band] * later * later;
        for (int t = first; t < end; t++) {
            const double x = sums_at(w, t)[band] / (double)WS_FIXED_ONE;
            total += x, lean += x * later * (t - (first + end - 1) / 2.0);
        }
    }
    const double length = end - first, per_dm = lever * total / channels;
    const double dm = lean / per_dm, error = sqrt(lever * length * (length * length - 1) / 12) / per_dm;
    return total > 0 && fabs(dm) + 2 * error < SPIKE_DM && fabs(dm) < WS_MAX(2.5 * error, SPIKE_DM / 10);
}

/* Two neighbouring blocks make a box, so boxes overlap by half. */
static float box(const window *w, int scale, int i) {
    return scale == 0 ? w->blocks[0][i] : w->blocks[scale - 1][i] + w->blocks[scale - 1][i + 1];
}

static int box_step(int scale) {
    return scale == 0 ? 1 : 1 << (scale - 1);
}

static int box_count(const window *w, int scale) {
    return w->count / box_step(scale) - (scale > 0);
}

typedef struct {
    float centre[MAX_SCALES], sigma[MAX_SCALES];
} box_noise;

static void measure_boxes(const window *w, box_noise *noise) {
    for (int scale = 0; scale < w->nscales; scale++) {
        float some[SAMPLED / 4];
        const int boxes = box_count(w, scale), count = WS_MIN(boxes, SAMPLED / 4);
        for (int i = 0; i < count; i++)
            some[i] = box(w, scale, (int)((int64_t)i * boxes / count));
        noise->centre[scale] = ws_median(some, count);
        for (int i = 0; i < count; i++)
            some[i] = fabsf(some[i] - noise->centre[scale]);
        const float white = sqrtf((float)(1 << scale)), measured = WS_SIGMA_PER_MAD * ws_median(some, count);
        noise->sigma[scale] = measured > 1.4f * white ? measured : white;
        if (fabsf(noise->centre[scale]) < 0.5f * white) noise->centre[scale] = 0;
    }
}

/* The strongest box of any width that starts in [first, end). */
static spike strongest(const window *w, const box_noise *noise, int first, int end) {
    spike best = {0};
    for (int scale = 0; scale < w->nscales; scale++) {
        const int step = box_step(scale), last = WS_MIN((end - (1 << scale)) / step, box_count(w, scale) - 1);
        float limit = WS_MAX(fabsf(best.sigmas), SPIKE_SIGMA) * noise->sigma[scale];
        for (int i = (first + step - 1) / step; i <= last && end - first >= 1 << scale; i++) {
            const float excess = box(w, scale, i) - noise->centre[scale];
            if (fabsf(excess) <= limit) continue;
            limit = fabsf(excess);
            best = (spike){i * step, 1 << scale, excess / noise->sigma[scale]};
        }
    }
    return best;
}

/* Judges the strongest event at the width that suits it, since in too wide a box a sweep looks undispersed;
 * then those on either side. Returns whether there was any. */
static bool blank_spikes_in(const window *w, const box_noise *noise, int first, int end) {
    bool any = false;
    for (spike event; (event = strongest(w, noise, first, end)).width;) {
        const int margin = (event.width + 1) / 2;
        const int from = WS_MAX(event.first - margin, first),
                  to = WS_MIN(event.first + event.width + margin, end);
        if (fills_band(w, event) && (event.sigmas < 0 || lacks_sweep(w, from, to)))
            blank(w, from, to);
        else
            memset(w->in_burst + from, 1, to - from);
        any = true;
        /* Recursing on the shorter side bounds the depth. */
        if (from - first < end - to)
            any |= blank_spikes_in(w, noise, first, from), first = to;
        else
            any |= blank_spikes_in(w, noise, to, end), end = from;
    }
    return any;
}

static bool blank_spikes(const window *w) {
    box_noise noise;
    measure_boxes(w, &noise);
    return blank_spikes_in(w, &noise, 0, w->count);
}

/* ---- Lasting signals, such as mains hum and drifting gain ---- */

/* The first band of the upper half of the live channels, or 0 if too few bands are live. */
static int middle_band(const window *w) {
    int64_t live[BANDS] = {0}, total = 0, below = 0;
    int bands = 0, middle = 0;
    for (int cell = 0; cell < w->weights->ncells; cell++)
        for (int band = 0; band < BANDS; band++)
            live[band] += w->live[cell][band], total += w->live[cell][band];
    for (int band = 0; band < BANDS; below += live[band++]) {
        bands += live[band] > 0;
        if (2 * below + live[band] <= total) middle = band + 1;
    }
    return bands >= LEAST_BANDS ? middle : 0;
}

/* The finest scale at which the halves of the band usually move together, or -1. Medians ignore bursts. */
static int finest_common_scale(const window *w, float *const *lower) {
    for (int scale = 0; scale < w->nscales; scale++) {
        float together[SAMPLED], apart[SAMPLED];
        const int pairs = w->count >> (scale + 1), count = WS_MIN(pairs, SAMPLED);
        for (int i = 0; i < count; i++) {
            const int64_t at = 2 * ((int64_t)i * pairs / count);
            const float all = w->blocks[scale][at] - w->blocks[scale][at + 1];
            together[i] = fabsf(all);
            apart[i] = fabsf(all - 2 * (lower[scale][at] - lower[scale][at + 1]));
        }
        const float white = sqrtf((float)(2 << scale)) / WS_SIGMA_PER_MAD;
        const float limit = 1 + 4.5f * 1.17f / sqrtf((float)count), moved = ws_median(together, count);
        if (moved > limit * white && moved > limit * ws_median(apart, count)) return scale;
    }
    return -1;
}

/* What the middle half of the bands share in [first, end): a burst is in few of them at a time. */
static float common_level(const window *w, int first, int end) {
    int64_t sums[BANDS] = {0}, samples[BANDS] = {0};
    const bool skip_bursts = memchr(w->in_burst + first, 0, end - first);
    for (int t = first; t < end; t++) {
        if (isnan(w->weights->common[t]) || (skip_bursts && w->in_burst[t])) continue;
        const int32_t *own = sums_at(w, t), *live = live_at(w, t);
        WS_UNROLL
        for (int band = 0; band < BANDS; band++)
            sums[band] += own[band], samples[band] += live[band];
    }
    float means[BANDS], total = 0;
    int count = 0;
    for (int band = 0; band < BANDS; band++) {
        if (!samples[band]) continue;
        insert_sorted(means, count++, (float)sums[band] / (float)(samples[band] * WS_FIXED_ONE));
    }
    if (count < LEAST_BANDS) return 0;
    const int trimmed = count / 4;
    for (int i = trimmed; i < count - trimmed; i++)
        total += means[i];
    return total / (float)(count - 2 * trimmed);
}

static void subtract_common(const window *w, int scale) {
    /* Within a cell, the same amount comes off each of a block's spectra. */
    const int run = 1 << WS_MIN(scale, w->weights->cell_shift);
    float level = 0;
    for (int first = 0; first < w->count; first += run) {
        if (first % (1 << scale) == 0) level = common_level(w, first, WS_MIN(first + (1 << scale), w->count));
        uint32_t amounts[BANDS];
        for (int band = 0; band < BANDS; band++)
            amounts[band] = (uint32_t)(int64_t)(level * WS_FIXED_ONE * (float)live_at(w, first)[band]);
        for (int t = first; t < WS_MIN(first + run, w->count); t++) {
            if (isnan(w->weights->common[t])) continue;
            w->weights->common[t] = level;
            WS_UNROLL
            for (int band = 0; band < BANDS; band++)
                ((uint32_t *)sums_at(w, t))[band] -= amounts[band];
        }
    }
}

static void remove_lasting(const window *w) {
    float *lower[MAX_SCALES];
    place_blocks(w, w->scratch + 2 * (size_t)w->count, lower);
    if (w->any_spikes) sum_bands(w, 0, BANDS, w->blocks);
    sum_bands(w, 0, w->middle, lower);
    const int scale = finest_common_scale(w, lower);
    if (scale < 0) return;
    /* Weaker spikes show once the lasting signal is gone. */
    subtract_common(w, scale);
    sum_bands(w, 0, BANDS, w->blocks);
    blank_spikes(w);
}

/* ---- The stage ---- */

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    const ws_header *header = &cursor->stream->header;
    const size_t length = header->nchan < BANDS ? 0 : cursor->length;
    window *w = cursor->state;
    w->device_sums = ws_arena_take(&memory->device, length * BANDS * sizeof *w->sums);
    w->sums = ws_arena_take(&memory->host, length * BANDS * sizeof *w->sums);
    w->scratch = ws_arena_take(&memory->host, 4 * length * sizeof *w->scratch);
    w->in_burst = ws_arena_take(&memory->host, length);
    for (int band = 0; band < BANDS; band++) {
        const double mhz = header->freqs_mhz[ws_band_start(header->nchan, 2 * band + 1, 2 * BANDS)];
        w->delay_per_dm[band] =
            ws_delay_s(WS_DISPERSION_CONSTANT, mhz, header->ref_freq_mhz) / header->tsamp_s;
    }
    return true;
}

static bool fetch_sums(const window *w, ws_worker *worker, const ws_plane *plane, ws_error *err) {
    const ws_backend *backend = worker->device->backend;
    const ws_bands_job job = {plane->window, plane->scaling, w->device_sums};
    backend->charge(worker->device, worker->queue, 0);
    backend->search->sum_bands(worker->device, worker->queue, &job);
    backend->charge(worker->device, worker->queue, -1);
    const bool ok =
        ws_download(worker, w->sums, job.sums, (size_t)plane->window.count * BANDS * sizeof *w->sums, err);
    backend->collect_time(worker->device, worker->queue, worker->costs.device_s);
    return ok;
}

static void find_spikes(window *w, ws_weights *weights) {
    w->weights = weights, w->count = weights->span.count;
    for (w->nscales = 0; w->count >> w->nscales >= 16;)
        w->nscales++;
    for (int cell = 0; cell < weights->ncells; cell++) {
        int channels = 0;
        ws_weights_count_live(weights, cell, BANDS, w->live[cell]);
        for (int band = 0; band < BANDS; band++)
            channels += w->live[cell][band];
        w->weight[cell] = channels ? 1 / (WS_FIXED_ONE * sqrtf((float)channels)) : 0;
    }
    w->middle = w->nscales ? middle_band(w) : 0;
    if (!w->middle) return;
    for (int t = 0; t < w->count; t++)
        if (isnan(weights->common[t])) blank(w, t, t + 1);
    memset(w->in_burst, 0, w->count);
    place_blocks(w, w->scratch, w->blocks);
    sum_bands(w, 0, BANDS, w->blocks);
    w->any_spikes = blank_spikes(w);
}

static bool read_window(ws_cursor *cursor, ws_block *block, ws_error *err) {
    if (!ws_cursor_read(cursor->input, block->first, block->count, block, err)) return false;
    ws_weights *weights = block->weights;
    if (weights->nchan < BANDS) return true;
    if (!weights->zero_dm && !fetch_sums(cursor->state, cursor->worker, block->planes, err)) return false;
    const double started_s = ws_now_s();
    if (!weights->zero_dm) find_spikes(weights->zero_dm = cursor->state, weights);
    if (*(const bool *)cursor->stream->settings && weights->zero_dm->middle) {
        remove_lasting(weights->zero_dm);
        weights->zero_dm = NULL;
    }
    cursor->worker->costs.deciding_s += ws_now_s() - started_s;
    ws_upload_common(cursor->worker, block);
    return true;
}

static const ws_stage stage = {.name = "zero_dm",
                               .takes = WS_ANY_BLOCK,
                               .state_bytes = sizeof(window),
                               .lay_out = lay_out,
                               .read = read_window};

ws_stream *ws_stream_zero_dm(ws_stream *input, bool lasting, ws_error *err) {
    ws_stream *stream = ws_rfi_derive(&stage, input, sizeof lasting, err);
    if (stream) *(bool *)stream->settings = lasting;
    return stream;
}
