/* Simulated noise, injected signals, and what measures their recovery. */
#include "stages/inject.h"

#include <math.h>
#include <stdio.h>

#include "bind/stream.h"
#include "common/random.h"
#include "single_pulse/track.h"
#include "stages/simulate.h"

static uint64_t get_seed(lua_State *L, int index) {
    lua_getfield(L, index, "seed");
    const uint64_t seed = (uint64_t)lua_tointeger(L, -1);
    lua_pop(L, 1);
    return seed;
}

static void copy_string(lua_State *L, const char *key, char *dst, size_t size) {
    lua_getfield(L, 1, key);
    snprintf(dst, size, "%s", luaL_optstring(L, -1, ""));
    lua_pop(L, 1);
}

/* Each signal and term has random numbers of its own. */
static uint64_t seed_of(uint64_t seed, uint64_t number, uint32_t family) {
    const ws_random drawn = ws_draw(seed, WS_DRAW_SCINTLE, number, 1 + family);
    return (uint64_t)drawn.word[0] << 32 | drawn.word[1];
}

/* Leaves the terms' memory on the stack. */
static ws_receiver get_receiver(lua_State *L, int index, uint64_t seed) {
    const int count = (int)luaL_len(L, index);
    ws_sky_term *terms = lua_newuserdatauv(L, count * sizeof *terms, 0);
    for (int i = 0; i < count; i++) {
        lua_geti(L, index, i + 1);
        terms[i] = (ws_sky_term){WS_GET(-1, start, 0),       WS_GET(-1, length, 0),
                                 WS_GET(-1, lag, 0),         WS_GET(-1, decay, 0),
                                 WS_GET(-1, period, 0),      WS_GET(-1, pulse, 0),
                                 WS_GET(-1, turn, 0),        WS_GET(-1, beam, 0),
                                 WS_GET(-1, level, 0),       WS_GET(-1, fading, 0),
                                 WS_GET(-1, chance, 0),      WS_GET(-1, first_channel, 0),
                                 WS_GET(-1, end_channel, 0), .is_gain = ws_get_boolean(L, -1, "is_gain")};
        terms[i].spectrum =
            (ws_spectral_shape){WS_GET(-1, centre, 0), WS_GET(-1, sigma, 0), WS_GET(-1, scintle, 0),
                                WS_GET(-1, ripple, 0), .seed = seed_of(seed, get_seed(L, -1), 1)};
        lua_pop(L, 1);
    }
    return (ws_receiver){ws_get_number(L, index, "averaged", 1), terms, count};
}

/* noise({nchan, nsamp, nbits, tsamp_s, fch1_mhz, foff_mhz, mjd, seed, and the header's optional values},
 * nil or {averaged, and a list of ws_sky_term's fields with those of its spectrum}) */
static int noise(lua_State *L) {
    const double mjd = ws_get_number(L, 1, "mjd", 0);
    ws_header header = {.nchan = (int)ws_get_number(L, 1, "nchan", 1),
                        .npol = 1,
                        .nbits = (int)ws_get_number(L, 1, "nbits", 0),
                        .nsamp = (int64_t)ws_get_number(L, 1, "nsamp", 1),
                        WS_GET(1, tsamp_s, 1),
                        .mjd_day = (int64_t)floor(mjd),
                        .mjd_s = (mjd - floor(mjd)) * 86400,
                        WS_GET(1, dm, NAN),
                        WS_GET(1, ra_deg, NAN),
                        WS_GET(1, dec_deg, NAN),
                        .beam = (int)ws_get_number(L, 1, "beam", -1)};
    copy_string(L, "source", header.source, sizeof header.source);
    copy_string(L, "telescope", header.telescope, sizeof header.telescope);
    const double fch1_mhz = ws_get_number(L, 1, "fch1_mhz", 0), foff_mhz = ws_get_number(L, 1, "foff_mhz", 0);
    const uint64_t seed = get_seed(L, 1);
    const bool received = lua_istable(L, 2);
    const ws_receiver receiver = received ? get_receiver(L, 2, seed) : (ws_receiver){0};
    ws_error err;
    ws_stream **stream = ws_new_stream(L);
    *stream = ws_stream_noise(&header, fch1_mhz, foff_mhz, seed, received ? &receiver : NULL, &err);
    return *stream ? 1 : ws_raise(L, &err);
}

/* From the field {from_s =, step_s =, lag, ...} of the signal on top of the stack, which then owns them. */
static ws_lags get_lags(lua_State *L) {
    if (lua_getfield(L, -1, "lags") != LUA_TTABLE) return lua_pop(L, 1), (ws_lags){0};
    ws_lags lags = {NULL, luaL_len(L, -1), ws_get_number(L, -1, "from_s", 0),
                    ws_get_number(L, -1, "step_s", 1)};
    luaL_argcheck(L, lags.count >= 4, 3, "too few lags");
    double *values = lua_newuserdatauv(L, lags.count * sizeof *values, 0);
    for (int64_t i = 0; i < lags.count; i++, lua_pop(L, 1))
        values[i] = (lua_rawgeti(L, -2, i + 1), lua_tonumber(L, -1));
    lua_setfield(L, -3, "lags");
    lua_pop(L, 1);
    lags.values = values;
    return lags;
}

