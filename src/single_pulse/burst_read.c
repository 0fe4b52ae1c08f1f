#include "single_pulse/burst_read.h"

#include <string.h>

#include "common/statistics.h"
#include "core/cloned.h"
#include "pipeline/executor.h"

#define PIECE 16  /* spectra; weights change only at multiples of this */
#define STRIP 128 /* channels at a time */
#define KEPT_WINDOWS 64

typedef struct {
    double sum;
    int count, saturated;
    int column;
} open_cell;

/* One cut-out. Samples are numbered as in the stream beneath the weights. */
typedef struct {
    const ws_burst_reader *reader;
    int spare_first, spare_end;
    ws_dynspec *cut;
    int64_t *shifts;
    int64_t first, bin;
    ws_range present; /* what the stream has */
    open_cell *cells; /* [row] */
} reading;

/* Whether a channel is masked at time t of a window only because of the cells that the burst is in. */
static bool is_spared(const reading *job, const ws_weights *weights, int t, int channel) {
    const int64_t start = job->first + job->shifts[channel] - weights->span.origin;
    const int64_t first = (start + job->spare_first * job->bin) >> weights->cell_shift,
                  last = (start + job->spare_end * job->bin) >> weights->cell_shift;
    const uint8_t *alive = weights->alive + channel;
    return t >> weights->cell_shift >= first && t >> weights->cell_shift <= last &&
           weights->channels[channel].gain > 0 && (first < 1 || alive[(first - 1) * weights->nchan]) &&
           (last + 1 >= weights->ncells || alive[(last + 1) * weights->nchan]);
}

/* Running totals over a piece's spectra. */
typedef struct {
    double sums[PIECE + 1][STRIP];
    int counts[PIECE + 1][STRIP], saturated[PIECE + 1][STRIP];
    float mean[STRIP], slope[STRIP], gain[STRIP];
} strip;

static void load_levels(const reading *job, const ws_weights *weights, int t, int first, int count,
                        strip *s) {
    const ws_window window = {{.format.nchan = weights->nchan}, weights->span.count, weights->cell_shift};
    const ws_scaling scaling = {weights->channels, weights->alive, weights->common, weights->levels,
                                .mesh = weights->mesh};
    ws_load_levels(&window, &scaling, t, first, count, false, s->mean, s->slope, s->gain);
    for (int c = 0; job->spare_end > job->spare_first && c < count; c++) {
        const ws_channel *own = weights->channels + first + c;
        if (!weights->alive[(size_t)(t >> weights->cell_shift) * weights->nchan + first + c] &&
            is_spared(job, weights, t, first + c))
            s->mean[c] = own->mean, s->slope[c] = own->slope, s->gain[c] = own->gain;
    }
}

/* The highest code of any one product, which is then all that the digitiser could say. */
static float top_code(const ws_sample_format *format) {
    if (format->kind == WS_SAMPLE_FLOAT) return NAN;
    return (float)((1 << (format->nbits - (format->kind == WS_SAMPLE_SIGNED))) - 1);
}

static void highest_codes(const ws_raw *raw, int64_t time, int first, int count, float *highest) {
    ws_raw one = {raw->format, raw->bytes + time * ws_spectrum_bytes(&raw->format), .row = raw->row + time};
    one.format.nproducts = 1, one.format.scaled = false;
    ws_raw_decode(&one, 0, first, count, NAN, highest);
    for (int p = 1; p < raw->format.nproducts; p++) {
        float codes[STRIP];
        one.bytes += one.format.product_bytes;
        ws_raw_decode(&one, 0, first, count, NAN, codes);
        for (int c = 0; c < count; c++)
            highest[c] = WS_MAX(highest[c], codes[c]);
    }
}

