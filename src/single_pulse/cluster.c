#include "single_pulse/cluster.h"

#define MOST_REFITS 2
/* A peak is explained if it is below its echo times this, plus what noise adds to the best of many. */
#define ECHO_SLACK 1.15
#define NOISE_SLACK 4.5
#define LEAST_ECHO 0.5
#define LEAST_SHADOW                                                                                         \
    0.15 /* a burst that fills little of the band has an echo many times that of a flat one */
/* The fast search takes most of a long echo for baseline. What is left suits only a pass's widest filters, so
 * a peak in a narrower one is likely to be a burst whose track crosses this one's. */
#define LONG_ECHO_BINS 160
#define NARROW_BINS 8
#define LONG_ECHO_LEAVES 2.0
#define NEAR_WIDTHS 8

typedef struct {
    float near,
        far; /* echoes of measured pulses: the sum of those at about its DM, and the most of the rest */
    bool settled;
    int round;    /* the last in which a brighter peak's echo reached it */
    float shadow; /* that echo */
} peak_state;

typedef struct {
    ws_clusterer *owner;
    ws_event *peaks; /* by time */
    peak_state *states;
    size_t *ranked; /* the unsettled, brightest first */
    size_t count, nranked;
    double lowest_dm, highest_dm, widest;
    ws_events seeds;
    ws_pulse_list fresh; /* of this round */
    bool fruitless;      /* was the last */
} clustering;

static int by_time(const void *a, const void *b) {
    const int order = WS_ORDER(((const ws_event *)a)->time, ((const ws_event *)b)->time);
    return order ? order : ws_brightest_first(a, b);
}

static int by_rank(const void *a, const void *b, void *peaks) {
    return ws_brightest_first((ws_event *)peaks + *(const size_t *)a, (ws_event *)peaks + *(const size_t *)b);
}

