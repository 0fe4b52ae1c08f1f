/* The sandbox's rules, and the scratch folder and process in which a record is rerun. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bind/column.h"
#include "core/place.h"

#define LIBRARY_BYTES (32 << 20) /* for whistler's own Lua, beside --memory */

/* find(path, "read"|"write"|"look") gives {name, real, actual}, or nil and a message. */
static int find(lua_State *L) {
    static const char *const purposes[] = {"read", "write", "look", NULL};
    ws_place place;
    ws_error err;
    if (!ws_place_find(luaL_checkstring(L, 1), luaL_checkoption(L, 2, NULL, purposes), &place, &err)) {
        lua_pushnil(L);
        lua_pushstring(L, err.message);
        return 2;
    }
    lua_newtable(L);
    ws_set_string(L, "name", place.name);
    ws_set_string(L, "real", place.real);
    ws_set_string(L, "actual", place.actual);
    return 1;
}

/* Whatever the rules; nothing if there is no such file. */
static int real_path(lua_State *L) {
    char real[PATH_MAX];
    lua_pushstring(L, realpath(luaL_checkstring(L, 1), real));
    return 1;
}

/* confine(folder, maker or nil) */
static int confine(lua_State *L) {
    ws_error err;
    return ws_sandbox_confine(luaL_checkstring(L, 1), lua_tostring(L, 2), &err) ? 0 : ws_raise(L, &err);
}

static int allow(lua_State *L) {
    ws_error err;
    return ws_sandbox_allow(luaL_checkstring(L, 1), lua_toboolean(L, 2), &err) ? 0 : ws_raise(L, &err);
}

static struct {
    lua_Alloc unlimited;
    int64_t grown, available; /* since the cap was set, and what the machine had then */
} lua_memory;

static void *allocate_within_cap(void *user, void *block, size_t old_bytes, size_t bytes) {
    const int64_t cap = (int64_t)ws_session_host_run()->memory;
    const int64_t growth = (int64_t)bytes - (block ? (int64_t)old_bytes : 0);
    if (growth > 0 && growth > (cap ? cap + LIBRARY_BYTES : lua_memory.available) - lua_memory.grown)
        return NULL;
    void *moved = lua_memory.unlimited(user, block, old_bytes, bytes);
    if (moved || !bytes) lua_memory.grown += growth;
    return moved;
}

/* The further allowance is for columns that await the collector. */
static size_t column_cap(void) {
    const size_t cap = ws_session_host_run()->memory;
    return cap ? 2 * (cap + LIBRARY_BYTES) : (size_t)lua_memory.available;
}

/* mirror(root, folder). From now on Lua's values and tables' columns are held to --memory, as arrays are. */
static int mirror(lua_State *L) {
    ws_error err;
    if (!ws_sandbox_mirror(luaL_checkstring(L, 1), luaL_checkstring(L, 2), &err)) return ws_raise(L, &err);
    void *user;
    lua_memory.unlimited = lua_getallocf(L, &user);
    lua_memory.available = (int64_t)ws_run_host_memory(ws_session_host_run()) / 4 * 3;
    lua_setallocf(L, allocate_within_cap, user);
    ws_limit_columns(column_cap);
    return 0;
}

static int allow_kernels(lua_State *L) {
    ws_sandbox_allow_kernels();
    return 0;
}

static int is_on(lua_State *L) {
    lua_pushboolean(L, ws_sandboxed());
    return 1;
}

static const char *check_free_string(lua_State *L, int index) {
    if (ws_sandboxed()) ws_raisef(L, "a recipe in the sandbox cannot verify a record");
    return luaL_checkstring(L, index);
}

static int fail(lua_State *L, const char *path) {
    return ws_raisef(L, "%s: %s", path, strerror(errno));
}

/* make_scratch(prefix): a new, private folder. */
static int make_scratch(lua_State *L) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%sXXXXXX", check_free_string(L, 1));
    if (!mkdtemp(path)) return fail(L, path);
    lua_pushstring(L, path);
    return 1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where) {
    return remove(path);
}

/* The __close of {path}. It follows no links. */
static int remove_scratch(lua_State *L) {
    lua_getfield(L, 1, "path");
    const char *path = check_free_string(L, -1);
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 ? 0 : fail(L, path);
}

static int make_parents(lua_State *L) {
    ws_error err;
    return ws_make_parents(check_free_string(L, 1), &err) ? 0 : ws_raise(L, &err);
}

/* link(target, path) */
static int make_link(lua_State *L) {
    const char *target = check_free_string(L, 1), *path = luaL_checkstring(L, 2);
    return symlink(target, path) == 0 ? 0 : fail(L, path);
}

/* In the child of a fork. The signal comes when the parent dies, however it does. */
static void become_rerun(pid_t parent, const char *folder, const char *log, char **argv) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && chdir(folder) == 0 &&
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 &&
        dup2(open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDOUT_FILENO) >= 0 &&
        dup2(STDOUT_FILENO, STDERR_FILENO) >= 0)
        execv(argv[0], argv);
    _exit(127);
}

/* run_self(folder, words, log): runs this program there, printing only to that file, and gives its status. */
static int run_self(lua_State *L) {
    const char *folder = check_free_string(L, 1), *log = luaL_checkstring(L, 3);
    int count;
    const char *const *words = ws_check_strings(L, 2, &count);
    char program[PATH_MAX], **argv = lua_newuserdatauv(L, (count + 2) * sizeof *argv, 0);
    if (!realpath("/proc/self/exe", program)) return fail(L, "/proc/self/exe");
    argv[0] = program;
    memcpy((void *)(argv + 1), (const void *)words, count * sizeof *argv);
    argv[count + 1] = NULL;
    const pid_t parent = getpid(), child = fork();
    if (child == 0) become_rerun(parent, folder, log, argv);
    if (child < 0) return fail(L, program);
    int status;
    while (waitpid(child, &status, 0) < 0) {
        if (errno != EINTR) return fail(L, program);
        if (ws_run_interrupted(ws_session_host_run())) kill(child, SIGKILL); /* its files are only scratch */
    }
    lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return 1;
}

int ws_bind_sandbox(lua_State *L) {
    return WS_LIBRARY(L, {"find", find}, {"real_path", real_path}, {"confine", confine}, {"allow", allow},
                      {"mirror", mirror}, {"allow_kernels", allow_kernels}, {"is_on", is_on},
                      {"make_scratch", make_scratch}, {"remove_scratch", remove_scratch},
                      {"make_parents", make_parents}, {"link", make_link}, {"run_self", run_self});
}