WS_CLONED static void sum_strip(const ws_raw *raw, int64_t time, int spectra, int first, int count,
                                const ws_weights *weights, int t, strip *s) {
    const float top = top_code(&raw->format);
    const bool as_coded = isnan(top) || (raw->format.nproducts == 1 && !raw->format.scaled);
    for (int i = 0; i < spectra; i++) {
        float x[STRIP], codes[STRIP];
        ws_raw_decode(raw, time + i, first, count, NAN, x);
        if (as_coded)
            memcpy(codes, x, sizeof x);
        else
            highest_codes(raw, time + i, first, count, codes);
        if (weights) {
            const float when = ws_from_middle(&(ws_window){.count = weights->span.count}, t + i);
            const float common = weights->common[t + i];
#pragma omp simd
            for (int c = 0; c < count; c++)
                x[c] = ws_normalise(x[c], s->mean[c], s->slope[c], s->gain[c], when) - common;
        }
#pragma omp simd
        for (int c = 0; c < count; c++) {
            s->sums[i + 1][c] = s->sums[i][c] + (ws_finite(x[c]) ? x[c] : 0.0f);
            s->counts[i + 1][c] = s->counts[i][c] + ws_finite(x[c]);
            s->saturated[i + 1][c] = s->saturated[i][c] + (ws_finite(x[c]) & (codes[c] >= top));
        }
    }
}

static void add_to_row(const reading *job, int row, ws_range times, const strip *s, int c) {
    ws_dynspec *cut = job->cut;
    const int64_t bin = job->bin, start = job->first + job->shifts[row] - times.first;
    const int64_t end = WS_MIN(times.end - times.first, start + cut->columns * bin);
    const bool last = times.end == job->present.end;
    open_cell cell = job->cells[row];
    for (int64_t from = WS_MAX(start, 0), edge = start + (cell.column + 1) * bin; from < end;
         from = edge, edge += bin) {
        const int64_t to = WS_MIN(edge, end);
        cell.sum += s->sums[to][c] - s->sums[from][c];
        cell.count += s->counts[to][c] - s->counts[from][c];
        cell.saturated += s->saturated[to][c] - s->saturated[from][c];
        if (to < edge && !last) break;
        const int64_t at = (int64_t)row * cut->columns + cell.column;
        if (2 * (int64_t)cell.count >= bin) cut->values[at] = (float)cell.sum / (float)cell.count;
        if (cell.saturated)
            cut->saturated[at] = (uint8_t)((UINT8_MAX * (int64_t)cell.saturated + bin / 2) / bin);
        cell = (open_cell){.column = cell.column + 1};
    }
    job->cells[row] = cell;
}

