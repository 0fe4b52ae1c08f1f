#include "sinks/dynspec.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/budget.h"
#include "common/blocks.h"
#include "core/physics.h"
#include "core/robust.h"
#include "pipeline/executor.h"
#include "stages/downsample.h"

#define MAX_SAMPLE 0x1p52      /* sample numbers beyond this are not whole in a double */
#define LEAST_NOISE_COLUMNS 32 /* with fewer outside the burst, its columns count as noise too */
#define UNSTEADY_SIGMA 6

static bool describe_rows(ws_dynspec *cut, const ws_header *header, const ws_dynspec_request *request,
                          int64_t *shifts, ws_error *err) {
    double bin = (double)request->bin, unit = request->take < request->bin ? bin : 1;
    const double per_dm = request->dispersion_constant / header->tsamp_s;
    for (int r = 0; r < cut->rows; r++) {
        double freq = header->freqs_mhz[r];
        /* A time series is already dedispersed, to the reference frequency. */
        double sweep = isnan(header->dm) && freq > 0 ? ws_delay_s(per_dm, freq, header->ref_freq_mhz) : 0;
        double delay = request->dm * sweep;
        if (!(fabs(delay) < MAX_SAMPLE)) return ws_fail(err, "DM %g is too large for this band", request->dm);
        shifts[r] = (int64_t)(round(delay / unit) * unit);
        cut->row[r] = (ws_dynspec_row){
            .freq_mhz = freq, .sweep = sweep / bin, .lag = (delay - (double)shifts[r]) / bin};
    }
    return true;
}

/* ---- Reading ---- */

static size_t count_planes(const ws_dynspec_request *request) {
    return request->stokes ? 4 : 1;
}

/* A task takes a tile of time. It owns the cells that start in that tile, and reads on until they end. */
typedef struct {
    const ws_dynspec_request *request;
    const int64_t *shifts; /* [row]; NULL if all are 0 */
    ws_average_job cells;
    int64_t first_column, tile_columns;
    int64_t stagger; /* the most that a row's cells start after a column does */
} tiling;

static bool read_tile(void *user, ws_cursor *cursor, int64_t tile, ws_error *err) {
    const tiling *tiles = user;
    const ws_dynspec_request *request = tiles->request;
    const int64_t column = tiles->first_column + tile * tiles->tile_columns;
    ws_average_job job = tiles->cells;
    const ws_averaging room = {ws_task_floats(cursor), ws_task_scratch(cursor)};
    job.from = request->first + column * request->bin;
    if (request->stretch > 1) {
        job.start = job.from, job.step = job.take;
        job.means += column, job.nbins = (int)WS_MIN(request->stretch, job.nbins - column);
    }
    job.to = job.from + tiles->tile_columns * job.step;
    if (tiles->shifts) {
        job.delays = (const int64_t *)(room.sums + 2 * count_planes(request) * job.nchan);
        ws_upload(cursor->worker, job.delays, tiles->shifts, job.nchan * sizeof *job.delays);
    }
    const int64_t end = job.to - job.step + tiles->stagger + job.take;
    return ws_average(cursor, (ws_range){WS_MAX(job.from, 0), WS_MIN(end, cursor->stream->header.nsamp)}, job,
                      (int64_t)job.nchan * request->columns, room, err);
}

/* Tiles cover the columns that any row needs and that the stream has. Returns how many there are. */
static int64_t lay_tiles(tiling *tiles, const int64_t *shifts, const ws_cursor *cursor) {
    /* Tiles are long, because what one reads beyond its end is computed again by the next. */
    enum { STAGGERED_COLUMNS = 16, HEAVY_GRAINS = 8 };
    const ws_dynspec_request *request = tiles->request;
    const int64_t bin = request->bin;
    int64_t first = INT64_MAX, end = INT64_MIN;
    for (int row = 0; row < tiles->cells.nchan; row++) {
        const int64_t delay = -ws_divide_up(-shifts[row], bin);
        first = WS_MIN(first, delay), end = WS_MAX(end, delay + request->columns);
        tiles->stagger = WS_MAX(tiles->stagger, shifts[row] - delay * bin);
        if (shifts[row]) tiles->shifts = shifts;
    }
    tiles->first_column = WS_MAX(first, -ws_divide_up(request->first, bin) - 1);
    end = WS_MIN(end, ws_divide_up(cursor->stream->header.nsamp - request->first, bin));
    const int64_t columns = ws_divide_up(cursor->grain * (cursor->stream->heavy ? HEAVY_GRAINS : 1), bin);
    tiles->tile_columns = request->stretch > 1 || request->take < bin ? WS_MAX(request->stretch, 1)
                          : tiles->stagger                            ? WS_MAX(columns, STAGGERED_COLUMNS)
                                                                      : columns;
    if (request->stretch <= 1)
        tiles->tile_columns = WS_CLAMP(end - tiles->first_column, 1, tiles->tile_columns);
    return ws_divide_up(end - tiles->first_column, tiles->tile_columns);
}

