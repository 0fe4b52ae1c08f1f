/* The periods, resolutions and DMs at which the FFA is worth its cost. */
#pragma once
#include "periodic/ffa_plan.h"
#include "periodic/grid.h"
#include "periodic/scope.h"

/* All but the floor, for the series of one level. */
ws_ffa_options ws_ffa_options_at(const ws_periodic_options *options, const ws_series *series, int level);

/* Marks the trials that it needs. Its bins are longer than the samples, so its DMs can be further apart. */
void ws_choose_ffa_trials(const ws_periodic_options *options, const ws_series *series, const ws_scope *scope,
                          bool *folded);

/* Repeats its better narrow lines at trials that it skipped, on either side. False if memory runs out. */
bool ws_add_skipped_trials(ws_lines *lines, const ws_series *series, const ws_scope *scope,
                           const bool *folded);
