/* Time is cut into tiles of whole columns. A tile owns the cells that start in it, and reads on until they
 * end, so that threads share no sums and the result does not depend on how many there are. */
#include "sinks/dynspec_read.h"
#include "common/shared.h"
#include "core/team.h"

#include <float.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>

#define TILE_SAMPLES 256
#define STAGGERED_TILE_COLUMNS 16 /* a tile reads up to one column more than it owns */
#define BLOCK_VALUES (1 << 16)
#define SERIAL_BLOCK_VALUES (1 << 22)

/* A row's shift is `delay` columns and `phase` samples. */
typedef struct {
    int row;
    int64_t delay, phase;
} row_shift;

typedef struct {
    ws_dynspec *cut;
    ws_stream *stream;
    const ws_dynspec_request *request;
    const ws_run *run;
    row_shift *shifts; /* by phase, which is the order in which cells end */
    int64_t first_column, tile_columns, tiles, block_samples;
} pass;

typedef struct {
    const pass *work;
    ws_cursor *cursor;
    float *block;
    int64_t block_first, block_end;
    double *sum;
    float *count;
    row_shift *active; /* the rows that have cells in this tile */
    int nactive, first_row, end_row;
    int64_t time, end; /* the next sample to add, and the end of what the tile needs */
} reader;

static void add_spectrum(const float *restrict spectrum, int first, int end, double *restrict sum,
                         float *restrict count) {
#pragma omp simd
    for (int c = first; c < end; c++) {
        bool present = fabsf(spectrum[c]) <= FLT_MAX;
        sum[c] += present ? spectrum[c] : 0.0f;
        count[c] += present ? 1.0f : 0.0f;
    }
}

static bool add_until(reader *r, int64_t until, ws_error *err) {
    for (until = WS_MIN(until, r->end); r->time < until; r->time++) {
        if (r->time < r->block_first || r->time >= r->block_end) {
            if (ws_run_interrupted(r->work->run)) return ws_fail(err, "interrupted");
            r->block_first = r->time;
            r->block_end = WS_MIN(r->time + r->work->block_samples, r->end);
            if (!ws_cursor_read(r->cursor, r->time, r->block_end - r->time, r->block, err)) return false;
        }
        add_spectrum(r->block + (r->time - r->block_first) * r->work->cut->rows, r->first_row, r->end_row,
                     r->sum, r->count);
    }
    return true;
}

static void choose_rows(reader *r, int64_t first_column) {
    const pass *work = r->work;
    r->nactive = r->end_row = 0;
    r->first_row = work->cut->rows;
    for (const row_shift *shift = work->shifts; shift < work->shifts + work->cut->rows; shift++) {
        int64_t column = first_column - shift->delay;
        if (column + work->tile_columns <= 0 || column >= work->cut->columns) continue;
        r->active[r->nactive++] = *shift;
        if (shift->row < r->first_row) r->first_row = shift->row;
        if (shift->row >= r->end_row) r->end_row = shift->row + 1;
    }
}

static bool read_tile(reader *r, int64_t tile, ws_error *err) {
    const pass *work = r->work;
    const ws_dynspec_request *request = work->request;
    int64_t first_column = work->first_column + tile * work->tile_columns;
    choose_rows(r, first_column);
    if (r->nactive == 0) return true;

    int64_t start = request->first + first_column * request->bin;
    if (request->stretch > 1) start -= first_column % request->stretch * (request->bin - request->take);
    r->time = start > 0 ? start : 0;
    r->end = WS_MIN(start + (work->tile_columns - 1) * request->bin + r->active[r->nactive - 1].phase +
                        request->take,
                    work->stream->header.nsamp);
    /* Step -1 throws away what belongs to the tile before. */
    for (int64_t step = -1; step < work->tile_columns; step++)
        for (const row_shift *shift = r->active; shift < r->active + r->nactive; shift++) {
            if (!add_until(r, start + step * request->bin + shift->phase + request->take, err)) return false;
            int64_t column = first_column + step - shift->delay;
            int row = shift->row;
            if (step >= 0 && column >= 0 && column < work->cut->columns &&
                2 * r->count[row] >= (float)request->take)
                ws_dynspec_values(work->cut, row)[column] = (float)(r->sum[row] / r->count[row]);
            r->sum[row] = r->count[row] = 0;
        }
    return true;
}

