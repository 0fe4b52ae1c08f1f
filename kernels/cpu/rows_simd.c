/* Kernels that sum shifted rows of bytes, and search the last sum. */
#include <string.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "common/filters.h"
#include "common/rings.h"
#include "cpu/search.h"

#if defined __AVX512BW__
#define VECTOR 64
#define X86(operation, a, b) (pairs) _mm512_##operation((__m512i)(a), (__m512i)(b))
#elif defined __AVX2__
#define VECTOR 32
#define X86(operation, a, b) (pairs) _mm256_##operation((__m256i)(a), (__m256i)(b))
#else
#define VECTOR 16
#endif

#define LANES (VECTOR / 2)
#define HELD 4 /* vectors summed at once */

typedef uint16_t pairs __attribute__((vector_size(VECTOR)));

/* Where a row's terms are, as its tiles go by. */
typedef struct {
    int count;
    const uint8_t *at[WS_MAX_RADIX], *end[WS_MAX_RADIX];
    uint32_t length[WS_MAX_RADIX];
} terms;

static void find_terms(terms *row, const uint8_t *arena, const ws_link *links, int radix, int64_t bin) {
    for (row->count = 0; row->count < radix && links[row->count].ring.length; row->count++) {
        const ws_link link = links[row->count];
        const uint8_t *start = arena + ws_ring_start(link.ring);
        row->at[row->count] = start + ws_link_place(link, bin);
        row->end[row->count] = start + link.ring.length;
        row->length[row->count] = link.ring.length;
    }
}

static void advance(terms *row, int bins) {
    for (int i = 0; i < row->count; i++) {
        row->at[i] += bins;
        if (row->at[i] >= row->end[i]) row->at[i] -= row->length[i];
    }
}

/* Sums of the even and the odd bytes. Adding whole pairs and taking the odd sums out afterwards saves a
 * widening step for each load. */
WS_SHARED void add_terms(const terms *row, int offset, pairs even[HELD], pairs odd[HELD]) {
    pairs both[HELD] = {0}, high[HELD] = {0};
    for (int i = 0; i < row->count; i++) {
        WS_UNROLL
        for (size_t v = 0; v < HELD; v++) {
            pairs loaded;
            memcpy(&loaded, row->at[i] + offset + v * VECTOR, VECTOR);
#ifdef __AVX2__
            __asm__("" : "+x"(loaded)); /* or the unaligned load is done twice */
#endif
            both[v] += loaded;
            high[v] += loaded >> 8;
        }
    }
    WS_UNROLL
    for (int v = 0; v < HELD; v++)
        even[v] = both[v] - (high[v] << 8), odd[v] = high[v];
}

WS_SHARED pairs requantise(pairs sums, uint16_t zero, uint16_t gain) {
    pairs x = sums - zero;
#ifdef X86
    const pairs none = {0};
    x = X86(mulhrs_epi16, x, none + gain) + WS_BYTE_ZERO;
    return X86(min_epi16, X86(max_epi16, x, none), none + 255);
#else
    for (int i = 0; i < LANES; i++) {
        int byte = (((int16_t)x[i] * gain + (1 << 14)) >> 15) + WS_BYTE_ZERO;
        x[i] = (uint16_t)WS_CLAMP(byte, 0, 255);
    }
    return x;
#endif
}

static void sum_row(const ws_sum_job *job, int r) {
    const ws_ring ring = job->rings[r];
    const uint16_t gain = (uint16_t)job->gain;
    terms row;
    find_terms(&row, job->arena, job->links + (size_t)r * job->radix, job->radix, job->first_tile * WS_TILE);
    const uint16_t zero = (uint16_t)(row.count * WS_BYTE_ZERO);
    uint32_t place = ws_ring_place(ring, job->first_tile * WS_TILE);
    for (int tile = 0; tile < job->ntiles; tile++) {
        uint8_t *out = job->arena + ws_ring_start(ring) + place;
        for (int offset = 0; offset < WS_TILE; offset += HELD * VECTOR) {
            pairs even[HELD], odd[HELD];
            add_terms(&row, offset, even, odd);
            WS_UNROLL
            for (size_t v = 0; v < HELD; v++) {
                pairs bytes = requantise(even[v], zero, gain) | requantise(odd[v], zero, gain) << 8;
                memcpy(out + offset + v * VECTOR, &bytes, VECTOR);
            }
        }
        if (place == 0) memcpy(out + ring.length, out, WS_TILE);
        place = place + WS_TILE < ring.length ? place + WS_TILE : 0;
        advance(&row, WS_TILE);
    }
}

