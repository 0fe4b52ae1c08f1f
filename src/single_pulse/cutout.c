#include "single_pulse/cutout.h"

#include <sched.h>
#include <string.h>

#include "common/statistics.h"
#include "core/cloned.h"
#include "stages/mask.h"

#define REACH_WIDTHS 9
#define MOST_SPECTRA 128 /* in a piece; with WS_CUT_LIMIT, their sum fits 32 bits */

#define STRIP 64

ws_cutout ws_cutout_for(const ws_event *event) {
    const double bin = fmax(exp2(floor(log2(event->fwhm / ws_bins_per_width(event)))), 0.5);
    const double reach =
        fmax((ws_is_crowded(event) ? WS_CROWD_WIDTHS : REACH_WIDTHS) * event->fwhm, 2 * ws_cell_reach(event));
    const int nbins = 2 * (int)ceil(reach / bin);
    return (ws_cutout){*event, event->time - nbins * bin / 2, bin, .nbins = nbins};
}

size_t ws_cutout_bytes(const ws_cutout *cutout, int nsub) {
    return (size_t)nsub * cutout->nbins * (sizeof *cutout->sums + sizeof *cutout->counts);
}

void *ws_cutout_place(ws_cutout *cutout, int nsub, void *memory) {
    cutout->sums = memory;
    cutout->counts = (int32_t *)(cutout->sums + (size_t)nsub * cutout->nbins);
    return (char *)memory + ws_cutout_bytes(cutout, nsub);
}

/* Spectra that a cut-out may take from channels with delays in [least, most]. */
static ws_range span_of(const ws_cutout *cutout, double least, double most) {
    const double start = cutout->start, length = cutout->nbins * cutout->bin;
    return (ws_range){(int64_t)floor(start + cutout->event.dm * least) - 1,
                      (int64_t)ceil(start + cutout->event.dm * most + length) + 1};
}

ws_range ws_cutout_span(const ws_cutout *cutout, const ws_sweep *sweep) {
    return span_of(cutout, 0, sweep->longest);
}

/* One thread's spectra, and running sums along time of a strip of their channels. */
typedef struct {
    const ws_raw *raw;
    int64_t origin; /* the time of its first spectrum */
    ws_range times;
    const ws_weights *weights;
    int32_t sums[MOST_SPECTRA + 1][STRIP];
    uint8_t counts[MOST_SPECTRA + 1][STRIP];
} piece;

WS_CLONED static void accumulate(piece *restrict p, ws_range times, int first, int count) {
    const ws_weights *weights = p->weights;
    const ws_window window = {*p->raw, weights->span.count, weights->cell_shift};
    const ws_scaling scaling = {weights->channels, weights->alive, weights->common,
                                weights->levels,   weights->mesh,  NULL};
    float mean[STRIP], slope[STRIP], gain[STRIP], x[STRIP];
    for (int row = 0; row < times.end - times.first; row++) {
        const int t = (int)(times.first + row - weights->span.origin);
        if (row == 0 || ws_level_changes(&window, &scaling, t))
            ws_load_levels(&window, &scaling, t, first, count, false, mean, slope, gain);
        const float when = ws_from_middle(&window, t), common = weights->common[t];
        ws_raw_decode(p->raw, times.first + row - p->origin, first, count, NAN, x);
#pragma omp simd
        for (int c = 0; c < count; c++) {
            const float clean = ws_normalise(x[c], mean[c], slope[c], gain[c], when) - common;
            p->sums[row + 1][c] = p->sums[row][c] + ws_to_wide_fixed(clean);
            p->counts[row + 1][c] = (uint8_t)(p->counts[row][c] + ws_finite(clean));
        }
    }
}

