#include "periodic/harmonics.h"

#include "common/harmonics.h"
#include "periodic/significance.h"

#define LEAST_MARGIN 32         /* bins: a line between two bins keeps all but 1% of its power within these */
#define POWERS_AT_ONCE 0x1p25   /* of one series: what a cache can hope to hold */
#define MOST_HITS (1 << 16)     /* fetched at a time */
#define STRICTEST_LOG_P (-40.0) /* a stricter threshold would need powers that bytes hold only roughly */

static double first_place(const ws_grid *grid, int stage) {
    return floor(2 * grid->lowest_hz * (double)grid->length * grid->tsamp_s * (1 << stage)) - 1;
}

static double end_place(const ws_grid *grid, double top_hz) {
    const double length = (double)grid->length;
    return fmin(ceil(2 * top_hz * length * grid->tsamp_s) + 2, length);
}

double ws_harmonics_chances(const ws_grid *grid, int harmonics) {
    double chances = 0;
    for (int stage = 0; 1 << stage <= harmonics; stage++)
        chances += fmax(end_place(grid, grid->top_hz) - first_place(grid, stage), 0) +
                   fmax(end_place(grid, grid->moving_top_hz) - first_place(grid, stage), 0) *
                       (grid->nsegments * grid->ntrials - 1);
    return chances;
}

static void set_top(ws_harmonics *search, double top_hz) {
    ws_powers_job *job = &search->powers;
    search->harvest.sums.end_place = (int32_t)end_place(search->grid, top_hz);
    job->nbands = (search->harvest.sums.end_place - 1) / 2 / job->subbands.step + 1;
    job->powers.stride = 2L * job->nbands * job->subbands.step + WS_POWERS_SLACK;
}

ws_harmonics ws_harmonics_plan(const ws_grid *grid, const ws_spectrum *spectrum, int harmonics,
                               double log_p) {
    ws_harmonics search = {.grid = grid, .spectrum = spectrum};
    const double padded_s = (double)spectrum->length * grid->tsamp_s;
    ws_harmonics_job *sums = &search.harvest.sums;
    sums->nstages = ilogb(harmonics) + 1;
    ws_powers_job *job = &search.powers;
    const double spread =
        ws_spread_bins(ws_drift_bins(grid->accel.fine * grid->accel.step, grid->moving_top_hz, padded_s),
                       ws_wobble_bins(grid->jerk.fine * grid->jerk.step, grid->moving_top_hz, padded_s));
    job->subbands.margin = LEAST_MARGIN + 16 * (int)ceil(spread / 2 / 16);
    job->subbands.step = WS_SUBBAND - 2 * job->subbands.margin;
    job->drift = (float)ws_drift_bins(grid->accel.step, 1 / padded_s, padded_s);
    job->wobble = (float)ws_wobble_bins(grid->jerk.step, 1 / padded_s, padded_s);
    job->middle = (float)((double)grid->count / 2 / (double)spectrum->length);
    job->naccels = 2 * grid->accel.fine + 1;
    set_top(&search, grid->top_hz);
    job->subbands.count = job->nbands;
    search.powers_bytes =
        job->powers.stride * (size_t)fmin(ceil(POWERS_AT_ONCE / (double)job->powers.stride), grid->ntrials);
    sums->ncells = ws_cells_summed(sums);
    for (int stage = 0; stage < sums->nstages; stage++) {
        sums->first_place[stage] = (int32_t)fmin(first_place(grid, stage), sums->end_place);
        sums->least_sum[stage] =
            (uint32_t)(WS_POWER_ONE * ws_powers_with_tail(1 << stage, fmax(log_p, STRICTEST_LOG_P)));
    }
    return search;
}

static size_t count_entries(const ws_harmonics *search, int nseries) {
    return (size_t)nseries * search->harvest.sums.nstages * search->harvest.sums.ncells;
}

