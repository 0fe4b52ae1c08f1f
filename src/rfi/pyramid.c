#include "rfi/pyramid.h"

#include <string.h>

#include "core/cloned.h"

#define LEAST_SNR 7.0
#define LONG_SHARE 100      /* of a window: about 20 ms */
#define FAINT_BAND 0.7f     /* mean S/N of the bands into which a rectangle is extended */
#define LEAST_BOXES 16      /* of the widest, in a window */
#define MOST_HITS (1 << 14) /* for each width; what is left is found at the next */
#define SAMPLED 64
#define CHUNK 128
#define SIZES 7 /* of groups of bands: 1 to 64 */

static int stride_at(int stride, int level) {
    return (stride >> level) + 16; /* lets vectors overrun, and keeps rows out of each other's cache sets */
}

size_t ws_pyramid_scratch(int nbands, int stride) {
    return (size_t)nbands * (2 * stride + 16 * WS_PYRAMID_LEVELS);
}

WS_CLONED static void rebuild(const ws_pyramid *p, int band, int first, int end) {
    for (int level = p->finest + 1; level < p->nlevels; level++) {
        const float *restrict from = ws_pyramid_row(p, level - 1, band);
        float *restrict to = ws_pyramid_row(p, level, band);
        const ptrdiff_t last = WS_MIN((end - 1) >> level, (p->count >> level) - 1);
#pragma omp simd
        for (ptrdiff_t i = first >> level; i <= last; i++)
            to[i] = from[2 * i] + from[2 * i + 1];
    }
}

WS_CLONED static void fill_band(const ws_pyramid *p, int band) {
    const ws_bands *bands = p->bands;
    const int16_t *restrict sums = bands->sums + (size_t)band * bands->stride;
    const float *restrict common = bands->common;
    float *restrict out = ws_pyramid_row(p, 0, band);
    for (int run = 0; run < bands->nruns; run++) {
        const int cell = ws_cell_of_run(bands, run);
        const float to_mean = bands->to_mean[cell][band], to_snr = bands->to_snr[cell][band];
        const float level = bands->levels[(size_t)band * bands->nruns + run];
#pragma omp simd
        for (int bin = run * WS_RUN_BINS; bin < (run + 1) * WS_RUN_BINS; bin++) {
            const float x = ((float)sums[bin] * to_mean - level - common[bin]) * to_snr;
            out[bin] = ws_finite(x) ? x : 0;
        }
    }
    rebuild(p, band, 0, p->count);
}

/* Too coarse for the common signal to matter. */
WS_CLONED static void fill_runs(const ws_pyramid *p, int band) {
    const ws_bands *bands = p->bands;
    const float *restrict totals = bands->totals + (size_t)band * bands->nruns;
    float *restrict out = ws_pyramid_row(p, p->finest, band);
    for (int cell = 0; cell < bands->weights->ncells; cell++) {
        const float gain = bands->to_mean[cell][band] * bands->to_snr[cell][band];
        const int end = ws_first_run(bands, cell + 1);
#pragma omp simd
        for (int run = ws_first_run(bands, cell); run < end; run++)
            out[run] = totals[run] * gain;
    }
    rebuild(p, band, 0, p->count);
}

ws_pyramid ws_pyramid_of(const ws_bands *bands, bool by_runs, float *scratch) {
    ws_pyramid p = {bands, bands->nbands, by_runs ? ilogb(WS_RUN_BINS) : 0,
                    .count = bands->nruns * WS_RUN_BINS};
    for (p.nlevels = p.finest; p.nlevels == p.finest || p.count >> p.nlevels >= LEAST_BOXES; p.nlevels++) {
        p.levels[p.nlevels] = scratch;
        p.strides[p.nlevels] = stride_at(bands->stride, p.nlevels);
        scratch += (size_t)p.nbands * p.strides[p.nlevels];
    }
    for (int band = 0; band < p.nbands; band++) {
        bool live = false;
        for (int cell = 0; cell < bands->weights->ncells; cell++)
            live |= bands->to_snr[cell][band] > 0;
        p.live[band + 1] = p.live[band] + live;
        for (int level = p.finest; level < p.nlevels; level++)
            memset(ws_pyramid_row(&p, level, band) + (p.count >> level), 0, 16 * sizeof(float));
        (by_runs ? fill_runs : fill_band)(&p, band);
    }
    return p;
}

void ws_pyramid_erase(const ws_pyramid *p, const ws_rectangle *r) {
    for (int band = r->first_band; band < r->end_band; band++) {
        memset(ws_pyramid_row(p, p->finest, band) + (r->first >> p->finest), 0,
               ((r->end - r->first) >> p->finest) * sizeof(float));
        rebuild(p, band, r->first, r->end);
    }
}

