/* Kernels that read a window's spectra. Their inner loops run along channels, for the vectoriser. */
#include "common/rings.h"
#include "common/statistics.h"
#include "cpu/kernels.h"
#include "cpu/vector.h"

#define STRIP_SHIFT 8
#define STRIP (1 << STRIP_SHIFT) /* channels at a time */

typedef struct {
    float count[STRIP], pivot[STRIP], last[STRIP], sum[STRIP], squares[STRIP], steps[STRIP];
} running_sums;

static void prefetch(const ws_window *window, int t, int first, int count) {
    const ws_sample_format *format = &window->raw.format;
    const uint8_t *spectrum = window->raw.bytes + (size_t)t * ws_spectrum_bytes(format);
    if (t >= window->count) return;
    for (int byte = first * format->nbits / 8; byte < (first + count) * format->nbits / 8; byte += 64)
        __builtin_prefetch(spectrum + byte);
}

static void decode(const ws_window *window, int t, int first, int count, float *x) {
    prefetch(window, t + 8, first, count);
    if (t < window->count) {
        ws_raw_decode(&window->raw, t, first, count, NAN, x);
        return;
    }
    for (int c = 0; c < count; c++)
        x[c] = NAN;
}

/* Several spectra at once, so that the running sums stay in registers between them. */
#define TOGETHER 8

static void add_spectra(running_sums *restrict sums, float (*restrict x)[STRIP], int count) {
    for (int c = 0; c < count; c++) {
        float n = sums->count[c], pivot = sums->pivot[c], last = sums->last[c];
        float sum = sums->sum[c], squares = sums->squares[c], steps = sums->steps[c];
        WS_UNROLL
        for (int t = 0; t < TOGETHER; t++) {
            int present = ws_finite(x[t][c]);
            pivot = (present & (n == 0)) ? x[t][c] : pivot;
            float value = present ? x[t][c] - pivot : 0, step = present ? value - last : 0;
            last = present ? value : last;
            n += present ? 1.0f : 0.0f;
            sum += value, squares += value * value, steps += step * step;
        }
        sums->count[c] = n, sums->pivot[c] = pivot, sums->last[c] = last;
        sums->sum[c] = sum, sums->squares[c] = squares, sums->steps[c] = steps;
    }
}

static void measure_cell(const ws_examine_job *job, int cell, int first, int count) {
    const ws_window *window = &job->window;
    running_sums sums = {0};
    float x[TOGETHER][STRIP];
    for (int t = cell << window->cell_shift; t < (cell + 1) << window->cell_shift; t += TOGETHER) {
        for (int i = 0; i < TOGETHER; i++)
            decode(window, t + i, first, count, x[i]);
        add_spectra(&sums, x, count);
    }
    ws_moments *moments = job->moments + (size_t)cell * window->raw.format.nchan + first;
    for (int c = 0; c < count; c++)
        moments[c] =
            ws_moments_from_sums(sums.count[c], sums.pivot[c], sums.sum[c], sums.squares[c], sums.steps[c]);
}

void WS_SIMD(ws_cpu_examine)(ws_device *device, ws_queue queue, const ws_examine_job *job) {
    const int nchan = job->window.raw.format.nchan, ncells = ws_window_cells(&job->window);
#pragma omp parallel num_threads(device->threads)
    {
#pragma omp for collapse(2) schedule(dynamic)
        for (int cell = 0; cell < ncells; cell++)
            for (int first = 0; first < nchan; first += STRIP)
                measure_cell(job, cell, first, WS_MIN(STRIP, nchan - first));
#pragma omp for schedule(dynamic, 64)
        for (int c = 0; c < nchan; c++)
            ws_summarise_channel(job, c);
    }
}

typedef struct {
    float mean[STRIP], slope[STRIP], gain[STRIP];
} strip_scaling;

static void load_scaling(strip_scaling *restrict strip, const ws_window *window, const ws_scaling *scaling,
                         int t, int first, int count) {
    ws_load_levels(window, scaling, t, first, count, false, strip->mean, strip->slope, strip->gain);
}

static void normalise(const ws_window *window, const strip_scaling *restrict strip, int t, float common,
                      int first, int count, int32_t *restrict fixed) {
    float x[STRIP];
    const float when = ws_from_middle(window, t);
    decode(window, t, first, count, x);
    int c = 0;
#ifdef X86
    /* As below. The vectoriser makes branches or blends of ws_to_fixed's limits. */
    const __m256 limit = _mm256_set1_ps(WS_FIXED_LIMIT);
    for (; c + 8 <= count; c += 8) {
        const __m256 level = _mm256_loadu_ps(strip->mean + c) + _mm256_loadu_ps(strip->slope + c) * when;
        const __m256 own = (_mm256_loadu_ps(x + c) - level) * _mm256_loadu_ps(strip->gain + c),
                     sigmas = own - common;
        const __m256 present =
            _mm256_cmp_ps(own + (sigmas - sigmas), _mm256_set1_ps(WS_DROPOUT_SIGMA), _CMP_GE_OQ);
        const __m256 limited = _mm256_min_ps(_mm256_max_ps(_mm256_and_ps(sigmas, present), -limit), limit);
        _mm256_storeu_si256((__m256i *)(fixed + c), _mm256_cvtps_epi32(limited * (float)WS_FIXED_ONE));
    }
#endif
    for (; c < count; c++)
        fixed[c] =
            ws_to_fixed(ws_normalise(x[c], strip->mean[c], strip->slope[c], strip->gain[c], when) - common);
}

