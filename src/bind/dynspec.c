/* Cut-outs of streams, and the pictures made from them. Rows and columns count from 0 here. */
#include "bind/dynspec.h"

#include <stddef.h>

#include "bind/array.h"
#include "bind/stream.h"
#include "core/robust.h"
#include "sinks/dm_time.h"

#define DYNSPEC "ws.dynspec"

static int release(lua_State *L) {
    ws_dynspec_free(luaL_checkudata(L, 1, DYNSPEC));
    return 0;
}

ws_dynspec *ws_check_dynspec(lua_State *L, int index) {
    ws_dynspec *cut = luaL_checkudata(L, index, DYNSPEC);
    luaL_argcheck(L, cut->values, index, "a closed cut-out");
    return cut;
}

static int64_t get_integer(lua_State *L, const char *key, double fallback, double min, double max) {
    double value = ws_get_number(L, 2, key, fallback);
    if (!(value >= min && value <= max)) ws_raisef(L, "the picture's %s is out of range: %f", key, value);
    return (int64_t)value;
}

static void set_row_field(lua_State *L, const ws_dynspec *cut, const char *key, size_t offset) {
    lua_createtable(L, cut->rows, 0);
    for (int r = 0; r < cut->rows; r++) {
        lua_pushnumber(L, *(const double *)((const char *)&cut->row[r] + offset));
        lua_rawseti(L, -2, r + 1);
    }
    lua_setfield(L, -2, key);
}

int ws_push_dynspec(lua_State *L, ws_dynspec_source *source) {
    int columns = (int)get_integer(L, "columns", 0, 1, WS_DYNSPEC_MAX_CELLS);
    int64_t bin = get_integer(L, "bin", 1, 1, 0x1p52);
    ws_dynspec_request request = {get_integer(L, "first", 0, -0x1p52, 0x1p52),
                                  bin,
                                  get_integer(L, "take", (double)bin, 1, (double)bin),
                                  columns,
                                  ws_get_number(L, 2, "dm", 0),
                                  ws_get_number(L, 2, "dispersion_constant", WS_DISPERSION_CONSTANT),
                                  (int)get_integer(L, "skip_first", 0, 0, columns),
                                  (int)get_integer(L, "skip_end", 0, 0, columns),
                                  .stretch = (int)get_integer(L, "stretch", 1, 1, columns)};
    int steady_over = (int)get_integer(L, "steady_over", 0, 0, columns);
    ws_error err;
    ws_dynspec *cut = ws_new_object(L, DYNSPEC, sizeof *cut);
    if (!source(cut, L, &request, &err) ||
        (steady_over &&
         !ws_dynspec_drop_unsteady(cut, steady_over, request.skip_first, request.skip_end, &err))) {
        ws_dynspec_free(cut);
        return ws_raise(L, &err);
    }
    lua_newtable(L);
    WS_SET(cut, rows);
    WS_SET(cut, columns);
    WS_SET(cut, first_s);
    WS_SET(cut, step_s);
    WS_SET(cut, row_width_mhz);
    set_row_field(L, cut, "freqs_mhz", offsetof(ws_dynspec_row, freq_mhz));
    set_row_field(L, cut, "levels", offsetof(ws_dynspec_row, level));
    set_row_field(L, cut, "absent_shares", offsetof(ws_dynspec_row, absent_share));
    return 2;
}

static bool read_stream(ws_dynspec *cut, lua_State *L, const ws_dynspec_request *request, ws_error *err) {
    ws_stream *stream = ws_check_stream(L, 1);
    return ws_dynspec_read(cut, stream, request, ws_stream_run(L, stream), err);
}

/* read(stream, {ws_dynspec_request's fields, steady_over}) returns the cut-out and a description of it */
static int read_dynspec(lua_State *L) {
    return ws_push_dynspec(L, read_stream);
}

/* sums(cut, {first_row, end_row, group}) returns [group][column] */
static int sums(lua_State *L) {
    const ws_dynspec *cut = ws_check_dynspec(L, 1);
    int first = (int)get_integer(L, "first_row", 0, 0, cut->rows - 1);
    int end = (int)get_integer(L, "end_row", cut->rows, first + 1, cut->rows);
    int group = (int)get_integer(L, "group", end - first, 1, end - first);
    float *dst =
        ws_push_array(L, WS_FLOAT32, 2, (int64_t[]){(end - first + group - 1) / group, cut->columns})->data;
    ws_error err;
    for (int row = first; row < end; row += group, dst += cut->columns)
        if (!ws_dynspec_sum(cut, row, row + group < end ? row + group : end, dst, &err))
            return ws_raise(L, &err);
    return 1;
}

/* dm_time(cut, {ws_dm_time_request's fields}) returns [trial][pixel] */
static int dm_time(lua_State *L) {
    const ws_dynspec *cut = ws_check_dynspec(L, 1);
    int first_row = (int)get_integer(L, "first_row", 0, 0, cut->rows - 1);
    int min_width = (int)get_integer(L, "min_width", 1, 1, 1 << 20);
    ws_dm_time_request request = {ws_get_number(L, 2, "first_dm", 0),
                                  ws_get_number(L, 2, "dm_step", 0),
                                  (int)get_integer(L, "trials", 0, 1, 1 << 20),
                                  first_row,
                                  (int)get_integer(L, "end_row", cut->rows, first_row + 1, cut->rows),
                                  (int)get_integer(L, "first_column", 0, 0, cut->columns),
                                  (int)get_integer(L, "columns", cut->columns, 1, WS_DYNSPEC_MAX_CELLS),
                                  (int)get_integer(L, "pool", 1, 1, WS_DYNSPEC_MAX_CELLS),
                                  min_width,
                                  (int)get_integer(L, "max_width", min_width, min_width, 1 << 20)};
    float *plane =
        ws_push_array(L, WS_FLOAT32, 2, (int64_t[]){request.trials, ws_dm_time_pixels(&request)})->data;
    ws_error err;
    return ws_dm_time(cut, &request, ws_session_host_run(), plane, &err) ? 1 : ws_raise(L, &err);
}

/* The robust standard deviation of an array's values, or 1 if there are too few to tell; and their level. */
static int noise(lua_State *L) {
    const ws_array *values = ws_check_packed(L, 1, WS_FLOAT32);
    ws_robust found = ws_robust_moments(values->data, ws_array_size(values));
    lua_pushnumber(L, found.count >= 16 && found.sigma > 0 ? found.sigma : 1);
    lua_pushnumber(L, found.mean);
    return 2;
}

static int is_serial(lua_State *L) {
    lua_pushboolean(L, ws_check_stream(L, 1)->heavy);
    return 1;
}

int ws_bind_dynspec(lua_State *L) {
    ws_define_type(L, DYNSPEC, release, WS_WHEN_COLLECTED | WS_AT_SCOPE_END);
    WS_LIBRARY(L, {"read", read_dynspec}, {"sums", sums}, {"dm_time", dm_time}, {"noise", noise},
               {"is_serial", is_serial});
    ws_set_integer(L, "MAX_ROWS", WS_DYNSPEC_MAX_ROWS);
    return 1;
}
