/* Calibration, and measurements of polarisation. */
#include <string.h>

#include "bind/array.h"
#include "bind/stream.h"
#include "polarimetry/diode.h"
#include "polarimetry/measure.h"
#include "sinks/dynspec.h"
#include "stages/mueller.h"
#include "stages/stokes.h"

#define SIGNAL "ws.diode_signal"
#define CUT "ws.stokes_cut"

/* The list under `key` of the table at 2, which must have `*count` numbers unless that is negative. It stays
 * on the stack. */
static const double *get_list(lua_State *L, const char *key, int64_t *count) {
    const int64_t length = lua_getfield(L, 2, key) == LUA_TTABLE ? (int64_t)lua_rawlen(L, -1) : 0;
    if (*count >= 0 && length != *count) ws_raisef(L, "%s must have %d numbers", key, (int)*count);
    *count = length;
    return length ? ws_check_packed(L, lua_gettop(L), WS_FLOAT64)->data : NULL;
}

/* feed(stream) returns its ws_polarisation, and whether Stokes parameters were asked for */
static int feed(lua_State *L) {
    const ws_header *header = &ws_check_stream(L, 1)->header;
    lua_newtable(L);
    WS_SET(header, all_stokes);
    WS_SET(&header->pol, circular);
    WS_SET(&header->pol, celestial);
    WS_SET(&header->pol, orientation_deg);
    WS_SET(&header->pol, feed_angle_deg);
    WS_SET(&header->pol, diode_phase_deg);
    return 1;
}

/* mixes({circular, swapped, conjugated}, whether the products are Stokes's) returns how much of each is in I,
 * Q, U and V */
static int mixes(lua_State *L) {
    const ws_polarisation pol = {lua_toboolean(L, 2), .circular = ws_get_boolean(L, 1, "circular"),
                                 .swapped = ws_get_boolean(L, 1, "swapped"),
                                 .conjugated = ws_get_boolean(L, 1, "conjugated")};
    double *shares =
        memset(ws_push_array(L, WS_FLOAT64, 2, (int64_t[]){4, 4})->data, 0, sizeof(double[4][4]));
    for (int p = 0; p < 4; p++) {
        const ws_mix mix = ws_stokes_mix(&pol, p);
        for (int i = 0; i < mix.count; i++)
            shares[4 * p + mix.first + i] = mix.weights[i];
    }
    return 1;
}

static int free_signal(lua_State *L) {
    free(((ws_diode_signal *)lua_touserdata(L, 1))->on_s.items);
    return 0;
}

/* diode(stream) returns {i, q, u, v, errors, on_s}, all lists */
static int diode(lua_State *L) {
    ws_stream *stream = ws_check_stream(L, 1);
    const size_t nchan = stream->header.nchan;
    luaL_argcheck(L, stream->header.all_stokes, 1, "not Stokes parameters");
    double *values =
        memset(lua_newuserdatauv(L, 5 * nchan * sizeof *values, 0), 0, 5 * nchan * sizeof *values);
    ws_diode_signal *signal = ws_new_object(L, SIGNAL, sizeof *signal);
    lua_toclose(L, -1);
    signal->stokes = values, signal->errors = values + 4 * nchan;
    ws_error err;
    if (!ws_diode_measure(signal, stream, ws_stream_run(L, stream), &err)) return ws_raise(L, &err);
    lua_newtable(L);
    for (size_t i = 0; i < 5; i++)
        ws_set_numbers(L, (const char *[]){"i", "q", "u", "v", "errors"}[i], values + i * nchan, (int)nchan);
    ws_set_numbers(L, "on_s", signal->on_s.items, (int)signal->on_s.count);
    return 1;
}

/* calibrate(stream, {angle_deg, site_m, celestial; and with a diode aa, bb, cr, ci, true_a, true_b,
 * phase_deg, on_s}) */
static int calibrate(lua_State *L) {
    ws_stream *input = ws_check_stream(L, 1);
    int64_t nchan = input->header.nchan, three = 3;
    ws_diode diode = {WS_GET(2, phase_deg, 0), .count_on = -1};
    ws_calibration calibration = {WS_GET(2, angle_deg, 0), .celestial = ws_get_boolean(L, 2, "celestial")};
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    if (lua_getfield(L, 2, "site_m") != LUA_TNIL) calibration.site_m = get_list(L, "site_m", &three);
    if (lua_getfield(L, 2, "aa") != LUA_TNIL) {
        for (int i = 0; i < 4; i++)
            diode.seen[i] = get_list(L, (const char *[]){"aa", "bb", "cr", "ci"}[i], &nchan);
        diode.true_a = get_list(L, "true_a", &nchan), diode.true_b = get_list(L, "true_b", &nchan);
        diode.on_s = get_list(L, "on_s", &diode.count_on);
        luaL_argcheck(L, diode.count_on % 2 == 0, 2, "on_s must have pairs");
        calibration.diode = &diode;
    }
    ws_error err;
    ws_stream **stream = ws_new_stream(L);
    *stream = ws_stream_calibrate(input, &calibration, &err);
    return *stream ? 1 : ws_raise(L, &err);
}

