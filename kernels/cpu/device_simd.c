/* The CPU as a device: its memory is the host's, and work is done by the time it is queued. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/devices.h"
#include "core/limits.h"
#include "core/run.h"
#include "cpu/kernels.h"

static int count(ws_error *why_none) {
    return 1;
}

static bool describe(int index, ws_device_info *info, ws_error *err) {
    snprintf(info->name, sizeof info->name, "%s", ws_isa_name(ws_cpu_isa()));
    info->memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    return true;
}

static ws_device *open_device(int index, ws_error *err) {
    ws_cpu_device *cpu = malloc(sizeof *cpu);
    if (!cpu) return ws_fail_null(err, "out of memory");
    *cpu = ws_cpu_here();
    return &cpu->base;
}

static void close_device(ws_device *device) {
    free(device);
}

static size_t free_memory(ws_device *device) {
    return ws_host_memory_available();
}

static void *alloc(ws_device *device, size_t bytes) {
    void *memory = NULL;
    bool large = bytes >= 2 * WS_HUGE_PAGE;
    if (posix_memalign(&memory, large ? WS_HUGE_PAGE : 64, bytes ? bytes : 1) != 0) return NULL;
    /* Dedispersion reads thousands of rows at once, more than the TLB holds in small pages. */
    if (large) ws_prefer_huge_pages(memory, bytes);
    return memory;
}

static void release(ws_device *device, void *memory) {
    free(memory);
}

static void fill(ws_device *device, ws_queue queue, void *dst, int byte, size_t bytes) {
#pragma omp parallel for num_threads(device->threads) if (bytes > WS_HUGE_PAGE)
    for (size_t at = 0; at < bytes; at += WS_HUGE_PAGE)
        memset((char *)dst + at, byte, bytes - at < WS_HUGE_PAGE ? bytes - at : WS_HUGE_PAGE);
}

static void upload(ws_device *device, ws_queue queue, void *dst, const void *src, size_t bytes) {
    if (bytes) memcpy(dst, src, bytes);
}

static bool download(ws_device *device, ws_queue queue, void *dst, const void *src, size_t bytes,
                     ws_error *err) {
    upload(device, queue, dst, src, bytes);
    return true;
}

static bool wait_for_queue(ws_device *device, ws_queue queue, ws_error *err) {
    return true;
}

static void *stage(ws_device *device, int reader, void *dst) {
    return dst;
}

static void send(ws_device *device, int reader, void *dst, size_t bytes) {}

static void await_sent(ws_device *device, ws_queue queue) {}

static bool receive(ws_device *device, int reader, ws_queue queue, void *dst, const void *src, size_t bytes,
                    ws_error *err) {
    return download(device, queue, dst, src, bytes, err);
}

static void charge(ws_device *device, ws_queue queue, int timer) {
    ws_cpu_device *cpu = (ws_cpu_device *)device;
    double now = ws_now_s();
    if (cpu->timer[queue] >= 0) cpu->charged_s[queue][cpu->timer[queue]] += now - cpu->timer_started_s[queue];
    cpu->timer[queue] = timer;
    cpu->timer_started_s[queue] = now;
}

static void collect_time(ws_device *device, ws_queue queue, double *seconds) {
    ws_cpu_device *cpu = (ws_cpu_device *)device;
    for (int timer = 0; timer < WS_MAX_TIMERS; timer++) {
        seconds[timer] += cpu->charged_s[queue][timer];
        cpu->charged_s[queue][timer] = 0;
    }
}

const ws_backend WS_SIMD(ws_cpu_backend) = {
    .version = WS_BACKEND_VERSION,
    .name = "cpu",
    .host_memory = true,
    .count = count,
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .free_memory = free_memory,
    .alloc = alloc,
    .release = release,
    .fill = fill,
    .upload = upload,
    .copy = upload,
    .download = download,
    .wait = wait_for_queue,
    .stage = stage,
    .send = send,
    .await_sent = await_sent,
    .receive = receive,
    .charge = charge,
    .collect_time = collect_time,
    .blocks = &WS_SIMD(ws_cpu_block_kernels),
    .search = &WS_SIMD(ws_cpu_search_kernels),
    .fold = &WS_SIMD(ws_cpu_fold_kernels),
    .simulate = &WS_SIMD(ws_cpu_simulate_kernels),
    .user = &ws_cpu_user_kernels,
    .fourier = &WS_SIMD(ws_cpu_fourier_kernels),
    .arrays = &WS_SIMD(ws_cpu_array_kernels),
    .coherent = &ws_cpu_coherent_kernels,
    .ffa = &WS_SIMD(ws_cpu_ffa_kernels),
};
