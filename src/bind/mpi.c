/* Messages between MPI's ranks. */
#include "bind/serialised.h"
#include "core/plugin.h"
#include "sched/transport.h"

static const ws_transport *transport;

static const ws_transport *started(lua_State *L) {
    if (!transport) ws_raisef(L, "MPI is not running");
    return transport;
}

/* start(): the rank and the number of ranks, or nil and why not */
static int start(lua_State *L) {
    ws_error err;
    int rank, size;
    transport = ws_plugin_table("mpi", "ws_mpi_transport", WS_TRANSPORT_VERSION, &err);
    if (!transport) {
        lua_pushnil(L);
        lua_pushstring(L, err.message);
        return 2;
    }
    transport->start(&rank, &size);
    lua_pushinteger(L, rank);
    lua_pushinteger(L, size);
    return 2;
}

/* send(rank, part): a handle. Keep the part until sent(handle) is true, and then use the handle no more. */
static int send_part(lua_State *L) {
    size_t bytes;
    const char *data = ws_check_part(L, 2, &bytes);
    void *sending = started(L)->send((int)luaL_checkinteger(L, 1), data, bytes);
    if (!sending) return ws_raisef(L, "out of memory");
    lua_pushlightuserdata(L, sending);
    return 1;
}

static int sent(lua_State *L) {
    luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
    lua_pushboolean(L, started(L)->sent(lua_touserdata(L, 1)));
    return 1;
}

/* receive(): a rank and its text, or nothing if none has come */
static int receive(lua_State *L) {
    int rank;
    size_t bytes;
    if (!started(L)->probe(&rank, &bytes)) return 0;
    lua_pushinteger(L, rank);
    luaL_Buffer buffer;
    transport->receive(rank, luaL_buffinitsize(L, &buffer, bytes), bytes);
    luaL_pushresultsize(&buffer, bytes);
    return 2;
}

/* fill(rank, array) */
static int fill(lua_State *L) {
    size_t bytes;
    char *data = ws_check_empty_part(L, 2, &bytes);
    started(L)->receive((int)luaL_checkinteger(L, 1), data, bytes);
    return 0;
}

static int finish(lua_State *L) {
    started(L)->finish();
    transport = NULL;
    return 0;
}

int ws_bind_mpi(lua_State *L) {
    return WS_LIBRARY(L, {"start", start}, {"send", send_part}, {"sent", sent}, {"receive", receive},
                      {"fill", fill}, {"finish", finish});
}
