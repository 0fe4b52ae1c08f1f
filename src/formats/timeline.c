#include "formats/timeline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GAPS_NAMED = 5 };

/* A start kept as one double of MJD is only good to 0.63 us, which can be many samples. */
#define START_PRECISION_S 1e-6

bool ws_part_check_match(const ws_part *first, const ws_part *part, ws_error *err) {
    const ws_header *a = &first->header, *b = &part->header;
    const struct {
        const char *name;
        double a, b, tolerance;
    } fields[] = {
        {"number of channels", a->nchan, b->nchan, 0},
        {"sampling (0 detected, 1 real, 2 complex)", a->sampling, b->sampling, 0},
        {"number of separate header files", !!first->companion, !!part->companion, 0},
        {"bits a sample", a->nbits, b->nbits, 0},
        {"number of polarisations", a->npol, b->npol, 0},
        {"number of products in total intensity", first->format.nproducts, part->format.nproducts, 0},
        {"signedness", first->format.kind, part->format.kind, 0},
        {"bit order", first->format.high_first, part->format.high_first, 0},
        {"sample time (s)", a->tsamp_s, b->tsamp_s, 1e-9 * a->tsamp_s},
        {"beam", a->beam, b->beam, 0},
        {"barycentring", a->barycentric, b->barycentric, 0},
        {"DM", a->dm, b->dm, 1e-6},
        {"coherent DM", a->coherent_dm, b->coherent_dm, 1e-6},
    };
    for (size_t i = 0; i < sizeof fields / sizeof fields[0]; i++)
        if (fabs(fields[i].a - fields[i].b) > fields[i].tolerance)
            return ws_fail(err, "%s: cannot be joined to %s: its %s is %.12g, not %.12g", part->path,
                           first->path, fields[i].name, fields[i].b, fields[i].a);
    for (int c = 0; c < a->nchan; c++)
        if (fabs(a->freqs_mhz[c] - b->freqs_mhz[c]) > 1e-3 * a->chan_width_mhz)
            return ws_fail(
                err, "%s: cannot be joined to %s: its band differs, with channel %d at %.12g MHz, not %.12g",
                part->path, first->path, c + 1, b->freqs_mhz[c], a->freqs_mhz[c]);
    return true;
}

double ws_seconds_between(const ws_part *from, const ws_part *to) {
    return (double)(to->header.mjd_day - from->header.mjd_day) * 86400 +
           (to->header.mjd_s - from->header.mjd_s);
}

static int compare_starts(const void *a, const void *b) {
    double later_s = ws_seconds_between(b, a);
    return (later_s > 0) - (later_s < 0);
}

void ws_sort_parts(ws_part *parts, int nparts) {
    qsort(parts, (size_t)nparts, sizeof *parts, compare_starts);
}

bool ws_refuse_overlap(const ws_part *before, const ws_part *part, double overlap_s, ws_error *err) {
    if (strcmp(ws_infile_real_path(part->file), ws_infile_real_path(before->file)) == 0)
        return ws_fail(err, "%s: is listed twice", part->path);
    return ws_fail(
        err, "%s: overlaps %s by %.6g s; files opened together must be consecutive parts of one observation",
        part->path, before->path, overlap_s);
}

void ws_compare_sources(const ws_part *before, const ws_part *part, const ws_run *run) {
    if (strcmp(part->header.source, before->header.source) != 0)
        ws_run_warn(run, "%s: its source is \"%s\", but that of %s is \"%s\"", part->path,
                    part->header.source, before->path, before->header.source);
}

