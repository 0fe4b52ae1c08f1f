/* From the lines of every DM and acceleration to the few that are worth folding. */
#pragma once
#include "core/run.h"
#include "periodic/scope.h"

/* Of the lines from `first` on, drops those that noise gives too often for them to be folded. */
void ws_drop_weak_lines(ws_lines *lines, size_t first, const ws_scope *scope);

/* Of lines that nearly coincide, keeps the best in each zone of DMs. What is left in the end does not depend
 * on when this was called on the way. */
void ws_thin_lines(ws_lines *lines, const ws_scope *scope);

/* For ws_scope, from a shortlist. */
bool ws_is_crowded(const ws_lines *lines, const ws_scope *scope);

/* Leaves out the lines that only repeat the harmonics of brighter ones. Up to `most` remain, the brightest
 * first; `too_many` says whether there were more. */
bool ws_shortlist(ws_lines *lines, const ws_scope *scope, size_t most, const ws_run *run, bool *too_many,
                  ws_error *err);
