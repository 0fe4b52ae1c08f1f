/* Saving a stream in pieces. */
#include "bind/stream.h"
#include "sinks/save.h"

#define DRAFT "ws.draft_handle"

static ws_draft *check_draft(lua_State *L) {
    ws_draft **draft = luaL_checkudata(L, 1, DRAFT);
    luaL_argcheck(L, *draft, 1, "the draft is closed");
    return *draft;
}

static int close_draft(lua_State *L) {
    ws_draft **draft = luaL_checkudata(L, 1, DRAFT);
    ws_draft_close(*draft);
    *draft = NULL;
    return 0;
}

/* open(stream, path, nbits, tag) */
static int open_draft(lua_State *L) {
    ws_stream *stream = ws_check_any_stream(L, 1);
    const char *path = luaL_checkstring(L, 2), *tag = luaL_checkstring(L, 4);
    const int nbits = (int)luaL_checkinteger(L, 3);
    const ws_run *run = ws_stream_run(L, stream);
    ws_draft **draft = ws_new_object(L, DRAFT, sizeof(ws_draft *));
    ws_error err;
    *draft = ws_draft_open(stream, path, nbits, tag, run, &err);
    return *draft ? 1 : ws_raise(L, &err);
}

/* write(handle, first, count): how many samples were clipped */
static int write_piece(lua_State *L) {
    int64_t clipped;
    ws_error err;
    if (!ws_draft_write(check_draft(L), luaL_checkinteger(L, 2), luaL_checkinteger(L, 3), &clipped, &err))
        return ws_raise(L, &err);
    lua_pushinteger(L, clipped);
    return 1;
}

/* hash(handle, first, count) */
static int hash_piece(lua_State *L) {
    uint64_t hash;
    ws_error err;
    if (!ws_draft_hash(check_draft(L), luaL_checkinteger(L, 2), luaL_checkinteger(L, 3), &hash, &err))
        return ws_raise(L, &err);
    lua_pushinteger(L, (lua_Integer)hash);
    return 1;
}

/* commit(handle, clipped) */
static int commit(lua_State *L) {
    ws_error err;
    return ws_draft_commit(check_draft(L), luaL_checkinteger(L, 2), &err) ? 0 : ws_raise(L, &err);
}

int ws_bind_draft(lua_State *L) {
    ws_define_type(L, DRAFT, close_draft, WS_WHEN_COLLECTED);
    static const luaL_Reg functions[] = {{"open", open_draft}, {"write", write_piece}, {"hash", hash_piece},
                                         {"commit", commit},   {"close", close_draft}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
