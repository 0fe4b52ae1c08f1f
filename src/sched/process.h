/* Worker processes. Each is a fresh start of this program, since CUDA does not survive a fork. */
#pragma once
#include <sys/types.h>

#include "sched/channel.h"

#define WS_WORKER_FLAG "--worker-of"

/* Returns the worker's process id, or -1. Call it on the main thread: the worker dies with its starter. */
pid_t ws_worker_start(ws_channel *channel, ws_error *err);

/* In the worker, with the argument that followed WS_WORKER_FLAG. */
bool ws_worker_attach(ws_channel *channel, pid_t parent, ws_error *err);

/* Asks a worker to stop what it is doing and exit. Does not wait. */
void ws_worker_dismiss(pid_t worker);

/* For a worker whose channel has closed: ends it, and returns its status as waitpid gives it. */
int ws_worker_reap(pid_t worker);

/* Dismisses every worker, gives them a moment to remove unfinished files, and kills those that remain. */
void ws_workers_stop(void);
