/* DM plans, dedispersion and the single-pulse search. */
#include "bind/stream.h"
#include "core/physics.h"
#include "single_pulse/pulses.h"

#define PLAN "ws.plan_handle"
#define SEARCH "ws.search_handle"
#define PULSES "ws.pulses_handle"

static int free_plan(lua_State *L) {
    ws_plan *plan = luaL_checkudata(L, 1, PLAN);
    ws_plan_free(plan);
    *plan = (ws_plan){0};
    return 0;
}

/* Pushes the plan's DMs and its segments, whose `first` counts from 1. */
static void push_plan_contents(lua_State *L, const ws_plan *plan) {
    lua_newtable(L);
    ws_set_numbers(L, "dms", plan->dms, plan->ntrials);
    lua_newtable(L);
    for (int i = 0; i < plan->nsegments; i++) {
        lua_newtable(L);
        ws_set_integer(L, "first", plan->segments[i].first + 1);
        ws_set_integer(L, "count", plan->segments[i].count);
        ws_set_integer(L, "downsample", (lua_Integer)1 << plan->segments[i].level);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "segments");
}

/* make_plan(stream, options): a handle, and its contents */
static int make_plan(lua_State *L) {
    ws_plan_options options = {
        .min_dm = ws_get_number(L, 2, "min_dm", 0),
        .max_dm = ws_get_number(L, 2, "max_dm", 0),
        .loss = ws_get_number(L, 2, "loss", 0),
        .min_width_s = ws_get_number(L, 2, "min_width_s", 0),
        .dispersion_constant = ws_get_number(L, 2, "dispersion_constant", 0),
    };
    const ws_stream *stream = ws_check_stream(L, 1);
    ws_plan *plan = ws_new_object(L, PLAN, sizeof *plan);
    ws_error err;
    if (!ws_plan_make(plan, &stream->header, &options, &err)) return ws_raise(L, &err);
    push_plan_contents(L, plan);
    return 2;
}

/* list_plan(dms, dispersion_constant): a handle, and its contents */
static int list_plan(lua_State *L) {
    lua_Integer count = luaL_len(L, 1);
    double constant = luaL_checknumber(L, 2);
    if (count > WS_MAX_TRIALS) return ws_raisef(L, "more than %d trial DMs", WS_MAX_TRIALS);
    double *dms = lua_newuserdatauv(L, (size_t)count * sizeof *dms, 0);
    for (int i = 0; i < count; i++) {
        lua_geti(L, 1, i + 1);
        dms[i] = lua_tonumber(L, -1);
        lua_pop(L, 1);
    }
    ws_plan *plan = ws_new_object(L, PLAN, sizeof *plan);
    ws_error err;
    if (!ws_plan_list(plan, dms, (int)count, constant, &err)) return ws_raise(L, &err);
    push_plan_contents(L, plan);
    return 2;
}

/* plan_memory(stream, handle): bytes, or nil and the reason */
static int plan_memory(lua_State *L) {
    size_t bytes;
    ws_error err;
    if (ws_pulses_memory(ws_check_stream(L, 1), luaL_checkudata(L, 2, PLAN), &bytes, &err)) {
        lua_pushinteger(L, (lua_Integer)bytes);
        return 1;
    }
    lua_pushnil(L);
    lua_pushstring(L, err.message);
    return 2;
}

/* dedisperse(stream, handle) */
static int dedisperse(lua_State *L) {
    const ws_plan *plan = luaL_checkudata(L, 2, PLAN);
    ws_stream *input = ws_check_stream(L, 1), **stream = ws_new_stream(L);
    ws_error err;
    *stream = ws_stream_dedisperse(input, plan, &err);
    return *stream ? 1 : ws_raise(L, &err);
}

static int free_pulses(lua_State *L) {
    ws_pulses *found = luaL_checkudata(L, 1, PULSES);
    ws_pulses_free(found);
    *found = (ws_pulses){0};
    return 0;
}

