/* Rows count from 1 here. */
#include "bind/column.h"

#include <math.h>

#include "table/cell_text.h"
#include "table/coincide.h"
#include "table/query.h"

#define COLUMN "ws.column"
enum { WORTH_COLLECTING_KIB = 1 << 15 };

ws_column *ws_push_column(lua_State *L) {
    return ws_new_object(L, COLUMN, sizeof(ws_column));
}

static void count_memory(lua_State *L, size_t bytes, bool ok) {
    static size_t uncounted;
    if (!ok) ws_raisef(L, "not enough memory for the table");
    if ((uncounted += bytes) >> 10 < WORTH_COLLECTING_KIB) return;
    const int kib = (int)(uncounted >> 10);
    uncounted = 0;
    ws_hasten_collector(L, kib);
}

void ws_column_filled(lua_State *L, const ws_column *column, bool ok) {
    count_memory(L, ws_column_bytes(column), ok);
}

const ws_column *ws_check_column(lua_State *L, int index) {
    return luaL_checkudata(L, index, COLUMN);
}

const ws_column *ws_check_columns(lua_State *L, int index, int *count) {
    *count = (int)luaL_len(L, index);
    ws_column *columns = lua_newuserdatauv(L, (size_t)*count * sizeof *columns, 0);
    for (int i = 0; i < *count; i++, lua_pop(L, 1)) {
        lua_geti(L, index, i + 1);
        columns[i] = *ws_check_column(L, -1);
        luaL_argcheck(L, columns[i].count == columns[0].count, index, "columns differ in length");
    }
    return columns;
}

static int release(lua_State *L) {
    ws_column_free(lua_touserdata(L, 1));
    return 0;
}

static void push_value(lua_State *L, ws_value value) {
    switch (value.type) {
    case WS_TEXT: lua_pushlstring(L, value.text, value.cell.length); break;
    case WS_BOOLEAN: lua_pushboolean(L, (int)value.cell.whole); break;
    case WS_INTEGER: lua_pushinteger(L, value.cell.whole); break;
    default: lua_pushnumber(L, value.cell.real);
    }
}

/* Of type WS_MIXED if no cell can hold it. */
static ws_value to_value(lua_State *L, int index) {
    switch (lua_type(L, index)) {
    case LUA_TSTRING: return ws_text_value(lua_tostring(L, index), lua_rawlen(L, index));
    case LUA_TBOOLEAN: return ws_boolean_value(lua_toboolean(L, index));
    case LUA_TNUMBER:
        return lua_isinteger(L, index) ? ws_integer_value(lua_tointeger(L, index))
                                       : ws_float_value(lua_tonumber(L, index));
    default: return (ws_value){.type = WS_MIXED};
    }
}

static int get(lua_State *L) {
    const ws_column *column = ws_check_column(L, 1);
    const size_t row = lua_type(L, 2) == LUA_TNUMBER ? (size_t)lua_tointeger(L, 2) : 0;
    if (row < 1 || row > column->count) return 0;
    push_value(L, ws_column_get(column, row - 1));
    return 1;
}

static int length(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)ws_check_column(L, 1)->count);
    return 1;
}

static int equal(lua_State *L) {
    const ws_keys a = {luaL_testudata(L, 1, COLUMN), 1}, b = {luaL_testudata(L, 2, COLUMN), 1};
    bool same = a.columns && b.columns && a.columns->count == b.columns->count;
    for (size_t row = 0; same && row < a.columns->count; row++)
        same = ws_same_keys(a, row, b, row);
    lua_pushboolean(L, same);
    return 1;
}

/* list(column, list to fill or nil) */
static int list(lua_State *L) {
    const ws_column *column = ws_check_column(L, 1);
    if (!lua_istable(L, 2)) lua_createtable(L, (int)column->count, 0);
    for (size_t row = 0; row < column->count; row++) {
        push_value(L, ws_column_get(column, row));
        lua_rawseti(L, -2, (lua_Integer)row + 1);
    }
    return 1;
}

