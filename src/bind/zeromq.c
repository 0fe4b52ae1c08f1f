/* The sockets of a Jupyter kernel. A message is a list of strings. */
#include "core/zeromq.h"

#include "bind/bind.h"
#include "core/plugin.h"

static const ws_zeromq *zeromq;

static void *check_socket(lua_State *L) {
    luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
    return lua_touserdata(L, 1);
}

/* bind(endpoint, publishes, curve_secret) */
static int bind_socket(lua_State *L) {
    ws_error err;
    void *socket = zeromq->bind(luaL_checkstring(L, 1), lua_toboolean(L, 2), lua_tostring(L, 3), &err);
    lua_pushlightuserdata(L, socket);
    return socket ? 1 : ws_raise(L, &err);
}

static int close_all(lua_State *L) {
    zeromq->close_all();
    return 0;
}

static int send_message(lua_State *L) {
    void *socket = check_socket(L);
    for (lua_Integer i = 1, count = luaL_len(L, 2); i <= count; i++, lua_pop(L, 1)) {
        size_t bytes;
        lua_geti(L, 2, i);
        const char *frame = luaL_checklstring(L, -1, &bytes);
        zeromq->send(socket, frame, bytes, i < count);
    }
    return 0;
}

/* Nothing if no message is waiting. */
static int receive_message(lua_State *L) {
    void *socket = check_socket(L);
    lua_newtable(L);
    bool more = true;
    for (lua_Integer i = 1; more; i++) {
        size_t bytes;
        const char *frame = zeromq->receive(socket, &bytes, &more);
        if (!frame) return 0;
        lua_pushlstring(L, frame, bytes);
        lua_rawseti(L, -2, i);
    }
    return 1;
}

/* poll(sockets and file descriptors, seconds): the set of those that are ready */
static int poll_items(lua_State *L) {
    ws_polled items[WS_ZEROMQ_MOST_POLLED];
    const int count = (int)luaL_len(L, 1);
    luaL_argcheck(L, count <= WS_ZEROMQ_MOST_POLLED, 1, "too many");
    for (int i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_geti(L, 1, i + 1);
        items[i] = (ws_polled){.socket = lua_touserdata(L, -1), .fd = (int)lua_tointeger(L, -1)};
    }
    zeromq->poll(items, count, (long)(1000 * luaL_checknumber(L, 2)));
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        lua_geti(L, 1, i + 1);
        lua_pushboolean(L, items[i].ready);
        lua_rawset(L, -3);
    }
    return 1;
}

/* sign(key, text[, claimed]): the signature, and whether it is the one claimed */
static int sign(lua_State *L) {
    size_t key_bytes, bytes, claimed_bytes;
    const char *key = luaL_checklstring(L, 1, &key_bytes), *text = luaL_checklstring(L, 2, &bytes);
    const char *claimed = luaL_optlstring(L, 3, "", &claimed_bytes);
    char signature[WS_SIGNATURE_CHARS + 1];
    zeromq->sign(key, key_bytes, text, bytes, signature);
    lua_pushstring(L, signature);
    lua_pushboolean(L,
                    claimed_bytes == WS_SIGNATURE_CHARS && zeromq->equal(claimed, signature, claimed_bytes));
    return 2;
}

int ws_bind_zeromq(lua_State *L) {
    ws_error err;
    zeromq = ws_plugin_table("zeromq", "ws_zeromq_plugin", WS_ZEROMQ_VERSION, &err);
    if (!zeromq) return ws_raise(L, &err);
    return WS_LIBRARY(L, {"bind", bind_socket}, {"close_all", close_all}, {"send", send_message},
                      {"receive", receive_message}, {"poll", poll_items}, {"sign", sign});
}
