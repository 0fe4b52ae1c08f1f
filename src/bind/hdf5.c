#include <stdlib.h>

#include "bind/array.h"
#include "core/plugin.h"
#include "formats/hdf5_image.h"

/* Pushes the name and the value of a list's item, which keeps both alive. */
static void push_pair(lua_State *L, int list, int i) {
    lua_rawgeti(L, list, i + 1);
    lua_rawgeti(L, -1, 1);
    lua_rawgeti(L, -2, 2);
}

/* encode(arrays, attributes), each a list of {name, value}, returns a file's bytes */
static int encode(lua_State *L) {
    const int narrays = (int)luaL_len(L, 1), nattributes = (int)luaL_len(L, 2);
    ws_hdf5_array *arrays = lua_newuserdatauv(L, narrays * sizeof *arrays, 0);
    ws_hdf5_attribute *attributes = lua_newuserdatauv(L, nattributes * sizeof *attributes, 0);
    for (int i = 0; i < narrays; i++, lua_pop(L, 3)) {
        push_pair(L, 1, i);
        const bool doubles = ws_check_array(L, -1)->type == WS_FLOAT64;
        const ws_array *array = ws_check_packed(L, lua_gettop(L), doubles ? WS_FLOAT64 : WS_FLOAT32);
        luaL_argcheck(L, array->ndim == 1 || array->ndim == 2, 1, "an array of one or two axes");
        arrays[i] = (ws_hdf5_array){lua_tostring(L, -2), array->data, doubles, array->shape[0],
                                    array->ndim > 1 ? array->shape[1] : 0};
    }
    for (int i = 0; i < nattributes; i++, lua_pop(L, 3)) {
        push_pair(L, 2, i);
        const char *text = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
        attributes[i] =
            (ws_hdf5_attribute){lua_tostring(L, -2), text, lua_tonumber(L, -1), lua_isinteger(L, -1)};
    }
    ws_error err;
    const ws_hdf5 *hdf5 = ws_plugin_table("hdf5", "ws_hdf5_plugin", WS_HDF5_VERSION, &err);
    if (!hdf5) return ws_raise(L, &err);
    size_t bytes = 0;
    void *image = hdf5->encode(arrays, narrays, attributes, nattributes, &bytes);
    if (!image) return ws_raisef(L, "the HDF5 library could not build a file");
    lua_pushlstring(L, image, bytes);
    free(image);
    return 1;
}

int ws_bind_hdf5(lua_State *L) {
    return WS_LIBRARY(L, {"encode", encode});
}
