/* From a path that a recipe gives to the file that it may use. All access to users' files goes through here,
 * which is where a sandbox's rules hold. Once set, the rules can gain readable files but never be lifted. */
#pragma once
#include <limits.h>

#include "core/error.h"

typedef struct {
    char name[PATH_MAX];   /* the path made absolute, without "." and ".." */
    char real[PATH_MAX];   /* and without links: what the run knows the file by */
    char actual[PATH_MAX]; /* what to give the system; `real`, unless there is a mirror */
} ws_place;

typedef enum {
    WS_TO_READ,
    WS_TO_WRITE, /* the file need not exist */
    WS_TO_LOOK,  /* at the status of what may be read or written */
} ws_purpose;

bool ws_place_find(const char *path, ws_purpose purpose, ws_place *place, ws_error *err);

bool ws_place_exists(const char *path);

/* Allows writing only below `folder`, to names that are not hidden, and reading only what is then allowed.
 * Given a `maker`, the only files replaced are those that a sandbox wrote for it, if they are unchanged. */
bool ws_sandbox_confine(const char *folder, const char *maker, ws_error *err);
/* An input, which can never be replaced, or a file that was just written; by its real path. An input may be
 * a folder, for everything below it. */
bool ws_sandbox_allow(const char *real, bool is_input, ws_error *err);

/* Puts every path below `root`, as if that were "/" and `folder` the working folder. Whoever makes the mirror
 * fills it with links to the inputs; writing never follows them. */
bool ws_sandbox_mirror(const char *root, const char *folder, ws_error *err);

/* Whether either kind of rule holds. Code that starts programs or loads native code must ask. */
bool ws_sandboxed(void);

/* Users' kernels are native code, so a sandbox compiles none unless this came before it. */
void ws_sandbox_allow_kernels(void);
bool ws_sandbox_check_kernels(ws_error *err);

/* Makes the folders that lead to a file. */
bool ws_make_parents(const char *actual, ws_error *err);
