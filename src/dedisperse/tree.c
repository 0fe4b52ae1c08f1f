/* Turns a pass's DMs into sums of sums. Each row asks every group of channels below it for a partial sum at
 * its DM and time; a group makes the fewest rows that come close enough to all that it is asked for. */
#include <string.h>

#include "dedisperse/passes.h"

#define PROBE_TRIALS 512
#define INDEPENDENT_SWEEP 12.0 /* bins between trials whose noise differs at the widest scale */
#define ENOUGH_ROWS 16.0
#define BROADEST_PART 0.25 /* of its frequency */

/* A row's request. It wants a pulse that passes delay D at time t to be in its bin t + late - dm * D. */
typedef struct {
    double dm, late;
    ws_link *link;
} request;

typedef struct {
    ws_pass *pass;
    const ws_sweep *sweep;
    double bin; /* in samples */
} builder;

/* Of channels [first, end), in bins per unit DM. */
typedef struct {
    int first, end;
    double mean, range;
} group;

static group group_of(const builder *b, int first, int end) {
    double sum = 0, least = INFINITY, most = 0;
    for (int c = first; c < end; c++) {
        const double delay = b->sweep->channel[c];
        sum += delay, least = WS_MIN(least, delay), most = WS_MAX(most, delay);
    }
    return (group){first, end, sum / (end - first) / b->bin, (most - least) / b->bin};
}

static int32_t nearest(double x) {
    return (int32_t)(x + (x < 0 ? -0.5 : 0.5));
}

/* Delays a row until none of its links looks ahead, and returns by how much. */
static int32_t make_causal(ws_link *links, int radix, ws_rows_stage *below) {
    int32_t delay = INT32_MIN;
    for (int i = 0; i < radix && links[i].ring.length; i++)
        delay = WS_MAX(delay, -links[i].lag);
    for (int i = 0; i < radix && links[i].ring.length; i++) {
        int32_t *history = below->history.items + links[i].ring.offset;
        links[i].lag += delay;
        *history = WS_MAX(*history, links[i].lag);
    }
    return delay;
}

static double partial_step(const builder *b, double dm) {
    const ws_pass *pass = b->pass;
    return ws_steps_for(&pass->model, ws_observed_width(&pass->model, dm), pass->resolution).partial / b->bin;
}

/* Covers the requests, which rise in DM, with rows; `made` gets what each row will ask for in turn. */
static int choose_rows(const builder *b, size_t first_row, group own, const request *requests, int count,
                       request *made) {
    const ws_pass *pass = b->pass;
    const int phases = pass->resolution.phases;
    int nrows = 0;
    for (int first = 0, end; first < count; first = end) {
        double step = partial_step(b, requests[first].dm);
        for (end = first + 1; end < count; end++) {
            /* Pulses narrow towards a coherent DM, and the row must suit the narrowest. */
            if (requests[end - 1].dm < pass->model.coherent_dm)
                step = partial_step(b, fmin(requests[end].dm, pass->model.coherent_dm));
            if ((requests[end].dm - requests[first].dm) * own.range >= step) break;
        }
        const double dm = (requests[first].dm + requests[end - 1].dm) / 2;
        int rows[WS_MAX_PHASES] = {-1, -1, -1, -1};
        for (int i = first; i < end; i++) {
            const int32_t parts = nearest((requests[i].late - requests[i].dm * own.mean) * phases);
            const int phase = parts & (phases - 1);
            if (rows[phase] < 0) {
                made[nrows] = (request){dm, dm * own.mean + (double)phase / phases, NULL};
                rows[phase] = nrows++;
            }
            *requests[i].link = (ws_link){{(uint32_t)(first_row + rows[phase]), 1}, (parts - phase) / phases};
        }
    }
    return nrows;
}

static bool supply(const builder *b, int stage, group own, const request *requests, int count);