float ws_band_snr(const ws_pyramid *p, int level, int band, int first, int end) {
    const float *x = ws_pyramid_row(p, level, band);
    float sum = 0;
    for (int i = WS_MAX(first, 0); i < WS_MIN(end, p->count >> level); i++)
        sum += x[i];
    return sum / sqrtf((float)((end - first) << level));
}

float ws_group_snr(const ws_pyramid *p, int level, const ws_rectangle *r, int first, int end) {
    float sum = 0;
    for (int band = r->first_band; band < r->end_band; band++)
        sum += ws_band_snr(p, level, band, first, end);
    return sum / sqrtf((float)WS_MAX(ws_live_bands(p, r->first_band, r->end_band), 1));
}

/* ---- Boxes that stand out ---- */

/* Power is skewed, so noise alone reaches further than a Gaussian does. */
static float threshold(const ws_pyramid *p, int values) {
    return (float)(LEAST_SNR + p->bands->skewness / sqrt(values) * (LEAST_SNR * LEAST_SNR - 1) / 6);
}

/* Of such boxes, in white sigmas. `sigma` remembers it, and is 0 until then. */
static float usual_sigma(const ws_pyramid *p, int level, int width, const ws_rectangle *r, float *sigma) {
    float some[SAMPLED];
    if (*sigma > 0) return *sigma;
    const int boxes = (p->count >> level) / width, count = WS_MIN(boxes, SAMPLED);
    for (int i = 0; i < count; i++) {
        const int first = (int)((int64_t)i * boxes / count) * width;
        some[i] = fabsf(ws_group_snr(p, level, r, first, first + width));
    }
    const float measured = WS_SIGMA_PER_MAD * ws_median(some, count);
    return *sigma = measured > 1.4f ? measured : 1;
}

/* Returns whether any sum's square exceeds `limit`. The sums may replace the first row. */
static inline bool add_rows(const float *one, const float *other, int count, float limit, float *sum) {
    typedef float floats __attribute__((vector_size(32), aligned(4)));
    typedef int32_t flags __attribute__((vector_size(32)));
    flags over = {0};
    for (int i = 0; i < count; i += 8) {
        const floats x = *(floats *)(sum + i) = *(const floats *)(one + i) + *(const floats *)(other + i);
        over |= x * x > limit;
    }
    return over[0] | over[1] | over[2] | over[3] | over[4] | over[5] | over[6] | over[7];
}

/* Boxes of one or two of a level's bins, from `first`, in groups of bands that overlap by half. */
WS_CLONED static bool scan_chunk(const ws_pyramid *p, int level, int width, int first, int count,
                                 float (*sigmas)[WS_MOST_BANDS], ws_rectangles *hits) {
    static const float zeros[CHUNK];
    float rows[WS_MOST_BANDS][CHUNK], between[CHUNK];
    for (int size = 0, groups = p->nbands; groups > 1 || size == 0;
         groups = size++ ? (groups + 1) / 2 : groups) {
        const int step = size ? 1 << (size - 1) : 1;
        for (int group = 0; group < groups; group++) {
            const float *own = size ? rows[group] : ws_pyramid_row(p, level, group) + first;
            const bool paired = size ? group + 1 < groups : width > 1;
            /* Every other group is kept, to make the next size. */
            float *sum = !size ? rows[group] : group % 2 ? between : rows[group / 2];
            ws_rectangle hit = {.first_band = group * step, WS_MIN(group * step + (1 << size), p->nbands)};
            const int values = WS_MAX(ws_live_bands(p, hit.first_band, hit.end_band), 1) * (width << level);
            const float *other = !paired ? zeros : own + (size ? CHUNK : 1);
            if (!add_rows(own, other, count, (float)(LEAST_SNR * LEAST_SNR) * (float)values, sum)) continue;
            const float unit = sqrtf((float)values),
                        least = threshold(p, values) *
                                usual_sigma(p, level, width, &hit, &sigmas[size][hit.first_band]);
            for (int i = 0; i < count && hits->count < MOST_HITS; i++) {
                hit.first = first + i, hit.end = hit.first + width, hit.snr = sum[i] / unit;
                if (fabsf(hit.snr) > least && !WS_APPEND(hits, hit)) return false;
            }
        }
    }
    return true;
}

static int strongest_first(const void *a, const void *b) {
    const ws_rectangle *x = a, *y = b;
    if (fabsf(x->snr) != fabsf(y->snr)) return WS_ORDER(fabsf(y->snr), fabsf(x->snr));
    return x->first != y->first
               ? WS_ORDER(x->first, y->first)
               : WS_ORDER(x->first_band << 8 | x->end_band, y->first_band << 8 | y->end_band);
}

