#include "single_pulse/burst_read.h"

#include <string.h>

#include "common/statistics.h"
#include "core/cloned.h"
#include "pipeline/executor.h"

#define PIECE 16  /* spectra; weights change only at multiples of this */
#define STRIP 128 /* channels at a time */
#define KEPT_WINDOWS 32

typedef struct {
    double sum;
    int count, saturated;
} open_cell;

/* Samples are numbered as in the stream beneath the weights. */
typedef struct {
    ws_burst_reader *reader;
    int spare_first, spare_end;
    ws_dynspec *cut;
    const ws_header *header;
    const int64_t *shifts;
    int64_t first, bin;
    ws_range present, span; /* what the stream has, and what of that the track crosses */
    bool weighted;
    int groups; /* of channels, each of which is a task */
    open_cell *cells;
} reading;

static ws_range owned_by(const ws_weights *weights) {
    return (ws_range){weights->span.origin + weights->span.first_owned,
                      weights->span.origin + weights->span.count};
}

static ws_weights *window_at(const ws_burst_reader *reader, int64_t sample) {
    for (size_t i = reader->windows.count; i-- > 0;) {
        const ws_range owned = owned_by(reader->windows.items[i]);
        if (sample >= owned.first && sample < owned.end) return reader->windows.items[i];
    }
    return NULL;
}

static bool keep_windows(void *user, ws_cursor *cursor, int64_t index, ws_error *err) {
    const reading *job = user;
    for (int64_t at = job->span.first; at < job->span.end; at = owned_by(window_at(job->reader, at)).end) {
        if (window_at(job->reader, at)) continue;
        const int64_t sample = at - job->present.first;
        if (!ws_cursor_at(cursor, sample, sample + 1, err)) return false;
        if (!WS_APPEND(&job->reader->windows, cursor->block.weights)) return ws_fail_memory(err);
        cursor->block.weights = NULL;
    }
    return true;
}

static bool find_weights(reading *job, const ws_run *run, ws_error *err) {
    ws_burst_reader *reader = job->reader;
    int64_t at = job->span.first;
    while (at < job->span.end && window_at(reader, at))
        at = owned_by(window_at(reader, at)).end;
    if (at >= job->span.end) return true;
    if (reader->windows.count >= KEPT_WINDOWS) ws_burst_reader_free(reader);
    ws_pipeline *pipeline =
        ws_pipeline_open(reader->stream, &(ws_request){"cleaning", .absent = NAN}, run, err);
    const bool ok = pipeline && ws_pipeline_run(pipeline, 1, keep_windows, job, err);
    ws_pipeline_close(pipeline);
    return ok;
}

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
    int64_t from = WS_MAX(start, 0), column = (from - start) / bin;
    for (int64_t edge = start + (column + 1) * bin; from < end; from = edge, edge += bin, column++) {
        const int64_t to = WS_MIN(edge, end);
        cell.sum += s->sums[to][c] - s->sums[from][c];
        cell.count += s->counts[to][c] - s->counts[from][c];
        cell.saturated += s->saturated[to][c] - s->saturated[from][c];
        if (to < edge && !last) break;
        const int64_t at = (int64_t)row * cut->columns + column;
        if (2 * (int64_t)cell.count >= bin) cut->values[at] = (float)cell.sum / (float)cell.count;
        if (cell.saturated)
            cut->saturated[at] = (uint8_t)((UINT8_MAX * (int64_t)cell.saturated + bin / 2) / bin);
        cell = (open_cell){0};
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

typedef struct {
    const reading *job;
    int first_row, rows;
} group;

/* `raw` is on the host, and starts with the spectrum at `origin`. */
static void add_spectra(const group *g, const ws_raw *raw, int64_t origin, ws_range range) {
    const reading *job = g->job;
    const int64_t *shifts = job->shifts + g->first_row;
    const bool rising = shifts[0] <= shifts[g->rows - 1];
    strip s;
    memset(s.sums[0], 0, sizeof s.sums[0]);
    memset(s.counts[0], 0, sizeof s.counts[0]);
    memset(s.saturated[0], 0, sizeof s.saturated[0]);
    for (ws_range times = {.end = range.first}; times.end < range.end;) {
        times = (ws_range){times.end, WS_MIN((times.end / PIECE + 1) * PIECE, range.end)};
        const ws_weights *weights = job->weighted ? window_at(job->reader, times.first) : NULL;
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
                if (!job->header->masked || !job->header->masked[first + c])
                    add_to_row(job, first + c, times, &s, c);
        }
    }
}

