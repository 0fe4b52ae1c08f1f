#include "single_pulse/cluster.h"

#define MOST_REFITS 2
/* A peak is explained if it is below its echo times this, plus what noise adds to the best of many. */
#define ECHO_SLACK 1.15
#define NOISE_SLACK 4.5
#define LEAST_ECHO 0.5
#define MARGINAL_ECHO 2.0 /* with less, a marginal event is near another only by chance */
/* A burst that fills little of the band has an echo many times that of a flat one. */
#define LEAST_SHADOW 0.15
/* The fast search takes most of a long echo for baseline. What is left suits only a pass's widest filters, so
 * a peak in a narrower one is likely to be a burst whose track crosses this one's. */
#define LONG_ECHO_BINS 160
#define NARROW_BINS 8
#define LONG_ECHO_LEAVES 2.0
#define NEAR_WIDTHS 8
#define FAINT 7
#define GIVEN (-1) /* the seed of a pulse from an earlier call */

typedef struct {
    float near,
        far; /* echoes of measured pulses: the sum of those at about its DM, and the most of the rest */
    bool settled, postponed; /* one that is postponed is settled only for now */
    int round;               /* the last in which a brighter peak's echo reached it */
    float shadow;            /* that echo */
} peak_state;

typedef struct {
    ws_measurer *owner;
    ws_event *peaks; /* by level, and then by time */
    peak_state *states;
    size_t *ranked; /* the unsettled, brightest first */
    size_t count, nranked;
    double lowest_dm, highest_dm;
    size_t starts[WS_MAX_LEVELS + 1]; /* of each level's peaks */
    double widest[WS_MAX_LEVELS];
    WS_LIST(size_t) seeds;
    WS_LIST(ws_measurement) jobs;
    ws_known known;
    ws_pulse_list fresh;         /* of this round */
    bool fruitless;              /* was the last */
    const ws_frontier *frontier; /* NULL if all the data are there */
    double spent;                /* of its allowance */
    ws_events sweeping;          /* peaks and pulses that wait for more data */
} clustering;

static int by_level(const void *a, const void *b) {
    const ws_event *x = a, *y = b;
    const int order = x->level != y->level ? WS_ORDER(x->level, y->level) : WS_ORDER(x->time, y->time);
    return order ? order : ws_brightest_first(a, b);
}

static int by_time(const void *a, const void *b, void *peaks) {
    const size_t x = *(const size_t *)a, y = *(const size_t *)b;
    const int order = WS_ORDER(((ws_event *)peaks)[x].time, ((ws_event *)peaks)[y].time);
    return order ? order : WS_ORDER(x, y);
}

static int by_rank(const void *a, const void *b, void *peaks) {
    return ws_brightest_first((ws_event *)peaks + *(const size_t *)a, (ws_event *)peaks + *(const size_t *)b);
}

