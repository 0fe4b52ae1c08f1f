#include "single_pulse/cutout.h"

#include <omp.h>
#include <sched.h>

#include "common/statistics.h"
#include "core/cloned.h"
#include "core/team.h"

#define REACH_WIDTHS 9
#define PIECE_BYTES (512 << 10)
#define MOST_SPECTRA 128 /* in a piece; with WS_CUT_LIMIT, their sum fits 32 bits */

#define STRIP 64

ws_cutout ws_cutout_for(const ws_event *event) {
    const double bin = fmax(exp2(floor(log2(event->fwhm / ws_bins_per_width(event)))), 0.5);
    /* A peak stands for a whole cell of the fast search, which may hold other pulses. */
    const double reach = fmax(REACH_WIDTHS * event->fwhm, 2 * WS_PEAK_CELL << event->level);
    const int nbins = 2 * (int)ceil(reach / bin);
    return (ws_cutout){*event, event->time - nbins * bin / 2, bin, .nbins = nbins};
}

size_t ws_cutout_bytes(const ws_cutout *cutout, int nsub) {
    return (size_t)nsub * cutout->nbins * (sizeof *cutout->sums + sizeof *cutout->counts);
}

bool ws_cutout_alloc(ws_cutout *cutout, int nsub) {
    cutout->sums = calloc(1, ws_cutout_bytes(cutout, nsub));
    if (cutout->sums) cutout->counts = (int32_t *)(cutout->sums + (size_t)nsub * cutout->nbins);
    return cutout->sums;
}

void ws_cutout_free(ws_cutout *cutout) {
    free(cutout->sums);
}

/* Spectra that a cut-out may take from channels with delays in [least, most]. */
static ws_span span_of(const ws_cutout *cutout, double least, double most) {
    const double start = cutout->start, length = cutout->nbins * cutout->bin;
    return (ws_span){(int64_t)floor(start + cutout->event.dm * least) - 1,
                     (int64_t)ceil(start + cutout->event.dm * most + length) + 1};
}

ws_span ws_cutout_span(const ws_cutout *cutout, const ws_sweep *sweep) {
    return span_of(cutout, 0, sweep->longest);
}

/* One thread's spectra, and running sums along time of a strip of their channels. */
typedef struct {
    ws_raw raw;
    ws_span times;
    const ws_model *model;
    int32_t sums[MOST_SPECTRA + 1][STRIP];
    uint8_t counts[MOST_SPECTRA + 1][STRIP];
} piece;

WS_CLONED static void accumulate(piece *restrict p, ws_span times, int first, int count) {
    const ws_model *model = p->model;
    float mean[STRIP], slope[STRIP], gain[STRIP], x[STRIP];
    for (int row = 0; row < times.end - times.first; row++) {
        const int t = (int)(times.first + row - model->span.origin);
        if (row == 0 || t % (1 << model->cell_shift) == 0) {
            const uint8_t *alive = model->alive + (size_t)(t >> model->cell_shift) * model->nchan + first;
            const ws_channel *channels = model->channels + first;
            for (int c = 0; c < count; c++)
                mean[c] = channels[c].mean, slope[c] = channels[c].slope,
                gain[c] = alive[c] ? channels[c].gain : NAN;
        }
        const float when = ws_from_middle(&(ws_window){.count = model->span.count}, t),
                    common = model->common[t];
        ws_raw_decode(&p->raw, times.first + row - p->times.first, first, count, NAN, x);
#pragma omp simd
        for (int c = 0; c < count; c++) {
            const float clean = ws_normalise(x[c], mean[c], slope[c], gain[c], when) - common;
            p->sums[row + 1][c] = p->sums[row][c] + ws_to_wide_fixed(clean);
            p->counts[row + 1][c] = (uint8_t)(p->counts[row][c] + ws_finite(clean));
        }
    }
}

/* In half samples, spectrum t is 2 t - origin into the cut-out. */
static void add_channel(ws_cutout *cutout, int sub, double delay, const piece *p, ws_span times, int column) {
    const int64_t origin = ws_track_origin(cutout->start, cutout->event.dm, delay);
    const int shift = ws_cutout_shift(cutout);
    const int64_t end = WS_MIN(times.end, (origin + ((int64_t)cutout->nbins << shift) + 1) >> 1);
    int64_t *sums = cutout->sums + (size_t)sub * cutout->nbins;
    int32_t *counts = cutout->counts + (size_t)sub * cutout->nbins;
    for (int64_t t = WS_MAX(times.first, (origin + 1) >> 1), next; t < end; t = next) {
        const int64_t bin = (2 * t - origin) >> shift;
        next = WS_MIN((origin + ((bin + 1) << shift) + 1) >> 1, end);
        sums[bin] += (int64_t)p->sums[next - times.first][column] - p->sums[t - times.first][column];
        counts[bin] += p->counts[next - times.first][column] - p->counts[t - times.first][column];
    }
}

static ws_span overlap(ws_span a, ws_span b) {
    return (ws_span){WS_MAX(a.first, b.first), WS_MIN(a.end, b.end)};
}

