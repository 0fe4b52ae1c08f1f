/* Listing folders, and claiming one for a run's output. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bind/bind.h"
#include "core/place.h"

#define MATCHES "ws.matches"
#define CLAIM "ws.claim"

static int free_matches(lua_State *L) {
    globfree(luaL_checkudata(L, 1, MATCHES));
    return 0;
}

/* A folder that is not there just has no matches; one that cannot be read must not seem empty. */
static int is_fatal(const char *path, int error) {
    return error != ENOENT && error != ENOTDIR;
}

/* What a sandbox hides is not there. */
static bool find_visible(const char *path, ws_place *place) {
    const bool found = ws_place_find(path, WS_TO_READ, place, &(ws_error){0});
    errno = ENOENT;
    return found;
}

static void *open_visible(const char *path) {
    ws_place place;
    return find_visible(path, &place) ? opendir(place.actual) : NULL;
}

static int stat_visible(const char *path, struct stat *status) {
    ws_place place;
    return find_visible(path, &place) ? stat(place.actual, status) : -1;
}

static struct dirent *read_folder(void *folder) {
    return readdir(folder);
}

static void close_folder(void *folder) {
    closedir(folder);
}

/* glob(pattern): the sorted paths, with a slash after each folder */
static int list_matches(lua_State *L) {
    const char *pattern = luaL_checkstring(L, 1);
    glob_t *found = ws_new_object(L, MATCHES, sizeof *found);
    lua_toclose(L, -1);
    *found = (glob_t){.gl_opendir = open_visible,
                      .gl_readdir = read_folder,
                      .gl_closedir = close_folder,
                      .gl_stat = stat_visible,
                      .gl_lstat = stat_visible};
    const int flags = GLOB_MARK | GLOB_TILDE_CHECK | (ws_sandboxed() ? GLOB_ALTDIRFUNC : 0);
    const int status = glob(pattern, flags, is_fatal, found);
    if (status && status != GLOB_NOMATCH) return ws_raisef(L, "%s: %s", pattern, strerror(errno));
    lua_newtable(L);
    for (size_t i = 0; !status && i < found->gl_pathc; i++) {
        lua_pushstring(L, found->gl_pathv[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static int release(lua_State *L) {
    int *fd = luaL_checkudata(L, 1, CLAIM);
    if (*fd >= 0) close(*fd);
    *fd = -1;
    return 0;
}

static const char *check_folder(lua_State *L, ws_place *place) {
    const char *path = luaL_checkstring(L, 1);
    ws_error err;
    if (!ws_place_find(path, WS_TO_WRITE, place, &err)) ws_raise(L, &err);
    return path;
}

/* lock(folder): a value that holds the lock until it is closed or collected, or nothing if someone else
 * does. The system lifts it when the process dies. A file system that has no locks lets everyone through. */
static int lock(lua_State *L) {
    ws_place place;
    const char *path = check_folder(L, &place), *file = lua_pushfstring(L, "%s/.lock", place.actual);
    int *fd = ws_new_object(L, CLAIM, sizeof *fd);
    *fd = open(file, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (*fd < 0) return ws_raisef(L, "%s: cannot write: %s", path, strerror(errno));
    const bool locked = fcntl(*fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
    return locked || (errno != EAGAIN && errno != EACCES);
}

static int make(lua_State *L) {
    ws_place place;
    const char *path = check_folder(L, &place);
    if (mkdir(place.actual, 0777) == 0 || errno == EEXIST) return 0;
    return ws_raisef(L, "%s: cannot make the folder: %s", path, strerror(errno));
}

int ws_bind_folders(lua_State *L) {
    ws_define_type(L, MATCHES, free_matches, WS_AT_SCOPE_END);
    ws_define_type(L, CLAIM, release, WS_WHEN_COLLECTED | WS_AT_SCOPE_END);
    return WS_LIBRARY(L, {"glob", list_matches}, {"lock", lock}, {"make", make});
}
