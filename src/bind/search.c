/* Cleaning, DM plans, dedispersion and the single-pulse search. */
#include "bind/stream.h"
#include "stages/clean.h"
#include "stages/pulses.h"

#define PLAN "ws.plan_handle"
#define PULSES "ws.pulses_handle"

/* clean(stream, {threshold, window_s, channels, undispersed}) */
static int clean(lua_State *L) {
    ws_clean_options options = {
        .threshold = ws_get_number(L, 2, "threshold", 0),
        .window_s = ws_get_number(L, 2, "window_s", 0),
        .channels = ws_get_boolean(L, 2, "channels"),
        .undispersed = ws_get_boolean(L, 2, "undispersed"),
    };
    ws_stream *input = ws_check_stream(L, 1), **stream = ws_new_stream(L);
    ws_error err;
    *stream = ws_stream_clean(input, &options, &err);
    return *stream ? 1 : ws_raise(L, &err);
}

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
    if (ws_pulses_memory(&ws_check_stream(L, 1)->header, luaL_checkudata(L, 2, PLAN), &bytes, &err)) {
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

static void set_candidate_columns(lua_State *L, const ws_pulses *found) {
#define COLUMN(field)                                                                                        \
    { #field, offsetof(ws_candidate, field) }
    static const struct {
        const char *name;
        size_t offset;
    } columns[] = {COLUMN(time_s),      COLUMN(dm),          COLUMN(snr),        COLUMN(width_s),
                   COLUMN(freq_lo_mhz), COLUMN(freq_hi_mhz), COLUMN(band_share), COLUMN(search_snr)};
    lua_newtable(L);
    for (size_t c = 0; c < sizeof columns / sizeof *columns; c++) {
        lua_newtable(L);
        for (int64_t i = 0; i < found->ncandidates; i++) {
            lua_pushnumber(L, *(const double *)((const char *)&found->candidates[i] + columns[c].offset));
            lua_rawseti(L, -2, i + 1);
        }
        lua_setfield(L, -2, columns[c].name);
    }
    lua_setfield(L, -2, "columns");
}

static void set_coverage(lua_State *L, const ws_pulses *found) {
    lua_newtable(L);
    ws_set_number(L, "from_s", found->from_s);
    ws_set_number(L, "to_s", found->to_s);
    ws_set_number(L, "min_dm", found->min_dm);
    ws_set_number(L, "max_dm", found->max_dm);
    ws_set_number(L, "whole_sweep_dm", found->whole_sweep_dm);
    ws_set_number(L, "masked_share", found->masked_share);
    ws_set_integer(L, "bad_samples", found->bad_samples);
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

/* pulses(stream, {floor_snr, max_width_s, subbands}): {columns, coverage, steps, peaks, memory_bytes} */
static int pulses(lua_State *L) {
    ws_pulse_options options = {
        .floor_snr = ws_get_number(L, 2, "floor_snr", 0),
        .max_width_s = ws_get_number(L, 2, "max_width_s", 0),
        .subbands = ws_get_boolean(L, 2, "subbands"),
    };
    ws_stream *stream = ws_check_stream(L, 1);
    ws_collect_arrays(L);
    const ws_run *run = ws_session_run(L);
    ws_pulses *found = ws_new_object(L, PULSES, sizeof *found);
    lua_toclose(L, -1);
    ws_error err;
    if (!ws_find_pulses(found, stream, &options, run, &err)) return ws_raise(L, &err);
    lua_newtable(L);
    set_candidate_columns(L, found);
    set_coverage(L, found);
    set_steps(L, found);
    ws_set_integer(L, "peaks", found->peaks);
    ws_set_integer(L, "memory_bytes", (lua_Integer)found->device_bytes);
    return 1;
}

int ws_bind_search(lua_State *L) {
    luaL_newmetatable(L, PLAN);
    lua_pushcfunction(L, free_plan);
    lua_setfield(L, -2, "__gc");
    luaL_newmetatable(L, PULSES);
    lua_pushcfunction(L, free_pulses);
    lua_setfield(L, -2, "__close");

    static const luaL_Reg functions[] = {
        {"clean", clean},
        {"make_plan", make_plan},
        {"list_plan", list_plan},
        {"plan_memory", plan_memory},
        {"dedisperse", dedisperse},
        {"pulses", pulses},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    ws_set_number(L, "DISPERSION_CONSTANT", WS_DISPERSION_CONSTANT);
    ws_set_number(L, "CLEAN_WINDOW_S", WS_CLEAN_WINDOW_S);
    ws_set_number(L, "DEFAULT_LOSS", WS_DEFAULT_LOSS);
    ws_set_number(L, "FLOOR_SNR", WS_FLOOR_SNR);
    ws_set_number(L, "LOWEST_FLOOR_SNR", WS_LOWEST_FLOOR_SNR);
    return 1;
}
