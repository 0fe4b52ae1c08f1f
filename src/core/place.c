#include "core/place.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/paths.h"

#define MARK "user.whistler.sandbox"

static struct {
    enum { FREE, CONFINED, MIRRORED } kind;
    char root[PATH_MAX];   /* the output folder, or the mirror */
    char folder[PATH_MAX]; /* the mirror's working folder */
    ws_paths inputs, written;
    uint64_t maker; /* a hash, or 0 if any file may be replaced */
    bool kernels;
} rules;

static bool fail(const char *path, ws_purpose purpose, int cause, ws_error *err) {
    if (purpose != WS_TO_WRITE) return ws_fail(err, "%s: %s", path, strerror(cause));
    return ws_fail(err, "%s: cannot write: %s", path,
                   cause == ENOENT ? "its folder does not exist" : strerror(cause));
}

/* Follows `path` from the absolute `name`, by its text alone. */
static bool walk(char name[PATH_MAX], const char *path) {
    size_t length = path[0] == '/' || !name[1] ? 0 : strlen(name);
    for (size_t step; *path; path += step + (path[step] == '/')) {
        step = strcspn(path, "/");
        if (step == 2 && strncmp(path, "..", 2) == 0) {
            while (length > 0 && name[--length] != '/')
                continue;
        } else if (step > 1 || (step == 1 && path[0] != '.')) {
            if (length + step + 2 > PATH_MAX) return errno = ENAMETOOLONG, false;
            length += snprintf(name + length, PATH_MAX - length, "/%.*s", (int)step, path);
        }
    }
    snprintf(name + length, 2, "%s", length ? "" : "/");
    return true;
}

/* For a file that does not exist, its folder's real path and its own name. */
static bool resolve(const char *path, bool must_exist, char real[PATH_MAX]) {
    if (realpath(path, real)) return true;
    if (must_exist || errno != ENOENT) return false;
    char folder[PATH_MAX + 1];
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end), *last = slash ? slash + 1 : path;
    snprintf(folder, sizeof folder, "%.*s.", (int)(last - path), path);
    return realpath(folder, real) && walk(real, last);
}

/* The rest of the path, from its slash, if it is the folder or lies below it. */
static const char *below(const char *folder, const char *path) {
    size_t length = folder[1] ? strlen(folder) : 0;
    return strncmp(folder, path, length) == 0 && (path[length] == '/' || !path[length]) ? path + length
                                                                                        : NULL;
}

static bool is_named(const char *real) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", real);
    while (!ws_paths_have(&rules.inputs, path) && path[1])
        walk(path, "..");
    return ws_paths_have(&rules.inputs, path);
}

static bool is_allowed(const char *real, ws_purpose purpose) {
    const char *rest = below(rules.root, real);
    const bool named = is_named(real), own = ws_paths_have(&rules.written, real);
    struct stat status;
    const bool is_input = named && !own && stat(real, &status) == 0 && !S_ISDIR(status.st_mode);
    const bool writable = rest && !strstr(rest, "/.") && !is_input;
    if (purpose == WS_TO_LOOK && below(real, rules.root)) return true; /* the folders on the way to it */
    return (purpose != WS_TO_READ && writable) || (purpose != WS_TO_WRITE && (named || own));
}

