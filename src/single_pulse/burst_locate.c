#include "single_pulse/burst_locate.h"

#include <math.h>
#include <stdlib.h>

#include "sinks/dm_time.h"

#define COLUMNS_A_WIDTH 14
#define LEAST_WIDTHS 48 /* in a cut-out, most of which are for the noise */
#define CELLS (1 << 21)
#define LEAST_COLUMNS 688 /* rows of a power of two would share their places in the cache */
#define MOST_COLUMNS 4000
#define CLEAR_SNR 5.5
#define BLIND_STEP_S 2.5e-4 /* the resolution of the search when the width is unknown */
#define BLIND_REACH_S 0.05
#define BLIND_MAX_WIDTH_S 0.1

/* In columns: how far the burst may be from the guess in time and in sweep, and how wide it may be. */
typedef struct {
    int time, sweep, min_width, max_width;
} reach;

ws_indices ws_burst_columns(const ws_dynspec *cut, const ws_burst_place *place, double before, double after) {
    return (ws_indices){(int)fmin(fmax(floor(place->time - before * place->width), 0), cut->columns - 1),
                        (int)fmin(fmax(ceil(place->time + after * place->width), 1), cut->columns)};
}

static reach reach_for(double width, double step_s) {
    if (width > 0)
        return (reach){(int)ceil(2 * width) + 1, (int)ceil(3 * width) + 1, (int)ceil(width / 6),
                       (int)ceil(2 * width)};
    int columns = (int)fmax(BLIND_REACH_S / step_s, 8);
    return (reach){columns, columns, 1, (int)fmax(BLIND_MAX_WIDTH_S / step_s, 8)};
}

static ws_indices rows_within(const ws_dynspec *cut, double lo_mhz, double hi_mhz) {
    ws_indices rows = {cut->rows, 0};
    for (int r = 0; r < cut->rows; r++)
        if (cut->row[r].freq_mhz >= lo_mhz && cut->row[r].freq_mhz <= hi_mhz) {
            if (r < rows.first) rows.first = r;
            rows.end = r + 1;
        }
    return rows.first < rows.end ? rows : (ws_indices){0, cut->rows};
}

/* Moves `place` to the highest boxcar S/N within reach of it, if that is above `*highest`. */
static bool climb(const ws_dynspec *cut, ws_indices rows, reach within, ws_burst_place *place, float *highest,
                  const ws_run *run, ws_error *err) {
    double sweep = fabs(cut->row[rows.end - 1].sweep - cut->row[rows.first].sweep),
           step = sweep > 0 ? 1 / sweep : 0;
    int steps = sweep > 0 ? within.sweep : 0;
    ws_dm_time_request request = {
        cut->dm - steps * step, step,     2 * steps + 1, rows.first, rows.end, (int)place->time - within.time,
        2 * within.time + 1,    .pool = 1};
    float *plane = malloc(sizeof(float) * (size_t)request.trials * (size_t)request.columns);
    if (!plane) return ws_fail_memory(err);
    bool ok = true;
    for (int width = within.min_width; ok && width <= within.max_width; width += (width + 1) / 2) {
        request.min_width = request.max_width = width;
        ok = ws_dm_time(cut, &request, run, plane, err);
        for (int i = 0; ok && i < request.trials * request.columns; i++) {
            if (!(plane[i] > *highest)) continue;
            int trial = i / request.columns, column = request.first_column + i % request.columns;
            *highest = plane[i];
            *place = (ws_burst_place){column + (width % 2 ? 0.5 : 0), width, request.first_dm + trial * step};
        }
    }
    free(plane);
    return ok;
}

/* Looks close to the guess first, since a track that only crosses a bright neighbour can outshine a burst. */
static bool search(const ws_dynspec *cut, const ws_burst_guess *guess, reach within, ws_burst_place *place,
                   const ws_run *run, ws_error *err) {
    const ws_indices rows = rows_within(cut, guess->freq_lo_mhz, guess->freq_hi_mhz);
    const reach close = {(within.time + 3) / 4, (within.sweep + 3) / 4, within.min_width,
                         within.max_width * 3 / 4 + 1};
    const ws_burst_place start = *place;
    float highest = -INFINITY;
    if (guess->width_s > 0 && !climb(cut, rows, close, place, &highest, run, err)) return false;
    if (highest > CLEAR_SNR) return true;
    *place = start, highest = -INFINITY;
    return climb(cut, rows, within, place, &highest, run, err) &&
           (highest > -INFINITY || ws_fail(err, "there are no data at that time and DM"));
}

