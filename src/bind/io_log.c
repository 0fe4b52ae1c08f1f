/* The I/O log, and hashes as text. */
#include "core/io_log.h"

#include <fftw3.h>
#include <fitsio.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "bind/bind.h"
#include "core/infile.h"
#include "core/team.h"

#define PIECE_BYTES ((int64_t)16 << 20)

void ws_push_hash(lua_State *L, ws_hash hash) {
    char text[33];
    snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64, hash.sum, hash.moment);
    lua_pushstring(L, text);
}

static const char *const LEVELS[] = {"off", "noting", "hashing", NULL};

/* switch(level) returns the level before. */
static int switch_io_log(lua_State *L) {
    lua_pushstring(L, LEVELS[ws_io_log_level_now()]);
    ws_io_log_switch(luaL_checkoption(L, 1, NULL, LEVELS));
    return 1;
}

/* The __close of {level}. It is C because Ctrl-C stops any Lua. */
static int restore(lua_State *L) {
    lua_rawgeti(L, 1, 1);
    ws_io_log_switch(luaL_checkoption(L, -1, NULL, LEVELS));
    return 0;
}

/* mark(real_path, written) */
static int mark(lua_State *L) {
    return ws_io_log_mark(luaL_checkstring(L, 1), lua_toboolean(L, 2)) ? 0 : ws_raisef(L, "out of memory");
}

static void push_input(lua_State *L, const ws_io_log_input *input) {
    lua_newtable(L);
    ws_set_string(L, "path", input->real);
    ws_set_integer(L, "bytes", input->bytes);
    ws_set_integer(L, "modified_ns", input->modified_ns);
}

static ws_io_log_input *check_input(lua_State *L) {
    lua_getfield(L, 1, "path");
    lua_getfield(L, 1, "bytes");
    lua_getfield(L, 1, "modified_ns");
    ws_io_log_input *input =
        ws_io_log_input_for(luaL_checkstring(L, -3), luaL_checkinteger(L, -2), luaL_checkinteger(L, -1));
    if (!input) ws_raisef(L, "out of memory");
    return input;
}

/* The oldest event: {name, path, bytes}, with `modified_ns` for a read and `hash` for a write. */
static int take_event(lua_State *L) {
    ws_io_log_event *event = ws_io_log_take();
    if (!event) return 0;
    if (event->input) {
        push_input(L, event->input);
    } else {
        lua_newtable(L);
        ws_set_string(L, "path", event->real);
        ws_set_integer(L, "bytes", event->bytes);
        ws_push_hash(L, event->hash);
        lua_setfield(L, -2, "hash");
    }
    ws_set_string(L, "name", event->name);
    free(event);
    return 1;
}

/* Appends to a list {path, bytes, modified_ns, groups} for each input of which more has been hashed. */
static int take_news(lua_State *L) {
    for (const ws_io_log_input *input = ws_io_log_inputs(); input; input = input->next) {
        ws_chunk_group group = {.index = -1};
        if (!ws_digest_next(input->digest, true, &group)) continue;
        push_input(L, input);
        luaL_Buffer groups;
        luaL_buffinit(L, &groups);
        do
            luaL_addlstring(&groups, (const char *)&group, sizeof group);
        while (ws_digest_next(input->digest, true, &group));
        luaL_pushresult(&groups);
        lua_setfield(L, -2, "groups");
        lua_rawseti(L, 1, luaL_len(L, 1) + 1);
    }
    return 0;
}

static bool merge_group(const ws_io_log_input *input, const ws_chunk_group *group, ws_error *err) {
    uint64_t lacking;
    if (!ws_digest_merge(input->digest, group, &lacking)) return ws_fail_memory(err);
    ws_infile *file = lacking ? ws_infile_open_unrecorded(input->real, err) : NULL;
    bool ok = file || !lacking;
    for (; ok && lacking; lacking &= lacking - 1) {
        int64_t at = group->index * WS_GROUP_BYTES + (int64_t)__builtin_ctzll(lacking) * WS_CHUNK_BYTES;
        ok = ws_infile_hash(file, at, at + 1, input->digest, err);
    }
    ws_infile_close(file);
    return ok;
}

/* Takes one of take_news's items, from any process. */
static int merge(lua_State *L) {
    const ws_io_log_input *input = check_input(L);
    size_t bytes;
    lua_getfield(L, 1, "groups");
    const char *groups = luaL_checklstring(L, -1, &bytes);
    ws_chunk_group group;
    ws_error err;
    for (size_t at = 0; at + sizeof group <= bytes; at += sizeof group)
        if (!merge_group(input, memcpy(&group, groups + at, sizeof group), &err)) return ws_raise(L, &err);
    return 0;
}

static void append_edge(lua_State *L, int64_t byte) {
    lua_pushinteger(L, byte);
    lua_rawseti(L, -2, luaL_len(L, -2) + 1);
}