static size_t first_from(const clustering *c, int level, double time) {
    size_t low = c->starts[level], high = c->starts[level + 1];
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (c->peaks[middle].time < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Goes through the unsettled peaks that an event's echo can reach. */
typedef struct {
    const ws_event *event;
    double least; /* echo that matters */
    int level;    /* the next */
    size_t at, end;
    double dm; /* by which they can differ */
} reach;

/* Spread over a time T, an echo fades as the root of both widths over T; in part of the band, T is that part
 * of the difference in sweeps. One channel's share never fades. */
static void reach_level(const clustering *c, reach *r) {
    const ws_event *event = r->event;
    const ws_fit_options *fit = &c->owner->fit;
    const double widest = c->widest[r->level], longest = fit->sweep->longest;
    const double widths =
        fmax(2.2 * hypot(event->fwhm, widest), WS_CROWD_WIDTHS / 2.0 * event->fwhm * ws_is_crowded(event));
    const double fades =
        event->snr > r->least * fit->sweep->nchan
            ? INFINITY
            : 2.5 * event->snr * sqrt(event->fwhm * widest) / r->least *
                  (fit->fit_band ? 2 * sqrt((double)fit->sweep->nsub / (event->end_sub - event->first_sub))
                                 : 1);
    r->dm = 2 * (fades + 4 * widths) / longest;
    r->at = first_from(c, r->level,
                       event->time - WS_CLAMP((c->highest_dm - event->dm) * longest, 0, fades) - widths);
    r->end = first_from(c, r->level++,
                        event->time + WS_CLAMP((event->dm - c->lowest_dm) * longest, 0, fades) + widths);
}

/* Moves `at` on to such a peak, if it is not at one. */
static bool within(const clustering *c, reach *r) {
    for (;; reach_level(c, r)) {
        while (r->at < r->end &&
               (fabs(c->peaks[r->at].dm - r->event->dm) > r->dm || c->states[r->at].settled))
            r->at++;
        if (r->at < r->end || r->level == WS_MAX_LEVELS) return r->at < r->end;
    }
}

static bool is_explained(double snr, double echo) {
    return echo >= LEAST_ECHO && snr < ECHO_SLACK * echo + NOISE_SLACK;
}

/* The gain with which the fast search saw one sub-band of an event. */
static float damping(const ws_cutout_source *source, const ws_event *event, int sub) {
    const ws_kept_weights *kept = source->kept;
    const ws_sweep *sweep = source->sweep;
    const int64_t time = (int64_t)(event->time + event->dm * sweep->sub[sub].mean),
                  k = time / kept->windows.length - kept->first;
    if (time < 0 || k < 0 || k >= (int64_t)kept->list.count) return 1;
    const ws_weights *weights = kept->list.items[k];
    const int run = (int)((time - weights->span.origin) >> weights->mesh.run_shift);
    const int band = ws_band_start(sweep->nchan, 2 * sub + 1, 2 * sweep->nsub) >> weights->mesh.band_shift;
    float gain = 1;
    for (const ws_damper *own = weights->dampers.items; own < WS_END(&weights->dampers); own++)
        if (own->band == band && own->first_run <= run && run < own->end_run) gain = fminf(gain, own->gain);
    return gain;
}

/* The parts of one burst add up in a wide filter. A pulsar's many crossing tracks add up too, but to a level
 * that the baseline takes away. A seed's echo is not remembered: it only settles what it would have. */
static void explain(clustering *c, const ws_event *event, const ws_pulse *measured) {
    const ws_sweep *sweep = c->owner->fit.sweep;
    ws_response seen[WS_SUBBANDS];
    for (int sub = 0; measured && sub < sweep->nsub; sub++)
        seen[sub] = (ws_response){measured->spectrum[sub].signal * damping(&c->owner->source, event, sub),
                                  measured->spectrum[sub].variance};
    for (reach r = {event, .least = ws_is_marginal(event) ? MARGINAL_ECHO : LEAST_ECHO}; within(c, &r);
         r.at++) {
        const ws_event *peak = c->peaks + r.at;
        peak_state state = c->states[r.at];
        double echo = ws_echo(sweep, event, measured ? seen : NULL, peak);
        if (echo == 0 || (ws_is_marginal(event) && echo < r.least)) continue;
        const double spread = ws_spread(sweep, event, peak);
        const double length = spread + (measured && !measured->evidence.reason ? 0 : 2 * event->fwhm);
        if (peak->fwhm < (float)(NARROW_BINS << peak->level) && length > LONG_ECHO_BINS << peak->level)
            echo = fmin(echo, LONG_ECHO_LEAVES);
        if (spread < NEAR_WIDTHS * (event->fwhm + peak->fwhm))
            state.near += (float)echo;
        else
            state.far = WS_MAX(state.far, (float)echo);
        if (measured) c->states[r.at] = state;
        c->states[r.at].settled = is_explained(peak->snr, state.near + state.far);
    }
}

/* A faint event has no echoes to speak of, and once rounds stop finding pulses, what is left is echoes. Then
 * only the peaks that a seed would settle wait for it. A crowded seed's cut-out also has its neighbours. */
static void cast_shadow(clustering *c, const ws_event *event, int round) {
    const double crowd = ws_is_crowded(event) && !c->fruitless ? WS_CROWD_WIDTHS / 2.0 * event->fwhm : 0;
    const bool faint = c->fruitless || event->snr < FAINT;
    const double least = ws_is_marginal(event) ? MARGINAL_ECHO : faint ? 2 * LEAST_ECHO : LEAST_SHADOW;
    for (reach r = {event, .least = least}; within(c, &r); r.at++) {
        const ws_event *peak = c->peaks + r.at;
        const double snr = peak->snr;
        peak_state *state = c->states + r.at;
        if (state->round == round && is_explained(snr, 2 * state->shadow)) continue;
        const bool in_crowd = fabs(peak->time - event->time) < crowd &&
                              ws_spread(c->owner->fit.sweep, event, peak) < NEAR_WIDTHS * event->fwhm;
        const float echo = in_crowd ? peak->snr : (float)ws_echo(c->owner->fit.sweep, event, NULL, peak);
        if (faint ? echo < r.least || !is_explained(snr, echo) : echo < LEAST_SHADOW) continue;
        state->shadow = state->round == round ? WS_MAX(state->shadow, echo) : echo;
        state->round = round;
    }
}

static bool is_ripe(const clustering *c, const ws_event *event) {
    const ws_frontier *frontier = c->frontier;
    if (!frontier || event->time < frontier->overdue) return true;
    const ws_sweep *sweep = c->owner->fit.sweep;
    const ws_cutout cutout = ws_cutout_for(event);
    return (double)ws_cutout_span(&cutout, sweep).end <= frontier->now &&
           event->time + event->dm * sweep->longest + frontier->guard <= frontier->now;
}

/* What cleaning removes in hindsight leaves hundreds of peaks that nothing measured explains. All at once,
 * they would make every row late. */
static bool can_afford(clustering *c, const ws_event *event) {
    if (!c->frontier || !c->fruitless || event->time < c->frontier->overdue) return true;
    if (c->spent >= c->frontier->allowance) return false;
    const ws_cutout cutout = ws_cutout_for(event);
    c->spent += cutout.nbins * cutout.bin;
    return true;
}

/* A burst that is still sweeping has been seen only in part, so its echoes are allowed twice their share. */
static bool may_echo(const clustering *c, const ws_event *sweeping, const ws_event *event) {
    const double echo = event->snr > sweeping->snr ? 0 : ws_echo(c->owner->fit.sweep, sweeping, NULL, event);
    return echo >= LEAST_ECHO && is_explained(event->snr, 2 * echo);
}

static void postpone(clustering *c, size_t index) {
    const ws_event *event = c->peaks + index;
    c->states[index].settled = c->states[index].postponed = true;
    for (reach r = {event, .least = LEAST_ECHO}; within(c, &r); r.at++)
        if (c->peaks[r.at].time >= c->frontier->overdue && may_echo(c, event, c->peaks + r.at))
            c->states[r.at].settled = c->states[r.at].postponed = true;
}

/* A pulse may turn out wider or more dispersed than its peak. */
static bool is_whole(const clustering *c, const ws_pulse *pulse) {
    const ws_event *event = &pulse->event;
    return pulse->rough ? is_ripe(c, event)
                        : event->time + event->dm * c->owner->fit.sweep->longest <= c->frontier->now;
}

/* A pulse waits, with all from its cut-out, if it is not whole or may be a piece of one that is not. Such a
 * piece would be given as a row, and then hide whatever lay along its false track. */
static bool postpone_pulses(clustering *c) {
    for (const ws_pulse *pulse = c->fresh.items; pulse < WS_END(&c->fresh); pulse++)
        if (!is_whole(c, pulse) && !WS_APPEND(&c->sweeping, pulse->event)) return false;
    for (const ws_pulse *pulse = c->fresh.items; pulse < WS_END(&c->fresh); pulse++) {
        bool waits = !is_whole(c, pulse);
        ws_event seen = pulse->event; /* as the fast search saw it, which damps the brightest */
        seen.snr = fminf(seen.snr, pulse->search_snr);
        for (size_t i = 0; !waits && i < c->sweeping.count; i++)
            waits = may_echo(c, c->sweeping.items + i, &seen);
        if (waits && c->peaks[pulse->seed].time >= c->frontier->overdue) postpone(c, pulse->seed);
    }
    size_t kept = 0;
    for (size_t i = 0; i < c->fresh.count; i++)
        if (!c->states[c->fresh.items[i].seed].postponed) c->fresh.items[kept++] = c->fresh.items[i];
    c->fresh.count = kept;
    return true;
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
        c->ranked[kept++] = index;
        if (waits && is_explained(peak->snr, 2 * state->shadow)) continue;
        if (!waits && !(is_ripe(c, peak) && can_afford(c, peak))) {
            if (!is_ripe(c, peak) && !WS_APPEND(&c->sweeping, *peak)) return false;
            postpone(c, index);
            continue;
        }
        if (!waits && !WS_APPEND(&c->seeds, index)) return false;
        state->settled = !waits;
        cast_shadow(c, peak, round);
    }
    c->nranked = kept;
    return true;
}

static bool measure_seeds(clustering *c, ws_error *err) {
    qsort_r(c->seeds.items, c->seeds.count, sizeof(size_t), by_time, c->peaks);
    c->fresh.count = c->jobs.count = 0;
    if (!WS_RESERVE(&c->jobs, c->seeds.count)) return ws_fail_memory(err);
    for (size_t i = 0; i < c->seeds.count; i++)
        c->jobs.items[i] = (ws_measurement){.event = c->peaks[c->seeds.items[i]]};
    if (!ws_measure(c->owner, c->jobs.items, c->seeds.count, &c->known, err)) return false;
    for (size_t i = 0; i < c->seeds.count; i++) {
        const ws_pulse_list *found = c->jobs.items[i].found;
        if (!found->count) explain(c, &c->jobs.items[i].event, NULL);
        for (size_t k = 0; k < found->count; k++) {
            if (!WS_APPEND(&c->fresh, found->items[k])) return ws_fail_memory(err);
            c->fresh.items[c->fresh.count - 1].seed = (int)c->seeds.items[i];
        }
    }
    return true;
}

static bool measure_rough(clustering *c, ws_error *err) {
    ws_pulse *const end = WS_END(&c->fresh);
    c->jobs.count = 0;
    for (const ws_pulse *pulse = c->fresh.items; pulse < end; pulse++) {
        ws_measurement job = {pulse->event, .widest = pulse->widest};
        job.event.level = 0;
        if (pulse->rough && !WS_APPEND(&c->jobs, job)) return ws_fail_memory(err);
    }
    const ws_measurement *job = c->jobs.items;
    if (!ws_measure(c->owner, c->jobs.items, c->jobs.count, &c->known, err)) return false;
    for (ws_pulse *pulse = c->fresh.items; pulse < end; pulse++) {
        if (!pulse->rough || !job++->found->count) continue;
        ws_pulse better = job[-1].found->items[0];
        better.search_snr = pulse->search_snr, better.search_ratio = pulse->search_ratio,
        better.seed = pulse->seed;
        *pulse = better;
    }
    return true;
}

/* Whether, in the middle of its band, the pulse lies within the brighter one's track. */
static bool lies_on(const ws_sweep *sweep, const ws_event *event, const ws_pulse *brighter) {
    const double delay = sweep->sub[(event->first_sub + event->end_sub) / 2].mean;
    const double later = event->time - brighter->event.time + (event->dm - brighter->event.dm) * delay;
    return !brighter->evidence.reason && later > -brighter->before - event->fwhm &&
           later < brighter->after + event->fwhm;
}

/* Whether a pulse is new, given the known ones that are near, of which those from `first` are this round's.
 * Pulses from one cut-out were measured with each other left out, as were all with those of earlier rounds.
 * One that may only be part of another is left for the next round, when that one is left out too. */
static bool is_new(clustering *c, const ws_pulse *pulse, size_t first) {
    const ws_sweep *sweep = c->owner->fit.sweep;
    bool doubtful = false;
    for (const int *i = c->known.near.items; i < WS_END(&c->known.near); i++) {
        if ((size_t)*i < first) continue;
        ws_pulse *brighter = c->known.pulses.items + *i;
        const double echo = ws_echo(sweep, &brighter->event, brighter->spectrum, &pulse->event);
        const bool together = brighter->seed == pulse->seed;
        const bool on_drift = brighter->evidence.reason && brighter->event.fwhm > 4 * pulse->event.fwhm;
        if (together ? echo > 0.9 * pulse->event.snr : !on_drift && is_explained(pulse->event.snr, echo)) {
            brighter->search_snr = WS_MAX(brighter->search_snr, pulse->search_snr);
            explain(c, c->peaks + pulse->seed, NULL);
            return false;
        }
        doubtful |= !together && lies_on(sweep, &pulse->event, brighter);
    }
    c->states[pulse->seed].settled &= !doubtful;
    return !doubtful;
}

static bool accept(clustering *c) {
    const size_t before = c->known.pulses.count;
    if (c->fresh.count) qsort(c->fresh.items, c->fresh.count, sizeof(ws_pulse), ws_brightest_first);
    for (const ws_pulse *pulse = c->fresh.items; pulse < WS_END(&c->fresh); pulse++) {
        if (pulse->event.snr < c->owner->fit.least_snr) {
            explain(c, c->peaks + pulse->seed, NULL);
            continue;
        }
        if (!ws_known_find(&c->known, &pulse->event, 0)) return false;
        if (!is_new(c, pulse, before)) continue;
        if (!ws_known_add(&c->known, pulse)) return false;
        explain(c, &pulse->event, pulse);
    }
    c->fruitless = c->known.pulses.count == before;
    return true;
}

/* Whether a pulse is only more of a brighter burst: another part of its band, or its tail there. */
static bool is_part_of(const ws_sweep *sweep, const ws_pulse *pulse, const ws_pulse *burst) {
    const ws_event *own = &pulse->event, *other = &burst->event;
    if (burst->evidence.reason) return false;
    double edges[2];
    ws_sweep_range(sweep, own->first_sub, own->end_sub, edges, edges + 1);
    const double later = own->time - other->time + (own->dm - other->dm) * (edges[0] + edges[1]) / 2;
    const bool elsewhere = own->first_sub >= other->end_sub || own->end_sub <= other->first_sub;
    const double slack = elsewhere ? other->fwhm : 0;
    return later > -pulse->after - slack && later < pulse->before + slack &&
           fabs(own->dm - other->dm) * (edges[1] - edges[0]) < pulse->before + pulse->after;
}

static bool drop_parts(ws_known *known) {
    ws_pulse_list all = ws_known_take(known);
    bool ok = true;
    if (all.count) qsort(all.items, all.count, sizeof(ws_pulse), ws_brightest_first);
    for (const ws_pulse *pulse = all.items; ok && pulse < WS_END(&all); pulse++) {
        ok = ws_known_find(known, &pulse->event, pulse->before + pulse->after);
        size_t i = 0;
        while (i < known->near.count &&
               !is_part_of(known->sweep, pulse, known->pulses.items + known->near.items[i]))
            i++;
        ok = ok && (i < known->near.count || ws_known_add(known, pulse));
    }
    free(all.items);
    return ok;
}

static bool run_rounds(clustering *c, ws_error *err) {
    for (int round = 1;; round++) {
        if (!choose_seeds(c, round)) return ws_fail_memory(err);
        if (!c->seeds.count) return drop_parts(&c->known) || ws_fail_memory(err);
        if (ws_run_interrupted(c->owner->source.run)) return ws_fail(err, "interrupted");
        if (!measure_seeds(c, err)) return false;
        for (int refit = 0; refit <= MOST_REFITS; refit++) {
            if (c->frontier && !postpone_pulses(c)) return ws_fail_memory(err);
            if (refit < MOST_REFITS && !measure_rough(c, err)) return false;
        }
        if (!accept(c)) return ws_fail_memory(err);
    }
}

static void rank_peaks(clustering *c) {
    double first = INFINITY, last = -INFINITY;
    qsort(c->peaks, c->count, sizeof *c->peaks, by_level);
    for (size_t i = 0; i < c->count; i++) {
        c->ranked[i] = i;
        first = fmin(first, c->peaks[i].time), last = fmax(last, c->peaks[i].time);
        c->lowest_dm = fmin(c->lowest_dm, c->peaks[i].dm);
        c->highest_dm = fmax(c->highest_dm, c->peaks[i].dm);
        c->widest[c->peaks[i].level] = fmax(c->widest[c->peaks[i].level], c->peaks[i].fwhm);
        c->starts[c->peaks[i].level + 1]++;
    }
    for (int level = 0; level < WS_MAX_LEVELS; level++)
        c->starts[level + 1] += c->starts[level];
    const ws_fit_options *fit = &c->owner->fit;
    c->known = (ws_known){fit->sweep, first, fmax((last - first) / WS_KNOWN_BUCKETS, WS_TILE),
                          .longest = fit->sweep->longest * (fit->max_dm - fit->min_dm)};
    qsort_r(c->ranked, c->count, sizeof *c->ranked, by_rank, c->peaks);
}

static bool recall_given(clustering *c) {
    for (size_t i = 0; c->frontier && i < c->frontier->given.count; i++) {
        ws_pulse pulse = c->frontier->given.items[i];
        pulse.seed = GIVEN;
        if (!ws_known_add(&c->known, &pulse)) return false;
        explain(c, &pulse.event, &pulse);
    }
    return true;
}

/* Returns through `count` how many peaks are postponed, which then come first. */
static bool cluster(ws_measurer *measurer, const ws_frontier *frontier, ws_event *peaks, size_t *count,
                    ws_pulse_list *pulses, ws_error *err) {
    if (!*count) return true;
    clustering c = {measurer,
                    peaks,
                    calloc(*count, sizeof(peak_state)),
                    malloc(*count * sizeof(size_t)),
                    *count,
                    *count,
                    .lowest_dm = INFINITY,
                    .frontier = frontier};
    const bool ok = c.states && c.ranked && (rank_peaks(&c), recall_given(&c)) ? run_rounds(&c, err)
                                                                               : ws_fail_memory(err);
    *pulses = ws_known_take(&c.known);
    *count = 0;
    for (size_t i = 0; ok && frontier && i < c.count; i++)
        if (c.states[i].postponed) peaks[(*count)++] = peaks[i];
    free(c.states);
    free(c.ranked);
    free(c.seeds.items);
    free(c.jobs.items);
    free(c.fresh.items);
    free(c.sweeping.items);
    return ok;
}

bool ws_cluster(ws_measurer *measurer, ws_event *peaks, size_t count, ws_pulse_list *pulses, ws_error *err) {
    return cluster(measurer, NULL, peaks, &count, pulses, err);
}

bool ws_cluster_ripe(ws_measurer *measurer, const ws_frontier *frontier, ws_events *peaks,
                     ws_pulse_list *pulses, ws_error *err) {
    const bool ok = cluster(measurer, frontier, peaks->items, &peaks->count, pulses, err);
    size_t kept = 0;
    for (size_t i = 0; i < pulses->count; i++)
        if (pulses->items[i].seed != GIVEN) pulses->items[kept++] = pulses->items[i];
    pulses->count = kept;
    return ok;
}
