/* Coherent dedispersion and detection. */
#include "dedisperse/coherent.h"

#include "bind/stream.h"

/* coherent(stream, {dm, nchan, dispersion_constant, zero_copy}) */
static int coherent(lua_State *L) {
    const ws_coherent_options options = {
        WS_GET(2, dm, 0),
        WS_GET(2, dispersion_constant, 0),
        .nchan = (int)ws_get_number(L, 2, "nchan", 0),
        .zero_copy = ws_get_boolean(L, 2, "zero_copy"),
    };
    ws_stream *input = ws_check_any_stream(L, 1), **stream = ws_new_stream(L);
    ws_error err;
    *stream = ws_stream_coherent(input, &options, &err);
    return *stream ? 1 : ws_raise(L, &err);
}

/* detect(streams, factor, all_stokes, beside): a list of streams */
static int detect(lua_State *L) {
    const lua_Integer count = luaL_len(L, 1);
    const ws_detect_options options = {luaL_checkinteger(L, 2), lua_toboolean(L, 3),
                                       lua_isnoneornil(L, 4) ? NULL : ws_check_any_stream(L, 4)};
    luaL_argcheck(L, count >= 1 && count <= WS_MAX_SHARED_DMS, 1, "too many or too few streams");
    ws_stream *inputs[WS_MAX_SHARED_DMS], *detected[WS_MAX_SHARED_DMS], **owners[WS_MAX_SHARED_DMS];
    /* The collector cannot see the output that unreachable streams still keep for each other. */
    if (count > 1) lua_gc(L, LUA_GCCOLLECT);
    lua_createtable(L, (int)count, 0);
    for (int i = 0; i < count; i++) {
        lua_geti(L, 1, i + 1);
        inputs[i] = ws_check_any_stream(L, -1);
        lua_pop(L, 1);
        owners[i] = ws_new_stream(L);
        lua_rawseti(L, -2, i + 1);
    }
    ws_error err;
    if (!ws_stream_detect(detected, inputs, (int)count, &options, &err)) return ws_raise(L, &err);
    for (int i = 0; i < count; i++)
        *owners[i] = detected[i];
    return 1;
}

/* convolution(stream): {length, lead, step, length_s, before_s, after_s}, or nothing */
static int convolution(lua_State *L) {
    ws_coherent_summary summary;
    if (!ws_stream_convolution(ws_check_any_stream(L, 1), &summary)) return 0;
    lua_newtable(L);
    WS_SET(&summary.shape, length);
    WS_SET(&summary.shape, lead);
    WS_SET(&summary.shape, step);
    WS_SET(&summary, length_s);
    WS_SET(&summary, before_s);
    WS_SET(&summary, after_s);
    return 1;
}

static int shared_bytes(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)ws_shared_output_bytes(ws_session_run(L)));
    return 1;
}

int ws_bind_coherent(lua_State *L) {
    WS_LIBRARY(L, {"coherent", coherent}, {"detect", detect}, {"convolution", convolution},
               {"shared_bytes", shared_bytes});
    ws_set_integer(L, "MAX_SHARED_DMS", WS_MAX_SHARED_DMS);
    return 1;
}
