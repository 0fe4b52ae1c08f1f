/* Kernels that sum shifted rows of bytes, and search the last sum. */
#include "common/filters.h"
#include "common/rings.h"
#include "cpu/kernels.h"
#include "cpu/vector.h"

#define HELD 4 /* vectors summed at once */
#define LINE 64

/* Where a row's terms are, as its tiles go by. */
typedef struct {
    int count;
    const uint8_t *at[WS_MAX_RADIX], *end[WS_MAX_RADIX];
    uint32_t length[WS_MAX_RADIX];
} terms;

WS_SHARED void add_term(terms *row, const uint8_t *arena, ws_link link, int64_t bin) {
    const uint8_t *start = arena + ws_ring_start(link.ring);
    row->at[row->count] = start + ws_link_place(link, bin);
    row->end[row->count] = start + link.ring.length;
    row->length[row->count++] = link.ring.length;
}

static void find_terms(terms *row, const uint8_t *arena, const ws_link *links, int radix, int64_t bin) {
    for (row->count = 0; row->count < radix && links[row->count].ring.length;)
        add_term(row, arena, links[row->count], bin);
}

static void advance(terms *row, int bins) {
    for (int i = 0; i < row->count; i++) {
        const uint8_t *next = row->at[i] + bins;
        row->at[i] = next - (row->length[i] & -(uint32_t)(next >= row->end[i]));
    }
}

/* Neighbouring rows read mostly the same bytes, so a few go through each tile together. */
#define TOGETHER 16

typedef struct {
    int count;
    terms rows[TOGETHER];
    terms unread[TOGETHER]; /* the next tile of the rings that each row is the first to read */
} neighbours;

static bool read_before(const ws_link *link, int radix, int rows_before) {
    for (ptrdiff_t back = 1; back <= WS_MIN(rows_before, 3); back++)
        if (link[-back * radix].ring.offset == link->ring.offset) return true;
    return false;
}

static void find_neighbours(neighbours *group, const uint8_t *arena, const ws_link *links, int radix,
                            int count, int64_t bin, int stride) {
    group->count = WS_MIN(count, TOGETHER);
    for (int r = 0; r < group->count; r++, links += radix) {
        find_terms(group->rows + r, arena, links, radix, bin);
        group->unread[r].count = 0;
    }
    links -= (ptrdiff_t)group->count * radix;
    /* The first row's are shared out, or it would ask for more lines than can be in flight. */
    for (int r = 0; r < group->count; r++)
        for (int i = 0; i < group->rows[r].count; i++) {
            const ws_link *link = links + (ptrdiff_t)r * radix + i;
            terms *unread = group->unread + (r ? r : i % group->count);
            if (!read_before(link, radix, r) && unread->count < WS_MAX_RADIX - 1)
                add_term(unread, arena, *link, bin + stride);
        }
}

static void advance_neighbours(neighbours *group, int bins) {
    for (int r = 0; r < group->count; r++) {
        advance(group->rows + r, bins);
        advance(group->unread + r, bins);
    }
}

WS_SHARED void prefetch_terms(const terms *unread, int offset) {
    for (int i = 0; i < unread->count; i++)
        for (int line = 0; line < HELD * VECTOR; line += LINE)
            __builtin_prefetch(unread->at[i] + offset + line, 0, 2);
}

/* Sums of the even and the odd bytes. Adding whole pairs and taking the odd sums out afterwards saves a
 * widening step for each load. */
WS_SHARED void add_terms(const terms *row, int offset, shorts even[HELD], shorts odd[HELD]) {
    shorts both[HELD] = {0}, high[HELD] = {0};
#pragma GCC unroll 2
    for (int i = 0; i < row->count; i++) {
        const uint8_t *at = row->at[i] + offset;
        WS_UNROLL
        for (size_t v = 0; v < HELD; v++) {
            const shorts loaded = load_shorts(at + v * VECTOR);
            both[v] += loaded;
            high[v] += loaded >> 8;
        }
    }
    WS_UNROLL
    for (int v = 0; v < HELD; v++)
        even[v] = both[v] - (high[v] << 8), odd[v] = high[v];
}

WS_SHARED shorts requantise(shorts sums, uint16_t zero, uint16_t gain) {
    return clamp_signed(scale_signed(sums - zero, gain) + WS_BYTE_ZERO, UINT8_MAX);
}

