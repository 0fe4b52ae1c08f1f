/* Matches candidates between the beams of one pointing, and gathers them into events. */
#pragma once
#include "core/run.h"
#include "table/column.h"

typedef struct {
    /* Finite numbers for the listed rows and then the rejected, each by falling S/N. */
    ws_column time_s, dm, snr, width_s, freq_lo_mhz, freq_hi_mhz, ref_freq_mhz;
    ws_column mjd, dm_error; /* may be empty. With `mjd`, times come from that */
    ws_column beam;          /* integers from 1 to `nbeams` */
    size_t listed, nbeams;
    double slack_s, snr_share, max_beams;
    bool has_adjacent;
    ws_column adjacent; /* a * nbeams + b for neighbours a and b, in both orders; sorted */
} ws_beam_candidates;

/* A value for each listed row. */
typedef struct {
    ws_column *event, *nbeams, *nbeams_similar, *multibeam;
} ws_coincidences;

/* Fills the empty columns of `out`. */
bool ws_coincide(const ws_beam_candidates *in, ws_coincidences *out, const ws_run *run, ws_error *err);