/* Adds neighbours in pairs, so many times over. */
WS_SHARED void add_neighbours(uint32_t (*values)[STRIP], int times) {
    for (int i = 0; i < times; i++)
        for (ptrdiff_t c = 0; c < STRIP >> (i + 1); c++)
            values[(i + 1) % 2][c] = values[i % 2][2 * c] + values[i % 2][2 * c + 1];
}

/* Spectra [start, end), which are whole runs of one cell, and whole bands from channel `from`. */
static void sum_strips(const ws_bands_job *job, int start, int end, int from, int to) {
    const ws_window *window = &job->window;
    const ws_mesh mesh = job->scaling.mesh;
    const int times = WS_MIN(mesh.band_shift, STRIP_SHIFT), nbands = ((to - from - 1) >> mesh.band_shift) + 1;
    strip_scaling strip;
    for (int run = start; run < end; run += 1 << mesh.run_shift) {
        uint32_t sums[WS_RUN_BINS][WS_MOST_BANDS] = {0}, fixed[2][STRIP];
        for (int first = from; first < to; first += STRIP) {
            const int count = WS_MIN(STRIP, to - first);
            if (run == start || to - from > STRIP || job->scaling.levels)
                load_scaling(&strip, window, &job->scaling, run, first, count);
            for (int t = run; t < WS_MIN(run + (1 << mesh.run_shift), end); t++) {
                normalise(window, &strip, t, job->scaling.common[t], first, count, (int32_t *)fixed[0]);
                memset(fixed[0] + count, 0, (STRIP - count) * sizeof **fixed);
                add_neighbours(fixed, times);
                for (int band = 0; band < nbands; band++)
                    sums[(t - run) >> ws_bin_shift(mesh)][band] += fixed[times % 2][band];
            }
        }
        int16_t *out =
            job->sums + (size_t)(from >> mesh.band_shift) * job->stride + (run >> ws_bin_shift(mesh));
        for (int band = 0; band < nbands; band++, out += job->stride)
            for (int bin = 0; bin < WS_RUN_BINS; bin++)
                out[bin] = ws_band_sum((int32_t)sums[bin][band], mesh);
    }
}

void WS_SIMD(ws_cpu_sum_bands)(ws_device *device, ws_queue queue, const ws_bands_job *job) {
    const int nchan = job->window.raw.format.nchan, count = job->window.count;
    const int length = 1 << job->window.cell_shift, width = WS_MAX(STRIP, 1 << job->scaling.mesh.band_shift);
#pragma omp parallel for num_threads(device->threads) collapse(2) schedule(dynamic)
    for (int start = 0; start < count; start += length)
        for (int first = 0; first < nchan; first += width)
            sum_strips(job, start, WS_MIN(start + length, count), first, WS_MIN(first + width, nchan));
}

#define BLOCK 256 /* samples that are transposed at a time */

typedef uint8_t bytes16 __attribute__((vector_size(16)));

/* Four rounds of interleaving transpose 16 by 16 bytes. */
static void transpose_square(const uint8_t (*from)[STRIP], int channel, uint8_t (*to)[BLOCK], int bin) {
    bytes16 rows[16], mixed[16];
    for (int i = 0; i < 16; i++)
        memcpy(&rows[i], &from[bin + i][channel], 16);
    WS_UNROLL
    for (int round = 0; round < 4; round++) {
        WS_UNROLL
        for (size_t i = 0; i < 8; i++) {
            mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + 8], 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5,
                                                   21, 6, 22, 7, 23);
            mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 8], 8, 24, 9, 25, 10, 26, 11, 27, 12,
                                                       28, 13, 29, 14, 30, 15, 31);
        }
        WS_UNROLL
        for (int i = 0; i < 16; i++)
            rows[i] = mixed[i];
    }
    for (int i = 0; i < 16; i++)
        memcpy(&to[i][bin], &rows[i], 16);
}

/* memcpy is slow to start, and these runs are short. */
WS_SHARED void copy_bins(uint8_t *to, const uint8_t *from, int nbins) {
    int bin = 0;
    for (; bin + VECTOR <= nbins; bin += VECTOR)
        store_shorts(to + bin, load_shorts(from + bin));
    if (bin < nbins) memcpy(to + bin, from + bin, nbins - bin);
}

