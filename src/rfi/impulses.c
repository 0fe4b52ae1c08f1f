/* Boxes of every width and bandwidth are searched, the briefest first. Each that stands out is grown to the
 * rectangle of highest S/N. That may be one piece of a burst's sweep, so it is interference only if it has no
 * slope of its own, and no dispersed track through it finds more signal in the bands on either side. */
#include "rfi/impulses.h"

#include <string.h>

#include "core/cloned.h"

#define LEAST_SNR 7.0
#define SPIKE_DM 5.0       /* what is broad is blanked only if its DM is surely below this */
#define NARROW 6           /* a packet takes at most this share of the bands */
#define TRACK_GAIN 12.0f   /* in S/N squared, that noise seldom gives the best track */
#define TRACK_BANDS 12     /* followed on each side, at least */
#define FAINT_BAND 0.7f    /* mean S/N of the bands into which a rectangle is extended */
#define LEAST_BOXES 16     /* of the widest, in a window */
#define MOST_HITS (1 << 14) /* for each width; what is left is found at the next */
#define MOST_LEVELS 24
#define SAMPLED 64
#define CHUNK 128
#define BANDS WS_MOST_BANDS
#define SIZES 7 /* of groups of bands: 1 to BANDS */

/* A pyramid. Level 0 has unit variance, and each of the next level's bins is the sum of two. */
typedef struct {
    const ws_bands *bands;
    int nbands, nlevels, count;
    float *levels[MOST_LEVELS]; /* [band][bin] */
    int strides[MOST_LEVELS];
    int live[BANDS + 1]; /* bands below each */
    uint64_t *bursts;    /* [run]: a bit for each band that holds something dispersed */
    float sigmas[SIZES][BANDS]; /* of boxes of the present width, in white sigmas; 0 until they are needed */
    ws_rectangles hits;
} pyramid;

static int stride_at(int stride, int level) {
    return (stride >> level) + 16; /* keeps rows out of each other's cache sets */
}

size_t ws_impulses_scratch(int nbands, int stride) {
    return (size_t)nbands * (2 * stride + 16 * MOST_LEVELS) + stride / 4;
}

static float *row(const pyramid *p, int level, int band) {
    return p->levels[level] + (size_t)band * p->strides[level];
}

WS_CLONED static void rebuild(const pyramid *p, int band, int first, int end) {
    for (int level = 1; level < p->nlevels; level++) {
        const float *restrict from = row(p, level - 1, band);
        float *restrict to = row(p, level, band);
        const ptrdiff_t last = WS_MIN((end - 1) >> level, (p->count >> level) - 1);
#pragma omp simd
        for (ptrdiff_t i = first >> level; i <= last; i++)
            to[i] = from[2 * i] + from[2 * i + 1];
    }
}

