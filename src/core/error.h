/* Failures travel as `false` and a message for the user. Only the bindings raise Lua errors. */
#pragma once
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    char message[1024];
} ws_error;

/* Sets the message and returns false, for `return ws_fail(err, ...)`. */
bool ws_fail(ws_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same for a function that returns a pointer. */
#define ws_fail_null(...) (ws_fail(__VA_ARGS__), NULL)

bool ws_fail_memory(ws_error *err);

#ifdef __cplusplus
}
#endif
