#include "backend/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "backend/code_cache.h"

/* A GPU's grid holds 2^31 blocks. */
#define MAX_ITEMS 0x1p37

/* As lua/ws/kernel/prelude.h writes it. */
typedef struct {
    int64_t faults, site, index, length;
} fault_report;

bool ws_program_load(ws_program *program, const ws_program_text *text, ws_device *device, ws_bytes *log,
                     ws_error *err) {
    const ws_user_kernels *kernels = device->backend->user;
    char target[WS_TARGET_BYTES];
    ws_bytes binary = {0};
    *program = (ws_program){.text = *text, .device = device};
    if (kernels->target(device, target, err) &&
        ws_compile_cached(kernels, target, text->source, text->fast, &binary, log, err))
        program->code = kernels->load(device, &binary, err);
    free(binary.bytes);
    return program->code != NULL;
}

void ws_program_unload(ws_program *program) {
    if (program->code) program->device->backend->user->unload(program->device, program->code);
    *program = (ws_program){0};
}

static bool explain(const ws_program *program, const fault_report *report, ws_error *err) {
    const char *site = program->text.sites;
    for (int64_t skipped = 0; skipped < report->site && strchr(site, '\n'); skipped++)
        site = strchr(site, '\n') + 1;
    return ws_fail(err, "%s went out of bounds: %.*s is %" PRId64 ", where the length is %" PRId64,
                   program->text.name, (int)strcspn(site, "\n"), site, report->index, report->length);
}

static bool launch_named(const ws_program *program, const ws_launch *launch, const ws_run *run,
                         ws_error *err) {
    ws_error why;
    if (program->device->backend->user->launch(program->device, program->code, launch, run, &why))
        return true;
    return ws_run_interrupted(run) ? ws_fail(err, "interrupted")
                                   : ws_fail(err, "%s failed: %s", program->text.name, why.message);
}

static bool run_checked(const ws_program *program, ws_launch *launch, const ws_run *run, ws_error *err) {
    ws_device *device = program->device;
    const ws_backend *backend = device->backend;
    fault_report report;
    void *on_device = launch->slots[0].pointer = backend->alloc(device, sizeof report);
    if (!on_device) return ws_fail_memory(err);
    backend->fill(device, launch->queue, on_device, 0, sizeof report);
    bool ok = launch_named(program, launch, run, err);
    ok = backend->download(device, launch->queue, &report, on_device, sizeof report, err) &&
         (report.faults ? explain(program, &report, err) : ok);
    backend->release(device, on_device);
    return ok;
}

bool ws_program_run(const ws_program *program, ws_launch *launch, const ws_run *run, ws_error *err) {
    double items = 1;
    for (int axis = 1; axis <= launch->rank; axis++)
        items *= (double)launch->slots[axis].integer;
    if (items == 0) return true;
    if (items > MAX_ITEMS)
        return ws_fail(err, "%s: %.3g work items are over the limit of %.3g", program->text.name, items,
                       MAX_ITEMS);
    return program->text.sites ? run_checked(program, launch, run, err)
                               : launch_named(program, launch, run, err);
}