/* `copy` is where else the tile goes, if anywhere. */
static void sum_row(const terms *row, const terms *unread, uint16_t gain, uint8_t *out, uint8_t *copy) {
    const uint16_t zero = (uint16_t)(row->count * WS_BYTE_ZERO);
    for (int offset = 0; offset < WS_TILE; offset += HELD * VECTOR) {
        shorts even[HELD], odd[HELD];
        prefetch_terms(unread, offset);
        add_terms(row, offset, even, odd);
        WS_UNROLL
        for (size_t v = 0; v < HELD; v++) {
            const shorts bytes = requantise(even[v], zero, gain) | requantise(odd[v], zero, gain) << 8;
            store_shorts(out + offset + v * VECTOR, bytes);
            if (copy) store_shorts(copy + offset + v * VECTOR, bytes);
        }
    }
}

static void sum_neighbours(const ws_sum_job *job, int first) {
    const ws_ring *rings = job->rings + first;
    int64_t bin = job->first_tile * WS_TILE;
    neighbours group;
    find_neighbours(&group, job->arena, job->links + (size_t)first * job->radix, job->radix,
                    job->nrows - first, bin, WS_TILE);
    for (int r = 0; r < group.count; r++)
        add_term(group.unread + r, job->arena, (ws_link){rings[r], 0}, bin + WS_TILE);
    for (int tile = 0; tile < job->ntiles; tile++, bin += WS_TILE) {
        for (int r = 0; r < group.count; r++) {
            const uint32_t place = ws_ring_place(rings[r], bin);
            uint8_t *out = job->arena + ws_ring_start(rings[r]) + place;
            if (tile + 1 == job->ntiles) group.unread[r].count = 0;
            sum_row(group.rows + r, group.unread + r, (uint16_t)job->gain, out,
                    place ? NULL : out + rings[r].length);
        }
        advance_neighbours(&group, WS_TILE);
    }
}

static void sum_rows(ws_device *device, ws_queue queue, const ws_sum_job *jobs, int count) {
#pragma omp parallel num_threads(device->threads)
    for (const ws_sum_job *job = jobs; job < jobs + count; job++) {
#pragma omp for schedule(dynamic, 4) nowait
        for (int first = 0; first < job->nrows; first += TOGETHER)
            sum_neighbours(job, first);
    }
}

/* `next`, if there is one, is fetched meanwhile. */
static void sum_tile(const terms *row, const terms *next, uint16_t *restrict x) {
    typedef uint32_t ints __attribute__((vector_size(2 * VECTOR)));
    for (int offset = 0; offset < WS_TILE; offset += HELD * VECTOR) {
        shorts even[HELD], odd[HELD];
        if (next) prefetch_terms(next, offset);
        add_terms(row, offset, even, odd);
        WS_UNROLL
        for (ptrdiff_t v = 0; v < HELD; v++) {
            const ints pairs = __builtin_convertvector(even[v], ints) | __builtin_convertvector(odd[v], ints)
                                                                            << 16;
            memcpy(x + offset + v * VECTOR, &pairs, sizeof pairs);
        }
    }
}

typedef struct {
    float sums[WS_TILE_CELLS], white_variance[WS_TILE_CELLS];
    ws_noise noise;
} tile_cells;

/* By counting, which has no branches to mispredict. */
static float median_of_cells(const float *values) {
    int below[WS_TILE_CELLS] = {0};
    for (int other = 0; other < WS_TILE_CELLS; other++)
        for (int i = 0; i < WS_TILE_CELLS; i++)
            below[i] += values[other] < values[i];
    float median = 0;
#pragma omp simd reduction(max : median)
    for (int i = 0; i < WS_TILE_CELLS; i++) {
        const float value = below[i] <= WS_TILE_CELLS / 2 ? values[i] : 0;
        median = WS_MAX(median, value);
    }
    return median;
}

/* Many of a tile's cells share a cell of the live table, so each band is looked up only where it can change.
 */
