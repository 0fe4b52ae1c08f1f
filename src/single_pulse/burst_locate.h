/* Finds a burst near a guess, in a cut-out whose resolution suits its width. */
#pragma once
#include "single_pulse/burst_read.h"
#include "single_pulse/burst_subbands.h"

/* Another candidate, which keeps the components that are nearer to it. */
typedef struct {
    double time_s, dm;
    bool wins_ties;
} ws_burst_other;

typedef struct {
    double time_s, dm;
    double width_s; /* observed FWHM; 0 if unknown, which widens the search around the guess */
    double freq_lo_mhz, freq_hi_mhz; /* the band in which to look for it first */
    double dispersion_constant;
    bool dm_fixed; /* at fixed_dm; `dm` then only says along which track the burst was seen */
    double fixed_dm;
    bool unsmeared; /* whatever the header says, channels are dedispersed within themselves */
    const ws_burst_other *others;
    int nothers;
} ws_burst_guess;

/* What a first look has shown that the cut-out needs. */
typedef struct {
    double step_s; /* columns this short, if that is not 0 and they can be */
    bool spared;   /* no masks that the burst alone may have caused */
} ws_burst_view;

typedef struct {
    double time, width; /* in columns */
    double dm;
} ws_burst_place;

/* The cut-out that ws_burst_locate reads. */
bool ws_burst_request(ws_dynspec_request *request, const ws_header *header, const ws_burst_guess *guess,
                      ws_burst_view view, ws_error *err);

static inline size_t ws_burst_cut_bytes(const ws_header *header, const ws_dynspec_request *request) {
    return (sizeof(float) + 1) * (size_t)request->columns * (size_t)header->nchan;
}

/* Free `cut` with ws_dynspec_free, which a failed call also allows. */
bool ws_burst_locate(ws_dynspec *cut, ws_burst_place *place, ws_burst_reader *reader,
                     const ws_burst_guess *guess, ws_burst_view view, const ws_run *run, ws_error *err);

/* The columns of the cut-out from `before` widths before the burst to `after` widths after it. */
ws_indices ws_burst_columns(const ws_dynspec *cut, const ws_burst_place *place, double before, double after);
