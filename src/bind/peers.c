/* What the formats of other search programs need from C. */
#include <stdlib.h>

#include "bind/stream.h"
#include "core/plugin.h"
#include "formats/hdf5_image.h"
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

static const ws_hdf5 *open_hdf5(lua_State *L) {
    ws_error err;
    const ws_hdf5 *hdf5 = ws_plugin_table("hdf5", "ws_hdf5_plugin", WS_HDF5_VERSION, &err);
    if (!hdf5) ws_raise(L, &err);
    return hdf5;
}

/* The list of {name, value} at `index`, which keeps the strings alive. */
static const ws_hdf5_attribute *check_attributes(lua_State *L, int index, int count) {
    ws_hdf5_attribute *attributes = lua_newuserdatauv(L, (size_t)count * sizeof *attributes, 0);
    for (int i = 0; i < count; i++, lua_pop(L, 3)) {
        lua_rawgeti(L, index, i + 1);
        lua_rawgeti(L, -1, 1);
        const bool is_text = lua_rawgeti(L, -2, 2) == LUA_TSTRING;
        attributes[i] = (ws_hdf5_attribute){lua_tostring(L, -2), is_text ? lua_tostring(L, -1) : NULL,
                                            lua_tonumber(L, -1), lua_isinteger(L, -1)};
    }
    return attributes;
}

/* cutout(stream, {ws_thumbnail_request's fields}, attributes): the bytes of an HDF5 file for FETCH */
static int cutout(lua_State *L) {
    ws_stream *stream = ws_check_stream(L, 1);
    const ws_thumbnail_request request = {
        (int64_t)ws_get_number(L, 2, "centre", 0), (int64_t)ws_get_number(L, 2, "bin", 1),
        ws_get_number(L, 2, "dm", 0), ws_get_number(L, 2, "dispersion_constant", WS_DISPERSION_CONSTANT)};
    const int nattributes = (int)luaL_len(L, 3);
    const ws_hdf5_attribute *attributes = check_attributes(L, 3, nattributes);
    const ws_hdf5 *hdf5 = open_hdf5(L);
    float(*planes)[WS_THUMBNAIL * WS_THUMBNAIL] = lua_newuserdatauv(L, 2 * sizeof *planes, 0);
    ws_error err;
    if (!ws_thumbnails(stream, &request, ws_stream_run(L, stream), planes[0], planes[1], &err))
        return ws_raise(L, &err);
    const ws_hdf5_picture pictures[] = {{"data_freq_time", planes[0], WS_THUMBNAIL, WS_THUMBNAIL},
                                        {"data_dm_time", planes[1], WS_THUMBNAIL, WS_THUMBNAIL}};
    size_t bytes = 0;
    void *image = hdf5->encode(pictures, 2, attributes, nattributes, &bytes);
    if (!image) return ws_raisef(L, "the HDF5 library could not build a cut-out");
    lua_pushlstring(L, image, bytes);
    free(image);
    return 1;
}

int ws_bind_peers(lua_State *L) {
    return WS_LIBRARY(L, {"is_rfifind", is_rfifind}, {"rfifind", rfifind}, {"inf", inf}, {"cutout", cutout});
}
