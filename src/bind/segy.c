/* Seismic traces in SEG-Y. lua/ws/segy.lua checks ranges and shapes. */
#include "formats/segy.h"
#include "bind/array.h"

#define READER "ws.segy_reader"
#define WRITER "ws.segy_writer"

static int close_reader(lua_State *L) {
    ws_segy *segy = luaL_checkudata(L, 1, READER);
    ws_infile_close(segy->file);
    segy->file = NULL;
    return 0;
}

/* open(path): the reader, and what the headers say */
static int open_reader(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    ws_segy *segy = ws_new_object(L, READER, sizeof *segy);
    ws_error err;
    if (!ws_segy_open(segy, path, &err)) {
        ws_infile_close(segy->file);
        segy->file = NULL;
        return ws_raise(L, &err);
    }
    lua_newtable(L);
    WS_SET(segy, ntraces);
    WS_SET(segy, nsamp);
    ws_set_number(L, "tsamp_s", segy->interval_us / 1e6);
    ws_set_number(L, "first_tsamp_s", segy->first_interval_us / 1e6);
    ws_set_string(L, "format", ws_segy_format_name(segy));
    lua_pushlstring(L, segy->text, sizeof segy->text);
    lua_setfield(L, -2, "text");
    return 2;
}

/* read(reader, first, count, with_samples) */
static int read_traces(lua_State *L) {
    const ws_segy *segy = luaL_checkudata(L, 1, READER);
    const int64_t first = luaL_checkinteger(L, 2), shape[] = {luaL_checkinteger(L, 3), segy->nsamp};
    const bool with_samples = lua_toboolean(L, 4);
    ws_segy_traces traces = {.count = shape[0], .nsamp = shape[1]};
    lua_newtable(L);
    for (int k = 0; k < WS_SEGY_FIELDS; k++) {
        traces.fields[k] = ws_push_array(L, WS_FLOAT64, 1, shape)->data;
        lua_setfield(L, -2, ws_segy_fields[k].name);
    }
    if (with_samples) {
        traces.samples = ws_push_array(L, WS_FLOAT32, 2, shape)->data;
        lua_setfield(L, -2, "samples");
    }
    ws_error err;
    return ws_segy_read(segy, first, &traces, ws_session_host_run()->threads, &err) ? 1 : ws_raise(L, &err);
}

/* create(path) */
static int create(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    ws_outfile **out = ws_new_object(L, WRITER, sizeof(ws_outfile *));
    ws_error err;
    *out = ws_outfile_open(path, &err);
    return *out ? 1 : ws_raise(L, &err);
}

static int close_writer(lua_State *L) {
    ws_outfile **out = luaL_checkudata(L, 1, WRITER);
    ws_outfile_close(*out);
    *out = NULL;
    return 0;
}

/* write(writer, text, interval_us, first, samples, fields) */
static int write_traces(lua_State *L) {
    ws_outfile **out = luaL_checkudata(L, 1, WRITER);
    const char *text = luaL_checkstring(L, 2);
    luaL_argcheck(L, lua_rawlen(L, 2) == WS_SEGY_TEXT_BYTES, 2, "a page of text");
    const int interval_us = (int)luaL_checkinteger(L, 3);
    const int64_t first = luaL_checkinteger(L, 4);
    const ws_array *samples = ws_check_packed(L, 5, WS_FLOAT32);
    ws_segy_traces traces = {
        .count = samples->shape[0], .nsamp = samples->shape[1], .samples = samples->data};
    luaL_checkstack(L, WS_SEGY_FIELDS + LUA_MINSTACK, NULL);
    for (int k = 0; k < WS_SEGY_FIELDS; k++)
        if (lua_getfield(L, 6, ws_segy_fields[k].name) != LUA_TNIL)
            traces.fields[k] = ws_check_packed(L, lua_gettop(L), WS_FLOAT64)->data;
    ws_error err;
    return ws_segy_write(*out, text, interval_us, first, &traces, &err) ? 0 : ws_raise(L, &err);
}

/* commit(writer) */
static int commit(lua_State *L) {
    ws_outfile **out = luaL_checkudata(L, 1, WRITER);
    ws_error err;
    return ws_outfile_commit(*out, &err) ? 0 : ws_raise(L, &err);
}

int ws_bind_segy(lua_State *L) {
    ws_define_type(L, READER, close_reader, WS_WHEN_COLLECTED);
    ws_define_type(L, WRITER, close_writer, WS_WHEN_COLLECTED | WS_AT_SCOPE_END);
    WS_LIBRARY(L, {"open", open_reader}, {"read", read_traces}, {"create", create}, {"write", write_traces},
               {"commit", commit});
    lua_newtable(L);
    for (int k = 0; k < WS_SEGY_FIELDS; k++) {
        lua_pushstring(L, ws_segy_fields[k].name);
        lua_rawseti(L, -2, k + 1);
    }
    lua_setfield(L, -2, "FIELDS");
    return 1;
}