/* equals_list(column, list): whether the list still starts with just what `list` put there */
static int equals_list(lua_State *L) {
    const ws_column *column = ws_check_column(L, 1);
    bool same = true;
    for (size_t row = 0; same && row < column->count; row++, lua_pop(L, 1)) {
        lua_rawgeti(L, 2, (lua_Integer)row + 1);
        same = ws_same_value(ws_column_get(column, row), to_value(L, -1));
    }
    lua_pushboolean(L, same);
    return 1;
}

/* from_list(values, count): a column, with missing values for nil. Or nil, and a row that cannot be in it. */
static int from_list(lua_State *L) {
    const size_t count = (size_t)luaL_checkinteger(L, 2);
    ws_column *column = ws_push_column(L);
    ws_cell_type type = WS_FLOAT;
    bool ok = ws_column_reserve(column, type, count);
    for (size_t row = 0; ok && row < count; row++, lua_pop(L, 1)) {
        if (lua_geti(L, 1, (lua_Integer)row + 1) == LUA_TNIL) continue;
        const ws_value value = to_value(L, -1);
        if (value.type == WS_MIXED || (column->count && !ws_types_agree(type, value.type)))
            return lua_pushnil(L), lua_pushinteger(L, (lua_Integer)row + 1), 2;
        type = value.type;
        ok = ws_column_push_at(column, row, value);
    }
    ws_column_filled(L, column, ok && ws_column_append(column, NULL, type, count - column->count));
    return 1;
}

/* repeated(value, count) */
static int repeated(lua_State *L) {
    const ws_value value = to_value(L, 1);
    const size_t count = (size_t)luaL_checkinteger(L, 2);
    if (value.type == WS_MIXED) return 0;
    ws_column *column = ws_push_column(L);
    bool ok = ws_column_reserve(column, value.type, count);
    while (ok && column->count < count)
        ok = ws_column_push(column, value);
    ws_column_filled(L, column, ok);
    return 1;
}

/* range(first, last): row numbers */
static int range(lua_State *L) {
    const lua_Integer first = luaL_checkinteger(L, 1), last = luaL_checkinteger(L, 2);
    ws_column *column = ws_push_column(L);
    ws_cell *rows = ws_column_of_zeros(column, WS_INTEGER, last < first ? 0 : (size_t)(last - first + 1));
    for (size_t i = 0; i < column->count; i++)
        rows[i].whole = first + (lua_Integer)i;
    ws_column_filled(L, column, rows);
    return 1;
}

/* take(column, rows) */
static int take(lua_State *L) {
    const ws_column *from = ws_check_column(L, 1), *rows = ws_check_column(L, 2);
    const ws_cell *numbers = rows->count ? rows->store->cells.items : NULL;
    bool inside = !numbers || rows->store->type == WS_INTEGER;
    for (size_t i = 0; i < rows->count; i++)
        inside &= (size_t)numbers[i].whole <= from->count;
    luaL_argcheck(L, inside, 2, "no such row");
    ws_column *out = ws_push_column(L);
    ws_column_filled(L, out, ws_column_take(out, from, numbers, rows->count));
    return 1;
}

