/* Places the spectra of an observation's parts in time. */
#pragma once
#include "formats/reader.h"

/* Consecutive spectra of one part. */
typedef struct {
    int64_t first, count; /* in the observation */
    const ws_part *part;
    int64_t stored_first; /* in the part */
} ws_span;

typedef struct {
    ws_span *spans; /* in order; what they leave of [0, nsamp) is gaps */
    int64_t nspans, ngaps, nsamp;
} ws_timeline;

/* Fails, naming the difference, unless `part` can belong to the same observation as `first`. */
bool ws_part_check_match(const ws_part *first, const ws_part *part, ws_error *err);

double ws_seconds_between(const ws_part *from, const ws_part *to); /* their starts */
void ws_sort_parts(ws_part *parts, int nparts);
bool ws_refuse_overlap(const ws_part *before, const ws_part *part, double overlap_s, ws_error *err);
/* Warns if their sources' names differ. */
void ws_compare_sources(const ws_part *before, const ws_part *part, const ws_run *run);

/* Sorts the parts by time and warns of gaps. Fails if they overlap. Free the timeline either way. */
bool ws_timeline_build(ws_timeline *timeline, ws_part *parts, int nparts, const ws_run *run, ws_error *err);
void ws_timeline_free(ws_timeline *timeline);

/* The index of the first span that ends after `sample`; nspans if there is none. */
int64_t ws_timeline_find(const ws_timeline *timeline, int64_t sample);

/* Whether a part that starts so many samples late follows on from the one before. */
bool ws_is_on_time(double late, double tsamp_s);
