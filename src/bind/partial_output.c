/* Saving a stream in pieces. */
#include "bind/stream.h"
#include "sinks/save.h"

#define PARTIAL "ws.partial_handle"

static ws_partial *check_partial(lua_State *L) {
    ws_partial **partial = luaL_checkudata(L, 1, PARTIAL);
    luaL_argcheck(L, *partial, 1, "the partial output is closed");
    return *partial;
}

static int close_partial(lua_State *L) {
    ws_partial **partial = luaL_checkudata(L, 1, PARTIAL);
    ws_partial_close(*partial);
    *partial = NULL;
    return 0;
}

/* open(stream, path, nbits, tag) */
static int open_partial(lua_State *L) {
    ws_stream *stream = ws_check_any_stream(L, 1);
    const char *path = luaL_checkstring(L, 2), *tag = luaL_checkstring(L, 4);
    const int nbits = (int)luaL_checkinteger(L, 3);
    const ws_run *run = ws_stream_run(L, stream);
    ws_partial **partial = ws_new_object(L, PARTIAL, sizeof(ws_partial *));
    ws_error err;
    *partial = ws_partial_open(stream, path, nbits, tag, run, &err);
    return *partial ? 1 : ws_raise(L, &err);
}

/* write(handle, first, count): how many samples were clipped */
static int write_piece(lua_State *L) {
    int64_t clipped;
    ws_error err;
    if (!ws_partial_write(check_partial(L), luaL_checkinteger(L, 2), luaL_checkinteger(L, 3), &clipped, &err))
        return ws_raise(L, &err);
    lua_pushinteger(L, clipped);
    return 1;
}

/* hash(handle, first, count) */
static int hash_piece(lua_State *L) {
    uint64_t hash;
    ws_error err;
    if (!ws_partial_hash(check_partial(L), luaL_checkinteger(L, 2), luaL_checkinteger(L, 3), &hash, &err))
        return ws_raise(L, &err);
    lua_pushinteger(L, (lua_Integer)hash);
    return 1;
}

/* commit(handle, clipped) */
static int commit(lua_State *L) {
    ws_error err;
    return ws_partial_commit(check_partial(L), luaL_checkinteger(L, 2), &err) ? 0 : ws_raise(L, &err);
}

int ws_bind_partial_output(lua_State *L) {
    ws_define_type(L, PARTIAL, close_partial, WS_WHEN_COLLECTED);
    return WS_LIBRARY(L, {"open", open_partial}, {"write", write_piece}, {"hash", hash_piece},
                      {"commit", commit}, {"close", close_partial});
}