void ws_harmonics_lay_out(ws_harmonics *search, ws_arena *memory) {
    const size_t batch = search->spectrum->batch, entries = count_entries(search, (int)batch);
    ws_powers_job *job = &search->powers;
    job->subbands.values =
        ws_arena_take(memory, batch * job->subbands.count * WS_SUBBAND * 2 * sizeof(float));
    job->powers.values = ws_arena_take(memory, batch * search->powers_bytes);
    search->harvest.sums.best = ws_arena_take(memory, entries * sizeof(uint32_t));
    search->harvest.capacity = (uint32_t)WS_MIN(entries, MOST_HITS);
    search->harvest.hits = ws_arena_take(memory, search->harvest.capacity * sizeof(ws_hit));
    search->harvest.count = ws_arena_take(memory, sizeof(uint32_t));
}

static ws_line line_of(const ws_harmonics *search, ws_line line, const ws_hit *hit) {
    const ws_grid *grid = search->grid;
    const ws_arc arc = ws_grid_arc(grid, line.segment, hit->trial);
    line.accel_m_s2 = arc.accel_m_s2, line.jerk_m_s3 = arc.jerk_m_s3, line.harmonics = 1 << hit->stage;
    line.freq_hz = hit->place / (2.0 * line.harmonics * (double)search->spectrum->length * grid->tsamp_s);
    memcpy(line.powers, hit->powers, sizeof line.powers);
    for (int k = 0; k < line.harmonics; k++)
        line.score += ws_decode_power(hit->powers[k]);
    line.score /= WS_POWER_ONE;
    line.log_p = ws_log_powers_tail(line.harmonics, line.score);
    return line;
}

/* A flood of hits is fetched in pieces, none of which can overflow. */
static bool harvest(const ws_harmonics *search, const ws_line *origins, int64_t first, int64_t end,
                    ws_lines *lines, ws_error *err) {
    ws_device *device = search->spectrum->run->device;
    ws_harvest_job job = search->harvest;
    uint32_t count;
    job.first = first, job.end = end;
    device->backend->fill(device, WS_QUEUE_MAIN, job.count, 0, sizeof count);
    device->backend->fourier->harvest(device, &job);
    if (!device->backend->download(device, WS_QUEUE_MAIN, &count, job.count, sizeof count, err)) return false;
    if (!count) return true;
    if (count > job.capacity)
        return harvest(search, origins, first, (first + end) / 2, lines, err) &&
               harvest(search, origins, (first + end) / 2, end, lines, err);
    ws_hit *hits = malloc(count * sizeof *hits);
    const bool ok =
        hits && WS_RESERVE(lines, count)
            ? device->backend->download(device, WS_QUEUE_MAIN, hits, job.hits, count * sizeof *hits, err)
            : ws_fail_memory(err);
    for (uint32_t i = 0; ok && i < count; i++)
        lines->items[lines->count++] = line_of(search, origins[hits[i].series], hits + i);
    free(hits);
    return ok;
}

bool ws_harmonics_search(ws_harmonics *search, const ws_line *origins, int nseries, ws_lines *lines,
                         ws_error *err) {
    const ws_run *run = search->spectrum->run;
    ws_device *device = run->device;
    const ws_fourier_kernels *kernels = device->backend->fourier;
    const size_t entries = count_entries(search, nseries);
    const ws_grid *grid = search->grid;
    ws_powers *powers = &search->powers.powers;
    kernels->split(device, &search->spectrum->whiten.spectra, &search->powers.subbands);
    device->backend->fill(device, WS_QUEUE_MAIN, search->harvest.sums.best, 0, entries * sizeof(uint32_t));
    powers->nseries = nseries;
    for (powers->first_trial = 0; powers->first_trial < grid->ntrials;
         powers->first_trial += powers->ntrials) {
        if (ws_run_interrupted(run)) return ws_fail(err, "interrupted");
        const bool taller = !origins->segment && !powers->first_trial && grid->top_hz > grid->moving_top_hz;
        set_top(search, taller ? grid->top_hz : grid->moving_top_hz);
        const int room = taller ? 1 : (int)(search->powers_bytes / powers->stride);
        powers->ntrials = WS_MIN(room, grid->ntrials - powers->first_trial);
        search->harvest.sums.powers = *powers;
        kernels->powers(device, &search->powers);
        kernels->sum_harmonics(device, &search->harvest.sums);
        if (!harvest(search, origins, 0, (int64_t)entries, lines, err)) return false;
    }
    return true;
}