void WS_SIMD(ws_cpu_sum_rows)(int threads, const ws_sum_job *job) {
#pragma omp parallel for num_threads(threads) schedule(dynamic, 64)
    for (int r = 0; r < job->nrows; r++)
        sum_row(job, r);
}

static void sum_tile(const terms *row, uint16_t *restrict x) {
    for (int offset = 0; offset < WS_TILE; offset += HELD * VECTOR) {
        pairs even[HELD], odd[HELD];
        add_terms(row, offset, even, odd);
        const uint16_t *evens = (const uint16_t *)even, *odds = (const uint16_t *)odd;
        for (int i = 0; i < HELD * LANES; i++)
            x[offset + 2 * i] = evens[i], x[offset + 2 * i + 1] = odds[i];
    }
}

typedef struct {
    float sums[WS_TILE_CELLS], white_variance[WS_TILE_CELLS];
    ws_noise noise;
} tile_cells;

static void measure_cells(const ws_search_job *job, const ws_trial *trial, int64_t tile, const uint16_t *x,
                          tile_cells *cells) {
    float ratios[WS_NOISE_SCALES][WS_TILE_CELLS];
    for (int cell = 0; cell < WS_TILE_CELLS; cell++)
        cells->sums[cell] = ws_cell_sum(x + (size_t)cell * WS_PEAK_CELL);
    for (int cell = 0; cell < WS_TILE_CELLS; cell++) {
        cells->white_variance[cell] = ws_white_variance(job, trial, ws_cell_middle(tile, cell));
        ws_noise noise = ws_cell_noise(x + (size_t)cell * WS_PEAK_CELL, cells->sums[cell],
                                       cells->sums[ws_next_cell(cell)], cells->white_variance[cell]);
        for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
            ratios[scale][cell] = noise.ratio[scale];
    }
    for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
        cells->noise.ratio[scale] = ws_median(ratios[scale], WS_TILE_CELLS);
}

static void survey_tile(const ws_search_job *job, int s, int64_t tile) {
    const ws_survey *survey = job->surveys + s;
    float ratios[WS_NOISE_SCALES][WS_SURVEY_ROWS];
    for (int i = 0; i < survey->nrows; i++) {
        const int trial = survey->first_trial + i * survey->step;
        uint16_t x[WS_TILE] __attribute__((aligned(VECTOR)));
        terms row;
        tile_cells cells;
        find_terms(&row, job->arena, job->links + (size_t)trial * WS_BANDS, WS_BANDS,
                   tile * WS_SEARCH_STRIDE);
        sum_tile(&row, x);
        measure_cells(job, job->trials + trial, tile, x, &cells);
        for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
            ratios[scale][i] = cells.noise.ratio[scale];
    }
    for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
        ws_noise_at(job, s, tile)->ratio[scale] = ws_median(ratios[scale], survey->nrows);
}

void WS_SIMD(ws_cpu_survey)(int threads, const ws_search_job *job) {
#pragma omp parallel for num_threads(threads) collapse(2) schedule(dynamic)
    for (int s = 0; s < job->nsurveys; s++)
        for (int tile = 0; tile < job->ntiles; tile++)
            survey_tile(job, s, job->first_tile + tile);
}

#define PADDED (WS_TILE + LANES + WS_PEAK_CELL)

/* The maxima of one octave's four filters, from sums over `unit` bins; also the sums over twice that. */
WS_SHARED void screen_octave(const uint16_t *restrict blocks, int unit, uint16_t *restrict doubled,
                             uint16_t *tops) {
    uint16_t two = 0, three = 0, triangle = 0, trapezoid = 0, four = 0;
    for (int t = 0; t < WS_TILE; t++) {
        uint16_t a = blocks[t], b = blocks[t + unit], c = blocks[t + 2 * unit], d = blocks[t + 3 * unit];
        uint16_t ab = a + b, abc = ab + c, cd = c + d, abcd = ab + cd, abbc = abc + b, abbccd = abbc + cd;
        doubled[t] = ab;
        two = WS_MAX(two, ab), three = WS_MAX(three, abc), triangle = WS_MAX(triangle, abbc);
        trapezoid = WS_MAX(trapezoid, abbccd), four = WS_MAX(four, abcd);
    }
    memset(doubled + WS_TILE, 0, (PADDED - WS_TILE) * sizeof *doubled);
    tops[0] = two, tops[1] = three, tops[2] = triangle, tops[3] = trapezoid;
    if (unit == 4) tops[4] = four;
}

