#include "stages/inject_levels.h"

#include <stdlib.h>

#define CELL WS_LEVEL_CELL
#define LEAST_CELLS 16
#define LEAST_SAMPLES (1 << 17) /* in all channels together, for a sigma good to 0.2% */
#define CLIP_SIGMA 4.5f

typedef struct {
    ws_cursor *input;
    ws_block *cell;
    ws_levels *levels;
    int nchan, length, ncells;
    ws_rows rows;
    uint8_t *bytes;
    float *values;    /* [time][channel] of one cell */
    float *means;     /* [channel] of one cell */
    float *variances; /* [cell][channel]; NAN if a sample is absent */
    float *present;   /* [channel]: cells without an absent sample */
} estimate;

static void add_moments(estimate *s, float *variances) {
    const int nchan = s->nchan;
    float *means = s->means;
    for (int c = 0; c < nchan; c++)
        means[c] = variances[c] = 0;
    for (const float *x = s->values; x < s->values + (size_t)s->length * nchan; x += nchan) {
#pragma omp simd
        for (int c = 0; c < nchan; c++) {
            const float step = x[c] - s->values[c];
            means[c] += step, variances[c] += step * step;
        }
    }
    for (int c = 0; c < nchan; c++) {
        variances[c] = (variances[c] - means[c] * means[c] / (float)s->length) / (float)(s->length - 1);
        means[c] = s->values[c] + means[c] / (float)s->length;
    }
}

static int top_code(const ws_sample_format *format) {
    return (1 << (format->nbits - (format->kind == WS_SAMPLE_SIGNED))) - 1;
}

static void add_limits(estimate *s, const ws_raw *raw, const float *variances) {
    const ws_sample_format *format = &raw->format;
    const size_t row = raw->row[0];
    for (int c = 0; c < s->nchan; c++) {
        if (!ws_finite(variances[c])) continue;
        float top = format->scaled ? raw->offset[row * s->nchan + c] : 0;
        for (int p = 0; p < format->nproducts; p++)
            top += (float)top_code(format) *
                   (format->scaled ? raw->scale[(row * format->nproducts + p) * s->nchan + c] : 1);
        s->levels->limits[c] += fabsf(top - s->means[c]);
        s->present[c]++;
    }
}

/* For now, room[c][k] counts the samples that are k levels below the top. */
static void count_levels(estimate *s, ws_raw raw, const float *variances) {
    const int products = raw.format.nproducts, top = top_code(&raw.format);
    raw.format.nproducts = 1, raw.format.scaled = false, raw.row = &(int32_t){0};
    for (int run = 0; run < s->length * products; run++, raw.bytes += raw.format.product_bytes) {
        ws_raw_decode(&raw, 0, 0, s->nchan, 0, s->values);
        for (int c = 0; c < s->nchan; c++)
            s->levels->room[(size_t)c * WS_FEW_LEVELS + top - (int)s->values[c]] +=
                (float)ws_finite(variances[c]);
    }
}

static bool add_cell(estimate *s, int cell, int64_t first, ws_error *err) {
    const ws_worker *worker = s->input->worker;
    const ws_window *window = &s->cell->planes[0].window;
    const ws_raw raw = {s->input->encoding.format, s->bytes, s->rows.row, s->rows.scale, s->rows.offset};
    s->input->until = 0;
    if (!ws_cursor_read(s->input, first, s->length, s->cell, err) ||
        !ws_download(worker, s->bytes, window->raw.bytes, s->length * ws_spectrum_bytes(&raw.format), err) ||
        !ws_download_rows(worker, &s->rows, window, err))
        return false;
    float *variances = s->variances + (size_t)cell * s->nchan;
    for (int t = 0; t < s->length; t++)
        ws_raw_decode(&raw, t, 0, s->nchan, NAN, s->values + (size_t)t * s->nchan);
    add_moments(s, variances);
    if (raw.format.kind != WS_SAMPLE_FLOAT) add_limits(s, &raw, variances);
    if (s->levels->room) count_levels(s, raw, variances);
    return true;
}