static size_t first_from(const clustering *c, double time) {
    size_t low = 0, high = c->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (c->peaks[middle].time < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The peaks that the event's echo can reach. Spread over a time T, it fades as the root of both widths over
 * T; in part of the band, T is that part of the difference in sweeps. One channel's share never fades. */
static void nearby(const clustering *c, const ws_event *event, double least, size_t *first, size_t *end) {
    const double longest = c->owner->fit.sweep->longest, widths = 2.2 * hypot(event->fwhm, c->widest);
    const double fades =
        event->snr > least * c->owner->fit.sweep->nchan
            ? INFINITY
            : 2.5 * event->snr * sqrt(event->fwhm * c->widest) / least * (c->owner->fit.fit_band ? 8 : 1);
    *first = first_from(c, event->time - WS_CLAMP((c->highest_dm - event->dm) * longest, 0, fades) - widths);
    *end = first_from(c, event->time + WS_CLAMP((event->dm - c->lowest_dm) * longest, 0, fades) + widths);
}

static bool is_explained(double snr, double echo) {
    return echo >= LEAST_ECHO && snr < ECHO_SLACK * echo + NOISE_SLACK;
}

/* The parts of one burst add up in a wide filter. A pulsar's many crossing tracks add up too, but to a level
 * that the baseline takes away. A seed's echo is not remembered: it only settles what it would have. */
static void explain(clustering *c, const ws_event *event, bool measured) {
    const ws_sweep *sweep = c->owner->fit.sweep;
    size_t first, end;
    for (nearby(c, event, LEAST_ECHO, &first, &end); first < end; first++) {
        const ws_event *peak = c->peaks + first;
        peak_state state = c->states[first];
        if (state.settled) continue;
        double echo = ws_echo(sweep, event, peak);
        if (echo == 0) continue;
        const double spread = ws_spread(sweep, event, peak);
        if (peak->fwhm < (float)(NARROW_BINS << peak->level) && spread > LONG_ECHO_BINS << peak->level)
            echo = fmin(echo, LONG_ECHO_LEAVES);
        if (spread < NEAR_WIDTHS * (event->fwhm + peak->fwhm))
            state.near += (float)echo;
        else
            state.far = WS_MAX(state.far, (float)echo);
        if (measured) c->states[first] = state;
        c->states[first].settled = is_explained(peak->snr, state.near + state.far);
    }
}

/* Once rounds stop finding pulses, what is left is echoes, and only those that a seed would settle wait for
 * it. */
static void cast_shadow(clustering *c, const ws_event *event, int round) {
    size_t first, end;
    for (nearby(c, event, c->fruitless ? LEAST_ECHO : LEAST_SHADOW, &first, &end); first < end; first++) {
        const double snr = c->peaks[first].snr;
        peak_state *state = c->states + first;
        if (state->settled || (state->round == round && is_explained(snr, 2 * state->shadow))) continue;
        const float echo = (float)ws_echo(c->owner->fit.sweep, event, c->peaks + first);
        if (c->fruitless ? !is_explained(snr, echo) : echo < LEAST_SHADOW) continue;
        state->shadow = state->round == round ? WS_MAX(state->shadow, echo) : echo;
        state->round = round;
    }
}

/* A peak in a brighter one's shadow waits for a later round. If it is a burst of its own, its echoes wait
 * too. */
static bool choose_seeds(clustering *c, int round) {
    size_t kept = 0;
    c->seeds.count = 0;
    for (size_t i = 0; i < c->nranked; i++) {
        const size_t index = c->ranked[i];
        const ws_event *peak = c->peaks + index;
        peak_state *state = c->states + index;
        if (state->settled) continue;
        const bool waits = state->round == round;
        if (waits) c->ranked[kept++] = index;
        if (waits && is_explained(peak->snr, 2 * state->shadow)) continue;
        if (!waits && !WS_APPEND(&c->seeds, *peak)) return false;
        state->settled = !waits;
        cast_shadow(c, peak, round);
    }
    c->nranked = kept;
    return true;
}

/* Either finds the pulses around each event, or improves the pulse that each stands for. */
typedef struct {
    int count;
    ws_event events[WS_MOST_BATCH];
    ws_pulse *rough[WS_MOST_BATCH];
    ws_pulse_list found[WS_MOST_BATCH];
} batch;

static bool measure(ws_clusterer *owner, batch *b, ws_error *err) {
    ws_cutout cutouts[WS_MOST_BATCH];
    const double started_s = ws_now_s();
    const bool ok = ws_cutout_cache_get(&owner->cache, b->events, b->count, cutouts, err);
    const double filled_s = ws_now_s();
    bool fitted = true;
#pragma omp parallel for num_threads(owner->cache.source.run->threads) schedule(dynamic) reduction(& : fitted)
    for (int i = 0; i < b->count; i++) {
        if (ok)
            fitted &= b->rough[i] ? ws_fit_again(cutouts + i, &owner->fit, b->rough[i])
                                  : ws_fit_pulses(cutouts + i, &owner->fit, b->found + i);
        ws_cutout_free(cutouts + i);
    }
    owner->cutting_s += filled_s - started_s;
    owner->fitting_s += ws_now_s() - filled_s;

    return ok && (fitted || ws_fail_memory(err));
}

static bool measure_seeds(clustering *c, ws_error *err) {
    /* Neighbours in time share their reading. */
    qsort(c->seeds.items, c->seeds.count, sizeof(ws_event), by_time);
    c->fresh.count = 0;
    bool ok = true;
    for (size_t first = 0; ok && first < c->seeds.count; first += c->owner->batch) {
        batch b = {.count = (int)WS_MIN((size_t)c->owner->batch, c->seeds.count - first)};
        for (int i = 0; i < b.count; i++)
            b.events[i] = c->seeds.items[first + i];
        ok = measure(c->owner, &b, err);
        for (int i = 0; i < b.count; i++) {
            if (!b.found[i].count) explain(c, b.events + i, false);
            for (size_t k = 0; ok && k < b.found[i].count; k++) {
                b.found[i].items[k].seed = (int)first + i;
                ok = WS_APPEND(&c->fresh, b.found[i].items[k]) || ws_fail_memory(err);
            }
            free(b.found[i].items);
        }
    }
    return ok;
}

static bool measure_rough(clustering *c, ws_error *err) {
    for (size_t next = 0; next < c->fresh.count;) {
        batch b = {0};
        for (; next < c->fresh.count && b.count < c->owner->batch; next++) {
            ws_pulse *pulse = c->fresh.items + next;
            if (!pulse->rough) continue;
            b.events[b.count] = pulse->event;
            b.events[b.count].level = 0;
            b.rough[b.count++] = pulse;
        }
        if (b.count && !measure(c->owner, &b, err)) return false;
    }
    return true;
}

/* The brighter pulse of this round that this one is another view of, or NULL. Pulses from one cut-out were
 * measured with each other left out, as were all with those of earlier rounds. */
static ws_pulse *original_of(const clustering *c, const ws_pulse *pulse, ws_pulse_list *pulses,
                             size_t first) {
    for (size_t i = first; i < pulses->count; i++) {
        ws_pulse *brighter = pulses->items + i;
        const double echo = ws_echo(c->owner->fit.sweep, &brighter->event, &pulse->event);
        if (brighter->seed == pulse->seed ? echo > 0.9 * pulse->event.snr
                                          : is_explained(pulse->event.snr, echo))
            return brighter;
    }
    return NULL;
}

static bool accept(clustering *c, ws_pulse_list *pulses) {
    const size_t before = pulses->count;
    if (c->fresh.count) qsort(c->fresh.items, c->fresh.count, sizeof(ws_pulse), ws_brightest_first);
    for (size_t i = 0; i < c->fresh.count; i++) {
        const ws_pulse *pulse = c->fresh.items + i;
        ws_pulse *original = original_of(c, pulse, pulses, before);
        if (original) original->search_snr = WS_MAX(original->search_snr, pulse->search_snr);
        const bool real = !original && pulse->event.snr >= c->owner->fit.floor_snr;
        if (real && !WS_APPEND(pulses, *pulse)) return false;
        explain(c, real ? &pulse->event : c->seeds.items + pulse->seed, real);
    }
    c->fruitless = pulses->count == before;
    return true;
}

static bool run_rounds(clustering *c, ws_pulse_list *pulses, ws_error *err) {
    for (int round = 1;; round++) {
        if (!choose_seeds(c, round)) return ws_fail_memory(err);
        if (!c->seeds.count) return true;
        if (ws_run_interrupted(c->owner->cache.source.run)) return ws_fail(err, "interrupted");
        if (!measure_seeds(c, err)) return false;
        for (int refit = 0; refit < MOST_REFITS; refit++)
            if (!measure_rough(c, err)) return false;
        if (!accept(c, pulses)) return ws_fail_memory(err);
    }
}

/* False if memory runs out; close it either way. */
static bool open_clustering(clustering *c, ws_clusterer *clusterer, ws_event *peaks, size_t count) {
    *c = (clustering){clusterer,
                      peaks,
                      calloc(count, sizeof(peak_state)),
                      malloc(count * sizeof(size_t)),
                      count,
                      count,
                      .lowest_dm = INFINITY};
    if (!c->states || !c->ranked) return false;
    qsort(peaks, count, sizeof *peaks, by_time);
    for (size_t i = 0; i < count; i++) {
        c->ranked[i] = i;
        c->lowest_dm = fmin(c->lowest_dm, peaks[i].dm);
        c->highest_dm = fmax(c->highest_dm, peaks[i].dm);
        c->widest = fmax(c->widest, peaks[i].fwhm);
    }
    qsort_r(c->ranked, count, sizeof *c->ranked, by_rank, peaks);
    return true;
}

static void close_clustering(clustering *c) {
    free(c->states);
    free(c->ranked);
    free(c->seeds.items);
    free(c->fresh.items);
}

bool ws_cluster(ws_clusterer *clusterer, ws_event *peaks, size_t count, ws_pulse_list *pulses,
                ws_error *err) {
    if (!count) return true;
    clustering c;
    clusterer->fit.earlier = pulses;
    const bool ok =
        open_clustering(&c, clusterer, peaks, count) ? run_rounds(&c, pulses, err) : ws_fail_memory(err);
    close_clustering(&c);
    return ok;
}

bool ws_cluster_prefetch(ws_clusterer *clusterer, ws_event *peaks, size_t count, ws_error *err) {
    if (!count) return true;
    clustering c;
    bool ok = (open_clustering(&c, clusterer, peaks, count) && choose_seeds(&c, 1)) || ws_fail_memory(err);
    const double started_s = ws_now_s();
    for (size_t i = 0; ok && i < c.seeds.count; i++)
        ok = ws_cutout_cache_prefetch(&clusterer->cache, c.seeds.items + i, err);
    clusterer->cutting_s += ws_now_s() - started_s;
    close_clustering(&c);
    return ok;
}