static bool make_rows(const builder *b, int stage, group own, const request *requests, int count,
                      request *made) {
    ws_rows_stage *rows = b->pass->stages + stage;
    const int radix = b->pass->model.radix, channels = own.end - own.first, nparts = WS_MIN(radix, channels);
    const size_t first_row = rows->history.count,
                 nrows = choose_rows(b, first_row, own, requests, count, made);
    if (!WS_RESERVE(&rows->history, nrows) || !WS_RESERVE(&rows->links, nrows * radix)) return false;
    ws_link *links = rows->links.items + rows->links.count;
    memset(links, 0, nrows * radix * sizeof *links);
    memset(rows->history.items + first_row, 0, nrows * sizeof(int32_t));
    rows->history.count += nrows;
    rows->links.count += nrows * radix;
    for (int part = 0; part < nparts; part++) {
        for (size_t row = 0; row < nrows; row++)
            made[row].link = links + row * radix + part;
        const group below = group_of(b, own.first + ws_band_start(channels, part, nparts),
                                     own.first + ws_band_start(channels, part + 1, nparts));
        if (!supply(b, stage - 1, below, made, (int)nrows)) return false;
    }
    for (size_t row = 0; row < nrows; row++)
        made[row].late = make_causal(links + row * radix, radix, rows - 1);
    for (int i = 0; i < count; i++)
        requests[i].link->lag -= (int32_t)made[requests[i].link->ring.offset - first_row].late;
    return true;
}

static bool supply(const builder *b, int stage, group own, const request *requests, int count) {
    if (stage == 0) {
        for (int i = 0; i < count; i++)
            *requests[i].link =
                (ws_link){{own.first, 1}, nearest(requests[i].late - requests[i].dm * own.mean)};
        return true;
    }
    request *made = malloc(count * sizeof *made);
    const bool ok = made && make_rows(b, stage, own, requests, count, made);
    free(made);
    return ok;
}

static group bands_group(const builder *b, int first, int count) {
    const int nchan = b->sweep->nchan, nbands = b->pass->model.nbands;
    return group_of(b, ws_band_start(nchan, first, nbands), ws_band_start(nchan, first + count, nbands));
}

static bool add_probes(ws_pass *pass, int first, double range) {
    const int count = (int)pass->trials.count - first, nprobes = (count + PROBE_TRIALS - 1) / PROBE_TRIALS;
    for (int s = 0; s < nprobes; s++) {
        const int from = first + ws_band_start(count, s, nprobes),
                  to = first + ws_band_start(count, s + 1, nprobes);
        /* Parts of the band have few trials each, and too large a share of them would be probed. */
        const int wanted = first ? WS_MAX((to - from) * (int)ENOUGH_ROWS / PROBE_TRIALS, 6) : WS_PROBE_ROWS;
        const int nrows = WS_MIN(to - from, wanted), step = (to - from) / nrows;
        const int start = from + (to - from - 1 - (nrows - 1) * step) / 2;
        const double *dms = pass->trial_dms.items + start;
        const double apart = (dms[(ptrdiff_t)(nrows - 1) * step] - dms[0]) * range / INDEPENDENT_SWEEP;
        const double independent = fmin(1 + apart, nrows);
        const ws_noise_probe probe = {start, step, nrows, (int)ceil(ENOUGH_ROWS / independent),
                                      (float)independent};
        for (int trial = from; trial < to; trial++)
            pass->trials.items[trial].probe = (int32_t)pass->probes.count;
        if (!WS_APPEND(&pass->probes, probe)) return false;
    }
    return true;
}

/* Part of the band sweeps less than the whole, so it needs only that share of the DMs. */
static bool add_trials(const builder *b, int first_band, int nbands, bool listed) {
    ws_pass *pass = b->pass;
    const group own = bands_group(b, first_band, nbands);
    const int first = (int)pass->trials.count, last = (int)pass->dms.count - 1;
    const double share = listed || !last ? 1 : own.range / bands_group(b, 0, pass->model.nbands).range;
    const int steps = (int)ceil(last * share);
    for (int i = 0; i <= steps; i++) {
        const double place = steps ? (double)i * last / steps : 0, *dms = pass->dms.items + (int)place;
        const double dm = place > (int)place ? dms[0] + (place - (int)place) * (dms[1] - dms[0]) : dms[0];
        const ws_trial trial = {
            .dm = (float)dm, .first_band = (int16_t)first_band, .nbands = (int16_t)nbands};
        if (!WS_APPEND(&pass->trials, trial) || !WS_APPEND(&pass->trial_dms, dm) ||
            !WS_APPEND(&pass->lateness, dm * own.mean))
            return false;
    }
    return add_probes(pass, first, own.range);
}