static void count_live(const ws_search_job *job, const ws_trial *trial, int64_t tile, int *live) {
    const int size = 1 << WS_MAX(job->cell_shift - job->level, 0);
    memset(live, 0, WS_TILE_CELLS * sizeof *live);
    for (int band = trial->first_band; band < trial->first_band + trial->nbands; band++)
        for (int cell = 0, before = 0; cell < WS_TILE_CELLS;) {
            const int64_t there = ws_cell_middle(job, tile, cell) + ws_band_lead(job, trial, band);
            const int now = ws_live_at(job, band, there);
            live[cell] += now - before;
            before = now;
            cell += (size - (int)(there & (size - 1)) + WS_PEAK_CELL - 1) / WS_PEAK_CELL;
        }
    for (int cell = 1; cell < WS_TILE_CELLS; cell++)
        live[cell] += live[cell - 1];
}

static void measure_cells(const ws_search_job *job, const ws_trial *trial, int64_t tile, const uint16_t *x,
                          tile_cells *cells) {
    float ratios[WS_NOISE_SCALES][WS_TILE_CELLS];
    int live[WS_TILE_CELLS];
    count_live(job, trial, tile, live);
    /* As ws_cell_noise, for all cells at once. */
    int twos[WS_TILE / 2], squares[WS_TILE / 2], fours[WS_TILE / 4], paired[WS_TILE / 4], ones[WS_TILE / 8],
        steps[WS_TILE / 8], eights[WS_TILE / 8];
    for (ptrdiff_t i = 0; i < WS_TILE / 2; i++)
        twos[i] = x[2 * i] + x[2 * i + 1], squares[i] = (x[2 * i] - x[2 * i + 1]) * (x[2 * i] - x[2 * i + 1]);
    for (ptrdiff_t i = 0; i < WS_TILE / 4; i++)
        fours[i] = twos[2 * i] + twos[2 * i + 1], paired[i] = squares[2 * i] + squares[2 * i + 1];
    for (ptrdiff_t i = 0; i < WS_TILE / 8; i++) {
        eights[i] = fours[2 * i] + fours[2 * i + 1], ones[i] = paired[2 * i] + paired[2 * i + 1];
        steps[i] = (fours[2 * i] - fours[2 * i + 1]) * (fours[2 * i] - fours[2 * i + 1]);
    }
    float sums[WS_TILE_CELLS + 1];
    for (ptrdiff_t cell = 0; cell < WS_TILE_CELLS; cell++)
        cells->sums[cell] = sums[cell] = (float)(eights[2 * cell] + eights[2 * cell + 1]);
    sums[WS_TILE_CELLS] = sums[ws_next_cell(WS_TILE_CELLS - 1)];
    for (ptrdiff_t cell = 0; cell < WS_TILE_CELLS; cell++) {
        cells->white_variance[cell] = ws_white_variance(job, trial, live[cell]);
        const ws_noise noise =
            ws_noise_of_steps(ones[2 * cell] + ones[2 * cell + 1], steps[2 * cell] + steps[2 * cell + 1],
                              sums[cell], sums[cell + 1], cells->white_variance[cell]);
        ratios[0][cell] = noise.ratio[0], ratios[1][cell] = noise.ratio[1], ratios[2][cell] = noise.ratio[2];
    }
    for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
        cells->noise.ratio[scale] = median_of_cells(ratios[scale]);
}

static void find_row(terms *row, const ws_search_job *job, int trial, int64_t tile) {
    find_terms(row, job->arena, job->links + (size_t)trial * WS_BANDS, WS_BANDS, ws_tile_start(job, tile));
}

static void probe_tile(const ws_search_job *job, int s, int64_t tile) {
    const ws_noise_probe *probe = job->probes + s;
    float ratios[WS_NOISE_SCALES][WS_PROBE_ROWS];
    terms rows[2];
    find_row(rows, job, probe->first_trial, tile);
    for (int i = 0; i < probe->nrows; i++) {
        const int trial = probe->first_trial + i * probe->step;
        uint16_t x[WS_TILE] ALIGNED;
        tile_cells cells;
        if (i + 1 < probe->nrows) find_row(rows + (i + 1) % 2, job, trial + probe->step, tile);
        sum_tile(rows + i % 2, i + 1 < probe->nrows ? rows + (i + 1) % 2 : NULL, x);
        measure_cells(job, job->trials + trial, tile, x, &cells);
        for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
            ratios[scale][i] = cells.noise.ratio[scale];
    }
    for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
        ws_noise_at(job, s, tile)->ratio[scale] = ws_median(ratios[scale], probe->nrows);
}

