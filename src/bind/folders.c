/* Listing folders, and claiming one for a run's output. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bind/bind.h"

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

/* glob(pattern): the sorted paths, with a slash after each folder */
static int list_matches(lua_State *L) {
    const char *pattern = luaL_checkstring(L, 1);
    glob_t *found = ws_new_object(L, MATCHES, sizeof *found);
    lua_toclose(L, -1);
    const int status = glob(pattern, GLOB_MARK | GLOB_TILDE_CHECK, is_fatal, found);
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

/* lock(path): a value that holds the lock until it is closed, or nothing if someone else does. The system
 * lifts it when the process dies. A file system that has no locks lets everyone through. */
static int lock(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    int *fd = ws_new_object(L, CLAIM, sizeof *fd);
    *fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (*fd < 0) return ws_raisef(L, "%s: cannot write: %s", path, strerror(errno));
    const bool locked = fcntl(*fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
    return locked || (errno != EAGAIN && errno != EACCES);
}

static int make(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    if (mkdir(path, 0777) == 0 || errno == EEXIST) return 0;
    return ws_raisef(L, "%s: cannot make the folder: %s", path, strerror(errno));
}

int ws_bind_folders(lua_State *L) {
    luaL_newmetatable(L, MATCHES);
    lua_pushcfunction(L, free_matches);
    lua_setfield(L, -2, "__close");
    luaL_newmetatable(L, CLAIM);
    lua_pushcfunction(L, release);
    lua_setfield(L, -2, "__gc");
    static const luaL_Reg functions[] = {
        {"glob", list_matches}, {"lock", lock}, {"make", make}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