/* In half samples, spectrum t is 2 t - origin into the cut-out. */
static void add_channel(ws_cutout *cutout, int sub, double delay, const piece *p, ws_range times,
                        int column) {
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

static ws_range overlap(ws_range a, ws_range b) {
    return (ws_range){WS_MAX(a.first, b.first), WS_MIN(a.end, b.end)};
}

static void add_subband(ws_cutout *cutout, bool *busy, int sub, const ws_sweep *sweep, piece *p) {
    const ws_range near = overlap(p->times, span_of(cutout, sweep->sub[sub].least, sweep->sub[sub].most));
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
    ws_range *spans;
    int count;
    const ws_cutout_source *source;
    bool (*busy)[WS_SUBBANDS]; /* a lock for each sub-band of each cut-out */
    WS_LIST(ws_range) tasks;
} batch;

/* `raw` is on the host, and starts with the spectrum at `origin`. */
static void add_spectra(const batch *b, const ws_raw *raw, int64_t origin, ws_range times) {
    const ws_cutout_source *source = b->source;
    const ws_kept_weights *kept = source->kept;
    const int64_t end_window = kept->first + (int64_t)kept->list.count;
    piece p;
    p.raw = raw, p.origin = origin;
    memset(p.sums[0], 0, sizeof p.sums[0]);
    memset(p.counts[0], 0, sizeof p.counts[0]);
    for (int64_t first = times.first; first < times.end; first = p.times.end) {
        p.times = (ws_range){first, WS_MIN((first / MOST_SPECTRA + 1) * MOST_SPECTRA, times.end)};
        const int64_t k = ws_window_in_hindsight(&kept->windows, first / kept->windows.length, end_window);
        p.weights = kept->list.items[k - kept->first];
        for (int i = 0; i < b->count; i++) {
            const ws_range shared = overlap(p.times, b->spans[i]);
            for (int sub = 0; shared.first < shared.end && sub < source->sweep->nsub; sub++)
                add_subband(b->cutouts + i, b->busy[i] + sub, sub, source->sweep, &p);
        }
    }
}

static const int32_t rows[MOST_SPECTRA]; /* all present, and unscaled */

static bool add_floats(void *user, int64_t first, int64_t count, float *spectra, ws_error *err) {
    const batch *b = user;
    const int nchan = b->source->sweep->nchan;
    for (int64_t at = first; at < first + count; at += MOST_SPECTRA) {
        const ws_raw raw = {ws_float_format(nchan), (uint8_t *)(spectra + (at - first) * nchan), .row = rows};
        add_spectra(b, &raw, at, (ws_range){at, WS_MIN(at + MOST_SPECTRA, first + count)});
    }
    return true;
}

/* A live search has a few long sweeps to cut out after every window, and to copy all the spectra that they
 * cross would cost more than the search. Returns how far it came without that. */
static int64_t add_in_place(const batch *b, const ws_stream *stream, ws_range range) {
    if (ws_unmasked(stream)->input || !stream->source) return range.first;
    for (int64_t end; range.first < range.end; range.first = end) {
        end = WS_MIN((range.first / MOST_SPECTRA + 1) * MOST_SPECTRA, range.end);
        const uint8_t *bytes = ws_source_view(stream->source, range.first, end - range.first);
        if (!bytes) break;
        add_spectra(b, &(ws_raw){*ws_source_format(stream->source), bytes, .row = rows}, range.first,
                    (ws_range){range.first, end});
    }
    return range.first;
}

/* A light stream's blocks are on the host already, and only the channels that a track crosses are unpacked.
 */
static bool add_range(void *user, ws_cursor *cursor, int64_t index, ws_error *err) {
    const batch *b = user;
    const ws_range range = b->tasks.items[index];
    if (cursor->stream->heavy)
        return ws_cursor_visit(cursor, range, &(ws_sink){add_floats, .user = user}, err);
    for (int64_t at = add_in_place(b, cursor->stream, range); at < range.end; at = cursor->held.end) {
        const ws_block *block = ws_cursor_at(cursor, at, range.end, err);
        if (!block) return false;
        add_spectra(b, &block->planes[0].window.raw, block->first,
                    (ws_range){at, WS_MIN(cursor->held.end, range.end)});
    }
    return true;
}

static int by_start(const void *a, const void *b) {
    return WS_ORDER(((const ws_range *)a)->first, ((const ws_range *)b)->first);
}

static bool list_tasks(batch *b) {
    const ws_kept_weights *kept = b->source->kept;
    const int64_t length = kept->windows.length;
    const ws_range known = {kept->first * length,
                            WS_MIN((kept->first + (int64_t)kept->list.count) * length, kept->windows.nsamp)};
    ws_range *sorted = b->spans + b->count;
    for (int i = 0; i < b->count; i++)
        sorted[i] = b->spans[i] = overlap(known, ws_cutout_span(b->cutouts + i, b->source->sweep));
    qsort(sorted, b->count, sizeof *sorted, by_start);
    const int64_t grain = ws_pipeline_cursor(b->source->input, 0)->grain;
    int64_t next = 0;
    for (int i = 0; i < b->count; i++)
        for (next = WS_MAX(next, sorted[i].first); next < sorted[i].end;) {
            const ws_range task = {next, WS_MIN((next / grain + 1) * grain, sorted[i].end)};
            if (!WS_APPEND(&b->tasks, task)) return false;
            next = task.end;
        }
    return true;
}

bool ws_cutouts_fill(ws_cutout *cutouts, int count, const ws_cutout_source *source, ws_error *err) {
    batch b = {cutouts, malloc(2 * (size_t)count * sizeof(ws_range)), count, source,
               .busy = calloc(count, WS_SUBBANDS)};
    const bool ok = b.spans && b.busy && list_tasks(&b)
                        ? ws_pipeline_run(source->input, (int64_t)b.tasks.count, add_range, &b, err)
                        : ws_fail_memory(err);
    free(b.spans);
    free(b.busy);
    free(b.tasks.items);
    return ok;
}