/* How many of the rows, from the first, lie on the first's side of this shift. Shifts are in order. */
static int count_before(const int64_t *shifts, int rows, bool rising, int64_t shift) {
    int low = 0, high = rows;
    while (low < high) {
        const int middle = (low + high) / 2;
        if ((shifts[middle] < shift) == rising)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The rows of every cut-out that one task reads. */
typedef struct {
    const reading *jobs;
    int count;
    int groups, first_row, rows;
} group;

static ws_range span_of(const reading *job, int first_row, int rows) {
    const int64_t a = job->first + job->shifts[first_row], b = job->first + job->shifts[first_row + rows - 1];
    return (ws_range){WS_MAX(WS_MIN(a, b), job->present.first),
                      WS_MIN(WS_MAX(a, b) + job->cut->columns * job->bin, job->present.end)};
}

/* `raw` is on the host, and starts with the spectrum at `origin`. */
static void add_to_cut(const group *g, const reading *job, const ws_raw *raw, int64_t origin,
                       ws_range range) {
    const ws_stream *stream = job->reader->stream;
    const uint8_t *masked = stream->header.masked;
    const int64_t *shifts = job->shifts + g->first_row;
    const bool rising = shifts[0] <= shifts[g->rows - 1];
    strip s;
    memset(s.sums[0], 0, sizeof s.sums[0]);
    memset(s.counts[0], 0, sizeof s.counts[0]);
    memset(s.saturated[0], 0, sizeof s.saturated[0]);
    for (ws_range times = {.end = range.first}; times.end < range.end;) {
        times = (ws_range){times.end, WS_MIN((times.end / PIECE + 1) * PIECE, range.end)};
        const ws_weights *weights =
            stream->unweighted ? ws_weights_at(&job->reader->weights, times.first) : NULL;
        const int t = weights ? (int)(times.first - weights->span.origin) : 0;
        const int64_t earliest = times.first - job->first - job->cut->columns * job->bin + 1;
        const int a = count_before(shifts, g->rows, rising, earliest),
                  b = count_before(shifts, g->rows, rising, times.end - job->first);
        const int end = g->first_row + WS_MAX(a, b);
        for (int first = g->first_row + WS_MIN(a, b); first < end; first += STRIP) {
            const int count = WS_MIN(STRIP, end - first);
            if (weights) load_levels(job, weights, t, first, count, &s);
            sum_strip(raw, times.first - origin, (int)(times.end - times.first), first, count, weights, t,
                      &s);
            for (int c = 0; c < count; c++)
                if (!masked || !masked[first + c]) add_to_row(job, first + c, times, &s, c);
        }
    }
}

static void add_spectra(const group *g, const ws_raw *raw, int64_t origin, ws_range range) {
    for (const reading *job = g->jobs; job < g->jobs + g->count; job++) {
        const ws_range span = span_of(job, g->first_row, g->rows);
        add_to_cut(g, job, raw, origin,
                   (ws_range){WS_MAX(range.first, span.first), WS_MIN(range.end, span.end)});
    }
}

static bool add_floats(void *user, int64_t first, int64_t count, float *spectra, ws_error *err) {
    static const int32_t rows[PIECE];
    const group *g = user;
    const int nchan = g->jobs->cut->rows;
    for (int64_t at = first; at < first + count; at += PIECE) {
        const ws_raw raw = {ws_float_format(nchan), (uint8_t *)(spectra + (at - first) * nchan), .row = rows};
        add_spectra(g, &raw, at, (ws_range){at, WS_MIN(at + PIECE, first + count)});
    }
    return true;
}

/* The next stretch, from `after` on, that some track crosses throughout. It is empty if there is none. */
static ws_range next_stretch(const group *g, int64_t after) {
    ws_range stretch = {INT64_MAX, INT64_MIN};
    for (int pass = 0; pass <= g->count; pass++)
        for (const reading *job = g->jobs; job < g->jobs + g->count; job++) {
            const ws_range span = span_of(job, g->first_row, g->rows);
            if (span.end <= WS_MAX(span.first, after)) continue;
            if (pass == 0) stretch.first = WS_MIN(stretch.first, WS_MAX(span.first, after));
            if (pass > 0 && span.first <= WS_MAX(stretch.first, stretch.end))
                stretch.end = WS_MAX(stretch.end, span.end);
        }
    return stretch;
}

/* A light stream's blocks are on the host already, and only the channels that a track crosses are unpacked.
 */
static bool read_group(void *user, ws_cursor *cursor, int64_t index, ws_error *err) {
    group g = *(const group *)user;
    g.first_row = (int)(index * g.rows / g.groups),
    g.rows = (int)((index + 1) * g.rows / g.groups) - g.first_row;
    const ws_sink floats = {add_floats, &g, .in_order = true};
    for (ws_range range = next_stretch(&g, 0); range.first < range.end; range = next_stretch(&g, range.end)) {
        if (cursor->stream->heavy && !ws_cursor_visit(cursor, range, &floats, err)) return false;
        for (int64_t at = range.first; !cursor->stream->heavy && at < range.end; at = cursor->held.end) {
            const ws_block *block = ws_cursor_at(cursor, at, range.end, err);
            if (!block) return false;
            add_spectra(&g, &block->planes[0].window.raw, block->first,
                        (ws_range){at, WS_MIN(cursor->held.end, range.end)});
        }
    }
    return true;
}

static bool start_reading(reading *job, const ws_dynspec_request *request, ws_error *err) {
    ws_dynspec *cut = job->cut;
    if (!ws_dynspec_start(cut, &job->reader->stream->header, request, &job->shifts, err)) return false;
    const size_t cells = (size_t)cut->rows * cut->columns;
    job->present = ws_weighted_range(job->reader->stream);
    job->first = request->first + job->present.first, job->bin = request->bin;
    job->cells = calloc(cut->rows, sizeof *job->cells);
    cut->saturated = calloc(cells, 1);
    if (!job->cells || !cut->saturated) return ws_fail_memory(err);
    memset(cut->values, 0xff, cells * sizeof(float)); /* NANs */
    for (int r = 0; r < cut->rows; r++)
        job->cells[r].column =
            (int)WS_CLAMP((job->present.first - job->first - job->shifts[r]) / job->bin, 0, cut->columns);
    return true;
}

/* Leaves the rows in the stream's units. */
static bool fill(ws_burst_reader *reader, reading *jobs, const ws_dynspec_request *requests, int count,
                 const ws_run *run, ws_error *err) {
    const ws_stream *stream = reader->stream, *samples = stream->unweighted ? stream->unweighted : stream;
    const int rows = stream->header.nchan;
    group all = {jobs, count, samples->heavy ? 1 : WS_CLAMP(rows / STRIP, 1, run->threads), 0, rows};
    bool ok = ws_need_file(stream, err);
    for (int i = 0; ok && i < count; i++)
        ok = start_reading(jobs + i, requests + i, err);
    ws_weights_forget(&reader->weights, KEPT_WINDOWS);
    for (ws_range range = {0}; ok && stream->unweighted && (range = next_stretch(&all, range.end)).end > 0;)
        ok = ws_weights_find(&reader->weights, stream, range, run, err);
    ws_pipeline *pipeline =
        ok ? ws_pipeline_open(samples, &(ws_request){"reading", .absent = NAN}, run, err) : NULL;
    ok = pipeline && ws_pipeline_run(pipeline, all.groups, read_group, &all, err);
    const bool coded =
        ok && !samples->heavy && !isnan(top_code(&ws_pipeline_cursor(pipeline, 0)->encoding.format));
    ws_pipeline_close(pipeline);
    for (reading *job = jobs; job < jobs + count; job++) {
        free(job->cells), free(job->shifts);
        if (!coded) free(job->cut->saturated), job->cut->saturated = NULL;
    }
    return ok && ws_run_step(run, "reading", 1, 1, err);
}

bool ws_burst_read(ws_dynspec *cut, ws_burst_reader *reader, const ws_dynspec_request *request,
                   int spare_first, int spare_end, const ws_run *run, ws_error *err) {
    *cut = (ws_dynspec){0};
    for (int i = 0; i < reader->nahead && spare_end <= spare_first && !cut->values; i++) {
        const ws_dynspec_request *ready = &reader->ahead[i].request;
        if (ready->first == request->first && ready->bin == request->bin &&
            ready->columns == request->columns && ready->dm == request->dm &&
            ready->dispersion_constant == request->dispersion_constant)
            *cut = reader->ahead[i].cut, reader->ahead[i].cut = (ws_dynspec){0};
    }
    reading job = {reader, spare_first, spare_end, .cut = cut};
    return (cut->values || fill(reader, &job, request, 1, run, err)) &&
           ws_dynspec_normalise(cut, request, run->threads, err);
}

static void drop_ahead(ws_burst_reader *reader) {
    while (reader->nahead > 0)
        ws_dynspec_free(&reader->ahead[--reader->nahead].cut);
}

bool ws_burst_read_ahead(ws_burst_reader *reader, const ws_dynspec_request *requests, int count,
                         const ws_run *run, ws_error *err) {
    reading jobs[WS_BURSTS_AHEAD];
    drop_ahead(reader);
    for (; reader->nahead < count; reader->nahead++) {
        reader->ahead[reader->nahead].request = requests[reader->nahead];
        jobs[reader->nahead] = (reading){reader, .cut = &reader->ahead[reader->nahead].cut};
    }
    if (count == 0 || fill(reader, jobs, requests, count, run, err)) return true;
    drop_ahead(reader);
    return false;
}

void ws_burst_reader_free(ws_burst_reader *reader) {
    drop_ahead(reader);
    ws_weights_forget(&reader->weights, 0);
    free((void *)reader->weights.items);
    reader->weights = (ws_known_weights){0};
}