/* Kept on a written file as an extended attribute, which no recipe can set. Editing the file outdates it. */
static uint64_t mark_for(const struct stat *status) {
    const int64_t state[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
    return XXH3_64bits_withSeed(state, sizeof state, rules.maker);
}

static bool is_someone_elses(const char *real) {
    struct stat status;
    uint64_t mark;
    if (!rules.maker || ws_paths_have(&rules.written, real) || lstat(real, &status) != 0) return false;
    return !S_ISDIR(status.st_mode) &&
           (lgetxattr(real, MARK, &mark, sizeof mark) != sizeof mark || mark != mark_for(&status));
}

/* The same words whether or not the file exists. */
static bool refuse(const char *path, ws_purpose purpose, ws_error *err) {
    if (purpose != WS_TO_WRITE)
        return ws_fail(err, "%s: the sandbox reads only the inputs that were named; see --allow-read", path);
    return ws_fail(err,
                   "%s: the sandbox writes only below %s, and to no hidden file or input; see --allow-write",
                   path, rules.root);
}

static bool find_in_mirror(const char *path, ws_purpose purpose, ws_place *place, ws_error *err) {
    char link[PATH_MAX] = {0};
    if (snprintf(place->actual, PATH_MAX, "%s%s", rules.root, place->name) >= PATH_MAX)
        return fail(path, purpose, ENAMETOOLONG, err);
    const char *same = readlink(place->actual, link, sizeof link - 1) > 0 ? below(rules.root, link) : NULL;
    snprintf(place->real, PATH_MAX, "%s", same && purpose != WS_TO_WRITE ? same : place->name);
    if (purpose == WS_TO_WRITE) return ws_make_parents(place->actual, err);
    return access(place->actual, F_OK) == 0 || ws_fail(err, "%s: is not among the record's inputs", path);
}

bool ws_place_find(const char *path, ws_purpose purpose, ws_place *place, ws_error *err) {
    if (!path[0]) return fail(path, WS_TO_READ, ENOENT, err);
    snprintf(place->name, PATH_MAX, "%s", rules.kind == MIRRORED ? rules.folder : "/");
    if ((rules.kind != MIRRORED && path[0] != '/' && !getcwd(place->name, PATH_MAX)) ||
        !walk(place->name, path))
        return fail(path, purpose, errno, err);
    if (rules.kind == MIRRORED) return find_in_mirror(path, purpose, place, err);
    bool found = resolve(path, purpose != WS_TO_WRITE, place->real);
    int cause = errno;
    if (rules.kind == CONFINED && !is_allowed(found ? place->real : place->name, purpose))
        return refuse(path, purpose, err);
    if (!found) return fail(path, purpose, cause, err);
    if (purpose == WS_TO_WRITE && is_someone_elses(place->real))
        return ws_fail(
            err, "%s: the sandbox replaces only this recipe's own results; move it, or see --allow-write",
            path);
    memcpy(place->actual, place->real, strlen(place->real) + 1);
    return true;
}

bool ws_place_exists(const char *path) {
    ws_place place;
    return ws_place_find(path, WS_TO_LOOK, &place, &(ws_error){0});
}

static bool set_root(const char *root, ws_error *err) {
    if (ws_sandboxed()) return ws_fail(err, "the sandbox's rules cannot be changed");
    return resolve(root, false, rules.root) || ws_fail(err, "%s: %s", root, strerror(errno));
}

bool ws_sandbox_confine(const char *folder, const char *maker, ws_error *err) {
    if (!set_root(folder, err)) return false;
    rules.maker = maker ? XXH3_64bits(maker, strlen(maker)) | 1 : 0;
    rules.kind = CONFINED;
    return true;
}

bool ws_sandbox_mirror(const char *root, const char *folder, ws_error *err) {
    if (!set_root(root, err)) return false;
    snprintf(rules.folder, PATH_MAX, "/");
    if (!walk(rules.folder, folder)) return fail(folder, WS_TO_READ, errno, err);
    rules.kind = MIRRORED;
    return true;
}

bool ws_sandbox_allow(const char *real, bool is_input, ws_error *err) {
    struct stat status;
    if (rules.maker && !is_input && lstat(real, &status) == 0)
        lsetxattr(real, MARK, &(uint64_t){mark_for(&status)}, sizeof(uint64_t), 0);
    return rules.kind != CONFINED || ws_paths_add(is_input ? &rules.inputs : &rules.written, real) ||
           ws_fail_memory(err);
}

bool ws_sandboxed(void) {
    return rules.kind != FREE;
}

void ws_sandbox_allow_kernels(void) {
    rules.kernels |= !ws_sandboxed();
}

bool ws_sandbox_check_kernels(ws_error *err) {
    return !ws_sandboxed() || rules.kernels ||
           ws_fail(
               err,
               "a kernel is native code, which the sandbox refuses; if you trust it, give --allow-kernels");
}

bool ws_make_parents(const char *actual, ws_error *err) {
    char folder[PATH_MAX];
    for (const char *slash = actual; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - actual), actual);
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            return ws_fail(err, "%s: %s", folder, strerror(errno));
    }
    return true;
}
