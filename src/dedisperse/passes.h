/* The fast search as passes: each takes one time resolution through its own DMs and widths. */
#pragma once
#include "core/list.h"
#include "dedisperse/plan.h"
#include "dedisperse/sweep.h"

#define WS_MAX_PASSES (WS_MAX_SEGMENTS + WS_MAX_LEVELS)
#define WS_MAX_SUM_STAGES 5

/* Rows of one kind: channels, or partial sums. */
typedef struct {
    WS_LIST(int32_t) history; /* [row]: the longest lag that reads it */
    WS_LIST(ws_link)
    links; /* [row][radix]; until rings are placed, a link's offset is the row that it reads */
    ws_ring *rings;
} ws_rows_stage;

typedef struct {
    ws_resolution resolution;
    ws_loss_model model;
    double narrowest, widest; /* FWHM of its filters, in bins */
    WS_LIST(double) dms;

    ws_rows_stage stages[1 + WS_MAX_SUM_STAGES]; /* channels first */
    WS_LIST(ws_trial) trials;
    WS_LIST(ws_link) links;   /* [trial][WS_BANDS] */
    WS_LIST(double) lateness; /* [trial]: bins from a pulse's time to its bin in the trial's sum */
    WS_LIST(double) trial_dms;
    WS_LIST(ws_noise_probe) probes;
    double reach; /* the most lateness */
    double band_delay[WS_BANDS];
} ws_pass;

typedef struct {
    int count;
    ws_pass items[WS_MAX_PASSES];
    bool too_sparse; /* the plan was made for other data, and loses more here than it says */
} ws_passes;

/* Chooses the passes and their DMs; `window` is that of the statistics, in samples. False if memory runs out.
 */
bool ws_passes_choose(ws_passes *passes, const ws_header *header, const ws_plan *plan, double max_width_s,
                      int window);

/* Fills in the passes' rows and trials. `listed` keeps every DM in every band. False if memory runs out. */
bool ws_passes_link(ws_passes *passes, const ws_sweep *sweep, bool subbands, bool listed, int threads);

size_t ws_passes_bytes(const ws_passes *passes);
void ws_passes_free(ws_passes *passes);
