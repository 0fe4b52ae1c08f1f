#include "backend/devices.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "core/isa.h"
#include "core/plugin.h"

WS_DECLARE_SIMD(const ws_backend, ws_cpu_backend);

const ws_backend *ws_cpu_backend(void) {
    return WS_PICK_ISA(ws_cpu_isa(), ws_cpu_backend);
}

ws_cpu_device ws_cpu_here(void) {
    ws_cpu_device cpu = {.base = {ws_cpu_backend(), 0, 1}};
    for (int queue = 0; queue < WS_QUEUES; queue++)
        cpu.timer[queue] = -1;
    return cpu;
}

const ws_backend *ws_gpu_backend(ws_error *why_not) {
    const ws_backend *backend = ws_plugin_table("cuda", "ws_cuda_backend", WS_BACKEND_VERSION, why_not);
    return backend && backend->count(why_not) > 0 ? backend : NULL;
}

/* The N of "gpu:N", 0 for "gpu", and -1 for anything else. */
static int gpu_index(const char *name) {
    if (strcmp(name, "gpu") == 0) return 0;
    if (strncmp(name, "gpu:", 4) != 0) return -1;
    char *end;
    long index = strtol(name + 4, &end, 10);
    return end > name + 4 && !*end && index >= 0 && index <= INT_MAX ? (int)index : -1;
}

static ws_device *open_gpu(int index, ws_error *err) {
    ws_error why;
    const ws_backend *gpu = ws_gpu_backend(&why);
    if (!gpu)
        ws_fail(err, "no GPU: %s", why.message);
    else if (index >= gpu->count(&why))
        ws_fail(err, "no gpu:%d: this machine's last is gpu:%d", index, gpu->count(&why) - 1);
    else
        return gpu->open(index, err);
    return NULL;
}

ws_device *ws_device_open(const char *name, int threads, ws_error *err) {
    bool automatic = strcmp(name, "auto") == 0;
    ws_device *device = NULL;
    if (automatic || gpu_index(name) >= 0) {
        device = open_gpu(automatic ? 0 : gpu_index(name), err);
        if (!device && automatic) device = ws_cpu_backend()->open(0, err);
    } else if (strcmp(name, "cpu") == 0) {
        device = ws_cpu_backend()->open(0, err);
    } else {
        ws_fail(err, "unknown device '%s': use auto, cpu, gpu or gpu:N", name);
    }
    if (device) device->threads = threads;
    return device;
}

void ws_device_close(ws_device *device) {
    if (device) device->backend->close(device);
}
