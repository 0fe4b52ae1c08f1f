/* Folds, which live in memory that Lua owns, and barycentring. */
#include "timing/fold.h"
#include "timing/accumulate.h"

#include <math.h>
#include <string.h>

#include "bind/array.h"
#include "bind/stream.h"
#include "formats/reader.h"
#include "timing/arrivals.h"
#include "timing/barycentre.h"
#include "timing/repeats.h"
#include "timing/views.h"

#define FOLD "ws.folded"

static const char *const offset_names[WS_OFFSETS] = {"freq", "fdot", "sweep", "fddot"};

static ws_fold *check_fold(lua_State *L, int index) {
    return luaL_checkudata(L, index, FOLD);
}

static int get_count(lua_State *L, const char *key, int min, int max) {
    const double value = ws_get_number(L, 1, key, 0);
    if (!(value >= min && value <= max)) ws_raisef(L, "a fold's %s is out of range: %f", key, value);
    return (int)value;
}

/* From {from_s =, middle_s =, term, ...} on top of the stack. */
static void read_piece(lua_State *L, ws_phase_piece *piece) {
    luaL_checktype(L, -1, LUA_TTABLE);
    piece->from_s = ws_get_number(L, -1, "from_s", 0);
    piece->middle_s = ws_get_number(L, -1, "middle_s", 0);
    piece->nterms = (int)lua_rawlen(L, -1);
    luaL_argcheck(L, piece->nterms <= WS_FOLD_MAX_TERMS, 2, "too many terms");
    for (int i = 0; i < piece->nterms; i++) {
        lua_rawgeti(L, -1, i + 1);
        piece->terms[i] = luaL_checknumber(L, -1);
        lua_pop(L, 1);
    }
}

/* Lays the fold's arrays out after it, and returns the size of both. Without a base, they become NULL. */
static size_t lay_out(ws_fold *fold, void *base) {
    ws_arena memory = {base, 0};
    ws_arena_take(&memory, sizeof *fold);
    ws_fold_lay_out(fold, &memory);
    return memory.used;
}

static ws_fold *push_fold(lua_State *L, ws_fold *plan) {
    const size_t bytes = lay_out(plan, NULL);
    ws_fold *fold = lua_newuserdatauv(L, bytes, 0);
    luaL_setmetatable(L, FOLD);
    *fold = *plan;
    lay_out(fold, fold);
    memset(fold + 1, 0,
           (char *)fold->sums - (char *)(fold + 1)); /* ws_fold_stream clears the rest, in parallel */
    return fold;
}

/* dump(fold) returns its bytes, for `undump` in another process of this program */
static int dump(lua_State *L) {
    ws_fold *fold = check_fold(L, 1), plain = *fold;
    const size_t bytes = lay_out(&plain, NULL);
    luaL_Buffer buffer;
    memcpy(memcpy(luaL_buffinitsize(L, &buffer, bytes), fold, bytes), &plain, sizeof plain);
    luaL_pushresultsize(&buffer, bytes);
    return 1;
}

static int undump(lua_State *L) {
    size_t bytes;
    const char *dumped = luaL_checklstring(L, 1, &bytes);
    ws_fold plan = {0};
    if (bytes >= sizeof plan) memcpy(&plan, dumped, sizeof plan);
    luaL_argcheck(L,
                  plan.nsubint > 0 && plan.nband > 0 && plan.nbin > 0 && plan.npieces > 0 &&
                      lay_out(&plan, NULL) == bytes,
                  1, "not a fold");
    memcpy(push_fold(L, &plan) + 1, dumped + sizeof plan, bytes - sizeof plan);
    return 1;
}

/* new({the fields that a ws_fold's caller sets, and the uncertainties by name}, pieces) returns an empty fold
 */
