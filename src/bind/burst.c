/* Bursts. A fit travels in Lua as a string of its bytes, from which its model can be drawn. */
#include "single_pulse/burst.h"

#include <math.h>
#include <string.h>

#include "bind/array.h"
#include "bind/dynspec.h"
#include "bind/stream.h"
#include "single_pulse/burst_archive.h"

#define READER "ws.burst_reader"

static int release(lua_State *L) {
    ws_burst_reader *reader = luaL_checkudata(L, 1, READER);
    ws_burst_reader_free(reader);
    ws_stream_release(reader->stream);
    reader->stream = NULL;
    return 0;
}

/* reader(stream) */
static int new_reader(lua_State *L) {
    ws_stream *stream = ws_check_stream(L, 1);
    ((ws_burst_reader *)ws_new_object(L, READER, sizeof(ws_burst_reader)))->stream = ws_stream_retain(stream);
    return 1;
}

static void set_if_known(lua_State *L, const char *key, double value) {
    if (isfinite(value)) ws_set_number(L, key, value);
}

/* The error's name has "error" before the unit. */
static void set_measure(lua_State *L, const char *stem, const char *unit, ws_measure measure) {
    char key[64];
    snprintf(key, sizeof key, "%s%s", stem, unit);
    set_if_known(L, key, measure.value);
    snprintf(key, sizeof key, "%s_error%s", stem, unit);
    set_if_known(L, key, isfinite(measure.value) ? measure.error : NAN);
}

static void push_part(lua_State *L, const ws_burst_part *part) {
    lua_newtable(L);
    set_measure(L, "time", "_s", part->time_s);
    set_measure(L, "fwhm", "_s", part->fwhm_s);
    set_measure(L, "centre", "_mhz", part->centre_mhz);
    set_measure(L, "bandwidth", "_mhz", part->bandwidth_mhz);
    WS_SET(part, snr);
}

static void push_burst(lua_State *L, const ws_burst *burst) {
    push_part(L, &burst->whole);
    set_measure(L, "dm", "", burst->dm);
    set_measure(L, "structure_dm", "", burst->structure_dm);
    set_measure(L, "drift", "_mhz_s", burst->drift_mhz_s);
    set_measure(L, "scattering", "_s", burst->scattering_s);
    set_measure(L, "scintillation", "_mhz", burst->scintillation_mhz);
    set_measure(L, "peak_flux", "_jy", burst->peak);
    set_measure(L, "fluence", "_jy_ms", burst->fluence);
    set_measure(L, "energy", "_erg", burst->total);
    set_if_known(L, "fwhm_limit_s", burst->fwhm_limit_s);
    set_if_known(L, "scattering_limit_s", burst->scattering_limit_s);
    set_if_known(L, "scintillation_freq_mhz", burst->scintillation_freq_mhz);
    set_if_known(L, "saturated_share", burst->saturated_share);
    WS_SET(burst, restored_share);
    WS_SET(burst, scattering_freq_mhz);
    WS_SET(burst, width_s);
    WS_SET(burst, from_s);
    WS_SET(burst, to_s);
    WS_SET(burst, freq_lo_mhz);
    WS_SET(burst, freq_hi_mhz);
    WS_SET(burst, misfit);
    WS_SET(burst, neighbours);
    WS_SET(burst, unsmeared);
    WS_SET(burst, spared);
    WS_SET(burst, crossed);
    lua_createtable(L, burst->count, 0);
    for (int k = 0; k < burst->count; k++) {
        push_part(L, burst->parts + k);
        lua_rawseti(L, -2, k + 1);
    }
    lua_setfield(L, -2, "parts");
}

static ws_burst_guess get_guess(lua_State *L, int index) {
    return (ws_burst_guess){WS_GET(index, time_s, 0),
                            WS_GET(index, dm, 0),
                            WS_GET(index, width_s, 0),
                            WS_GET(index, freq_lo_mhz, -INFINITY),
                            WS_GET(index, freq_hi_mhz, INFINITY),
                            WS_GET(index, dispersion_constant, WS_DISPERSION_CONSTANT),
                            ws_get_boolean(L, index, "dm_fixed"),
                            WS_GET(index, fixed_dm, 0),
                            .unsmeared = ws_get_boolean(L, index, "unsmeared")};
}

/* foresee(reader, guesses) returns how many of the first it has read ahead for */
static int foresee(lua_State *L) {
    ws_burst_reader *reader = luaL_checkudata(L, 1, READER);
    ws_burst_guess guesses[WS_BURSTS_AHEAD];
    int count = 0;
    for (; count < WS_BURSTS_AHEAD && lua_rawgeti(L, 2, count + 1) == LUA_TTABLE; lua_pop(L, 1))
        guesses[count++] = get_guess(L, -1);
    const ws_run run = ws_cut_out_run(L, reader->stream);
    lua_pushinteger(L, ws_burst_foresee(reader, guesses, count, &run));
    return 1;
}

