/* The periodicity search. */
#include "periodic/periodic.h"

#include "bind/stream.h"
#include "common/harmonics.h"
#include "stages/blank.h"

#define FOUND "ws.periodic_handle"

static int free_found(lua_State *L) {
    ws_periodic_free(luaL_checkudata(L, 1, FOUND));
    return 0;
}

/* Pushes the memory that holds them. */
static void check_zaps(lua_State *L, int index, ws_periodic_options *options) {
    options->nzaps = (int)luaL_len(L, index);
    ws_zap *zaps = lua_newuserdatauv(L, options->nzaps * sizeof *zaps, 0);
    for (int i = 0; i < options->nzaps; i++) {
        lua_geti(L, index, i + 1);
        const int zap = lua_gettop(L);
        zaps[i] = (ws_zap){ws_get_number(L, zap, "from_hz", 0), ws_get_number(L, zap, "to_hz", 0)};
        lua_pop(L, 1);
    }
    options->zaps = zaps;
}

/* Pushes the memory that holds them. */
static void check_delays(lua_State *L, int index, ws_periodic_options *options) {
    options->ndelays = (int)luaL_len(L, index);
    double *delays_s = lua_newuserdatauv(L, options->ndelays * sizeof *delays_s, 0);
    for (int i = 0; i < options->ndelays; i++) {
        lua_geti(L, index, i + 1);
        delays_s[i] = lua_tonumber(L, -1);
        lua_pop(L, 1);
    }
    options->delays_s = delays_s;
}

static void push_source(lua_State *L, const ws_periodic_source *source, double span_s) {
    static const char *const RELATIONS[] = {[WS_REMAINDER] = "remainder",
                                            [WS_ECHO] = "echo",
                                            [WS_FLICKER] = "flicker",
                                            [WS_SIDEBAND] = "sideband"};
    lua_newtable(L);
    const double straight = WS_CUBIC_SLOPE * ws_wobble_bins(source->jerk_m_s3, source->freq_hz, span_s) / 6;
    ws_set_number(L, "freq_hz", source->freq_hz + straight / span_s); /* at the middle */
    WS_SET(source, dm), WS_SET(source, accel_m_s2), WS_SET(source, jerk_m_s3);
    WS_SET(source, snr), WS_SET(source, sigma), WS_SET(source, steady_sigma);
    WS_SET(source, duty_cycle), WS_SET(source, harmonic), WS_SET(source, flicker);
    ws_set_integer(L, "harmonics", source->line.harmonics);
    ws_set_number(L, "persistence", source->line.persistence);
    if (!source->relation) return;
    ws_set_integer(L, "parent", source->parent + 1);
    lua_pushstring(L, RELATIONS[source->relation]);
    lua_setfield(L, -2, "relation");
}

static void push_coverage(lua_State *L, const ws_periodic *found) {
    lua_newtable(L);
    WS_SET(found, from_s), WS_SET(found, to_s), WS_SET(found, min_dm), WS_SET(found, max_dm);
    WS_SET(found, min_period_s), WS_SET(found, max_period_s), WS_SET(found, masked_share);
    WS_SET(found, min_period_at_max_dm_s);
    WS_SET(found, chances), WS_SET(found, bad_samples);
    ws_set_integer(L, "trials", (lua_Integer)found->trials);
    ws_set_integer(L, "dm_trials", found->dms);
}

/* search(stream, options, zaps, delays): sources, coverage, and how the work went */
static int search(lua_State *L) {
    const bool fft = ws_get_boolean(L, 2, "fft"), ffa = ws_get_boolean(L, 2, "ffa");
    ws_periodic_options options = {
        .method = fft == ffa ? WS_BY_BOTH
                  : ffa      ? WS_BY_FFA
                             : WS_BY_FFT,
        WS_GET(2, min_period_s, 0),
        WS_GET(2, max_period_s, 0),
        WS_GET(2, spared_s, 0),
        WS_GET(2, max_accel_m_s2, 0),
        WS_GET(2, max_jerk_m_s3, 0),
        WS_GET(2, accel_loss, 0),
        .exhaustive = ws_get_boolean(L, 2, "exhaustive"),
        .harmonics = (int)ws_get_number(L, 2, "harmonics", 0),
        WS_GET(2, min_sigma, 0),
        WS_GET(2, searches, 1),
    };
    ws_stream *stream = ws_check_stream(L, 1);
    check_zaps(L, 3, &options);
    check_delays(L, 4, &options);
    ws_collect_arrays(L);
    const ws_run *run = ws_session_run(L);
    ws_periodic *found = ws_new_object(L, FOUND, sizeof *found);
    lua_toclose(L, -1);
    ws_error err;
    if (!ws_find_periodic(found, stream, &options, run, &err)) return ws_raise(L, &err);
    lua_newtable(L);
    for (size_t i = 0; i < found->sources.count; i++) {
        push_source(L, found->sources.items + i, found->to_s - found->from_s);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    push_coverage(L, found);
    lua_newtable(L);
    WS_SET(found, dedispersing_s), WS_SET(found, searching_s), WS_SET(found, rescoring_s),
        WS_SET(found, sifting_s);
    WS_SET(found, groups), WS_SET(found, device_bytes);
    WS_SET(found, too_sparse), WS_SET(found, redness);
    WS_SET(found, tried_accels), WS_SET(found, tried_jerks);
    return 3;
}

/* blank(stream, {gates = a list of {middle_s =, dm =, from =, width =, term, ...}}) */
static int blank(lua_State *L) {
    ws_stream *input = ws_check_stream(L, 1);
    lua_getfield(L, 2, "gates");
    const int list = lua_gettop(L), count = (int)luaL_len(L, list);
    ws_gate *gates = lua_newuserdatauv(L, count * sizeof *gates, 0);
    for (int i = 0; i < count; i++, lua_settop(L, list + 1)) {
        lua_geti(L, list, i + 1);
        const int at = lua_gettop(L);
        gates[i] =
            (ws_gate){WS_GET(at, middle_s, 0), WS_GET(at, dm, 0), WS_GET(at, from, 0), WS_GET(at, width, 0)};
        for (int term = 0; term < WS_GATE_TERMS; term++) {
            lua_geti(L, at, term + 1);
            gates[i].terms[term] = lua_tonumber(L, -1);
        }
        luaL_argcheck(L, gates[i].terms[1] > 0, 2, "a gate needs a frequency");
    }
    ws_stream **stream = ws_new_stream(L);
    ws_error err;
    return (*stream = ws_stream_blank(input, gates, count, &err)) ? 1 : ws_raise(L, &err);
}

int ws_bind_periodic(lua_State *L) {
    ws_define_type(L, FOUND, free_found, WS_AT_SCOPE_END);
    return WS_LIBRARY(L, {"search", search}, {"blank", blank});
}