static bool open_reader(reader *r, const pass *work, ws_error *err) {
    size_t rows = (size_t)work->cut->rows;
    *r = (reader){.work = work,
                  .block = malloc(rows * (size_t)work->block_samples * sizeof(float)),
                  .sum = calloc(rows, sizeof(double)),
                  .count = calloc(rows, sizeof(float)),
                  .active = malloc(rows * sizeof(row_shift))};
    if (!r->block || !r->sum || !r->count || !r->active) return ws_fail_memory(err);
    r->cursor = ws_cursor_open(work->stream, work->run, NAN, err);
    return r->cursor != NULL;
}

static void close_reader(reader *r) {
    ws_cursor_close(r->cursor);
    free(r->block);
    free(r->sum);
    free(r->count);
    free(r->active);
}

/* One thread's share: tiles are taken from `next` until none is left. A failure stops the other threads. */
static bool read_tiles(const pass *work, _Atomic int64_t *next, ws_error *err) {
    double tile_s = (double)work->tile_columns * work->cut->step_s;
    reader r;
    bool ok = open_reader(&r, work, err);
    for (int64_t tile; ok && (tile = (*next)++) < work->tiles;)
        ok = (omp_get_thread_num() > 0 ||
              ws_run_step(work->run, "reading", (double)tile * tile_s, (double)work->tiles * tile_s, err)) &&
             read_tile(&r, tile, err);
    if (!ok) *next = work->tiles;
    close_reader(&r);
    return ok;
}

static bool run_pass(const pass *work, ws_error *err) {
    _Atomic int64_t next = 0;
    /* A serial stage starts threads of its own, which it could not do from within a parallel region. */
    if (ws_stream_is_serial(work->stream)) return read_tiles(work, &next, err);
    ws_team team = {.err = err};
#pragma omp parallel num_threads((int)WS_MIN(work->run->threads, work->tiles))
    {
        ws_error own;
        ws_team_check(&team, read_tiles(work, &next, &own), &own);
    }
    return !team.failed;
}

static int by_phase(const void *a, const void *b) {
    const row_shift *p = a, *q = b;
    return p->phase != q->phase ? (p->phase > q->phase) - (p->phase < q->phase) : p->row - q->row;
}

static int64_t floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

/* Tiles cover the columns that any row needs and that the stream has. */
static void lay_tiles(pass *work) {
    const ws_dynspec_request *request = work->request;
    int64_t first = INT64_MAX, end = INT64_MIN;
    for (const row_shift *shift = work->shifts; shift < work->shifts + work->cut->rows; shift++) {
        first = WS_MIN(first, shift->delay);
        if (shift->delay + request->columns > end) end = shift->delay + request->columns;
    }
    int64_t stream_first = floor_divide(-request->first, request->bin) - 1;
    end = WS_MIN(end, floor_divide(work->stream->header.nsamp - request->first, request->bin) + 1);
    work->first_column = first > stream_first ? first : stream_first;
    work->tile_columns = request->take < request->bin ? 1 : TILE_SAMPLES / request->bin + 1;
    if (work->shifts[work->cut->rows - 1].phase > 0 && work->tile_columns < STAGGERED_TILE_COLUMNS)
        work->tile_columns = STAGGERED_TILE_COLUMNS;
    work->tiles = (end - work->first_column + work->tile_columns - 1) / work->tile_columns;
}

bool ws_dynspec_fill(ws_dynspec *cut, ws_stream *stream, const ws_dynspec_request *request,
                     const int64_t *shifts, const ws_run *run, ws_error *err) {
    pass work = {cut, stream, request, run, .shifts = malloc(sizeof(row_shift) * (size_t)cut->rows)};
    if (!work.shifts) return ws_fail_memory(err);
    for (int row = 0; row < cut->rows; row++) {
        int64_t delay = floor_divide(shifts[row], request->bin);
        work.shifts[row] = (row_shift){row, delay, shifts[row] - delay * request->bin};
    }
    qsort(work.shifts, (size_t)cut->rows, sizeof(row_shift), by_phase);
    lay_tiles(&work);
    work.block_samples = (ws_stream_is_serial(stream) ? SERIAL_BLOCK_VALUES : BLOCK_VALUES) / cut->rows + 1;
    bool ok = work.tiles <= 0 || (run_pass(&work, err) && ws_run_step(run, "reading", 1, 1, err));
    free(work.shifts);
    return ok;
}
