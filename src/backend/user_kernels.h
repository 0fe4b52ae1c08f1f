/* Compiling and launching the kernels that users write. lua/ws/kernel makes their source, which defines
 * `ws_entry` for either kind of device. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "backend/block_kernels.h"
#include "core/run.h"

#define WS_LAUNCH_SLOTS 256
#define WS_TARGET_BYTES 8192

typedef union {
    void *pointer;
    int64_t integer;
    double real;
} ws_value;

/* The work items are every combination of `rank` indices, none of whose ranges is empty. slots[0] is where a
 * checked kernel reports, slots[1] to slots[rank] are the ranges' lengths, and the arguments follow. */
typedef struct {
    int rank;
    ws_queue queue;
    ws_value slots[WS_LAUNCH_SLOTS];
} ws_launch;

/* From malloc. */
typedef struct {
    char *bytes;
    size_t size;
} ws_bytes;

typedef struct ws_code ws_code;

typedef struct {
    /* Text that differs between any two devices that need different code. */
    bool (*target)(ws_device *device, char target[WS_TARGET_BYTES], ws_error *err);
    /* Needs no device. If the source is at fault, `log` is the compiler's text, ending in a zero byte. */
    bool (*compile)(const char *target, const char *source, bool fast, ws_bytes *binary, ws_bytes *log,
                    ws_error *err);
    ws_code *(*load)(ws_device *device, const ws_bytes *binary, ws_error *err); /* NULL on failure */
    void (*unload)(ws_device *device, ws_code *code);                           /* waits for its work */
    bool (*launch)(ws_device *device, const ws_code *code, const ws_launch *launch, const ws_run *run,
                   ws_error *err);
} ws_user_kernels;

static inline int64_t ws_launch_items(const ws_launch *launch) {
    int64_t items = 1;
    for (int axis = 1; axis <= launch->rank; axis++)
        items *= launch->slots[axis].integer;
    return items;
}
