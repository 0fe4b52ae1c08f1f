#include "core/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "core/limits.h"

bool ws_run_interrupted(const ws_run *run) {
    return run->interrupted && *run->interrupted;
}

bool ws_run_step(const ws_run *run, const char *task, double done_s, double total_s, ws_error *err) {
    if (ws_run_interrupted(run)) return ws_fail(err, "interrupted");
    if (run->progress) run->progress(run->user, task, done_s, total_s);
    return true;
}

void ws_run_warn(const ws_run *run, const char *format, ...) {
    if (!run->warn) return;
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    run->warn(run->user, message);
}

size_t ws_run_host_memory(const ws_run *run) {
    return run->memory ? run->memory : ws_host_memory_available();
}

double ws_now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
