/* Working memory on a run's device, within the user's cap. */
#pragma once
#include "core/run.h"

size_t ws_device_budget(const ws_run *run);
/* Whether the user's cap set that budget, and not what is free. */
bool ws_budget_is_cap(const ws_run *run, size_t budget);
/* "host" or "GPU", for messages. */
const char *ws_memory_name(const ws_device *device);

/* Fails, saying how much `task` needs. */
bool ws_fail_budget(const ws_run *run, const char *task, size_t bytes, ws_error *err);

/* For work that has sized itself to the budget. NULL, saying how much `task` needs, if it cannot be had. */
void *ws_device_alloc(ws_device *device, const char *task, size_t bytes, ws_error *err);
