/* Places the frames of an observation's parts in time, and reads them. */
#pragma once
#include "formats/timeline.h"
#include "formats/voltages/frames.h"

typedef struct {
    const ws_frames *frames; /* the first part's */
    ws_stretches stretches;  /* by track and then time, without overlaps */
    int64_t *present_before; /* [stretch + 1]: samples in the stretches before it */
    int64_t nsamp;           /* later samples are absent, whatever the stretches say */
} ws_tracks;

/* Fails unless their voltages are packed alike. */
bool ws_tracks_check_match(const ws_part *first, const ws_part *part, ws_error *err);

/* Sorts the parts by time and warns of gaps. Fails if they overlap. Free the tracks either way. */
bool ws_tracks_build(ws_tracks *tracks, ws_part *parts, int nparts, const ws_run *run, ws_error *err);
/* The same afresh, for parts of one stretch each that `timeline` has placed. Keeps `frames`. */
bool ws_tracks_place(ws_tracks *tracks, const ws_timeline *timeline, ws_error *err);
void ws_tracks_free(ws_tracks *tracks);

/* The index of the track's first stretch that ends after `sample`, or of whatever follows the track. */
size_t ws_tracks_find(const ws_tracks *tracks, int track, int64_t sample);

/* Whether the track has an absent sample in [first, first + count). */
bool ws_tracks_lack(const ws_tracks *tracks, int track, int64_t first, int64_t count);

/* As ws_source_read_voltages. */
bool ws_tracks_read(const ws_tracks *tracks, int64_t first, int64_t count, uint8_t *bytes, ws_voltages *block,
                    ws_error *err);