/* derotate(stream, {rm_rad_m2, ref_freq_mhz}) */
static int derotate(lua_State *L) {
    ws_stream *input = ws_check_stream(L, 1), **stream = ws_new_stream(L);
    ws_error err;
    *stream = ws_stream_derotate(input, ws_get_number(L, 2, "rm_rad_m2", 0),
                                 ws_get_number(L, 2, "ref_freq_mhz", INFINITY), &err);
    return *stream ? 1 : ws_raise(L, &err);
}

static int free_cut(lua_State *L) {
    ws_dynspec_free(lua_touserdata(L, 1));
    return 0;
}

/* cut(stream, {first, bin, columns, dm, dispersion_constant}) returns [4][row][column], and {freqs_mhz,
 * chan_width_mhz} */
static int cut_out(lua_State *L) {
    ws_stream *stream = ws_check_stream(L, 1);
    luaL_argcheck(L, stream->header.all_stokes, 1, "not Stokes parameters");
    ws_dynspec_request request = {WS_GET(2, first, 0),
                                  WS_GET(2, bin, 1),
                                  WS_GET(2, columns, 1),
                                  WS_GET(2, dm, 0),
                                  WS_GET(2, dispersion_constant, WS_DISPERSION_CONSTANT),
                                  .stokes = true};
    request.take = request.bin;
    ws_dynspec *cut = ws_new_object(L, CUT, sizeof *cut);
    lua_toclose(L, -1);
    ws_error err;
    const ws_run run = ws_cut_out_run(L, stream);
    if (!ws_dynspec_read(cut, stream, &request, &run, &err)) return ws_raise(L, &err);
    double *freqs_mhz = lua_newuserdatauv(L, cut->rows * sizeof *freqs_mhz, 0);
    for (int r = 0; r < cut->rows; r++)
        freqs_mhz[r] = cut->row[r].freq_mhz;
    const ws_array *values = ws_push_array(L, WS_FLOAT32, 3, (int64_t[]){4, cut->rows, cut->columns});
    memcpy(values->data, cut->values, ws_array_size(values) * sizeof(float));
    lua_newtable(L);
    ws_set_numbers(L, "freqs_mhz", freqs_mhz, cut->rows);
    ws_set_number(L, "chan_width_mhz", cut->row_width_mhz);
    return 2;
}

static float *set_view(lua_State *L, const char *key, int rows, int columns) {
    float *data = ws_push_array(L, WS_FLOAT32, 2, (int64_t[]){rows, columns})->data;
    lua_setfield(L, -2, key);
    return data;
}

/* measure([4][channel][column], {ws_stokes_pulse's other fields, views}) returns a ws_polarised, and its
 * views */
static int measure(lua_State *L) {
    const ws_array *values = ws_check_packed(L, 1, WS_FLOAT32);
    luaL_argcheck(L, values->ndim == 3 && values->shape[0] == 4, 1, "not Stokes parameters");
    int64_t nchan = values->shape[1], ncolumns = values->shape[2];
    ws_stokes_pulse pulse = {(int)nchan,
                             (int)ncolumns,
                             values->data,
                             WS_GET(2, chan_width_mhz, 0),
                             WS_GET(2, freq_lo_mhz, 0),
                             WS_GET(2, freq_hi_mhz, INFINITY),
                             WS_GET(2, rm, NAN),
                             WS_GET(2, max_rm, NAN),
                             WS_GET(2, removed_rm, 0)};
    pulse.freqs_mhz = get_list(L, "freqs_mhz", &nchan), pulse.roles = get_list(L, "roles", &ncolumns);
    ws_polarised_views views = {0};
    lua_newtable(L);
    if (ws_get_boolean(L, 2, "views")) {
        views.profile = set_view(L, "profile", 5, pulse.ncolumns);
        views.spectrum = set_view(L, "spectrum", 4, pulse.nchan);
        views.faraday = set_view(L, "faraday", 2, WS_FARADAY_POINTS);
    }
    ws_polarised found;
    ws_error err;
    if (!ws_measure_polarisation(&found, &pulse, views.profile ? &views : NULL, &err))
        return ws_raise(L, &err);
    lua_newtable(L);
    WS_SET(&found, rm_rad_m2);
    WS_SET(&found, rm_error_rad_m2);
    WS_SET(&found, pa_deg);
    WS_SET(&found, pa_error_deg);
    WS_SET(&found, linear_fraction);
    WS_SET(&found, linear_fraction_error);
    WS_SET(&found, linear_fraction_limit);
    WS_SET(&found, circular_fraction);
    WS_SET(&found, circular_fraction_error);
    WS_SET(&found, polarised_snr);
    WS_SET(&found, polarisation_misfit);
    WS_SET(&found, noise);
    lua_insert(L, -2);
    return 2;
}

int ws_bind_polarisation(lua_State *L) {
    ws_define_type(L, SIGNAL, free_signal, WS_AT_SCOPE_END);
    ws_define_type(L, CUT, free_cut, WS_AT_SCOPE_END);
    return WS_LIBRARY(L, {"feed", feed}, {"mixes", mixes}, {"diode", diode}, {"calibrate", calibrate},
                      {"derotate", derotate}, {"cut", cut_out}, {"measure", measure});
}
