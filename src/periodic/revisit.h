/* The second stage: the series of the shortlisted lines are transformed again, and each line is folded. */
#pragma once
#include "periodic/followup.h"
#include "periodic/grid.h"

/* Appends the folds that may be significant, in an order that depends on the lines alone. Series that are no
 * longer held are made again, within `budget` bytes, of which transforms may take `memory`. */
bool ws_revisit(ws_lines *lines, const ws_periodic_options *options, const ws_scope *scope, ws_series *series,
                size_t budget, size_t memory, ws_prospects *prospects, ws_error *err);