static void estimate_noise(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count) {
#pragma omp parallel num_threads(device->threads)
    for (const ws_search_job *job = jobs; job < jobs + count; job++) {
#pragma omp for collapse(2) schedule(dynamic) nowait
        for (int s = 0; s < job->nprobes; s++)
            for (int tile = 0; tile < job->ntiles; tile++)
                probe_tile(job, s, job->first_tile + tile);
    }
}

/* The screen keeps a tile's even and odd bins apart, as the sums come, so it never has to shuffle. */
#define HALF (WS_TILE / 2)
#define OCTAVES 3

typedef struct {
    uint16_t bins[2][HALF + SHORTS] ALIGNED; /* zeros follow the tile */
} phases;

/* Returns the sum of all bins. */
static int sum_for_screen(const terms *row, const terms *unread, phases *out, shorts *top) {
    const uint16_t move = (uint16_t)(WS_SCREEN_ZERO - row->count * WS_BYTE_ZERO);
    typedef uint32_t words __attribute__((vector_size(VECTOR)));
    words totals = {0};
    shorts most = {0};
    for (int offset = 0; offset < WS_TILE; offset += HELD * VECTOR) {
        shorts sums[2][HELD], total = {0};
        prefetch_terms(unread, offset);
        add_terms(row, offset, sums[0], sums[1]);
        WS_UNROLL
        for (size_t i = 0; i < (size_t)2 * HELD; i++) {
            const shorts x = clamp_signed(sums[i % 2][i / 2] + move, WS_SCREEN_MAX);
            store_shorts(out->bins[i % 2] + offset / 2 + i / 2 * SHORTS, x);
            total += x;
            most = max_unsigned(most, x);
        }
        totals += ((words)total & UINT16_MAX) + ((words)total >> 16);
    }
    *top = most;
    uint32_t total = 0;
    for (int i = 0; i < SHORTS / 2; i++)
        total += totals[i];
    return (int)total;
}

WS_SHARED shorts block_at(const phases *blocks, int phase, int i, int later) {
    return load_shorts(blocks->bins[(phase + later) % 2] + i + (phase + later) / 2);
}

/* From sums over `unit` bins to sums over twice as many, and the largest of those. */
WS_SHARED int double_blocks(const phases *restrict from, int unit, phases *restrict to) {
    shorts tops[2] = {0};
#pragma GCC unroll 4
    for (int i = 0; i < HALF; i += SHORTS) {
        WS_UNROLL
        for (int phase = 0; phase < 2; phase++) {
            const shorts doubled = block_at(from, phase, i, 0) + block_at(from, phase, i, unit);
            tops[phase] = max_unsigned(tops[phase], doubled);
            if (to) store_shorts(to->bins[phase] + i, doubled);
        }
    }
    for (int phase = 0; to && phase < 2; phase++)
        store_shorts(to->bins[phase] + HALF, (shorts){0});
    return largest(max_unsigned(tops[0], tops[1]));
}

/* Whether the boxcar of three blocks, or either taper, exceeds its level. */
WS_SHARED bool shapes_exceed(const phases *blocks, int unit, const int levels[3]) {
    shorts three = {0}, triangle = {0}, trapezoid = {0};
    for (int i = 0; i < HALF; i += SHORTS)
        for (int phase = 0; phase < 2; phase++) {
            const shorts b = block_at(blocks, phase, i, unit), c = block_at(blocks, phase, i, 2 * unit);
            const shorts abc = block_at(blocks, phase, i, 0) + b + c;
            three = max_unsigned(three, abc);
            triangle = max_unsigned(triangle, abc + b);
            trapezoid = max_unsigned(trapezoid, abc + b + c + block_at(blocks, phase, i, 3 * unit));
        }
    return largest(three) > levels[0] || largest(triangle) > levels[1] || largest(trapezoid) > levels[2];
}

/* The filters' constants for one tile of one probe's trials, padded to fill vectors. */
#define PADDED 16
typedef struct {
    int probe;
    ws_noise noise;
    float norms[PADDED], sums[PADDED];
} filter_bank;

static void prepare_bank(const ws_search_job *job, filter_bank *bank) {
    WS_UNROLL
    for (int f = 0; f < PADDED; f++) {
        bank->norms[f] = f < WS_FILTERS ? job->norm[f] * ws_filter_inflation(f, &bank->noise) : 0;
        bank->sums[f] = (float)ws_filter_sum(ws_filter_at(f));
    }
}