WS_CLONED static void fill_band(const pyramid *p, int band) {
    const ws_bands *bands = p->bands;
    const int16_t *restrict sums = bands->sums + (size_t)band * bands->stride;
    const float *restrict common = bands->common;
    float *restrict out = row(p, 0, band);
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

/* The S/N of one band in a level's bins [first, end). */
static float box(const pyramid *p, int level, int band, int first, int end) {
    const float *x = row(p, level, band);
    float sum = 0;
    for (int i = WS_MAX(first, 0); i < WS_MIN(end, p->count >> level); i++)
        sum += x[i];
    return sum / sqrtf((float)((end - first) << level));
}

static int live_in(const pyramid *p, int first_band, int end_band) {
    return p->live[end_band] - p->live[first_band];
}

static float group_box(const pyramid *p, int level, const ws_rectangle *r, int first, int end) {
    float sum = 0;
    for (int band = r->first_band; band < r->end_band; band++)
        sum += box(p, level, band, first, end);
    return sum / sqrtf((float)WS_MAX(live_in(p, r->first_band, r->end_band), 1));
}

/* ---- Boxes that stand out ---- */

/* Power is skewed, so noise alone reaches further than a Gaussian does. */
static float threshold(const pyramid *p, int values) {
    return (float)(LEAST_SNR + p->bands->skewness / sqrt(values) * (LEAST_SNR * LEAST_SNR - 1) / 6);
}

static float usual_sigma(pyramid *p, int level, int width, int size, const ws_rectangle *r) {
    float *sigma = &p->sigmas[size][r->first_band], some[SAMPLED];
    if (*sigma > 0) return *sigma;
    const int boxes = (p->count >> level) / width, count = WS_MIN(boxes, SAMPLED);
    for (int i = 0; i < count; i++) {
        const int first = (int)((int64_t)i * boxes / count) * width;
        some[i] = fabsf(group_box(p, level, r, first, first + width));
    }
    const float measured = WS_SIGMA_PER_MAD * ws_median(some, count);
    return *sigma = measured > 1.4f ? measured : 1;
}

WS_CLONED static float add_rows(const float *one, const float *other, float factor, int count, float *sum) {
    float most = 0;
#pragma omp simd reduction(max : most)
    for (int i = 0; i < count; i++) {
        const float x = one[i] + factor * other[i];
        sum[i] = x, most = WS_MAX(most, fabsf(x));
    }
    return most;
}

/* Boxes of one or two of a level's bins, from `first`, in groups of bands that overlap by half. */
static bool scan_chunk(pyramid *p, int level, int width, int first, int count) {
    float rows[BANDS][CHUNK], between[CHUNK];
    for (int size = 0, groups = p->nbands; groups > 1 || size == 0; groups = size++ ? (groups + 1) / 2 : groups) {
        const int step = size ? 1 << (size - 1) : 1;
        for (int group = 0; group < groups; group++) {
            const float *own = size ? rows[group] : row(p, level, group) + first;
            const bool paired = size ? group + 1 < groups : width > 1;
            float *sum = !size ? rows[group] : group % 2 ? between : rows[group / 2];
            /* A group that starts between two of the next size's is not kept, so it can be made in any order. */
            const float most = add_rows(own, paired ? own + (size ? CHUNK : 1) : own, paired, count, sum);
            ws_rectangle hit = {.first_band = group * step, WS_MIN(group * step + (1 << size), p->nbands)};
            const int values = WS_MAX(live_in(p, hit.first_band, hit.end_band), 1) * (width << level);
            if (most * most < LEAST_SNR * LEAST_SNR * (float)values) continue;
            const float unit = sqrtf((float)values), least = threshold(p, values) * usual_sigma(p, level, width, size, &hit);
            for (int i = 0; i < count && p->hits.count < MOST_HITS; i++) {
                hit.first = first + i, hit.end = hit.first + width, hit.snr = sum[i] / unit;
                if (fabsf(hit.snr) > least && !WS_APPEND(&p->hits, hit)) return false;
            }
        }
    }
    return true;
}

/* ---- From a box to a rectangle ---- */

/* A rectangle at a level where it is a few bins long, with each band's S/N in it, made positive. */
typedef struct {
    ws_rectangle r; /* in that level's bins */
    int level;
    float sign, snr[BANDS];
} event;

/* Moves [*first, *end) to the range of highest S/N that overlaps it. `counts` rises with the values' variance. */
static float best_range(const float *values, const int *counts, int count, int *first, int *end) {
    float running[BANDS + 1] = {0}, best = 0;
    const int old_first = *first, old_end = *end;
    for (int i = 0; i < count; i++)
        running[i + 1] = running[i] + values[i];
    for (int from = 0; from < old_end; from++)
        for (int to = WS_MAX(from, old_first) + 1; to <= count; to++) {
            const float sum = running[to] - running[from], variance = (float)(counts ? counts[to] - counts[from] : to - from);
            if (sum > 0 && sum * sum > best * variance && variance > 0) best = sum * sum / variance, *first = from, *end = to;
        }
    return sqrtf(best);
}

static void grow(const pyramid *p, event *e) {
    ws_rectangle *r = &e->r;
    for (int tries = 0; tries < 12; tries++) {
        const float before = r->snr;
        for (; e->level > 0 && r->end - r->first < 4; e->level--)
            r->first *= 2, r->end *= 2;
        for (; e->level + 1 < p->nlevels && r->end - r->first > 12; e->level++)
            r->first /= 2, r->end = WS_MIN((r->end + 1) / 2, p->count >> (e->level + 1));
        const int reach = WS_MIN(r->end - r->first + 1, 13), from = WS_MAX(r->first - reach, 0);
        const int count = WS_MIN(WS_MIN(r->end + reach, p->count >> e->level) - from, BANDS);
        float profile[BANDS];
        for (int i = 0; i < count; i++)
            profile[i] = e->sign * group_box(p, e->level, r, from + i, from + i + 1);
        r->first -= from, r->end = WS_MIN(r->end - from, count);
        best_range(profile, NULL, count, &r->first, &r->end);
        r->first += from, r->end += from;
        for (int band = 0; band < p->nbands; band++)
            e->snr[band] = e->sign * box(p, e->level, band, r->first, r->end);
        r->snr = best_range(e->snr, p->live, p->nbands, &r->first_band, &r->end_band);
        if (r->snr <= before) break;
    }
}

/* Takes in the faint bands and the tails around it. */
static ws_rectangle extent(const pyramid *p, const event *e) {
    ws_rectangle r = e->r;
    for (int side = -1; side <= 1; side += 2) {
        float excess = 0, best = 1;
        for (int band = side < 0 ? r.first_band - 1 : r.end_band; band >= 0 && band < p->nbands; band += side) {
            excess += live_in(p, band, band + 1) ? WS_MIN(e->snr[band], 4) - FAINT_BAND : 0;
            if (excess < -3) break;
            if (excess > best) best = excess, *(side < 0 ? &r.first_band : &r.end_band) = band + (side > 0);
        }
    }
    const int width = r.end - r.first, step = (width + 1) / 2, most = 6 * width;
    while (r.first > WS_MAX(e->r.first - most, 0) && e->sign * group_box(p, e->level, &e->r, r.first - step, r.first) > 2)
        r.first -= step;
    while (r.end < e->r.end + most && e->sign * group_box(p, e->level, &e->r, r.end, r.end + step) > 2)
        r.end += step;
    const int margin = (width + 3) / 4;
    r.first = WS_MAX(r.first - margin, 0) << e->level;
    r.end = WS_MIN((r.end + margin) << e->level, p->count);
    r.snr *= e->sign;
    return r;
}

/* ---- Is it dispersed? ---- */

static double delay_of(const pyramid *p, int band) {
    return (p->bands->delay[band] + p->bands->delay[band + 1]) / 2;
}

static double sweep_of(const pyramid *p, int first_band, int end_band) {
    return fabs(p->bands->delay[end_band] - p->bands->delay[first_band]);
}

static double mean_delay(const pyramid *p, const event *e, const ws_rectangle *r, double *power) {
    double total = 0;
    *power = 0;
    for (int band = r->first_band; band < r->end_band; band++) {
        const double own = fmax(e->snr[band], 0);
        *power += own * own, total += own * own * delay_of(p, band);
    }
    return total / *power;
}

/* The DM by which the bands' centroids lean, and its error. */
static double lean(const pyramid *p, const event *e, const ws_rectangle *whole, double *error) {
    const int width = e->r.end - e->r.first, margin = (width + 1) / 2;
    const int first = WS_MAX(e->r.first - margin, 0), end = WS_MIN(e->r.end + margin, p->count >> e->level);
    double power, moment = 0, lever = 0, area = 0;
    const double pivot = mean_delay(p, e, whole, &power), length = end - first, bin = 1 << e->level;
    for (int band = whole->first_band; band < whole->end_band; band++) {
        const double own = fmax(e->snr[band], 0), later = (delay_of(p, band) - pivot) / bin;
        lever += own * own * later * later;
        for (int i = first; i < end; i++) {
            const double x = row(p, e->level, band)[i] / sqrt(bin);
            area += own * x, moment += own * later * x * (i - (first + end - 1) / 2.0);
        }
    }
    const double per_dm = lever * area / power;
    *error = per_dm > 0 ? sqrt(lever * length * (length * length - 1) / 12) / per_dm : INFINITY;
    return per_dm > 0 ? moment / per_dm : 0;
}

/* S/N squared along the track at that DM: of the event's own spectrum, and of whatever lies beyond it. */
static float follow(const pyramid *p, const event *e, double dm, int reach) {
    const ws_rectangle *r = &e->r;
    double power;
    const double pivot = mean_delay(p, e, r, &power);
    float inside = 0, outside[2] = {0, 0};
    for (int side = 0; side < 3; side++) {
        const int count = side == 2 ? r->end_band - r->first_band : WS_MIN(reach, side ? p->nbands - r->end_band : r->first_band);
        float sum = 0, live = 0;
        for (int i = 0; i < count; i++) {
            const int band = side == 2 ? r->first_band + i : side ? r->end_band + i : r->first_band - 1 - i;
            const int shift = (int)lrint(dm * (delay_of(p, band) - pivot) / (1 << e->level));
            const float x = box(p, e->level, band, r->first + shift, r->end + shift);
            if (side == 2) {
                inside += x * fmaxf(e->snr[band], 0);
                continue;
            }
            sum += fminf(x, 4), live += (float)live_in(p, band, band + 1);
            if (sum > 0) outside[side] = fmaxf(outside[side], sum * sum / live - 2);
        }
    }
    return inside * fabsf(inside) / (float)power + outside[0] + outside[1];
}

/* A sweep through its bands cannot have taken much longer than the event did. */
static bool continues(const pyramid *p, const event *e) {
    const ws_rectangle *r = &e->r;
    const int nbands = r->end_band - r->first_band, reach = WS_MAX(TRACK_BANDS, nbands), steps = 4 * reach / nbands + 2;
    const double most = 2 * ((r->end - r->first) << e->level) / sweep_of(p, r->first_band, r->end_band);
    const float undispersed = follow(p, e, 0, reach);
    for (int step = 1; step <= steps; step++)
        if (follow(p, e, most * step / steps, reach) > undispersed + TRACK_GAIN) return true;
    return false;
}

typedef enum { UNSURE, DISPERSED, INTERFERENCE } verdict;

static verdict judge(const pyramid *p, const event *e, ws_rectangle *whole) {
    const int live = live_in(p, whole->first_band, whole->end_band), all = p->live[p->nbands];
    const int width = (e->r.end - e->r.first) << e->level;
    whole->is_spike = 2 * live > all;
    if (e->sign < 0) {
        /* A shallow dip is more likely the side of something bright, and may have a burst in it. */
        const float to_snr = p->bands->to_snr[ws_cell_of_run(p->bands, whole->first / WS_RUN_BINS)][e->r.first_band];
        const float depth = e->r.snr / sqrtf((float)(width * live_in(p, e->r.first_band, e->r.end_band)));
        return depth > 0.1f * to_snr || width <= WS_RUN_BINS ? INTERFERENCE : UNSURE;
    }
    const bool narrow = NARROW * live_in(p, e->r.first_band, e->r.end_band) <= all && !whole->is_spike;
    double error;
    const double dm = lean(p, e, whole, &error);
    const double least = narrow ? 0.1 * width / sweep_of(p, whole->first_band, whole->end_band) : SPIKE_DM / 10;
    if (dm > fmax(3 * error, least) || continues(p, e)) return DISPERSED;
    return narrow || dm + 2 * error < SPIKE_DM ? INTERFERENCE : UNSURE;
}

/* ---- The search ---- */

static uint64_t band_bits(const ws_rectangle *r) {
    return UINT64_MAX >> (BANDS - (r->end_band - r->first_band)) << r->first_band;
}

static bool settle(pyramid *p, int level, ws_rectangle hit, ws_rectangles *found) {
    for (int run = (hit.first << level) / WS_RUN_BINS; run * WS_RUN_BINS < hit.end << level; run++)
        if (p->bursts[run] & band_bits(&hit)) return true;
    if (group_box(p, level, &hit, hit.first, hit.end) / hit.snr < 0.9f) return true; /* blanked since */
    event e = {hit, level, .sign = copysignf(1, hit.snr)};
    e.r.snr = 0;
    grow(p, &e);
    ws_rectangle whole = extent(p, &e);
    const verdict kind = judge(p, &e, &whole);
    if (kind == INTERFERENCE) {
        for (int band = whole.first_band; band < whole.end_band; band++) {
            memset(row(p, 0, band) + whole.first, 0, (whole.end - whole.first) * sizeof(float));
            rebuild(p, band, whole.first, whole.end);
        }
        return WS_APPEND(found, whole);
    }
    for (int run = (e.r.first << e.level) / WS_RUN_BINS; e.sign > 0 && run * WS_RUN_BINS < e.r.end << e.level; run++)
        p->bursts[run] |= band_bits(&e.r);
    return true;
}

static int strongest_first(const void *a, const void *b) {
    const ws_rectangle *x = a, *y = b;
    if (fabsf(x->snr) != fabsf(y->snr)) return WS_ORDER(fabsf(y->snr), fabsf(x->snr));
    return x->first != y->first ? WS_ORDER(x->first, y->first) : WS_ORDER(band_bits(x), band_bits(y));
}

static bool search_width(pyramid *p, int level, int width, ws_rectangles *found) {
    const int boxes = (p->count >> level) - (width - 1);
    memset(p->sigmas, 0, sizeof p->sigmas);
    p->hits.count = 0;
    bool ok = true;
    for (int first = 0; ok && first < boxes; first += CHUNK)
        ok = scan_chunk(p, level, width, first, WS_MIN(CHUNK, boxes - first));
    if (p->hits.count) qsort(p->hits.items, p->hits.count, sizeof *p->hits.items, strongest_first);
    for (size_t i = 0; ok && i < p->hits.count; i++)
        ok = settle(p, level, p->hits.items[i], found);
    return ok;
}

bool ws_find_impulses(const ws_bands *bands, float *scratch, ws_rectangles *found) {
    pyramid p = {bands, bands->nbands, .count = bands->nruns * WS_RUN_BINS};
    p.bursts = memset(scratch, 0, bands->nruns * sizeof *p.bursts);
    for (scratch += bands->stride / 4; p.count >> p.nlevels >= LEAST_BOXES; p.nlevels++) {
        p.levels[p.nlevels] = scratch;
        p.strides[p.nlevels] = stride_at(bands->stride, p.nlevels);
        scratch += (size_t)p.nbands * p.strides[p.nlevels];
    }
    for (int band = 0; band < p.nbands; band++) {
        bool live = false;
        for (int cell = 0; cell < bands->weights->ncells; cell++)
            live |= bands->to_snr[cell][band] > 0;
        p.live[band + 1] = p.live[band] + live;
        fill_band(&p, band);
    }
    found->count = 0;
    bool ok = search_width(&p, 0, 1, found);
    for (int level = 0; ok && level + 1 < p.nlevels; level++)
        ok = search_width(&p, level, 2, found);
    free(p.hits.items);
    return ok;
}