static bool screen(const ws_search_job *job, const ws_trial *trial, const uint16_t *restrict x, int live,
                   const ws_noise *noise) {
    uint16_t first[PADDED] __attribute__((aligned(VECTOR))), second[PADDED] __attribute__((aligned(VECTOR)));
    uint16_t tops[WS_FILTERS], top = 0;
    const int16_t move = (int16_t)(WS_SCREEN_ZERO - trial->nbands * WS_BYTE_ZERO);
    int total = 0;
    for (int t = 0; t < WS_TILE; t++) {
        int16_t moved = (int16_t)(x[t] + move);
        moved = WS_MAX(moved, (int16_t)0);
        first[t] = (uint16_t)WS_MIN(moved, (int16_t)WS_SCREEN_MAX);
        top = WS_MAX(top, first[t]);
        total += first[t];
    }
    memset(first + WS_TILE, 0, (PADDED - WS_TILE) * sizeof *first);
    tops[0] = top;
    screen_octave(first, 1, second, tops + 1);
    screen_octave(second, 2, first, tops + 5);
    screen_octave(first, 4, second, tops + 9);
    bool passed = false;
    WS_UNROLL
    for (int f = 0; f < WS_FILTERS; f++)
        passed |= tops[f] > ws_screen_level(job, trial, f, total, live, noise);
    return passed;
}

static void find_peaks(const ws_search_job *job, int trial, int64_t tile, const uint16_t *x, ws_noise noise) {
    tile_cells cells;
    float sorted[WS_TILE_CELLS];
    measure_cells(job, job->trials + trial, tile, x, &cells);
    for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
        noise.ratio[scale] = ws_worse_noise(scale, noise.ratio[scale], cells.noise.ratio[scale]);
    memcpy(sorted, cells.sums, sizeof sorted);
    const float median = ws_median(sorted, WS_TILE_CELLS);
    for (int cell = 0; cell + 1 < WS_TILE_CELLS; cell++) {
        ws_peak peak = ws_best_in_cell(job, x, cells.sums, cell, median, cells.white_variance[cell], &noise);
        if (peak.snr < job->floor_snr) continue;
        peak.bin += tile * WS_SEARCH_STRIDE;
        peak.trial = trial;
        peak.pass = (int16_t)job->pass;
        uint32_t place = __atomic_fetch_add(job->npeaks, 1, __ATOMIC_RELAXED);
        if (place < job->capacity) job->peaks[place] = peak;
    }
}

static void search_trial(const ws_search_job *job, int index) {
    const ws_trial *trial = job->trials + index;
    terms row;
    find_terms(&row, job->arena, job->links + (size_t)index * WS_BANDS, WS_BANDS,
               job->first_tile * WS_SEARCH_STRIDE);
    int live_at_end = ws_live_channels(job, trial, ws_screen_place(job->first_tile, 0));
    for (int64_t tile = job->first_tile; tile < job->first_tile + job->ntiles; tile++) {
        int fewest = live_at_end;
        for (int place = 1; place < WS_SCREEN_PLACES; place++) {
            live_at_end = ws_live_channels(job, trial, ws_screen_place(tile, place));
            fewest = WS_MIN(fewest, live_at_end);
        }
        uint16_t x[WS_TILE] __attribute__((aligned(VECTOR)));
        const ws_noise noise = ws_surveyed_noise(job, trial, tile);
        sum_tile(&row, x);
        if (screen(job, trial, x, fewest, &noise)) find_peaks(job, index, tile, x, noise);
        advance(&row, WS_SEARCH_STRIDE);
    }
}

void WS_SIMD(ws_cpu_search)(int threads, const ws_search_job *job) {
#pragma omp parallel for num_threads(threads) schedule(dynamic, 32)
    for (int trial = 0; trial < job->ntrials; trial++)
        search_trial(job, trial);
}
