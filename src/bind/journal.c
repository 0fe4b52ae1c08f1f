/* Journals of finished tasks. */
#include "sched/journal.h"

#include "bind/serialised.h"

#define TYPE "ws.journal"

static ws_journal *check_journal(lua_State *L) {
    ws_journal **journal = luaL_checkudata(L, 1, TYPE);
    luaL_argcheck(L, *journal, 1, "closed");
    return *journal;
}

static ws_journal_key check_key(lua_State *L) {
    return (ws_journal_key){luaL_checkinteger(L, 2), luaL_checkinteger(L, 3), (int)luaL_checkinteger(L, 4)};
}

/* open(path): a journal; or nil, why not, and whether that is because another run has it */
static int open_journal(lua_State *L) {
    ws_error err;
    bool busy = false;
    const char *path = luaL_checkstring(L, 1);
    ws_journal **journal = ws_new_object(L, TYPE, sizeof(ws_journal *));
    *journal = ws_journal_open(path, &busy, &err);
    if (*journal) return 1;
    lua_pushnil(L);
    lua_pushstring(L, err.message);
    lua_pushboolean(L, busy);
    return 3;
}

/* close(journal, remove) */
static int close_journal(lua_State *L) {
    ws_journal **journal = luaL_checkudata(L, 1, TYPE);
    ws_journal_close(*journal, !lua_toboolean(L, 2));
    *journal = NULL;
    return 0;
}

/* put(journal, map, task, parts): all at once, so that Ctrl-C cannot leave half an entry */
static int put(lua_State *L) {
    ws_error err;
    ws_journal *journal = check_journal(L);
    ws_journal_key key = {luaL_checkinteger(L, 2), luaL_checkinteger(L, 3), 1};
    bool ok = true;
    for (; ok && lua_geti(L, 4, key.part) != LUA_TNIL; key.part++, lua_pop(L, 1)) {
        size_t bytes;
        const char *data = ws_check_part(L, -1, &bytes);
        ok = ws_journal_put(journal, key, data, bytes, &err);
    }
    return ok ? 0 : ws_raise(L, &err);
}

static int commit(lua_State *L) {
    ws_error err;
    return ws_journal_commit(check_journal(L), &err) ? 0 : ws_raise(L, &err);
}

/* clear(journal, first_map, last_map) */
static int clear(lua_State *L) {
    ws_error err;
    const int64_t first = luaL_checkinteger(L, 2), last = luaL_checkinteger(L, 3);
    return ws_journal_clear(check_journal(L), first, last, &err) ? 0 : ws_raise(L, &err);
}

/* next(journal, map, task) */
static int next_task(lua_State *L) {
    ws_error err;
    int64_t task = luaL_checkinteger(L, 3);
    if (!ws_journal_next(check_journal(L), luaL_checkinteger(L, 2), &task, &err)) return ws_raise(L, &err);
    lua_pushinteger(L, task);
    return task != INT64_MAX;
}

/* text(journal, map, task, part), or nothing */
static int text(lua_State *L) {
    ws_error err;
    ws_journal *journal = check_journal(L);
    const ws_journal_key key = check_key(L);
    int64_t bytes;
    if (!ws_journal_size(journal, key, &bytes, &err)) return ws_raise(L, &err);
    if (bytes < 0) return 0;
    luaL_Buffer buffer;
    if (!ws_journal_get(journal, key, luaL_buffinitsize(L, &buffer, (size_t)bytes), (size_t)bytes, &err))
        return ws_raise(L, &err);
    luaL_pushresultsize(&buffer, (size_t)bytes);
    return 1;
}

/* fill(journal, map, task, part, array) */
static int fill(lua_State *L) {
    ws_error err;
    size_t bytes;
    char *data = ws_check_empty_part(L, 5, &bytes);
    return ws_journal_get(check_journal(L), check_key(L), data, bytes, &err) ? 0 : ws_raise(L, &err);
}

int ws_bind_journal(lua_State *L) {
    ws_define_type(L, TYPE, close_journal, WS_WHEN_COLLECTED);
    return WS_LIBRARY(L, {"open", open_journal}, {"close", close_journal}, {"put", put}, {"commit", commit},
                      {"clear", clear}, {"next", next_task}, {"text", text}, {"fill", fill});
}
