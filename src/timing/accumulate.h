/* Sums a stream's windows into folds. */
#pragma once
#include "timing/fill.h"

/* Fills the folds, which must have the same `nband` and `stokes`, in as few passes as memory allows, and
 * fits them. `fills` gets an entry for each. Slow pulsars need longer windows, and each length is another
 * pass: those faster than `slowest_s` take its windows. */
bool ws_fold_stream(ws_fold *const *folds, int count, ws_stream *stream, double slowest_s, const ws_run *run,
                    ws_fold_fill *fills, ws_error *err);