static bool screen(const ws_search_job *job, const ws_trial *trial, const terms *row, const terms *unread,
                   int live, const filter_bank *bank) {
    phases blocks[OCTAVES + 1]; /* sums over 1, 2, 4 and 8 bins */
    shorts top;
    int levels[PADDED], boxes[OCTAVES + 2];
    const int total = sum_for_screen(row, unread, blocks, &top);
    for (int phase = 0; phase < 2; phase++)
        store_shorts(blocks->bins[phase] + HALF, (shorts){0});
#pragma omp simd
    for (int f = 0; f < PADDED; f++)
        levels[f] = ws_screen_level(job, trial, bank->norms[f], bank->sums[f], total, live);
    boxes[0] = largest(top);
    WS_UNROLL
    for (int octave = 0; octave <= OCTAVES; octave++)
        boxes[octave + 1] =
            double_blocks(blocks + octave, 1 << octave, octave < OCTAVES ? blocks + octave + 1 : NULL);
    if (boxes[0] > levels[0] || boxes[OCTAVES + 1] > levels[WS_FILTERS - 1]) return true;
    /* Each other filter is a sum of two of those boxcars. In noise, even the two largest seldom reach its
     * level. */
    for (int octave = 0; octave < OCTAVES; octave++) {
        const int one = boxes[octave], two = boxes[octave + 1], four = boxes[octave + 2];
        const int *own = levels + 1 + (ptrdiff_t)4 * octave;
        const bool may = two + one > own[1] || 2 * two > own[2] || four + two > own[3];
        if (two > own[0] || (may && shapes_exceed(blocks + octave, 1 << octave, own + 1))) return true;
    }
    return false;
}

/* The most S/N of any filter that starts in a cell, times the white sigma, to within rounding. */
WS_SHARED float most_in_cell(const filter_bank *bank, const float *gains, const int *running,
                             float baseline) {
    float most = 0;
#pragma omp simd reduction(max : most)
    for (int at = 0; at < WS_PEAK_CELL; at++) {
        float own = 0;
        WS_UNROLL
        for (int f = 0; f < WS_FILTERS; f++) {
            const float snr =
                ((float)ws_filter_response(running, ws_filter_at(f), at) - baseline * bank->sums[f]) *
                gains[f];
            own = WS_MAX(own, snr);
        }
        most = WS_MAX(most, own);
    }
    return most;
}

static void find_peaks(const ws_search_job *job, int trial, int64_t tile, const uint16_t *x, ws_noise noise) {
    tile_cells cells;
    measure_cells(job, job->trials + trial, tile, x, &cells);
    for (int scale = 0; scale < WS_NOISE_SCALES; scale++)
        noise.ratio[scale] = ws_worse_noise(scale, noise.ratio[scale], cells.noise.ratio[scale]);
    const float median = median_of_cells(cells.sums);
    filter_bank bank = {.noise = noise};
    float gains[PADDED];
    int running[WS_TILE + 1];
    prepare_bank(job, &bank);
    for (int f = 0; f < PADDED; f++)
        gains[f] = bank.norms[f] > 0 ? 1.001f / sqrtf(bank.norms[f]) : 0;
    for (int i = running[0] = 0, sum = 0; i < WS_TILE; i++)
        running[i + 1] = sum += x[i];
    for (int cell = 0; cell + 1 < WS_TILE_CELLS; cell++) {
        const float white = cells.white_variance[cell],
                    baseline = ws_bin_baseline(cells.sums, cell, median, white, &noise);
        if (most_in_cell(&bank, gains, running + (ptrdiff_t)cell * WS_PEAK_CELL, baseline) <
            job->floor_snr * sqrtf(white))
            continue;
        ws_peak peak = ws_best_in_cell(job, x, cells.sums, cell, median, cells.white_variance[cell], &noise);
        peak.bin += ws_tile_start(job, tile);
        if (!ws_is_given(job, &peak)) continue;
        peak.trial = trial;
        peak.pass = (int16_t)job->pass;
        const size_t list = ws_peak_list(job, &peak);
        const uint32_t place = __atomic_fetch_add(job->npeaks + list, 1, __ATOMIC_RELAXED);
        if (place < job->capacity) job->peaks[list * job->capacity + place] = peak;
    }
}

