#include "backend/budget.h"

#include "backend/backend.h"
#include "common/shared.h"

size_t ws_device_budget(const ws_run *run) {
    const size_t available = run->device->backend->free_memory(run->device) / 10 * 9;
    return run->memory ? WS_MIN(run->memory, available) : available;
}

bool ws_budget_is_cap(const ws_run *run, size_t budget) {
    return run->memory && budget == run->memory;
}

const char *ws_memory_name(const ws_device *device) {
    return device->backend->host_memory ? "host" : "GPU";
}

bool ws_fail_budget(const ws_run *run, const char *task, size_t bytes, ws_error *err) {
    const size_t budget = ws_device_budget(run);
    return ws_fail(err, "%s needs %zu MiB of %s memory, and %zu MiB %s", task, (bytes >> 20) + 1,
                   ws_memory_name(run->device), budget >> 20,
                   ws_budget_is_cap(run, budget) ? "is allowed: raise --memory"
                                                 : "is free: try fewer channels, a lower DM or :downsample");
}

void *ws_device_alloc(ws_device *device, const char *task, size_t bytes, ws_error *err) {
    void *memory = device->backend->alloc(device, bytes);
    if (!memory)
        ws_fail(err, "%s needs %zu MiB more of %s memory, which is not free", task, (bytes >> 20) + 1,
                ws_memory_name(device));
    return memory;
}
