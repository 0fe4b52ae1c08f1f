/* What a piece of work may use, and how it reports to whoever started it. */
#pragma once
#include <signal.h>
#include <stddef.h>

#include "core/error.h"

typedef struct ws_device ws_device;

/* The callbacks are optional, must not longjmp, and are called only on the thread that started the work. */
typedef struct {
    ws_device *device;
    int threads;                        /* at least 1 */
    size_t memory;                      /* cap on working buffers in bytes; 0 means what is free */
    volatile sig_atomic_t *interrupted; /* optional; work stops soon after it becomes non-zero */
    void (*progress)(void *user, const char *task, double done_s, double total_s); /* seconds of data */
    void (*warn)(void *user, const char *message);
    void *user;
    volatile sig_atomic_t *ending; /* optional; once it is non-zero, live data end where they are */
} ws_run;

/* Reports progress. Fails with "interrupted" once the user has asked to stop. */
bool ws_run_step(const ws_run *run, const char *task, double done_s, double total_s, ws_error *err);

/* Safe on any thread. */
bool ws_run_interrupted(const ws_run *run);

void ws_run_warn(const ws_run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Bytes of host memory that the work may take: the cap, or what the machine has available. */
size_t ws_run_host_memory(const ws_run *run);

/* A monotonic clock, in seconds. */
double ws_now_s(void);
