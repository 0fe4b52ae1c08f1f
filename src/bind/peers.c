/* What the formats of other search programs need from C. */
#include "bind/array.h"
#include "bind/stream.h"
#include "formats/presto.h"
#include "formats/rfifind.h"
#include "single_pulse/thumbnails.h"
#include "stages/mask.h"

static int is_rfifind(lua_State *L) {
    lua_pushboolean(L, ws_is_rfifind(luaL_checkstring(L, 1)));
    return 1;
}

/* rfifind(stream, path) */
static int rfifind(lua_State *L) {
    ws_stream *input = ws_check_stream(L, 1);
    const char *path = luaL_checkstring(L, 2);
    ws_error err;
    ws_stream **stream = ws_new_stream(L);
    *stream = ws_stream_rfifind(input, path, ws_session_host_run(), &err);
    return *stream ? 1 : ws_raise(L, &err);
}

/* inf(stream, path): the text of an .inf for the series at DM 0 */
static int inf(lua_State *L) {
    char text[4096] = "";
    ws_header header = ws_check_stream(L, 1)->header;
    const char *path = luaL_checkstring(L, 2);
    header.coherent_dm = 0;
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    if (!out) return ws_raisef(L, "out of memory");
    ws_presto_write_inf(out, path, &header, NULL, 0);
    fclose(out);
    lua_pushstring(L, text);
    return 1;
}

/* cutout(stream, {ws_thumbnail_request's fields}) returns FETCH's [time][frequency] and [DM][time] */
static int cutout(lua_State *L) {
    ws_stream *stream = ws_check_stream(L, 1);
    const ws_thumbnail_request request = {
        (int64_t)ws_get_number(L, 2, "centre", 0), (int64_t)ws_get_number(L, 2, "bin", 1),
        ws_get_number(L, 2, "dm", 0), ws_get_number(L, 2, "dispersion_constant", WS_DISPERSION_CONSTANT)};
    const int64_t shape[] = {WS_THUMBNAIL, WS_THUMBNAIL};
    float *waterfall = ws_push_array(L, WS_FLOAT32, 2, shape)->data;
    float *plane = ws_push_array(L, WS_FLOAT32, 2, shape)->data;
    ws_error err;
    return ws_thumbnails(stream, &request, ws_stream_run(L, stream), waterfall, plane, &err)
               ? 2
               : ws_raise(L, &err);
}

int ws_bind_peers(lua_State *L) {
    return WS_LIBRARY(L, {"is_rfifind", is_rfifind}, {"rfifind", rfifind}, {"inf", inf}, {"cutout", cutout});
}