static void add_subband(ws_cutout *cutout, bool *busy, int sub, const ws_sweep *sweep, piece *p) {
    const ws_span near = overlap(p->times, span_of(cutout, sweep->sub[sub].least, sweep->sub[sub].most));
    if (near.first >= near.end) return;
    /* A steep sweep crosses only some of the sub-band's channels within the piece. */
    int first = ws_band_start(sweep->nchan, sub, sweep->nsub),
        end = ws_band_start(sweep->nchan, sub + 1, sweep->nsub);
    const double earliest = (double)near.first - cutout->start - cutout->nbins * cutout->bin - 1;
    const double latest = (double)near.end - cutout->start + 1, dm = cutout->event.dm;
    while (first < end && (dm * sweep->channel[first] < earliest || dm * sweep->channel[first] > latest))
        first++;
    while (first < end && (dm * sweep->channel[end - 1] < earliest || dm * sweep->channel[end - 1] > latest))
        end--;
    for (; first < end; first += STRIP) {
        const int count = WS_MIN(STRIP, end - first);
        accumulate(p, near, first, count);
        while (__atomic_test_and_set(busy, __ATOMIC_ACQUIRE))
            sched_yield();
        for (int c = 0; c < count; c++)
            add_channel(cutout, sub, sweep->channel[first + c], p, near, c);
        __atomic_clear(busy, __ATOMIC_RELEASE);
    }
}

typedef struct {
    ws_cutout *cutouts;
    ws_span *spans;
    int count, piece_length;
    const ws_cutout_source *source;
    bool (*busy)[WS_SUBBANDS]; /* a lock for each sub-band of each cut-out */
    WS_LIST(int64_t) pieces;   /* their first spectra */
} batch;

static bool add_piece(const batch *b, piece *p, const ws_rows *rows, int64_t first, ws_error *err) {
    const ws_cutout_source *source = b->source;
    const ws_models *models = source->models;
    const int count = (int)WS_MIN(b->piece_length, models->windows.nsamp - first);
    if (ws_run_interrupted(source->run)) return ws_fail(err, "interrupted");
    if (!ws_input_read_rows(source->input, first, count, rows, err) ||
        !ws_input_read_bytes(source->input, omp_get_thread_num(), first, count, (uint8_t *)p->raw.bytes, err))
        return false;
    p->times = (ws_span){first, first + count};
    p->model = models->list.items[first / models->windows.length - models->first];
    for (int i = 0; i < b->count; i++) {
        const ws_span shared = overlap(p->times, b->spans[i]);
        for (int sub = 0; shared.first < shared.end && sub < source->sweep->nsub; sub++)
            add_subband(b->cutouts + i, b->busy[i] + sub, sub, source->sweep, p);
    }
    return true;
}

static bool add_pieces(const batch *b, ws_error *err) {
    const ws_input *input = b->source->input;
    ws_team team = {.err = err};
#pragma omp parallel num_threads(input->readers)
    {
        ws_error own;
        ws_rows rows = ws_rows_for(input, b->piece_length);
        piece *p = calloc(1, sizeof *p + b->piece_length * ws_spectrum_bytes(&input->format));
        if (ws_team_check(&team, (p && ws_rows_alloc(&rows)) || ws_fail_memory(&own), &own) && p)
            p->raw = (ws_raw){input->format, (uint8_t *)(p + 1), rows.row, rows.scale, rows.offset};
#pragma omp for schedule(dynamic, 8)
        for (size_t i = 0; i < b->pieces.count; i++)
            if (p && !team.failed)
                ws_team_check(&team, add_piece(b, p, &rows, b->pieces.items[i], &own), &own);
        ws_rows_free(&rows);
        free(p);
    }
    return !team.failed;
}

static int by_start(const void *a, const void *b) {
    return WS_ORDER(((const ws_span *)a)->first, ((const ws_span *)b)->first);
}

static bool list_pieces(batch *b) {
    const ws_models *models = b->source->models;
    const int64_t length = models->windows.length;
    const ws_span known = {
        models->first * length,
        WS_MIN((models->first + (int64_t)models->list.count) * length, models->windows.nsamp)};
    ws_span *sorted = b->spans + b->count;
    for (int i = 0; i < b->count; i++)
        sorted[i] = b->spans[i] = overlap(known, ws_cutout_span(b->cutouts + i, b->source->sweep));
    qsort(sorted, b->count, sizeof *sorted, by_start);
    int64_t next = 0;
    for (int i = 0; i < b->count; i++)
        for (next = WS_MAX(next, sorted[i].first / b->piece_length * b->piece_length); next < sorted[i].end;
             next += b->piece_length)
            if (!WS_APPEND(&b->pieces, next)) return false;
    return true;
}

bool ws_cutouts_fill(ws_cutout *cutouts, int count, const ws_cutout_source *source, ws_error *err) {
    batch b = {cutouts, malloc(2 * (size_t)count * sizeof(ws_span)), count, MOST_SPECTRA,
               source,  .busy = calloc(count, WS_SUBBANDS)};
    while (b.piece_length > 16 && b.piece_length * ws_spectrum_bytes(&source->input->format) > PIECE_BYTES)
        b.piece_length /= 2;
    const bool ok = b.spans && b.busy && list_pieces(&b) ? add_pieces(&b, err) : ws_fail_memory(err);
    free(b.spans);
    free(b.busy);
    free(b.pieces.items);
    return ok;
}