bool ws_dynspec_fill(ws_dynspec *cut, const ws_stream *stream, const ws_dynspec_request *request,
                     const int64_t *shifts, const ws_run *run, ws_error *err) {
    const size_t bytes = count_planes(request) * cut->rows * cut->columns * sizeof(float);
    const ws_request reading = {
        "reading", .products = request->stokes, .absent = NAN,
        .scratch_bytes = cut->rows * (2 * count_planes(request) * sizeof(ws_running_sum) + sizeof *shifts)};
    ws_pipeline *pipeline = ws_pipeline_open(stream, &reading, run, err);
    if (!pipeline) return false;
    const ws_cursor *cursor = ws_pipeline_cursor(pipeline, 0);
    ws_device *device = cursor->worker->device;
    const ws_backend *backend = device->backend;
    float *values = backend->host_memory ? cut->values : ws_device_alloc(device, reading.task, bytes, err);
    tiling tiles = {request, .cells = {.nchan = cut->rows,
                                       .channels = 1,
                                       .start = request->first,
                                       .step = request->bin,
                                       .take = request->take,
                                       .nbins = cut->columns,
                                       .least = (request->take + 1) / 2,
                                       .means = values,
                                       .bin_stride = 1,
                                       .channel_stride = cut->columns}};
    const int64_t count = lay_tiles(&tiles, shifts, cursor);
    if (values) backend->fill(device, WS_QUEUE_MAIN, values, 0xff, bytes); /* NANs */
    const bool ok = values && backend->wait(device, WS_QUEUE_MAIN, err) &&
                    ws_pipeline_run(pipeline, count, read_tile, &tiles, err) &&
                    (values == cut->values || ws_download(cursor->worker, cut->values, values, bytes, err));
    if (values != cut->values) backend->release(device, values);
    ws_pipeline_close(pipeline);
    return ok && ws_run_step(run, reading.task, 1, 1, err);
}

/* ---- Rows in units of their noise ---- */

static void blank(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = NAN;
}

/* `scratch` has room for a row. */
static void normalise_row(ws_dynspec *cut, int r, int skip_first, int skip_end, float *scratch) {
    float *values = ws_dynspec_values(cut, r);
    memcpy(scratch, values, sizeof(float) * (size_t)cut->columns);
    blank(scratch + skip_first, skip_end - skip_first);
    ws_robust noise = ws_robust_moments(scratch, cut->columns);
    if (skip_end > skip_first && (noise.count < LEAST_NOISE_COLUMNS || noise.sigma == 0))
        noise = ws_robust_moments(values, cut->columns);

    double mean = noise.mean, scale = noise.sigma > 0 ? 1 / noise.sigma : NAN;
    int absent = 0;
#pragma omp simd reduction(+ : absent)
    for (int i = 0; i < cut->columns; i++) {
        values[i] = (float)((values[i] - mean) * scale);
        absent += values[i] != values[i];
    }
    cut->row[r].level = noise.count > 0 ? mean : NAN;
    cut->row[r].absent_share = (double)absent / cut->columns;
}

bool ws_dynspec_normalise(ws_dynspec *cut, const ws_dynspec_request *request, int threads, ws_error *err) {
    bool ok = true;
#pragma omp parallel num_threads(threads) reduction(&& : ok)
    {
        float *scratch = malloc(sizeof(float) * (size_t)cut->columns);
        ok = scratch != NULL;
#pragma omp for schedule(dynamic, 16)
        for (int r = 0; r < cut->rows; r++)
            if (scratch) normalise_row(cut, r, request->skip_first, request->skip_end, scratch);
        free(scratch);
    }
    return ok || ws_fail_memory(err);
}

static bool is_sound(const ws_dynspec_request *request, int rows) {
    return request->columns >= 1 && (int64_t)request->columns * rows <= WS_DYNSPEC_MAX_CELLS &&
           request->take >= 1 && request->take <= request->bin && request->skip_first >= 0 &&
           request->skip_first <= request->skip_end && request->skip_end <= request->columns &&
           fabs((double)request->first) + (double)request->bin * request->columns < MAX_SAMPLE;
}