static int new_fold(lua_State *L) {
    luaL_checktype(L, 2, LUA_TTABLE);
    ws_fold plan = {.nsubint = get_count(L, "nsubint", 1, 1 << 20),
                    .nband = get_count(L, "nband", 1, WS_MAX_CHANNELS),
                    .nbin = get_count(L, "nbin", 4, WS_FOLD_MAX_BINS),
                    .npieces = (int)lua_rawlen(L, 2),
                    WS_GET(1, dm, 0),
                    WS_GET(1, aligned_dm, 0),
                    WS_GET(1, dispersion_constant, WS_DISPERSION_CONSTANT),
                    .refine = ws_get_boolean(L, 1, "refine"),
                    .stokes = ws_get_boolean(L, 1, "stokes")};
    luaL_argcheck(L, plan.npieces > 0, 2, "no pieces");
    for (int axis = 0; axis < WS_OFFSETS; axis++)
        plan.uncertainty.turns[axis] = ws_get_number(L, 1, offset_names[axis], 0);
    ws_fold *fold = push_fold(L, &plan);
    for (int i = 0; i < fold->npieces; i++) {
        lua_rawgeti(L, 2, i + 1);
        read_piece(L, fold->pieces + i);
        lua_pop(L, 1);
    }
    fold->timed = lua_getfield(L, 1, "times_s") == LUA_TTABLE;
    for (int i = 0; fold->timed && i <= fold->nsubint; i++, lua_pop(L, 1))
        fold->times_s[i] = (lua_rawgeti(L, -1, i + 1), luaL_checknumber(L, -1));
    lua_pop(L, 1);
    return 1;
}