static int live_channels(const ws_search_job *job, const ws_trial *trial, const int32_t *leads, int64_t bin) {
    int live = 0;
    for (int band = trial->first_band; band < trial->first_band + trial->nbands; band++)
        live += ws_live_at(job, band, bin + leads[band]);
    return live;
}

static void search_neighbours(const ws_search_job *job, int first, int end) {
    const ws_trial *trials = job->trials + first;
    const int64_t start = ws_tile_start(job, job->first_tile), end_tile = job->first_tile + job->ntiles;
    neighbours group;
    int32_t leads[TOGETHER][WS_BANDS];
    int live[TOGETHER]; /* where the last tile ended */
    find_neighbours(&group, job->arena, job->links + (size_t)first * WS_BANDS, WS_BANDS, end - first, start,
                    WS_SEARCH_STRIDE);
    for (int r = 0; r < group.count; r++) {
        for (int band = 0; band < WS_BANDS; band++)
            leads[r][band] = ws_band_lead(job, trials + r, band);
        live[r] = live_channels(job, trials + r, leads[r], start);
    }
    for (int64_t tile = job->first_tile; tile < end_tile; tile++) {
        filter_bank bank;
        for (int r = 0; r < group.count; r++) {
            int fewest = live[r];
            for (int place = 1; place < WS_SCREEN_PLACES; place++) {
                live[r] = live_channels(job, trials + r, leads[r], ws_screen_place(job, tile, place));
                fewest = WS_MIN(fewest, live[r]);
            }
            if (r == 0 || bank.probe != trials[r].probe) {
                bank.probe = trials[r].probe, bank.noise = ws_estimated_noise(job, trials + r, tile);
                prepare_bank(job, &bank);
            }
            if (tile + 1 == end_tile) group.unread[r].count = 0;
            if (!screen(job, trials + r, group.rows + r, group.unread + r, fewest, &bank)) continue;
            uint16_t x[WS_TILE] ALIGNED;
            sum_tile(group.rows + r, NULL, x);
            find_peaks(job, first + r, tile, x, bank.noise);
        }
        advance_neighbours(&group, WS_SEARCH_STRIDE);
    }
}

/* The trials of each part of the band lie together, by rising DM. Returns the end of those from `first`. */
static int end_of_part(const ws_search_job *job, int first) {
    const ws_trial *own = job->trials + first;
    int end = first;
    while (end < job->ntrials && job->trials[end].first_band == own->first_band &&
           job->trials[end].nbands == own->nbands)
        end++;
    return end;
}

/* Every part reads the same rows at the same DMs, so all go through a slice of DMs while those are in the
 * cache. */
static void search(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count) {
    enum { MOST_PARTS = 3 * WS_BANDS, SLICE = 4 * TOGETHER };
#pragma omp parallel num_threads(device->threads)
    for (const ws_search_job *job = jobs; job < jobs + count; job++) {
        int64_t starts[MOST_PARTS + 1] = {0};
        int nparts = 0;
        for (; starts[nparts] < job->ntrials; nparts++)
            starts[nparts + 1] =
                nparts + 1 < MOST_PARTS ? end_of_part(job, (int)starts[nparts]) : job->ntrials;
        const int64_t nslices = (starts[1] + SLICE - 1) / SLICE;
#pragma omp for schedule(dynamic) nowait
        for (int64_t slice = 0; slice < nslices; slice++)
            for (int part = 0; part < nparts; part++) {
                const int64_t size = starts[part + 1] - starts[part],
                              end = starts[part] + size * (slice + 1) / nslices;
                for (int64_t first = starts[part] + size * slice / nslices; first < end; first += TOGETHER)
                    search_neighbours(job, (int)first, (int)end);
            }
    }
}

const ws_search_kernels WS_SIMD(ws_cpu_search_kernels) = {
    .examine = WS_SIMD(ws_cpu_examine),
    .sum_bands = WS_SIMD(ws_cpu_sum_bands),
    .transpose = WS_SIMD(ws_cpu_transpose),
    .sum_rows = sum_rows,
    .estimate_noise = estimate_noise,
    .search = search,
    .turn = WS_SIMD(ws_cpu_turn),
    .add_shifted = WS_SIMD(ws_cpu_add_shifted),
};