/* inject(stream, {seed, quantise, dispersion_constant}, a list of ws_sky_signal's fields) */
static int inject(lua_State *L) {
    ws_stream *input = ws_check_stream(L, 1);
    const int count = (int)luaL_len(L, 3);
    ws_sky_signal *signals = lua_newuserdatauv(L, count * sizeof *signals, 0);
    for (int i = 0; i < count; i++) {
        lua_geti(L, 3, i + 1);
        signals[i] = (ws_sky_signal){
            WS_GET(-1, time_s, 0),        WS_GET(-1, dm, 0),          WS_GET(-1, snr, 0),
            WS_GET(-1, width_s, 0),       WS_GET(-1, freq_lo_mhz, 0), WS_GET(-1, freq_hi_mhz, 0),
            WS_GET(-1, scattering_s, 0),  WS_GET(-1, drift_mhz_s, 0), WS_GET(-1, period_s, 0),
            WS_GET(-1, accel_m_s2, 0),    WS_GET(-1, jerk_m_s3, 0),   WS_GET(-1, centre_mhz, 0),
            WS_GET(-1, bandwidth_mhz, 0), WS_GET(-1, scintle_mhz, 0), WS_GET(-1, components, 0),
            WS_GET(-1, spacing_s, 0),     WS_GET(-1, step_mhz, 0),    .seed = seed_of(get_seed(L, 2), i, 0)};
        signals[i].lags = get_lags(L);
        luaL_argcheck(L, signals[i].components <= WS_MAX_COMPONENTS, 3, "a burst has too many components");
        lua_pop(L, 1);
    }
    const ws_inject_options options = {signals, count, get_seed(L, 2), ws_get_boolean(L, 2, "quantise"),
                                       ws_get_number(L, 2, "dispersion_constant", 0)};
    ws_error err;
    ws_stream **stream = ws_new_stream(L);
    *stream = ws_stream_inject(input, &options, &err);
    return *stream ? 1 : ws_raise(L, &err);
}

/* outcomes(what inject returned, its number of signals): a list of ws_injected's fields */
static int outcomes(lua_State *L) {
    const ws_stream *stream = ws_check_stream(L, 1);
    const int count = (int)luaL_checkinteger(L, 2);
    ws_injected *each = lua_newuserdatauv(L, count * sizeof *each, 0);
    ws_error err;
    if (!ws_inject_outcomes(stream, ws_stream_run(L, stream), each, &err)) return ws_raise(L, &err);
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_newtable(L);
        WS_SET(&each[i], band_share);
        WS_SET(&each[i], peak_sigma);
        WS_SET(&each[i], recorded_snr);
        lua_seti(L, -2, i + 1);
    }
    return 1;
}

/* uniform(seed, row, column): in (0, 1) */
static int uniform(lua_State *L) {
    const ws_random drawn = ws_draw((uint64_t)luaL_checkinteger(L, 1), WS_DRAW_PLACE,
                                    (uint64_t)luaL_checkinteger(L, 2), (uint32_t)luaL_checkinteger(L, 3));
    lua_pushnumber(L, ws_fine_uniform(drawn.word[0], drawn.word[1]));
    return 1;
}

/* measure_track(cleaned stream, ws_track's fields): ws_track_result's */
static int measure_track(lua_State *L) {
    const ws_track track = {
        WS_GET(2, time_s, 0),      WS_GET(2, dm, 0),          WS_GET(2, dispersion_constant, 0),
        WS_GET(2, slack_s, 0),     WS_GET(2, min_width_s, 0), WS_GET(2, max_width_s, 0),
        WS_GET(2, freq_lo_mhz, 0), WS_GET(2, freq_hi_mhz, 0)};
    const ws_stream *stream = ws_check_stream(L, 1);
    ws_track_result result;
    ws_error err;
    if (!ws_measure_track(stream, &track, ws_stream_run(L, stream), &result, &err)) return ws_raise(L, &err);
    lua_newtable(L);
    WS_SET(&result, snr);
    WS_SET(&result, width_s);
    WS_SET(&result, noise_ratio);
    WS_SET(&result, outside_share);
    WS_SET(&result, absent_share);
    return 1;
}

int ws_bind_inject(lua_State *L) {
    WS_LIBRARY(L, {"noise", noise}, {"inject", inject}, {"outcomes", outcomes}, {"uniform", uniform},
               {"measure_track", measure_track});
    ws_set_integer(L, "MAX_INJECTED", WS_MAX_INJECTED);
    ws_set_integer(L, "MAX_COMPONENTS", WS_MAX_COMPONENTS);
    ws_set_integer(L, "MAX_SAMPLES", WS_MAX_SAMPLES);
    return 1;
}