/* fill(stream, folds, slowest_s) returns each one's ws_fold_fill */
static int fill(lua_State *L) {
    ws_stream *stream = ws_check_stream(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    const int count = (int)lua_rawlen(L, 2);
    const double slowest_s = luaL_checknumber(L, 3);
    ws_fold **folds = lua_newuserdatauv(L, count * sizeof(ws_fold *), 0);
    for (int i = 0; i < count; i++) {
        lua_rawgeti(L, 2, i + 1);
        folds[i] = check_fold(L, -1);
        lua_pop(L, 1);
        luaL_argcheck(L,
                      folds[i]->nband == folds[0]->nband && folds[i]->stokes == folds[0]->stokes &&
                          (!folds[i]->stokes || stream->header.all_stokes) &&
                          folds[i]->nband <= stream->header.nchan &&
                          folds[i]->nsubint <= stream->header.nsamp,
                      2, "folds that do not suit the stream");
    }
    const ws_run *run = ws_session_run(L);
    ws_error err;
    ws_collect_arrays(L);
    ws_fold_fill *fills = lua_newuserdatauv(L, count * sizeof *fills, 0);
    if (count && !ws_fold_stream(folds, count, stream, slowest_s, run, fills, &err)) return ws_raise(L, &err);
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_newtable(L);
        WS_SET(fills + i, band);
        WS_SET(fills + i, time);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static void set_offsets(lua_State *L, const char *key, const ws_offsets *offsets) {
    lua_newtable(L);
    for (int axis = 0; axis < WS_OFFSETS; axis++)
        if (!isnan(offsets->turns[axis])) ws_set_number(L, offset_names[axis], offsets->turns[axis]);
    lua_setfield(L, -2, key);
}

/* fit(fold) returns its ws_fold_fit, its `units`, and the rate of rotation that it was folded at */
static int fit(lua_State *L) {
    const ws_fold *fold = check_fold(L, 1);
    const double middle_s = (fold->times_s[0] + fold->times_s[fold->nsubint]) / 2;
    const ws_offsets units = ws_fold_units(fold);
    lua_newtable(L);
    set_offsets(L, "offsets", &fold->fit.offsets);
    set_offsets(L, "errors", &fold->fit.errors);
    set_offsets(L, "units", &units);
    ws_set_number(L, "dm", ws_fold_dm(fold));
    WS_SET(&fold->fit, phase);
    WS_SET(&fold->fit, duty);
    WS_SET(&fold->fit, snr);
    WS_SET(&fold->fit, noise);
    WS_SET(&fold->fit, white);
    WS_SET(fold, weight);
    ws_set_number(L, "freq_hz", ws_fold_phase(fold, middle_s, 1));
    ws_set_number(L, "freq_dot", ws_fold_phase(fold, middle_s, 2));
    ws_set_number(L, "freq_ddot", ws_fold_phase(fold, middle_s, 3));
    ws_set_numbers(L, "freqs_mhz", fold->freqs_mhz, fold->nband);
    return 1;
}

/* profiles(fold, "whole", "time" or "frequency", product from 0) returns [row][bin], and each row's number of
 * samples */
static int profiles(lua_State *L) {
    const lua_Integer product = luaL_optinteger(L, 3, 0);
    luaL_argcheck(L, product >= 0 && product < ws_fold_products(check_fold(L, 1)), 3, "no such product");
    const ws_fold view = ws_fold_product(check_fold(L, 1), (int)product), *fold = &view;
    const ws_fold_rows_by by =
        luaL_checkoption(L, 2, NULL, (const char *[]){"whole", "time", "frequency", NULL});
    const int64_t shape[] = {ws_fold_count_rows(fold, by), fold->nbin};
    float *values = ws_push_array(L, WS_FLOAT32, 2, shape)->data;
    double *weights = ws_push_array(L, WS_FLOAT64, 1, shape)->data;
    ws_error err;
    return ws_fold_profiles(fold, by, values, weights, &err) ? 2 : ws_raise(L, &err);
}

/* repeats(fold) returns the chance that its strong pulses keep one phase by accident */
static int repeats(lua_State *L) {
    double chance;
    ws_error err;
    if (!ws_fold_repeats(check_fold(L, 1), &chance, &err)) return ws_raise(L, &err);
    lua_pushnumber(L, chance);
    return 1;
}

/* maps(fold, counts, steps, counts, steps...), each by the offsets' names, returns a [sweep and
 * fddot][fdot][freq] for each pair */
static int maps(lua_State *L) {
    const ws_fold *fold = check_fold(L, 1);
    const int count = lua_gettop(L) / 2;
    luaL_checkstack(L, count + LUA_MINSTACK, NULL);
    ws_fold_map *wanted = lua_newuserdatauv(L, count * sizeof *wanted, 0);
    for (int i = 0; i < count; i++) {
        ws_fold_map *map = wanted + i;
        for (int axis = 0; axis < WS_OFFSETS; axis++) {
            map->count[axis] = (int)fmin(fmax(ws_get_number(L, 2 + 2 * i, offset_names[axis], 1), 1), 1000);
            map->step.turns[axis] = ws_get_number(L, 3 + 2 * i, offset_names[axis], 0);
        }
        const int64_t shape[] = {(int64_t)map->count[WS_SWEEP] * map->count[WS_FDDOT], map->count[WS_FDOT],
                                 map->count[WS_FREQ]};
        map->snrs = ws_push_array(L, WS_FLOAT32, 3, shape)->data;
    }
    ws_error err;
    return ws_fold_maps(fold, wanted, count, &err) ? count : ws_raise(L, &err);
}

/* archive_phase(fold, stream or nil, time_s) */
static int archive_phase(lua_State *L) {
    lua_pushnumber(L,
                   ws_archive_phase(check_fold(L, 1), lua_isnil(L, 2) ? NULL : &ws_check_stream(L, 2)->header,
                                    luaL_checknumber(L, 3)));
    return 1;
}

static ws_archive_text get_lines(lua_State *L, const char *key) {
    ws_archive_text text;
    lua_getfield(L, 4, key);
    text.lines = ws_check_strings(L, lua_gettop(L), &text.count);
    return text;
}

/* save(fold, stream, path, {source, telescope, ra_deg, dec_deg, par = lines, predictor = lines}) */
static int save(lua_State *L) {
    ws_archive labels = {&ws_check_stream(L, 2)->header, WS_GET(4, ra_deg, NAN), WS_GET(4, dec_deg, NAN)};
    labels.source = (lua_getfield(L, 4, "source"), luaL_checkstring(L, -1));
    labels.telescope = (lua_getfield(L, 4, "telescope"), luaL_optstring(L, -1, ""));
    labels.par = get_lines(L, "par"), labels.predictor = get_lines(L, "predictor");
    ws_error err;
    return ws_fold_save(check_fold(L, 1), labels, luaL_checkstring(L, 3), &err) ? 0 : ws_raise(L, &err);
}

/* search_arrivals(times_s in order, low_hz, high_hz) returns a ws_arrival_peak's two values */
static int search_arrivals(lua_State *L) {
    const int count = (int)luaL_len(L, 1);
    const double low_hz = luaL_checknumber(L, 2), high_hz = luaL_checknumber(L, 3);
    luaL_argcheck(L, count > 1, 1, "too few times");
    double *times_s = lua_newuserdatauv(L, count * sizeof *times_s, 0);
    for (int i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 1, i + 1);
        times_s[i] = luaL_checknumber(L, -1);
    }
    ws_arrival_peak peak;
    ws_error err;
    if (!ws_arrivals_search(times_s, count, low_hz, high_hz, ws_session_host_run(), &peak, &err))
        return ws_raise(L, &err);
    lua_pushnumber(L, peak.freq_hz);
    lua_pushnumber(L, peak.false_alarms);
    return 2;
}

/* From text such as "-08:47:43.7"; NaN if it is not an angle. */
static int parse_angle(lua_State *L) {
    lua_pushnumber(L, ws_parse_angle(luaL_checkstring(L, 1)));
    return 1;
}

/* barycentric_delay({ws_sighting's fields, with x_m, y_m and z_m}, time_s) */
static int barycentric_delay(lua_State *L) {
    const ws_sighting sighting = {
        {ws_get_number(L, 1, "x_m", 0), ws_get_number(L, 1, "y_m", 0), ws_get_number(L, 1, "z_m", 0)},
        ws_get_number(L, 1, "ra_deg", 0),
        ws_get_number(L, 1, "dec_deg", 0),
        ws_get_number(L, 1, "parallax_mas", 0),
        (int64_t)fmin(fmax(ws_get_number(L, 1, "mjd_day", 0), -1e12), 1e12),
        ws_get_number(L, 1, "mjd_s", 0)};
    lua_pushnumber(L, ws_barycentric_delay_s(&sighting, luaL_checknumber(L, 2)));
    return 1;
}

/* from_geodetic(lon_deg, lat_deg, height_m) returns x, y and z */
static int from_geodetic(lua_State *L) {
    double site_m[3];
    ws_site_from_geodetic(luaL_checknumber(L, 1), luaL_checknumber(L, 2), luaL_checknumber(L, 3), site_m);
    for (int i = 0; i < 3; i++)
        lua_pushnumber(L, site_m[i]);
    return 3;
}

/* from_ecliptic(lon_deg, lat_deg, obliquity_arcsec) returns ra_deg and dec_deg */
static int from_ecliptic(lua_State *L) {
    double lon_deg = luaL_checknumber(L, 1), lat_deg = luaL_checknumber(L, 2);
    ws_from_ecliptic(luaL_checknumber(L, 3), &lon_deg, &lat_deg);
    lua_pushnumber(L, lon_deg);
    lua_pushnumber(L, lat_deg);
    return 2;
}

int ws_bind_fold(lua_State *L) {
    luaL_newmetatable(L, FOLD);
    WS_LIBRARY(L, {"new", new_fold}, {"dump", dump}, {"undump", undump}, {"fill", fill}, {"fit", fit},
               {"profiles", profiles}, {"repeats", repeats}, {"maps", maps}, {"save", save},
               {"archive_phase", archive_phase}, {"search_arrivals", search_arrivals},
               {"parse_angle", parse_angle}, {"barycentric_delay", barycentric_delay},
               {"from_geodetic", from_geodetic}, {"from_ecliptic", from_ecliptic});
    ws_set_integer(L, "MAX_BINS", WS_FOLD_MAX_BINS);
    ws_set_integer(L, "NOISE_SNR", WS_FOLD_NOISE_SNR);
    ws_set_integer(L, "MAX_TERMS", WS_FOLD_MAX_TERMS);
    return 1;
}
