#include "formats/voltages/tracks.h"

#include <math.h>
#include <string.h>

static int64_t end_of(const ws_stretch *stretch) {
    return stretch->first + stretch->count;
}

bool ws_tracks_check_match(const ws_part *first, const ws_part *part, ws_error *err) {
    const ws_frames *a = first->frames, *b = part->frames;
    size_t nchan = (size_t)first->header.nchan;
    const char *what =
        memcmp(a->sidebands, b->sidebands, nchan) != 0 ? "sideband"
        : a->identity != b->identity                   ? "threads"
        : a->format.nlanes != b->format.nlanes || a->format.offset != b->format.offset ||
                a->format.high_first != b->format.high_first || a->format.half != b->format.half ||
                a->format.levels[1] != b->format.levels[1] ||
                memcmp(a->signals, b->signals, nchan * first->header.npol * sizeof *a->signals) != 0
            ? "layout"
            : NULL;
    return !what ||
           ws_fail(err, "%s: cannot be joined to %s: they differ in %s", part->path, first->path, what);
}

static bool add_part(ws_tracks *tracks, const ws_part *first, const ws_part *part, ws_error *err) {
    if (!ws_tracks_check_match(first, part, err)) return false;
    double late = round(ws_seconds_between(first, part) / first->header.tsamp_s);
    if (late + (double)part->header.nsamp > (double)WS_MAX_SAMPLES)
        return ws_fail(err, "%s: ends more than %lld samples after the start of %s", part->path,
                       (long long)WS_MAX_SAMPLES, first->path);
    int64_t shift = (int64_t)late;
    if (shift % 8 * ws_lane_bits(&part->frames->format) % 8)
        return ws_fail(err, "%s: cannot be joined to %s: it starts in the middle of a byte", part->path,
                       first->path);
    ws_stretches *own = &part->frames->stretches;
    if (!WS_RESERVE(&tracks->stretches, own->count)) return ws_fail_memory(err);
    for (size_t i = 0; i < own->count; i++) {
        ws_stretch *stretch = &tracks->stretches.items[tracks->stretches.count++];
        *stretch = own->items[i];
        stretch->first += shift;
        stretch->part = part;
    }
    free(own->items);
    *own = (ws_stretches){0};
    if (part->header.nsamp && shift + part->header.nsamp > tracks->nsamp)
        tracks->nsamp = shift + part->header.nsamp;
    return true;
}

static int compare_stretches(const void *left, const void *right) {
    const ws_stretch *a = left, *b = right;
    if (a->track != b->track) return WS_ORDER(a->track, b->track);
    return a->first != b->first ? WS_ORDER(a->first, b->first) : WS_ORDER(a->byte, b->byte);
}

static bool check_neighbours(const ws_stretch *before, const ws_stretch *after, ws_error *err) {
    int64_t overlap = end_of(before) - after->first;
    double tsamp_s = after->part->header.tsamp_s;
    if ((double)-overlap * tsamp_s > WS_MAX_GAP_S)
        return ws_fail(
            err, "%s: %.6g s are missing before or in it, too much for one observation (the limit is %g s)",
            after->part->path, (double)-overlap * tsamp_s, WS_MAX_GAP_S);
    if (before->part == after->part || overlap <= before->part->frames->overlap) return true;
    return ws_refuse_overlap(before->part, after->part, (double)overlap * tsamp_s, err);
}

/* Of samples that are recorded twice, the later copy stays, unless it lies wholly inside the earlier. */
static bool drop_repeats(ws_stretches *stretches, ws_error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < stretches->count; i++) {
        ws_stretch next = stretches->items[i], *last = kept ? &stretches->items[kept - 1] : NULL;
        if (last && last->track == next.track) {
            if (!check_neighbours(last, &next, err)) return false;
            if (end_of(&next) <= end_of(last)) continue;
            if (end_of(last) > next.first) last->count = next.first - last->first;
            kept -= last->count == 0;
        }
        stretches->items[kept++] = next;
    }
    stretches->count = kept;
    return true;
}

/* Counts those of earlier tracks too. */
static int64_t present_before(const ws_tracks *tracks, int track, int64_t sample) {
    size_t i = ws_tracks_find(tracks, track, sample);
    const ws_stretch *stretch = i < tracks->stretches.count ? &tracks->stretches.items[i] : NULL;
    bool inside = stretch && stretch->track == track && stretch->first < sample;
    return tracks->present_before[i] + (inside ? sample - stretch->first : 0);
}