static reach reach_in(const ws_burst_guess *guess, double step_s) {
    reach within = reach_for(guess->width_s / step_s, step_s);
    /* With no width to keep it close, the search would go on to a brighter candidate's burst. */
    for (int i = 0; guess->width_s == 0 && i < guess->nothers; i++) {
        const double apart = fabs(guess->others[i].time_s - guess->time_s) / step_s;
        if (apart >= 1 && apart < 2 * within.time)
            within.time = within.sweep = within.max_width = (int)fmax(apart / 2, 8);
    }
    if (guess->dm_fixed) within.sweep = 0;
    return within;
}

bool ws_burst_request(ws_dynspec_request *request, const ws_header *header, const ws_burst_guess *guess,
                      ws_burst_view view, ws_error *err) {
    double wanted_s = guess->width_s > 0 ? guess->width_s / COLUMNS_A_WIDTH : BLIND_STEP_S;
    if (view.step_s > 0)
        wanted_s = fmin(wanted_s, fmax(view.step_s, LEAST_WIDTHS * guess->width_s / MOST_COLUMNS));
    const double bin = fmax(1, round(wanted_s / header->tsamp_s)), step_s = bin * header->tsamp_s;
    const double sample = (guess->time_s - header->start_s) / header->tsamp_s;
    if (!(fabs(sample) < 1e15 && bin < (double)header->nsamp))
        return ws_fail(err, "there are no data at that time and width");

    const double needed = LEAST_WIDTHS * (guess->width_s > 0 ? guess->width_s : BLIND_REACH_S / 6) / step_s;
    const int columns =
        (int)fmin(fmax(fmax((double)CELLS / header->nchan, needed), LEAST_COLUMNS), MOST_COLUMNS);
    const reach within = reach_in(guess, step_s);
    const int middle = columns / 2, busy = within.time + within.max_width;
    *request = (ws_dynspec_request){.first = (int64_t)(floor(sample) - middle * bin),
                                    .bin = (int64_t)bin,
                                    .take = (int64_t)bin,
                                    .columns = columns,
                                    .dm = guess->dm,
                                    .dispersion_constant = guess->dispersion_constant,
                                    .skip_first = busy < middle / 2 ? middle - busy : middle / 2,
                                    .skip_end = 3 * busy < middle / 2 ? middle + 3 * busy : 3 * middle / 2};
    return true;
}

bool ws_burst_locate(ws_dynspec *cut, ws_burst_place *place, ws_burst_reader *reader,
                     const ws_burst_guess *guess, ws_burst_view view, const ws_run *run, ws_error *err) {
    const ws_header *header = &reader->stream->header;
    ws_dynspec_request request = {0};
    *cut = (ws_dynspec){0};
    if (!ws_burst_request(&request, header, guess, view, err)) return false;
    /* A smaller cut-out would change the result, which must not depend on the memory allowed. */
    const size_t bytes = ws_burst_cut_bytes(header, &request);
    if (run->memory && bytes > run->memory)
        return ws_fail(
            err,
            "measuring a burst needs %zu MiB, and %zu MiB is allowed: raise --memory, or :downsample "
            "the channels",
            (bytes >> 20) + 1, run->memory >> 20);
    const double step_s = (double)request.bin * header->tsamp_s;
    const reach within = reach_in(guess, step_s);
    const int middle = request.columns / 2, spared = view.spared ? within.time : 0;
    *place = (ws_burst_place){middle, 1, guess->dm};
    return ws_burst_read(cut, reader, &request, middle - spared, middle + spared, run, err) &&
           ws_dynspec_drop_unsteady(cut, (int)fmax(guess->width_s / step_s, 8), request.skip_first,
                                    request.skip_end, err) &&
           search(cut, guess, within, place, run, err);
}
