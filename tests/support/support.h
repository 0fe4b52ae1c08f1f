/* cmocka, and helpers for the C tests. Include it as "support.h". */
#pragma once
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

/* Ends the running test as skipped, with a reason that the runner shows. */
#define skip_because(reason)                                                                                 \
    do {                                                                                                     \
        print_message("# reason: %s\n", reason);                                                             \
        skip();                                                                                              \
    } while (0)

/* The path of a real telescope file, valid until the next call. Skips the test without it. */
static inline const char *test_data(const char *name) {
    static char path[PATH_MAX];
    const char *folder = getenv("WHISTLER_TEST_DATA");
    snprintf(path, sizeof path, "%s/%s", folder ? folder : "", name);
    if (!folder || access(path, R_OK) != 0) skip_because("the file is not in WHISTLER_TEST_DATA");
    return path;
}