/* From the cells that are neither padding nor raised by bursts or interference. */
static float sigma_of(const estimate *s, int c, float *usable) {
    int count = 0;
    for (int cell = 0; cell < s->ncells; cell++) {
        const float variance = s->variances[(size_t)cell * s->nchan + c];
        if (ws_finite(variance) && variance > 0) usable[count++] = variance;
    }
    if (!count) return 0;
    const float reach = 1 + CLIP_SIGMA / sqrtf(2.f * (float)s->length),
                most = ws_median(usable, count) * reach * reach;
    double sum = 0, kept = 0;
    for (int i = 0; i < count; i++)
        if (usable[i] <= most) sum += usable[i], kept++;
    return (float)sqrt(sum / kept);
}

static void counts_to_room(float *room) {
    float below = 0;
    for (int k = WS_FEW_LEVELS - 1; k >= 0; k--) {
        const float here = room[k];
        room[k] = below;
        below += here;
    }
    for (int k = 0; k < WS_FEW_LEVELS && below > 0; k++)
        room[k] /= below;
}

static void conclude(const estimate *s) {
    const ws_levels *levels = s->levels;
    float usable[LEAST_SAMPLES / CELL];
    for (int c = 0; c < s->nchan; c++) {
        const float sigma = levels->sigmas[c] = sigma_of(s, c, usable);
        levels->limits[c] =
            sigma > 0 && s->present[c] > 0 ? levels->limits[c] / s->present[c] / sigma : INFINITY;
        if (levels->room) counts_to_room(levels->room + (size_t)c * WS_FEW_LEVELS);
    }
}

static size_t lay_out(estimate *s, void *base) {
    const size_t nchan = s->nchan;
    ws_arena memory = {base, 0};
    s->rows = ws_rows_lay_out(&s->input->encoding, s->length, &memory);
    s->bytes = ws_arena_take(&memory, s->length * ws_spectrum_bytes(&s->input->encoding.format));
    s->values = ws_arena_take(&memory, s->length * nchan * sizeof(float));
    s->variances = ws_arena_take(&memory, s->ncells * nchan * sizeof(float));
    s->means = ws_arena_take(&memory, nchan * sizeof(float));
    s->present = ws_arena_take(&memory, nchan * sizeof(float));
    return memory.used;
}

static bool measure(estimate s, int64_t first, int64_t count, ws_error *err) {
    s.length = (int)WS_MIN(CELL, count);
    s.ncells = (int)WS_MIN(WS_MAX(LEAST_CELLS, LEAST_SAMPLES / CELL / s.nchan), count / s.length);
    void *memory = calloc(1, lay_out(&s, NULL));
    if (!memory) return ws_fail_memory(err);
    lay_out(&s, memory);
    bool ok = true;
    for (int cell = 0; ok && cell < s.ncells; cell++)
        ok = add_cell(&s, cell, first + (count - s.length) * cell / WS_MAX(s.ncells - 1, 1), err);
    if (ok) conclude(&s);
    free(memory);
    return ok;
}

bool ws_levels_measure(ws_levels *levels, ws_cursor *input, ws_block *cell, ws_range range, ws_error *err) {
    const ws_encoding *encoding = &input->encoding;
    const uint8_t *masked = input->stream->header.masked;
    const size_t nchan = encoding->format.nchan;
    const bool few = encoding->format.nbits <= WS_FEW_BITS, known = encoding->sigma > 0 && !few;
    *levels = (ws_levels){.sigmas = calloc((2 + few * WS_FEW_LEVELS) * nchan, sizeof(float))};
    if (!levels->sigmas) return ws_fail_memory(err);
    levels->limits = levels->sigmas + nchan;
    levels->room = few ? levels->limits + nchan : NULL;
    /* Simulated noise needs no measuring, unless rounding has changed it. */
    if (!known && !measure((estimate){input, cell, levels, .nchan = (int)nchan}, range.first,
                           range.end - range.first, err))
        return false;
    const float top = encoding->format.nbits == 32 ? INFINITY : (float)top_code(&encoding->format);
    for (size_t c = 0; c < nchan; c++) {
        if (known)
            levels->sigmas[c] = encoding->sigma, levels->limits[c] = (top - encoding->mean) / encoding->sigma;
        if ((masked && masked[c]) || (known && encoding->occupied && encoding->occupied[c]))
            levels->sigmas[c] = 0, levels->limits[c] = INFINITY;
    }
    return true;
}

void ws_levels_free(ws_levels *levels) {
    free(levels->sigmas);
}
