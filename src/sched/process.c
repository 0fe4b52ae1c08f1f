#include "sched/process.h"

#include <fcntl.h>
#include <omp.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/run.h"

#define MAX_WORKERS 8192
#define GRACE_S 0.5
#define LOOK_AGAIN_US 500

static const int WORKER_FDS[2] = {3, 4};

static pid_t workers[MAX_WORKERS];
static int nworkers;

static void forget(pid_t worker) {
    for (int i = 0; i < nworkers; i++)
        if (workers[i] == worker) workers[i] = workers[--nworkers];
}

static void reap_finished(void) {
    for (int i = nworkers - 1; i >= 0; i--)
        if (waitpid(workers[i], NULL, WNOHANG) != 0) workers[i] = workers[--nworkers];
}

/* OpenMP's binding would put every worker's threads on the same cores, and has pinned this thread to one. */
static void undo_binding(pid_t worker) {
    cpu_set_t all;
    CPU_ZERO(&all);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int cpus[CPU_SETSIZE];
        omp_get_place_proc_ids(place, cpus);
        for (int i = 0; i < omp_get_place_num_procs(place); i++)
            CPU_SET(cpus[i], &all);
    }
    if (CPU_COUNT(&all)) sched_setaffinity(worker, sizeof all, &all);
}

static int spawn(pid_t *worker, const int fds[2]) {
    char parent[16];
    snprintf(parent, sizeof parent, "%d", getpid());
    char *const argv[] = {"whistler", WS_WORKER_FLAG, parent, NULL};
    const int bell = fcntl(fds[0], F_DUPFD_CLOEXEC, WORKER_FDS[1] + 1); /* out of the memory's way */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fds[1], WORKER_FDS[1]);
    posix_spawn_file_actions_adddup2(&actions, bell, WORKER_FDS[0]);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    setenv("OMP_PROC_BIND", "false", true);
    const int failure = posix_spawn(worker, "/proc/self/exe", &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(bell);
    return failure;
}

pid_t ws_worker_start(ws_channel *channel, ws_error *err) {
    int fds[2];
    pid_t worker = -1;
    if (nworkers == MAX_WORKERS) reap_finished();
    if (nworkers == MAX_WORKERS) {
        ws_fail(err, "more than %d workers", MAX_WORKERS);
        return -1;
    }
    if (!ws_channel_open(channel, fds, err)) return -1;
    const int failure = spawn(&worker, fds);
    close(fds[0]);
    close(fds[1]);
    if (failure) {
        ws_channel_close(channel);
        ws_fail(err, "cannot start a worker: %s", strerror(failure));
        return -1;
    }
    undo_binding(worker);
    return workers[nworkers++] = worker;
}

bool ws_worker_attach(ws_channel *channel, pid_t parent, ws_error *err) {
    if (!ws_channel_attach(channel, WORKER_FDS, err)) return false;
    prctl(PR_SET_NAME, "whistler");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) raise(SIGKILL); /* it died before that took hold */
    return true;
}

void ws_worker_dismiss(pid_t worker) {
    for (int i = 0; i < nworkers; i++)
        if (workers[i] == worker) kill(worker, SIGTERM);
}

int ws_worker_reap(pid_t worker) {
    int status = 0;
    for (int i = 0; i < nworkers; i++) {
        if (workers[i] != worker) continue;
        kill(worker, SIGKILL); /* a process that is already exiting keeps its own status */
        waitpid(worker, &status, 0);
    }
    forget(worker);
    return status;
}

void ws_workers_stop(void) {
    for (int i = 0; i < nworkers; i++)
        kill(workers[i], SIGTERM);
    for (const double until = ws_now_s() + GRACE_S; nworkers && ws_now_s() < until; reap_finished())
        usleep(LOOK_AGAIN_US);
    for (int i = 0; i < nworkers; i++)
        kill(workers[i], SIGKILL);
    while (nworkers)
        ws_worker_reap(workers[0]);
}
