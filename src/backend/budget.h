/* Working memory on a run's device, within the user's cap. */
#pragma once
#include "core/run.h"

size_t ws_device_budget(const ws_run *run);

/* Fails, saying how much `task` needs. */
bool ws_fail_budget(const ws_run *run, const char *task, size_t bytes, ws_error *err);

/* NULL, saying how much `task` needs, if that is over the budget or cannot be had. */
void *ws_budget_alloc(const ws_run *run, const char *task, size_t bytes, ws_error *err);
