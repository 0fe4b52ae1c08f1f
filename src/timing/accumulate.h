/* Reads a stream through the cleaner's feed, and sums it into folds. */
#pragma once
#include "timing/fold.h"

/* Sets all of each fold but its fit. */
bool ws_fold_accumulate(ws_fold *const *folds, int count, ws_stream *stream, const ws_run *run,
                        ws_error *err);