/* With significant digits that are far finer than any measurement, and short enough to read in a CSV. */
#define COLUMN(field, digits)                                                                                \
    { #field, offsetof(ws_candidate, field), digits }
static const struct {
    const char *name;
    size_t offset;
    int digits;
} columns[] = {COLUMN(time_s, 15),      COLUMN(dm, 9),           COLUMN(snr, 6),
               COLUMN(width_s, 6),      COLUMN(freq_lo_mhz, 15), COLUMN(freq_hi_mhz, 15),
               COLUMN(band_share, 6),   COLUMN(search_snr, 6),   COLUMN(score, 6),
               COLUMN(significance, 6), COLUMN(dm_error, 6),     COLUMN(scattering_s, 6),
               COLUMN(smearing_s, 6),   COLUMN(local_snr, 6),    COLUMN(zero_dm_snr, 6),
               COLUMN(linear_snr, 6),   COLUMN(narrow_share, 6)};

static double rounded(double x, int digits, int most_decimals) {
    if (x == 0 || !isfinite(x)) return x;
    const double scale = pow(10, WS_CLAMP(digits - 1 - floor(log10(fabs(x))), 0, most_decimals));
    return rint(x * scale) / scale;
}

static void set_candidate_columns(lua_State *L, const ws_pulses *found) {
    lua_newtable(L);
    for (size_t c = 0; c < sizeof columns / sizeof *columns; c++) {
        lua_newtable(L);
        for (int64_t i = 0; i < found->ncandidates; i++) {
            const double x = *(const double *)((const char *)&found->candidates[i] + columns[c].offset);
            lua_pushnumber(L, rounded(x, columns[c].digits, c == 0 ? 9 : 22));
            lua_rawseti(L, -2, i + 1);
        }
        lua_setfield(L, -2, columns[c].name);
    }
    lua_newtable(L);
    for (int64_t i = 0; i < found->ncandidates; i++) {
        lua_pushstring(L, found->candidates[i].reason ? found->candidates[i].reason : "");
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "reason");
    lua_setfield(L, -2, "columns");
}

static void set_coverage(lua_State *L, const ws_pulses *found) {
    lua_newtable(L);
    ws_set_number(L, "from_s", found->from_s);
    ws_set_number(L, "to_s", found->to_s);
    ws_set_number(L, "min_dm", found->min_dm);
    ws_set_number(L, "max_dm", found->max_dm);
    ws_set_number(L, "whole_sweep_dm", found->whole_sweep_dm);
    ws_set_integer(L, "trials", found->trials);
    lua_newtable(L);
    for (int i = 0; i < found->nswamped; i++) {
        lua_newtable(L);
        ws_set_number(L, "from_s", found->swamped[i].from_s);
        ws_set_number(L, "to_s", found->swamped[i].to_s);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "swamped");
    lua_setfield(L, -2, "coverage");
}

static void set_steps(lua_State *L, const ws_pulses *found) {
    lua_newtable(L);
    for (int i = 0; i < found->nsteps; i++) {
        lua_newtable(L);
        ws_set_string(L, "step", found->steps[i].name);
        ws_set_number(L, "seconds", found->steps[i].seconds);
        ws_set_number(L, "bytes", found->steps[i].bytes);
        ws_set_number(L, "operations", found->steps[i].operations);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "steps");
}

static void set_tally(lua_State *L, const ws_pulse_tally *tally) {
    lua_newtable(L);
    ws_set_integer(L, "samples", tally->samples);
    ws_set_integer(L, "live_samples", tally->live_samples);
    ws_set_integer(L, "bad_samples", tally->bad_samples);
    ws_set_integer(L, "peaks", tally->peaks);
    lua_setfield(L, -2, "tally");
    lua_newtable(L);
    ws_set_number(L, "variance_ratio", tally->noisiest.variance_ratio);
    ws_set_number(L, "time_s", tally->noisiest.time_s);
    ws_set_number(L, "dm", tally->noisiest.dm);
    lua_setfield(L, -2, "noisiest");
}

static int close_search(lua_State *L) {
    ws_pulse_search **search = luaL_checkudata(L, 1, SEARCH);
    ws_pulses_close(*search);
    *search = NULL;
    return 0;
}

static ws_pulse_search *check_search(lua_State *L) {
    ws_pulse_search **search = luaL_checkudata(L, 1, SEARCH);
    luaL_argcheck(L, *search, 1, "the search is closed");
    return *search;
}

/* plan_search(stream, options): a handle, and its number of segments */
static int plan_search(lua_State *L) {
    ws_pulse_options options = {
        .floor_snr = ws_get_number(L, 2, "floor_snr", 0),
        .min_snr = ws_get_number(L, 2, "min_snr", 0),
        .max_width_s = ws_get_number(L, 2, "max_width_s", 0),
        .zero_dm = ws_get_boolean(L, 2, "zero_dm"),
        .subbands = ws_get_boolean(L, 2, "subbands"),
        WS_GET(2, latency_s, 0),
        WS_GET(2, ahead_s, 0),
    };
    ws_stream *stream = ws_check_stream(L, 1);
    ws_pulse_search **search = ws_new_object(L, SEARCH, sizeof(ws_pulse_search *));
    lua_pushvalue(L, 1); /* keeps the stream alive */
    lua_setiuservalue(L, -2, 1);
    ws_error err;
    *search = ws_pulses_plan(stream, &options, &err);
    if (!*search) return ws_raise(L, &err);
    lua_pushinteger(L, ws_pulses_segments(*search));
    return 2;
}

/* start_search(handle, segment) */
static int start_search(lua_State *L) {
    ws_collect_arrays(L);
    ws_error err;
    const bool ok = ws_pulses_start(check_search(L), luaL_checkinteger(L, 2), ws_session_run(L), &err);
    return ok ? 0 : ws_raise(L, &err);
}

static ws_pulses *new_pulses(lua_State *L) {
    ws_pulses *found = ws_new_object(L, PULSES, sizeof *found);
    lua_toclose(L, -1);
    return found;
}

/* {columns, coverage, tally, noisiest, steps, ...} */
static int push_pulses(lua_State *L, const ws_pulses *found) {
    lua_newtable(L);
    set_candidate_columns(L, found);
    set_coverage(L, found);
    set_tally(L, &found->tally);
    set_steps(L, found);
    ws_set_number(L, "widest_s", found->widest_s);
    ws_set_integer(L, "memory_bytes", (lua_Integer)found->device_bytes);
    ws_set_boolean(L, "too_sparse", found->too_sparse);
    WS_SET(found, window_s), WS_SET(found, backlog_s), WS_SET(found, idle_s), WS_SET(found, finished);
    return 1;
}

/* search_segments(handle, count) */
static int search_segments(lua_State *L) {
    ws_pulse_search *search = check_search(L);
    const int64_t count = luaL_checkinteger(L, 2);
    ws_pulses *found = new_pulses(L);
    ws_error err;
    return ws_pulses_next(search, count, found, &err) ? push_pulses(L, found) : ws_raise(L, &err);
}

/* search_window(handle, skip) */
static int search_window(lua_State *L) {
    ws_pulse_search *search = check_search(L);
    const bool skip = lua_toboolean(L, 2);
    ws_pulses *found = new_pulses(L);
    ws_error err;
    const bool ok = (skip ? ws_pulses_skip : ws_pulses_next_window)(search, found, &err);
    return ok ? push_pulses(L, found) : ws_raise(L, &err);
}

int ws_bind_search(lua_State *L) {
    ws_define_type(L, PLAN, free_plan, WS_WHEN_COLLECTED);
    ws_define_type(L, SEARCH, close_search, WS_WHEN_COLLECTED);
    ws_define_type(L, PULSES, free_pulses, WS_AT_SCOPE_END);

    static const luaL_Reg functions[] = {
        {"make_plan", make_plan},
        {"list_plan", list_plan},
        {"plan_memory", plan_memory},
        {"dedisperse", dedisperse},
        {"plan_search", plan_search},
        {"start_search", start_search},
        {"search_segments", search_segments},
        {"search_window", search_window},
        {"close_search", close_search},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    ws_set_number(L, "DISPERSION_CONSTANT", WS_DISPERSION_CONSTANT);
    ws_set_number(L, "DEFAULT_LOSS", WS_DEFAULT_LOSS);
    lua_newtable(L);
    for (size_t c = 0; c < sizeof columns / sizeof *columns; c++) {
        lua_pushstring(L, columns[c].name);
        lua_rawseti(L, -2, (lua_Integer)c + 1);
    }
    lua_setfield(L, -2, "COLUMNS");
    ws_set_number(L, "NEAREST_DM", WS_NEAREST_DM);
    ws_set_number(L, "FLOOR_SNR", WS_FLOOR_SNR);
    ws_set_number(L, "WINDOW_SHARE", WS_WINDOW_SHARE);
    ws_set_number(L, "LOWEST_FLOOR_SNR", WS_LOWEST_FLOOR_SNR);
    return 1;
}