static int by_dm(const void *a, const void *b) {
    const request *x = a, *y = b;
    return x->dm != y->dm ? WS_ORDER(x->dm, y->dm) : WS_ORDER(x->link, y->link);
}

static bool link_trials(const builder *b, request *requests, bool mixed) {
    ws_pass *pass = b->pass;
    for (int band = 0; band < pass->model.nbands; band++) {
        int count = 0;
        for (size_t t = 0; t < pass->trials.count; t++) {
            const int place = band - pass->trials.items[t].first_band;
            if (place < 0 || place >= pass->trials.items[t].nbands) continue;
            requests[count++] = (request){pass->trial_dms.items[t], pass->lateness.items[t],
                                          pass->links.items + t * WS_BANDS + place};
        }
        if (mixed) qsort(requests, count, sizeof *requests, by_dm);
        const group own = bands_group(b, band, 1);
        pass->band_delay[band] = own.mean;
        if (!supply(b, pass->model.nstages, own, requests, count)) return false;
    }
    for (size_t t = 0; t < pass->trials.count; t++) {
        double *lateness = pass->lateness.items + t;
        *lateness +=
            make_causal(pass->links.items + t * WS_BANDS, WS_BANDS, pass->stages + pass->model.nstages);
        pass->trials.items[t].lead = (float)-*lateness;
        pass->reach = fmax(pass->reach, *lateness);
    }
    return true;
}

/* Halves and quarters of the band, overlapping by half. A burst's band is a share of its frequency, so the
 * bottom of a very wide receiver is cut finer, wherever parts twice as wide would be too broad for one. */
static bool add_parts(const builder *b, bool listed) {
    for (int nbands = WS_BANDS / 2; nbands; nbands /= 2)
        for (int first = 0; first + nbands <= WS_BANDS; first += WS_MAX(nbands / 2, 1)) {
            const group own = bands_group(b, first, nbands);
            const double span = own.range / (own.mean + b->sweep->top / b->bin) / 2;
            if ((nbands >= WS_BANDS / 4 || 2 * span > BROADEST_PART) && !add_trials(b, first, nbands, listed))
                return false;
        }
    return true;
}

static bool link_pass(ws_pass *pass, const ws_sweep *sweep, bool subbands, bool listed) {
    const builder b = {pass, sweep, 1 << pass->resolution.level};
    if (!add_trials(&b, 0, pass->model.nbands, true)) return false;
    subbands &= pass->model.nbands == WS_BANDS;
    if (subbands && !add_parts(&b, listed)) return false;
    pass->stages[0].history.count = sweep->nchan;
    pass->stages[0].history.items = calloc(sweep->nchan, sizeof(int32_t));
    pass->links.count = pass->trials.count * WS_BANDS;
    pass->links.items = calloc(pass->links.count, sizeof(ws_link));
    request *requests = malloc(pass->trials.count * sizeof *requests);
    const bool ok =
        pass->stages[0].history.items && pass->links.items && requests && link_trials(&b, requests, subbands);
    free(requests);
    return ok;
}

bool ws_passes_link(ws_passes *passes, const ws_sweep *sweep, bool subbands, bool listed, int threads) {
    bool ok = true;
#pragma omp parallel for num_threads(WS_MIN(threads, passes->count)) schedule(dynamic) reduction(& : ok)
    for (int p = 0; p < passes->count; p++)
        ok &= link_pass(passes->items + p, sweep, subbands, listed);
    return ok;
}
