#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

bool ws_fail(ws_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    return false;
}

bool ws_fail_memory(ws_error *err) {
    return ws_fail(err, "out of memory");
}