/* A hole that the track before has too is not counted again. */
static void warn_of_gaps(const ws_tracks *tracks, const ws_part *part, const ws_run *run) {
    const ws_stretch *at = tracks->stretches.items, *end = at + tracks->stretches.count;
    int64_t ngaps = 0, earliest = tracks->nsamp;
    for (int track = 0; track < tracks->frames->ntracks; track++)
        for (int64_t reached = 0;; reached = end_of(at++)) {
            bool more = at < end && at->track == track;
            int64_t resumed = more ? at->first : tracks->nsamp;
            if (resumed > reached && (track == 0 || present_before(tracks, track - 1, resumed) >
                                                        present_before(tracks, track - 1, reached)))
                ngaps++, earliest = reached < earliest ? reached : earliest;
            if (!more) break;
        }
    double present = (double)tracks->present_before[tracks->stretches.count] / tracks->frames->ntracks;
    if (ngaps)
        ws_run_warn(run,
                    "%s: %.3g%% of the samples are missing or invalid, in %lld gap%s from %.9g s; later "
                    "times are unaffected",
                    part->path, 100 * (1 - present / (double)tracks->nsamp), (long long)ngaps,
                    ngaps == 1 ? "" : "s", (double)earliest * part->header.tsamp_s);
}

static bool index_stretches(ws_tracks *tracks, ws_error *err) {
    ws_stretches *stretches = &tracks->stretches;
    if (!drop_repeats(stretches, err)) return false;
    tracks->present_before = calloc(stretches->count + 1, sizeof *tracks->present_before);
    if (!tracks->present_before) return ws_fail_memory(err);
    for (size_t i = 0; i < stretches->count; i++)
        tracks->present_before[i + 1] = tracks->present_before[i] + stretches->items[i].count;
    return true;
}

bool ws_tracks_build(ws_tracks *tracks, ws_part *parts, int nparts, const ws_run *run, ws_error *err) {
    ws_sort_parts(parts, nparts);
    tracks->frames = parts->frames;
    for (int i = 0; i < nparts; i++) {
        if (!parts[i].header.nsamp) ws_run_warn(run, "%s: holds a header but no whole sample", parts[i].path);
        if (!add_part(tracks, parts, &parts[i], err)) return false;
        if (i > 0) ws_compare_sources(&parts[i - 1], &parts[i], run);
    }
    ws_stretches *stretches = &tracks->stretches;
    if (stretches->count) qsort(stretches->items, stretches->count, sizeof(ws_stretch), compare_stretches);
    if (!index_stretches(tracks, err)) return false;
    if (tracks->nsamp) warn_of_gaps(tracks, parts, run);
    return true;
}

bool ws_tracks_place(ws_tracks *tracks, const ws_timeline *timeline, ws_error *err) {
    ws_tracks placed = {tracks->frames, .nsamp = timeline->nsamp};
    bool ok = WS_RESERVE(&placed.stretches, timeline->nspans) || ws_fail_memory(err);
    for (int64_t i = 0; ok && i < timeline->nspans; i++) {
        const ws_span *span = timeline->spans + i;
        ws_stretch stretch = *span->part->frames->stretches.items;
        stretch.first = span->first, stretch.part = span->part;
        placed.stretches.items[placed.stretches.count++] = stretch;
    }
    ok = ok && index_stretches(&placed, err);
    ws_tracks_free(ok ? tracks : &placed);
    if (ok)
        *tracks = placed;
    else
        tracks->nsamp = 0; /* its parts may have been closed */
    return ok;
}

void ws_tracks_free(ws_tracks *tracks) {
    free(tracks->stretches.items);
    free(tracks->present_before);
}

size_t ws_tracks_find(const ws_tracks *tracks, int track, int64_t sample) {
    size_t low = 0, high = tracks->stretches.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const ws_stretch *stretch = &tracks->stretches.items[middle];
        if (stretch->track > track || (stretch->track == track && end_of(stretch) > sample))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool ws_tracks_lack(const ws_tracks *tracks, int track, int64_t first, int64_t count) {
    return first + count > tracks->nsamp ||
           present_before(tracks, track, first + count) - present_before(tracks, track, first) < count;
}