/* window(reader, sample) returns the weights at one of its cleaned stream's samples, as a string for `learn`
 */
static int window(lua_State *L) {
    ws_burst_reader *reader = luaL_checkudata(L, 1, READER);
    const ws_range present = ws_weighted_range(reader->stream);
    const int64_t sample = present.first + luaL_checkinteger(L, 2);
    if (!reader->stream->unweighted || sample < present.first || sample >= present.end) return 0;
    const ws_run run = ws_cut_out_run(L, reader->stream);
    ws_error err;
    if (!ws_weights_find(&reader->weights, reader->stream, (ws_range){sample, sample + 1}, &run, &err))
        return ws_raise(L, &err);
    const ws_weights *weights = ws_weights_at(&reader->weights, sample);
    luaL_Buffer buffer;
    luaL_pushresultsize(
        &buffer, ws_weights_dump(weights, luaL_buffinitsize(L, &buffer, ws_weights_dump(weights, NULL))));
    return 1;
}

static int learn(lua_State *L) {
    ws_burst_reader *reader = luaL_checkudata(L, 1, READER);
    ws_error err;
    return ws_weights_load(&reader->weights, luaL_checkstring(L, 2), &err) ? 0 : ws_raise(L, &err);
}

/* measure(reader, {ws_burst_guess's fields}, others) returns the measurements, for an SEFD of 1, and the fit
 */
static int measure(lua_State *L) {
    ws_burst_reader *reader = luaL_checkudata(L, 1, READER);
    const int nothers = (int)luaL_len(L, 3);
    ws_burst_other *others = lua_newuserdatauv(L, nothers * sizeof *others, 0);
    for (int i = 0; i < nothers; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 3, i + 1);
        others[i] =
            (ws_burst_other){WS_GET(-1, time_s, 0), WS_GET(-1, dm, 0), ws_get_boolean(L, -1, "wins_ties")};
    }
    ws_burst_guess guess = get_guess(L, 2);
    guess.others = others, guess.nothers = nothers;
    const ws_run run = ws_cut_out_run(L, reader->stream);
    ws_burst burst = {0};
    ws_error err;
    if (!ws_burst_measure(&burst, reader, &guess, &run, &err)) return ws_raise(L, &err);
    push_burst(L, &burst);
    lua_pushlstring(L, (const char *)&burst, sizeof burst);
    return 2;
}

static bool read_track(ws_dynspec *cut, lua_State *L, const ws_dynspec_request *request, ws_error *err) {
    ws_burst_reader *reader = luaL_checkudata(L, 1, READER);
    const ws_run run = ws_cut_out_run(L, reader->stream);
    const bool spared = ws_get_boolean(L, 2, "spared");
    return ws_burst_read(cut, reader, request, request->skip_first, spared ? request->skip_end : 0, &run,
                         err);
}

/* read(reader, {as for ws.c.dynspec.read, and `spared`}) returns what that does */
static int read_cut(lua_State *L) {
    return ws_push_dynspec(L, read_track);
}

/* draw(cut, fit, with_neighbours) puts the model in the place of the cut-out's samples */
static int draw(lua_State *L) {
    size_t bytes;
    const char *fit = luaL_checklstring(L, 2, &bytes);
    ws_burst burst;
    luaL_argcheck(L, bytes == sizeof burst, 2, "not a fit");
    memcpy(&burst, fit, bytes);
    ws_burst_draw(&burst, lua_toboolean(L, 3) ? WS_ALL_PARTS : WS_OWN_PARTS, ws_check_dynspec(L, 1));
    return 0;
}

/* save_archive(cut, stream, path, {dispersion_constant}, Stokes parameters of its shape or nil) */
static int save_archive(lua_State *L) {
    const ws_dynspec *cut = ws_check_dynspec(L, 1);
    const ws_array *stokes = lua_toboolean(L, 5) ? ws_check_packed(L, 5, WS_FLOAT32) : NULL;
    luaL_argcheck(L, !stokes || ws_array_size(stokes) == (int64_t)4 * cut->rows * cut->columns, 5,
                  "another shape");
    ws_error err;
    return ws_burst_archive(cut, stokes ? stokes->data : NULL, &ws_check_stream(L, 2)->header,
                            ws_get_number(L, 4, "dispersion_constant", WS_DISPERSION_CONSTANT),
                            luaL_checkstring(L, 3), &err)
               ? 0
               : ws_raise(L, &err);
}

int ws_bind_burst(lua_State *L) {
    ws_define_type(L, READER, release, WS_WHEN_COLLECTED);
    return WS_LIBRARY(L, {"reader", new_reader}, {"foresee", foresee}, {"window", window}, {"learn", learn},
                      {"measure", measure}, {"read", read_cut}, {"draw", draw},
                      {"save_archive", save_archive});
}
