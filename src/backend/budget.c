#include "backend/budget.h"

#include "backend/backend.h"
#include "common/shared.h"

size_t ws_device_budget(const ws_run *run) {
    const size_t available = run->device->backend->free_memory(run->device) / 10 * 9;
    return run->memory ? WS_MIN(run->memory, available) : available;
}

bool ws_fail_budget(const ws_run *run, const char *task, size_t bytes, ws_error *err) {
    const size_t budget = ws_device_budget(run), mebibyte = 1 << 20;
    return ws_fail(err, "%s needs %zu MiB of %s memory, and %zu MiB %s", task, bytes / mebibyte + 1,
                   run->device->backend->host_memory ? "host" : "GPU", budget / mebibyte,
                   budget == run->memory ? "is allowed: raise --memory"
                                         : "is free: try fewer channels, a lower DM or :downsample");
}

void *ws_budget_alloc(const ws_run *run, const char *task, size_t bytes, ws_error *err) {
    void *memory = bytes <= ws_device_budget(run) ? run->device->backend->alloc(run->device, bytes) : NULL;
    if (!memory) ws_fail_budget(run, task, bytes, err);
    return memory;
}