static bool add_floats(void *user, int64_t first, int64_t count, float *spectra, ws_error *err) {
    static const int32_t rows[PIECE];
    const group *g = user;
    const int nchan = g->job->cut->rows;
    for (int64_t at = first; at < first + count; at += PIECE) {
        const ws_raw raw = {ws_float_format(nchan), (uint8_t *)(spectra + (at - first) * nchan), .row = rows};
        add_spectra(g, &raw, at, (ws_range){at, WS_MIN(at + PIECE, first + count)});
    }
    return true;
}

static ws_range span_of(const reading *job, int first_row, int last_row) {
    const int64_t a = job->first + job->shifts[first_row], b = job->first + job->shifts[last_row];
    return (ws_range){WS_MAX(WS_MIN(a, b), job->present.first),
                      WS_MIN(WS_MAX(a, b) + job->cut->columns * job->bin, job->present.end)};
}

/* A light stream's blocks are on the host already, and only the channels that the track crosses are unpacked.
 */
static bool read_group(void *user, ws_cursor *cursor, int64_t index, ws_error *err) {
    const reading *job = user;
    const int first = (int)(index * job->cut->rows / job->groups);
    group g = {job, first, (int)((index + 1) * job->cut->rows / job->groups) - first};
    const ws_range range = span_of(job, first, first + g.rows - 1);
    if (cursor->stream->heavy)
        return ws_cursor_visit(cursor, range, &(ws_sink){add_floats, &g, .in_order = true}, err);
    cursor->held = (ws_range){0};
    for (int64_t at = range.first; at < range.end; at = cursor->held.end) {
        const ws_block *block = ws_cursor_at(cursor, at, range.end, err);
        if (!block) return false;
        add_spectra(&g, &block->planes[0].window.raw, block->first,
                    (ws_range){at, WS_MIN(cursor->held.end, range.end)});
    }
    return true;
}

static bool fill(ws_dynspec *cut, const ws_stream *stream, const ws_dynspec_request *request,
                 const int64_t *shifts, const ws_run *run, ws_error *err) {
    reading *job = request->user;
    const ws_header *header = &stream->header;
    job->weighted = stream == job->reader->stream && stream->unweighted;
    const ws_stream *samples = job->weighted ? stream->unweighted : stream;
    const int64_t offset = llround((header->start_s - samples->header.start_s) / header->tsamp_s);
    const size_t cells = (size_t)cut->rows * cut->columns;
    job->cut = cut, job->header = header, job->shifts = shifts;
    job->first = request->first + offset, job->bin = request->bin;
    job->present = (ws_range){offset, offset + header->nsamp};
    job->span = span_of(job, 0, cut->rows - 1);
    job->groups = samples->heavy ? 1 : WS_CLAMP(cut->rows / STRIP, 1, run->threads);
    job->cells = calloc(cut->rows, sizeof *job->cells);
    cut->saturated = calloc(cells, 1);
    if (!job->cells || !cut->saturated) return ws_fail_memory(err);
    memset(cut->values, 0xff, cells * sizeof(float)); /* NANs */
    if (!ws_need_file(stream, err) || (job->weighted && !find_weights(job, run, err))) return false;
    ws_pipeline *pipeline = ws_pipeline_open(samples, &(ws_request){"reading", .absent = NAN}, run, err);
    const bool ok = pipeline && ws_pipeline_run(pipeline, job->groups, read_group, job, err);
    if (ok && (samples->heavy || isnan(top_code(&ws_pipeline_cursor(pipeline, 0)->encoding.format))))
        free(cut->saturated), cut->saturated = NULL;
    ws_pipeline_close(pipeline);
    return ok && ws_run_step(run, "reading", 1, 1, err);
}

bool ws_burst_read(ws_dynspec *cut, ws_burst_reader *reader, ws_dynspec_request request, int spare_first,
                   int spare_end, const ws_run *run, ws_error *err) {
    reading job = {reader, spare_first, .spare_end = spare_end};
    request.fill = fill, request.user = &job;
    const bool ok = ws_dynspec_read(cut, reader->stream, &request, run, err);
    free(job.cells);
    return ok;
}

void ws_burst_reader_free(ws_burst_reader *reader) {
    for (size_t i = 0; i < reader->windows.count; i++)
        ws_weights_free(reader->windows.items[i]);
    free(reader->windows.items);
    *reader = (ws_burst_reader){.stream = reader->stream};
}
