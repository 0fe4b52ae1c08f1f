/* Users' kernels on the CPU: shared objects from the system's C compiler. */
#pragma once
#include "backend/backend.h"

extern const ws_user_kernels ws_cpu_user_kernels;

bool ws_cpu_target(ws_device *device, char target[WS_TARGET_BYTES], ws_error *err);
bool ws_cpu_compile(const char *target, const char *source, bool fast, ws_bytes *binary, ws_bytes *log,
                    ws_error *err);
