/* Users' kernels: shared objects from the system's C compiler. */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/shared.h"
#include "cpu/kernels.h"

/* Rows are cut only at multiples of this, so that vector and scalar code, whose exp and log differ in the
 * last bit, take the same items however the work is shared. */
#define TILE 64
#define CHUNKS 2048
#define TILES_PER_CALL 16 /* Ctrl-C is heard between calls */
#define SIGNAL_STACK_BYTES (64 << 10)

/* Runs items [first, end) of the last index. `row` counts through the indices before it. */
typedef void entry_function(const ws_value *slots, int64_t row, int64_t first, int64_t end);

struct ws_code {
    int fd; /* stays open, because dlopen knows a library by its path */
    void *library;
    entry_function *entry;
};

static const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
static struct sigaction usual_action[NSIG];
static _Thread_local sigjmp_buf *escape;

static void on_crash(int number) {
    if (escape) siglongjmp(*escape, number);
    sigaction(number, &usual_action[number], NULL);
    raise(number);
}

static void catch_crashes(void) {
    const struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_NODEFER | SA_ONSTACK};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++) {
        struct sigaction before;
        sigaction(crashes[i], &action, &before);
        if (before.sa_handler != on_crash) usual_action[crashes[i]] = before;
    }
}

static void unload(ws_device *device, ws_code *code) {
    if (code->library) dlclose(code->library);
    if (code->fd >= 0) close(code->fd);
    free(code);
}

/* From memory, so that the cache may be missing, cleared meanwhile, or on a disk that forbids running code.
 */
static ws_code *load(ws_device *device, const ws_bytes *binary, ws_error *err) {
    ws_code *code = calloc(1, sizeof *code);
    if (!code) return ws_fail_null(err, "out of memory");
    char path[64];
    code->fd = memfd_create("kernel", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", code->fd);
    if (code->fd < 0 || write(code->fd, binary->bytes, binary->size) != (ssize_t)binary->size)
        ws_fail(err, "cannot load a kernel: %m");
    else if (!(code->library = dlopen(path, RTLD_NOW)) || !(code->entry = dlsym(code->library, "ws_entry")))
        ws_fail(err, "cannot load a kernel: %s", dlerror());
    if (code->entry) {
        catch_crashes();
        return code;
    }
    unload(device, code);
    return NULL;
}

typedef struct {
    entry_function *entry;
    const ws_value *slots;
    const ws_run *run;
    int64_t length, tile, tiles_per_row, tiles, chunk;
    _Atomic int64_t next;
    atomic_int crash;
} shared_work;

static void take_chunks(shared_work *work) {
    for (int64_t at; (at = atomic_fetch_add(&work->next, work->chunk)) < work->tiles;) {
        for (int64_t end = WS_MIN(at + work->chunk, work->tiles); at < end;) {
            if (work->crash || ws_run_interrupted(work->run)) return;
            int64_t first = at % work->tiles_per_row, count = WS_MIN(end - at, work->tiles_per_row - first);
            count = WS_MIN(count, TILES_PER_CALL);
            work->entry(work->slots, at / work->tiles_per_row, first * work->tile,
                        WS_MIN((first + count) * work->tile, work->length));
            at += count;
        }
    }
}

/* The handler needs a stack of its own in case the kernel's local arrays have used up the thread's. */
static void take_chunks_guarded(shared_work *work) {
    char spare_stack[SIGNAL_STACK_BYTES];
    stack_t usual_stack;
    sigjmp_buf here;
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, &usual_stack);
    switch (sigsetjmp(here, false)) {
    case 0:
        escape = &here;
        take_chunks(work);
        break;
    case SIGFPE: work->crash = SIGFPE; break;
    default: work->crash = SIGSEGV;
    }
    escape = NULL;
    sigaltstack(&usual_stack, NULL);
}

static bool launch(ws_device *device, const ws_code *code, const ws_launch *job, const ws_run *run,
                   ws_error *err) {
    shared_work work = {
        .entry = code->entry, .slots = job->slots, .run = run, .length = job->slots[job->rank].integer};
    int64_t items = ws_launch_items(job);
    work.tile = items < (int64_t)TILE * TILE ? 1 : TILE; /* few items are likely to be long ones */
    work.tiles_per_row = (work.length + work.tile - 1) / work.tile;
    work.tiles = items / work.length * work.tiles_per_row;
    work.chunk = (work.tiles + CHUNKS - 1) / CHUNKS;
#pragma omp parallel num_threads(device->threads) if (work.tiles > 1)
    take_chunks_guarded(&work);
    if (work.crash == SIGFPE) return ws_fail(err, "it divided an integer by zero");
    if (work.crash)
        return ws_fail(err, "it crashed, and may have damaged other data; look for a huge local array, or "
                            "find a bad index with checked = true");
    return !ws_run_interrupted(run) || ws_fail(err, "interrupted");
}

const ws_user_kernels ws_cpu_user_kernels = {
    .target = ws_cpu_target, .compile = ws_cpu_compile, .load = load, .unload = unload, .launch = launch};