/* concatenate(parts): each is a column, or a count of missing values. Or nil, and a part of another type. */
static int concatenate(lua_State *L) {
    const lua_Integer nparts = luaL_len(L, 1);
    ws_cell_type type = WS_MIXED;
    size_t total = 0, shared = 0;
    for (lua_Integer i = 1; i <= nparts; i++, lua_pop(L, 1)) {
        const ws_column *part = lua_geti(L, 1, i) == LUA_TNUMBER ? NULL : ws_check_column(L, -1);
        total += part ? part->count : (size_t)lua_tointeger(L, -1);
        if (!part || !part->count) continue;
        if (type != WS_MIXED && !ws_types_agree(type, part->store->type))
            return lua_pushnil(L), lua_pushinteger(L, (lua_Integer)(total - part->count) + 1),
                   lua_geti(L, -3, 1), 3;
        type = ws_column_get(part, 0).type;
        if (total == part->count && ws_column_can_grow(part)) shared = ws_column_bytes(part);
    }
    ws_column *out = ws_push_column(L);
    bool ok = true;
    for (lua_Integer i = 1; ok && i <= nparts; i++, lua_pop(L, 1)) {
        const ws_column *part = lua_geti(L, 1, i) == LUA_TNUMBER ? NULL : lua_touserdata(L, -1);
        ok = ws_column_append(out, part, type, (size_t)lua_tointeger(L, -1));
    }
    count_memory(L, ok ? ws_column_bytes(out) - shared : 0, ok);
    return 1;
}

