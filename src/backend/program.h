/* A user's kernel, loaded on one device. */
#pragma once
#include "backend/backend.h"

/* A checked kernel numbers the places where it indexes an array, and `sites` names them, one a line. */
typedef struct {
    const char *name, *source;
    const char *sites; /* NULL unless it is checked */
    bool fast;
} ws_program_text;

/* Its text must outlive it. */
typedef struct {
    ws_program_text text;
    ws_device *device;
    ws_code *code;
} ws_program;

/* If the source does not compile, `log` holds what the compiler said, and the caller frees it. */
bool ws_program_load(ws_program *program, const ws_program_text *text, ws_device *device, ws_bytes *log,
                     ws_error *err);
void ws_program_unload(ws_program *program); /* accepts a zeroed one */

/* Does nothing if there are no work items. Waits for the device only if the kernel is checked. */
bool ws_program_run(const ws_program *program, ws_launch *launch, const ws_run *run, ws_error *err);
