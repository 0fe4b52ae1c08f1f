#include "stages/inject_levels.h"

#include <stdlib.h>

#include "common/shared.h"
#include "stages/simulate.h"

#define CELL 64 /* spectra: short enough to leave out slow drifts, as the search does */
#define LEAST_CELLS 16
#define LEAST_SAMPLES (1 << 17) /* in all channels together, for a sigma good to 0.2% */
#define CLIP_SIGMA 4.5f

typedef struct {
    const ws_input *input;
    ws_levels *levels;
    int nchan, length, ncells;
    ws_rows rows;
    uint8_t *bytes;
    float *values;    /* [time][channel] of one cell */
    float *means;     /* [channel] of one cell */
    float *variances; /* [cell][channel]; NAN if a sample is absent */
    float *present;   /* [channel]: cells without an absent sample */
} survey;

static void add_moments(survey *s, float *variances) {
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

static void add_limits(survey *s, const ws_raw *raw, const float *variances) {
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
static void count_levels(survey *s, ws_raw raw, const float *variances) {
    const int products = raw.format.nproducts, top = top_code(&raw.format);
    raw.format.nproducts = 1, raw.format.scaled = false, raw.row = &(int32_t){0};
    for (int run = 0; run < s->length * products; run++, raw.bytes += raw.format.product_bytes) {
        ws_raw_decode(&raw, 0, 0, s->nchan, 0, s->values);
        for (int c = 0; c < s->nchan; c++)
            s->levels->room[(size_t)c * WS_FEW_LEVELS + top - (int)s->values[c]] +=
                (float)ws_finite(variances[c]);
    }
}

static bool add_cell(survey *s, int cell, int64_t first, ws_error *err) {
    if (!ws_input_read_bytes(s->input, 0, first, s->length, s->bytes, err) ||
        !ws_input_read_rows(s->input, first, s->length, &s->rows, err))
        return false;
    const ws_raw raw = {s->input->format, s->bytes, s->rows.row, s->rows.scale, s->rows.offset};
    float *variances = s->variances + (size_t)cell * s->nchan;
    for (int t = 0; t < s->length; t++)
        ws_raw_decode(&raw, t, 0, s->nchan, NAN, s->values + (size_t)t * s->nchan);
    add_moments(s, variances);
    if (raw.format.kind != WS_SAMPLE_FLOAT) add_limits(s, &raw, variances);
    if (s->levels->room) count_levels(s, raw, variances);
    return true;
}

/* From the cells that are neither padding nor raised by bursts or interference. */
static float sigma_of(const survey *s, int c, float *usable) {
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

static void conclude(const survey *s) {
    const ws_levels *levels = s->levels;
    float usable[LEAST_SAMPLES / CELL];
    for (int c = 0; c < s->nchan; c++) {
        const float sigma = levels->sigmas[c] = s->input->masked[c] ? 0 : sigma_of(s, c, usable);
        levels->limits[c] =
            sigma > 0 && s->present[c] > 0 ? levels->limits[c] / s->present[c] / sigma : INFINITY;
        if (levels->room) counts_to_room(levels->room + (size_t)c * WS_FEW_LEVELS);
    }
}

static bool measure(ws_levels *levels, const ws_input *input, int64_t first, int64_t count, ws_error *err) {
    const size_t nchan = input->format.nchan;
    survey s = {input, levels, (int)nchan, .length = (int)WS_MIN(CELL, count)};
    s.ncells = (int)WS_MIN(WS_MAX(LEAST_CELLS, LEAST_SAMPLES / CELL / s.nchan), count / s.length);
    s.rows = ws_rows_for(input, s.length);
    s.bytes = malloc(s.length * ws_spectrum_bytes(&input->format));
    s.values = calloc((s.length + s.ncells + 2) * nchan, sizeof(float));
    bool ok = s.bytes && s.values && ws_rows_alloc(&s.rows);
    if (ok) {
        s.variances = s.values + s.length * nchan, s.means = s.variances + s.ncells * nchan,
        s.present = s.means + nchan;
        for (int cell = 0; ok && cell < s.ncells; cell++)
            ok = add_cell(&s, cell, first + (count - s.length) * cell / WS_MAX(s.ncells - 1, 1), err);
        if (ok) conclude(&s);
    } else {
        ws_fail_memory(err);
    }
    ws_rows_free(&s.rows);
    free(s.bytes);
    free(s.values);
    return ok;
}

/* Simulated noise needs no measuring, unless rounding has changed it. */
static void set_known(ws_levels *levels, const ws_input *input) {
    const ws_noise_job job = ws_noise_job_for(input->noise, 0, 0, NULL);
    const float top = job.nbits == 32 ? INFINITY : (float)top_code(&input->format);
    for (int c = 0; c < input->format.nchan; c++) {
        levels->sigmas[c] = input->masked[c] ? 0 : job.sigma;
        levels->limits[c] = (top - job.mean) / job.sigma;
    }
}

bool ws_levels_measure(ws_levels *levels, const ws_input *input, int64_t first, int64_t count,
                       ws_error *err) {
    const size_t nchan = input->format.nchan;
    const bool few = input->format.nbits <= WS_FEW_BITS;
    *levels = (ws_levels){.sigmas = calloc((2 + few * WS_FEW_LEVELS) * nchan, sizeof(float))};
    if (!levels->sigmas) return ws_fail_memory(err);
    levels->limits = levels->sigmas + nchan;
    levels->room = few ? levels->limits + nchan : NULL;
    ws_input bare = *input;
    bare.nlayers = 0;
    if (!input->noise || few) return measure(levels, &bare, first, count, err);
    set_known(levels, input);
    return true;
}

void ws_levels_free(ws_levels *levels) {
    free(levels->sigmas);
}