bool ws_find_boxes(const ws_pyramid *p, int level, int width, ws_rectangles *hits) {
    const int boxes = (p->count >> level) - (width - 1);
    float sigmas[SIZES][WS_MOST_BANDS] = {0};
    hits->count = 0;
    for (int first = 0; first < boxes; first += CHUNK)
        if (!scan_chunk(p, level, width, first, WS_MIN(CHUNK, boxes - first), sigmas, hits)) return false;
    if (hits->count) qsort(hits->items, hits->count, sizeof *hits->items, strongest_first);
    return true;
}

/* ---- From a box to a rectangle ---- */

/* Moves [*first, *end) to the range of highest S/N that overlaps it. `counts` rises with the values'
 * variance. */
static float best_range(const float *values, const int *counts, int count, int *first, int *end) {
    float running[WS_MOST_BANDS + 1] = {0}, best = 0;
    const int old_first = *first, old_end = *end;
    for (int i = 0; i < count; i++)
        running[i + 1] = running[i] + values[i];
    for (int from = 0; from < old_end; from++)
        for (int to = WS_MAX(from, old_first) + 1; to <= count; to++) {
            const float sum = running[to] - running[from],
                        variance = (float)(counts ? counts[to] - counts[from] : to - from);
            if (sum > 0 && sum * sum > best * variance && variance > 0)
                best = sum * sum / variance, *first = from, *end = to;
        }
    return sqrtf(best);
}

ws_blob ws_grow(const ws_pyramid *p, ws_rectangle hit, int level, bool in_time_only) {
    ws_blob blob = {hit, level, .sign = copysignf(1, hit.snr)}, *e = &blob;
    ws_rectangle *r = &e->r;
    r->snr = 0;
    for (int tries = 0; tries < 12; tries++) {
        const float before = r->snr;
        for (; e->level > p->finest && r->end - r->first < 4; e->level--)
            r->first *= 2, r->end *= 2;
        for (; e->level + 1 < p->nlevels && r->end - r->first > 12; e->level++)
            r->first /= 2, r->end = WS_MIN((r->end + 1) / 2, p->count >> (e->level + 1));
        const int reach = WS_MIN(r->end - r->first + 1, 13), from = WS_MAX(r->first - reach, 0);
        const int count = WS_MIN(WS_MIN(r->end + reach, p->count >> e->level) - from, WS_MOST_BANDS);
        float profile[WS_MOST_BANDS];
        for (int i = 0; i < count; i++)
            profile[i] = e->sign * ws_group_snr(p, e->level, r, from + i, from + i + 1);
        r->first -= from, r->end = WS_MIN(r->end - from, count);
        r->snr = best_range(profile, NULL, count, &r->first, &r->end);
        r->first += from, r->end += from;
        for (int band = 0; !in_time_only && band < p->nbands; band++)
            e->snr[band] = e->sign * ws_band_snr(p, e->level, band, r->first, r->end);
        if (!in_time_only) r->snr = best_range(e->snr, p->live, p->nbands, &r->first_band, &r->end_band);
        if (r->snr <= before) break;
    }
    return blob;
}

/* Takes in the faint bands and the tails around it, unless it is so long that they may well be drifts. */
ws_rectangle ws_blob_extent(const ws_pyramid *p, const ws_blob *e) {
    ws_rectangle r = e->r;
    const bool brief = (r.end - r.first) << e->level <= p->count / LONG_SHARE;
    for (int side = -1; brief && side <= 1; side += 2) {
        float excess = 0, best = 1;
        for (int band = side < 0 ? r.first_band - 1 : r.end_band; band >= 0 && band < p->nbands;
             band += side) {
            excess += ws_live_bands(p, band, band + 1) ? WS_MIN(e->snr[band], 4) - FAINT_BAND : 0;
            if (excess < -3) break;
            if (excess > best) best = excess, *(side < 0 ? &r.first_band : &r.end_band) = band + (side > 0);
        }
    }
    const int width = r.end - r.first, step = (width + 1) / 2, most = brief ? 6 * width : 0;
    while (r.first > WS_MAX(e->r.first - most, 0) &&
           e->sign * ws_group_snr(p, e->level, &e->r, r.first - step, r.first) > 2)
        r.first -= step;
    while (r.end < e->r.end + most && e->sign * ws_group_snr(p, e->level, &e->r, r.end, r.end + step) > 2)
        r.end += step;
    const int margin = brief ? (width + 3) / 4 : 1;
    r.first = WS_MAX(r.first - margin, 0) << e->level;
    r.end = WS_MIN((r.end + margin) << e->level, p->count);
    r.snr *= e->sign;
    return r;
}