/* `count` is a double so that it can be checked before it is an integer. */
static bool report_gap(ws_timeline *timeline, double count, const ws_part *before, const ws_part *after,
                       const ws_run *run, ws_error *err) {
    double tsamp_s = after->header.tsamp_s, gap_s = count * tsamp_s;
    const char *where = before == after ? "among the rows of" : "between it and";
    const char *other = before == after ? "the file" : before->path;
    if (gap_s > WS_MAX_GAP_S || (double)timeline->nsamp + count > (double)WS_MAX_SAMPLES)
        return ws_fail(err, "%s: %.6g s are missing %s %s, too much for one observation (the limit is %g s)",
                       after->path, gap_s, where, other,
                       fmin(WS_MAX_GAP_S, (double)WS_MAX_SAMPLES * tsamp_s));
    if (timeline->ngaps < GAPS_NAMED)
        ws_run_warn(run, "%s: a gap of %.6g s (%.0f samples) at %.6f s, %s %s; later times are unaffected",
                    after->path, gap_s, count, (double)timeline->nsamp * tsamp_s, where, other);
    timeline->ngaps++;
    timeline->nsamp += (int64_t)count;
    return true;
}

bool ws_is_on_time(double late, double tsamp_s) {
    return fabs(late) <= 0.5 || fabs(late) * tsamp_s < START_PRECISION_S;
}

/* Measures from the first part's start, so that rounding does not build up. */
static bool advance_to(ws_timeline *timeline, const ws_part *first, const ws_part *part, const ws_run *run,
                       ws_error *err) {
    double tsamp_s = first->header.tsamp_s;
    double late = ws_seconds_between(first, part) / tsamp_s - (double)timeline->nsamp;
    if (ws_is_on_time(late, tsamp_s)) return true;
    if (late > 0) return report_gap(timeline, round(late), part - 1, part, run, err);
    return ws_refuse_overlap(part - 1, part, -late * tsamp_s, err);
}

static bool add_part(ws_timeline *timeline, const ws_part *part, const ws_run *run, ws_error *err) {
    for (int64_t i = 0, placed = 0; i <= part->ndrops; i++) {
        int64_t end = i < part->ndrops ? part->drops[i].before : part->header.nsamp;
        if (end - placed > WS_MAX_SAMPLES - timeline->nsamp)
            return ws_fail(err, "%s: the observation has more than %lld samples", part->path,
                           (long long)WS_MAX_SAMPLES);
        if (end > placed)
            timeline->spans[timeline->nspans++] = (ws_span){timeline->nsamp, end - placed, part, placed};
        timeline->nsamp += end - placed;
        placed = end + (i < part->ndrops && part->drops_filled ? part->drops[i].count : 0);
        if (i < part->ndrops && !report_gap(timeline, (double)part->drops[i].count, part, part, run, err))
            return false;
    }
    return true;
}

static void warn_of_all_gaps(const ws_timeline *timeline, const ws_part *first, const ws_run *run) {
    int64_t missing = timeline->nsamp;
    for (int64_t i = 0; i < timeline->nspans; i++)
        missing -= timeline->spans[i].count;
    ws_run_warn(run, "%s: %lld gaps in all leave out %.6g s of the observation", first->path,
                (long long)timeline->ngaps, (double)missing * first->header.tsamp_s);
}

bool ws_timeline_build(ws_timeline *timeline, ws_part *parts, int nparts, const ws_run *run, ws_error *err) {
    ws_sort_parts(parts, nparts);
    size_t most = (size_t)nparts;
    for (int i = 0; i < nparts; i++)
        most += (size_t)parts[i].ndrops;
    *timeline = (ws_timeline){.spans = calloc(most, sizeof(ws_span))};
    if (!timeline->spans) return ws_fail_memory(err);
    for (int i = 0; i < nparts; i++) {
        if (i > 0 && !advance_to(timeline, parts, &parts[i], run, err)) return false;
        if (!add_part(timeline, &parts[i], run, err)) return false;
        if (i > 0) ws_compare_sources(&parts[i - 1], &parts[i], run);
    }
    if (timeline->ngaps > GAPS_NAMED) warn_of_all_gaps(timeline, parts, run);
    timeline->nsamp += parts[nparts - 1].padding;
    return true;
}

void ws_timeline_free(ws_timeline *timeline) {
    free(timeline->spans);
}

int64_t ws_timeline_find(const ws_timeline *timeline, int64_t sample) {
    int64_t low = 0, high = timeline->nspans;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (timeline->spans[middle].first + timeline->spans[middle].count > sample)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}
