#include "single_pulse/measurer.h"

#include <search.h>
#include <string.h>
#include <xxhash.h>

typedef struct ws_remembered {
    ws_event event;
    uint64_t setting; /* a hash of all else that the result depends on */
    ws_pulse_list found;
    struct ws_remembered *next;
} remembered;

typedef struct {
    const ws_fit_options *options;
    int count;
    size_t bytes;
    ws_cutout cutouts[WS_MOST_BATCH];
    ws_neighbours known[WS_MOST_BATCH];
    float widest[WS_MOST_BATCH];
    remembered *results[WS_MOST_BATCH];
} batch;

static int by_key(const void *a, const void *b) {
    const remembered *x = a, *y = b;
    return x->setting != y->setting ? WS_ORDER(x->setting, y->setting)
                                    : ws_brightest_first(&x->event, &y->event);
}

/* The order of neighbours does not matter, for each only blanks its track. */
static uint64_t hash_of(const ws_pulse *pulse) {
    const ws_event *event = &pulse->event;
    const double values[] = {event->time, event->dm, event->fwhm, event->snr, pulse->before, pulse->after};
    return XXH3_64bits(values, sizeof values);
}

/* Those that the device holds come first in memory. */
static bool cut_out(ws_measurer *self, batch *b, ws_error *err) {
    const int nsub = self->fit.sweep->nsub;
    ws_cutout sorted[WS_MOST_BATCH];
    int count = 0, held = 0;
    if (!WS_RESERVE(&self->memory, b->bytes)) return ws_fail_memory(err);
    char *next = self->memory.items;
    for (int holds = 1; holds >= 0; holds--) {
        held = count;
        for (ws_cutout *cutout = b->cutouts; cutout < b->cutouts + b->count; cutout++) {
            if (ws_history_holds(self->history, cutout) != holds) continue;
            if (!holds) memset(next, 0, ws_cutout_bytes(cutout, nsub));
            next = ws_cutout_place(cutout, nsub, next);
            sorted[count++] = *cutout;
        }
    }
    return ws_history_fill(self->history, sorted, held, self->pool, err) &&
           (held == count || ws_cutouts_fill(sorted + held, count - held, &self->source, err));
}

static bool fit_one(void *user, int thread, int64_t i, ws_error *err) {
    const batch *b = user;
    return ws_fit_pulses(b->cutouts + i, b->options, b->known + i, b->widest[i], &b->results[i]->found) ||
           ws_fail_memory(err);
}

static bool finish(ws_measurer *self, batch *b, bool ok, ws_error *err) {
    const double started_s = ws_now_s();
    ok = ok && cut_out(self, b, err);
    const double filled_s = ws_now_s();
    ok = ok && ws_pool_run(self->pool, b->count, fit_one, b, err);
    for (int i = 0; i < b->count; i++)
        free(b->known[i].items);
    self->cutting_s += filled_s - started_s;
    self->fitting_s += ws_now_s() - filled_s;
    b->count = 0, b->bytes = 0;
    return ok;
}

/* Points the job at its result, and adds it to the batch if that is still to be found. */
static bool look_up(ws_measurer *self, ws_measurement *job, ws_known *known, batch *b) {
    static const ws_pulse_list nothing;
    const ws_cutout cutout = ws_cutout_for(&job->event);
    const float floats[] = {job->widest, job->event.variance_ratio};
    remembered key = {job->event, .setting = XXH3_64bits(floats, sizeof floats)};
    ws_neighbours near = {0};
    bool ok = ws_known_find(known, &job->event, cutout.nbins * cutout.bin);
    for (size_t i = 0; ok && i < known->near.count; i++) {
        const ws_pulse *pulse = known->pulses.items + known->near.items[i];
        if (ws_is_neighbour(self->fit.sweep, pulse, &cutout))
            ok = WS_APPEND(&near, pulse), key.setting += hash_of(pulse);
    }
    remembered **old = tfind(&key, &self->index, by_key), *fresh = NULL;
    job->found = old ? &(*old)->found : &nothing;
    if (ok && !old && (!self->held_only || ws_history_holds(self->history, &cutout)))
        ok = (fresh = malloc(sizeof key)) && (*fresh = key, tsearch(fresh, &self->index, by_key));
    if (!ok || !fresh) {
        free(near.items);
        free(fresh);
        return ok;
    }
    fresh->next = self->first, self->first = fresh, job->found = &fresh->found;
    b->cutouts[b->count] = cutout, b->known[b->count] = near, b->widest[b->count] = job->widest;
    b->results[b->count++] = fresh;
    b->bytes += ws_cutout_bytes(&cutout, self->fit.sweep->nsub);
    return true;
}

bool ws_measure(ws_measurer *self, ws_measurement *jobs, size_t count, ws_known *known, ws_error *err) {
    const int threads = self->source.run->threads;
    if (!self->pool) self->pool = ws_pool_open(threads > 1 ? threads : 0);
    bool ok = self->pool || ws_fail_memory(err);
    batch b;
    b.options = &self->fit, b.count = 0, b.bytes = 0;
    for (size_t i = 0; ok && i < count; i++) {
        ok = look_up(self, jobs + i, known, &b) || ws_fail_memory(err);
        if (!ok || b.count == WS_MOST_BATCH || b.bytes >= self->most_bytes || i + 1 == count)
            ok = finish(self, &b, ok, err);
    }
    return ok;
}

void ws_measurer_forget(ws_measurer *self, double time) {
    for (remembered **link = &self->first, *own; (own = *link);) {
        if (own->event.time >= time) {
            link = &own->next;
            continue;
        }
        *link = own->next;
        tdelete(own, &self->index, by_key);
        free(own->found.items);
        free(own);
    }
}

void ws_measurer_close(ws_measurer *self) {
    ws_measurer_forget(self, INFINITY);
    ws_pool_close(self->pool);
    free(self->memory.items);
}