/* row(columns by name, names, row, record to fill) */
static int fill_row(lua_State *L) {
    for (lua_Integer i = 1; lua_rawgeti(L, 2, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
        lua_pushvalue(L, -1), lua_rawget(L, 1);
        lua_insert(L, -2), lua_pushvalue(L, 3), lua_gettable(L, -3);
        lua_rawset(L, 4);
    }
    lua_settop(L, 4);
    return 1;
}

/* survey(column): whether it holds only integers, its longest text in bytes, and the first row without a
 * finite number, if any */
static int survey(lua_State *L) {
    const ws_column *column = ws_check_column(L, 1);
    bool whole = column->count;
    size_t longest = 0, unknown = 0;
    for (size_t row = column->count; row > 0; row--) {
        const ws_value value = ws_column_get(column, row - 1);
        whole &= value.type == WS_INTEGER;
        if (value.type == WS_TEXT && value.cell.length > longest) longest = value.cell.length;
        if (!isfinite(ws_column_number(column, row - 1))) unknown = row;
    }
    lua_pushboolean(L, whole), lua_pushinteger(L, (lua_Integer)longest),
        lua_pushinteger(L, (lua_Integer)unknown);
    return unknown ? 3 : (lua_pop(L, 1), 2);
}

/* needs_nulls(column): whether it holds NaN, and otherwise integers that floats would round */
static int needs_nulls(lua_State *L) {
    const ws_column *column = ws_check_column(L, 1);
    bool rounds = false, has_gap = false;
    for (size_t row = 0; row < column->count; row++) {
        const ws_value value = ws_column_get(column, row);
        if (value.type == WS_INTEGER)
            rounds |= (long double)value.cell.whole != (double)value.cell.whole;
        else if (!(has_gap = value.type == WS_FLOAT && isnan(value.cell.real)))
            break;
    }
    lua_pushboolean(L, rounds && has_gap);
    return 1;
}

/* holds(column, character): whether any of its text does */
static int holds(lua_State *L) {
    lua_pushboolean(L, ws_column_holds(ws_check_column(L, 1), *luaL_checkstring(L, 2)));
    return 1;
}

static ws_keys check_keys(lua_State *L, int index) {
    ws_keys keys;
    keys.columns = ws_check_columns(L, index, &keys.count);
    luaL_argcheck(L, keys.count > 0, index, "no columns");
    return keys;
}

/* sort(columns, descending): rows */
static int sort(lua_State *L) {
    const bool descending = lua_toboolean(L, 2);
    const ws_keys keys = check_keys(L, 1);
    ws_column *rows = ws_push_column(L);
    ws_column_filled(L, rows, ws_sort_rows(keys, descending, rows));
    return 1;
}

/* group(columns): each row's group, and each group's first row and size */
static int group(lua_State *L) {
    const ws_keys keys = check_keys(L, 1);
    ws_column *of_row = ws_push_column(L), *first_row = ws_push_column(L), *size = ws_push_column(L);
    const bool ok = ws_group_rows(keys, of_row, first_row, size);
    count_memory(L, ws_column_bytes(of_row) + 2 * ws_column_bytes(size), ok);
    return 3;
}

/* pair(left columns, right columns, unmatched): left rows, right rows */
static int pair(lua_State *L) {
    const bool unmatched = lua_toboolean(L, 3);
    const ws_keys left = check_keys(L, 1), right = check_keys(L, 2);
    luaL_argcheck(L, left.count == right.count, 2, "other keys");
    ws_column *left_rows = ws_push_column(L), *right_rows = ws_push_column(L);
    const bool ok = ws_pair_rows(left, right, unmatched, left_rows, right_rows);
    count_memory(L, 2 * ws_column_bytes(left_rows), ok);
    return 2;
}

/* within(column, min, max): rows */
static int within(lua_State *L) {
    ws_column *rows = ws_push_column(L);
    ws_column_filled(L, rows, ws_rows_within(ws_check_column(L, 1), to_value(L, 2), to_value(L, 3), rows));
    return 1;
}

/* exact(number) */
static int exact(lua_State *L) {
    char text[WS_NUMBER_BYTES];
    luaL_checktype(L, 1, LUA_TNUMBER);
    lua_pushlstring(L, text, ws_number_text(to_value(L, 1), text));
    return 1;
}

static ws_column get_column(lua_State *L, const char *name) {
    const ws_column column = lua_getfield(L, 1, name) == LUA_TNIL ? (ws_column){0} : *ws_check_column(L, -1);
    lua_pop(L, 1);
    return column;
}

/* coincide(the members of ws_beam_candidates): those of ws_coincidences, in order */
static int coincide(lua_State *L) {
#define GET_COLUMN(name) .name = get_column(L, #name)
    const ws_beam_candidates in = {GET_COLUMN(time_s),
                                   GET_COLUMN(dm),
                                   GET_COLUMN(snr),
                                   GET_COLUMN(width_s),
                                   GET_COLUMN(freq_lo_mhz),
                                   GET_COLUMN(freq_hi_mhz),
                                   GET_COLUMN(ref_freq_mhz),
                                   GET_COLUMN(mjd),
                                   GET_COLUMN(dm_error),
                                   GET_COLUMN(beam),
                                   GET_COLUMN(adjacent),
                                   WS_GET(1, listed, 0),
                                   WS_GET(1, nbeams, 0),
                                   WS_GET(1, slack_s, 0),
                                   WS_GET(1, snr_share, 0),
                                   WS_GET(1, max_beams, 0),
                                   .has_adjacent = ws_get_boolean(L, 1, "adjacent")};
    ws_coincidences out;
    out.event = ws_push_column(L), out.nbeams = ws_push_column(L);
    out.nbeams_similar = ws_push_column(L), out.multibeam = ws_push_column(L);
    ws_error err;
    if (!ws_coincide(&in, &out, ws_session_host_run(), &err)) return ws_raise(L, &err);
    count_memory(L, 4 * ws_column_bytes(out.event), true);
    return 4;
}

int ws_bind_column(lua_State *L) {
    ws_define_type(L, COLUMN, release, WS_WHEN_COLLECTED);
    luaL_getmetatable(L, COLUMN);
    luaL_setfuncs(
        L,
        (luaL_Reg[]){{"__index", get}, {"__len", length}, {"__eq", equal}, {"__plain", list}, {NULL, NULL}},
        0);
    return WS_LIBRARY(L, {"list", list}, {"equals_list", equals_list}, {"from_list", from_list},
                      {"repeated", repeated}, {"range", range}, {"take", take}, {"concatenate", concatenate},
                      {"fill_row", fill_row}, {"survey", survey}, {"holds", holds}, {"sort", sort},
                      {"group", group}, {"pair", pair}, {"within", within}, {"exact", exact},
                      {"needs_nulls", needs_nulls}, {"coincide", coincide});
}