/* An input's hash, and the ranges of bytes that it is of: {from, to, from, to, ...}. */
static int summary(lua_State *L) {
    const ws_io_log_input *input = check_input(L);
    ws_push_hash(L, ws_digest_total(input->digest));
    lua_newtable(L);
    int64_t end = -1;
    for (ws_chunk_group group = {.index = -1}; ws_digest_next(input->digest, false, &group);)
        for (uint64_t left = group.chunks; left; left &= left - 1) {
            int64_t at = group.index * WS_GROUP_BYTES + (int64_t)__builtin_ctzll(left) * WS_CHUNK_BYTES;
            if (at != end && end >= 0) append_edge(L, end);
            if (at != end) append_edge(L, at);
            end = at + WS_CHUNK_BYTES;
        }
    if (end >= 0) append_edge(L, end < input->bytes ? end : input->bytes);
    return 2;
}

/* read_all(path, bytes): counts a file's first bytes as read. */
static int read_all(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    int64_t bytes = luaL_checkinteger(L, 2);
    ws_error err;
    ws_infile *file = ws_infile_open(path, &err);
    bool ok = file && ws_infile_hash(file, 0, bytes, NULL, &err);
    ws_infile_close(file);
    return ok ? 0 : ws_raise(L, &err);
}

static bool hash_range(const ws_infile *file, int64_t from, int64_t to, ws_digest *digest, ws_error *err) {
    const ws_run *run = ws_session_host_run();
    ws_team team = {.err = err};
    to = to < ws_infile_size(file) ? to : ws_infile_size(file);
#pragma omp parallel for num_threads(run->threads) schedule(dynamic) if (to - from > PIECE_BYTES)
    for (int64_t at = from; at < to; at += PIECE_BYTES) {
        ws_error own;
        if (team.failed) continue;
        bool ok = ws_run_interrupted(run)
                      ? ws_fail(&own, "interrupted")
                      : ws_infile_hash(file, at, to - at < PIECE_BYTES ? to : at + PIECE_BYTES, digest, &own);
        ws_team_check(&team, ok, &own);
    }
    return !team.failed;
}

static int64_t edge_at(lua_State *L, lua_Integer index) {
    lua_rawgeti(L, 2, index);
    int64_t edge = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return edge < 0 ? 0 : edge;
}

/* hash_file(path, {from, to, ...}), outside the io_log. */
static int hash_file(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    fflush(NULL); /* it may be one that Lua's io is writing */
    ws_error err;
    ws_infile *file = ws_infile_open_unrecorded(path, &err);
    ws_digest *digest = file ? ws_digest_new(ws_infile_size(file)) : NULL;
    bool ok = digest || (file && ws_fail_memory(&err));
    for (lua_Integer i = 1; ok && i < (lua_Integer)lua_rawlen(L, 2); i += 2)
        ok = hash_range(file, edge_at(L, i), edge_at(L, i + 1), digest, &err);
    ws_hash hash = ok ? ws_digest_total(digest) : (ws_hash){0};
    ws_digest_free(digest);
    ws_infile_close(file);
    if (!ok) return ws_raise(L, &err);
    ws_push_hash(L, hash);
    return 1;
}

static int hash_text(lua_State *L) {
    size_t bytes;
    const char *text = luaL_checklstring(L, 1, &bytes);
    ws_digest *digest = ws_digest_new((int64_t)bytes);
    bool ok = digest && ws_digest_add(digest, 0, text, bytes, (int64_t)bytes);
    ws_hash hash = ok ? ws_digest_total(digest) : (ws_hash){0};
    ws_digest_free(digest);
    if (!ok) return ws_raisef(L, "out of memory");
    ws_push_hash(L, hash);
    return 1;
}

/* Of the libraries that can move a result. */
static int versions(lua_State *L) {
    lua_newtable(L);
    ws_set_string(L, "lua", LUA_VERSION_MAJOR "." LUA_VERSION_MINOR "." LUA_VERSION_RELEASE);
    ws_set_string(L, "fftw", fftwf_version);
    lua_pushfstring(L, "%d.%d", CFITSIO_MAJOR, CFITSIO_MINOR);
    lua_setfield(L, -2, "cfitsio");
    return 1;
}

int ws_bind_io_log(lua_State *L) {
    WS_LIBRARY(L, {"switch", switch_io_log}, {"restore", restore}, {"mark", mark}, {"take_event", take_event},
               {"take_news", take_news}, {"merge", merge}, {"summary", summary}, {"read_all", read_all},
               {"hash_file", hash_file}, {"hash_text", hash_text}, {"versions", versions});
    ws_set_integer(L, "CHUNK_BYTES", WS_CHUNK_BYTES);
    return 1;
}