bool ws_dynspec_start(ws_dynspec *cut, const ws_header *header, const ws_dynspec_request *request,
                      int64_t **shifts, ws_error *err) {
    if (!is_sound(request, header->nchan))
        return ws_fail(err, "cannot cut out %d columns of %d channels", request->columns, header->nchan);
    size_t rows = (size_t)header->nchan, cells = count_planes(request) * rows * (size_t)request->columns;
    *cut = (ws_dynspec){.rows = header->nchan,
                        .columns = request->columns,
                        .bin = request->bin,
                        .first_s = header->start_s + (double)request->first * header->tsamp_s,
                        .step_s = (double)request->bin * header->tsamp_s,
                        .dm = request->dm,
                        .row_width_mhz = header->chan_width_mhz,
                        .row = malloc(rows * sizeof(ws_dynspec_row)),
                        .values = malloc(cells * sizeof(float))};
    *shifts = malloc(rows * sizeof **shifts);
    return cut->row && cut->values && *shifts ? describe_rows(cut, header, request, *shifts, err)
                                              : ws_fail_memory(err);
}

bool ws_dynspec_read(ws_dynspec *cut, ws_stream *stream, const ws_dynspec_request *request, const ws_run *run,
                     ws_error *err) {
    *cut = (ws_dynspec){0};
    int group = (stream->header.nchan + WS_DYNSPEC_MAX_ROWS - 1) / WS_DYNSPEC_MAX_ROWS;
    ws_stream *rows =
        group > 1 ? ws_stream_downsample(stream, 1, group, false, err) : ws_stream_retain(stream);
    int64_t *shifts = NULL;
    bool ok = rows && ws_dynspec_start(cut, &rows->header, request, &shifts, err) &&
              ws_dynspec_fill(cut, rows, request, shifts, run, err) &&
              (request->stokes || ws_dynspec_normalise(cut, request, run->threads, err));
    free(shifts);
    ws_stream_release(rows);
    return ok;
}

void ws_dynspec_free(ws_dynspec *cut) {
    free(cut->row);
    free(cut->values);
    free(cut->saturated);
    *cut = (ws_dynspec){0};
}

/* The logarithm of the variance of sums of `width` columns; NAN if there are too few. */
static float unsteadiness(const ws_dynspec *cut, int row, int width, int skip_first, int skip_end) {
    const float *values = ws_dynspec_values(cut, row);
    double squares = 0, blocks = 0;
    for (int first = 0; first + width <= cut->columns; first += width) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int i = first; i < first + width; i++)
            sum += values[i];
        if (isnan(sum) || (first < skip_end && first + width > skip_first)) continue;
        squares += (double)sum * sum;
        blocks++;
    }
    return blocks >= 8 ? (float)log(squares / blocks) : NAN;
}

bool ws_dynspec_drop_unsteady(ws_dynspec *cut, int width, int skip_first, int skip_end, ws_error *err) {
    float *scores = calloc((size_t)cut->rows, sizeof(float));
    if (!scores) return ws_fail_memory(err);
    for (int r = 0; r < cut->rows; r++)
        scores[r] = unsteadiness(cut, r, width, skip_first, skip_end);
    ws_robust usual = ws_robust_moments(scores, cut->rows);
    for (int r = 0; r < cut->rows; r++)
        if (scores[r] > usual.mean + fmax(UNSTEADY_SIGMA * usual.sigma, M_LN2)) {
            blank(ws_dynspec_values(cut, r), cut->columns);
            cut->row[r].absent_share = 1;
        }
    free(scores);
    return true;
}

void ws_dynspec_add_row(const ws_dynspec *cut, int row, int64_t first, int count, float *sum, float *live) {
    int64_t from = first < 0 ? -first : 0, to = first + count > cut->columns ? cut->columns - first : count;
    const float *values = ws_dynspec_values(cut, row);
#pragma omp simd
    for (int64_t i = from; i < to; i++)
        sum[i] += values[first + i] == values[first + i] ? values[first + i] : 0;
    if (!live) return;
#pragma omp simd
    for (int64_t i = from; i < to; i++)
        live[i] += values[first + i] == values[first + i] ? 1.0f : 0.0f;
}

bool ws_dynspec_sum(const ws_dynspec *cut, int first, int end, float *dst, ws_error *err) {
    float *live = calloc((size_t)cut->columns, sizeof(float));
    if (!live) return ws_fail_memory(err);
    memset(dst, 0, sizeof(float) * (size_t)cut->columns);
    for (int r = first; r < end; r++)
        ws_dynspec_add_row(cut, r, 0, cut->columns, dst, live);
    for (int i = 0; i < cut->columns; i++)
        dst[i] = live[i] > 0 ? dst[i] / sqrtf(live[i]) : NAN;
    free(live);
    return true;
}