/* ws_to_byte on each, with the saturating packs that the vectoriser does not find. */
WS_SHARED void to_bytes(const int32_t *restrict sums, int count, float gain, uint8_t *restrict bytes) {
    int c = 0;
#ifdef X86
    for (; c + 32 <= count; c += 32) {
        __m256i rounded[4];
        WS_UNROLL
        for (size_t i = 0; i < 4; i++)
            rounded[i] = _mm256_cvtps_epi32(
                _mm256_cvtepi32_ps(_mm256_loadu_si256((const __m256i *)(sums + c) + i)) * gain);
        const __m256i zero = _mm256_set1_epi16(WS_BYTE_ZERO),
                      order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
        const __m256i packed =
            _mm256_packus_epi16(_mm256_adds_epi16(_mm256_packs_epi32(rounded[0], rounded[1]), zero),
                                _mm256_adds_epi16(_mm256_packs_epi32(rounded[2], rounded[3]), zero));
        _mm256_storeu_si256((__m256i *)(bytes + c), _mm256_permutevar8x32_epi32(packed, order));
    }
#endif
    for (; c < count; c++)
        bytes[c] = ws_to_byte(sums[c], gain);
}

/* Moves bins[nbins][count] into the channels' rings. The bins lie within one tile. */
static void write_bins(uint8_t *arena, const ws_ring *rings, int count, const uint8_t (*bins)[STRIP],
                       int64_t first_bin, int nbins) {
    uint8_t rows[16][BLOCK];
    for (int channel = 0; channel < count; channel += 16) {
        for (int c = channel; c < WS_MIN(channel + 16, count); c++)
            for (int line = 0; line < nbins; line += 64)
                __builtin_prefetch(
                    arena + ws_ring_start(rings[c]) + ws_ring_place(rings[c], first_bin) + line, 1);
        for (int bin = 0; bin < nbins; bin += 16)
            transpose_square(bins, channel, rows, bin);
        for (int c = channel; c < WS_MIN(channel + 16, count); c++) {
            uint32_t place = ws_ring_place(rings[c], first_bin);
            uint8_t *to = arena + ws_ring_start(rings[c]) + place;
            copy_bins(to, rows[c - channel], nbins);
            if (place < WS_TILE) copy_bins(to + rings[c].length, rows[c - channel], nbins);
        }
    }
}

/* Each level's bins wait until there is a block of them, or the span ends. */
typedef struct {
    int32_t halves[WS_MAX_LEVELS][STRIP]; /* the first half of each level's unfinished pair */
    uint8_t bins[2 * BLOCK + 16 * WS_MAX_LEVELS][STRIP];
} pyramid;

static int block_at_level(int level) {
    return WS_MAX(BLOCK >> level, 16);
}

static void transpose_span(const ws_transpose_job *job, int start, int span, int first, int count) {
    const ws_window *window = &job->window;
    pyramid levels;
    strip_scaling strip;
    for (int i = start; i < start + span; i++) {
        const int t = job->first + i;
        int32_t sum[STRIP];
        if (t < window->count) {
            if (i == start || ws_level_changes(window, &job->scaling, t))
                load_scaling(&strip, window, &job->scaling, t, first, count);
            normalise(window, &strip, t, job->scaling.common[t], first, count, sum);
        } else {
            memset(sum, 0, sizeof sum);
        }
        uint8_t(*bins)[STRIP] = levels.bins;
        for (int level = 0; level < job->nlevels; bins += block_at_level(level++)) {
            const int bin = (i - start) >> level, filled = (bin & (block_at_level(level) - 1)) + 1;
            if (job->rings[level]) {
                to_bytes(sum, count, ws_level_gain(level), bins[filled - 1]);
                if (filled == block_at_level(level) || i + 1 == start + span)
                    write_bins(job->arena, job->rings[level] + first, count, (const uint8_t(*)[STRIP])bins,
                               ((job->time + i) >> level) + 1 - filled, filled);
            }
            if (bin % 2 == 0) {
                copy_bins((uint8_t *)levels.halves[level], (uint8_t *)sum, count * (int)sizeof *sum);
                break;
            }
            for (int c = 0; c < count; c++)
                sum[c] += levels.halves[level][c];
        }
    }
}

void WS_SIMD(ws_cpu_transpose)(ws_device *device, ws_queue queue, const ws_transpose_job *job) {
    const int nchan = job->window.raw.format.nchan, span = WS_MAX(WS_TILE, 1 << (job->nlevels - 1));
#pragma omp parallel for num_threads(device->threads) collapse(2) schedule(dynamic)
    for (int start = 0; start < job->count; start += span)
        for (int first = 0; first < nchan; first += STRIP)
            transpose_span(job, start, span, first, WS_MIN(STRIP, nchan - first));
}
