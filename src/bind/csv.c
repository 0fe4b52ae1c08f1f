/* Tables as CSV. lua/ws/table/csv.lua finds a file's layout, and decides what its cells mean. */
#include <string.h>

#include "bind/column.h"
#include "table/cell_text.h"
#include "table/csv_read.h"
#include "table/csv_write.h"

/* What a call owns until it returns or raises. */
typedef struct {
    lua_State *L;
    lua_Integer wanted;
    ws_csv_splitter *splitter;
    ws_csv_table table;
    ws_csv_text text;
} scratch;

static int release(lua_State *L) {
    scratch *own = lua_touserdata(L, 1);
    ws_csv_splitter_free(own->splitter);
    for (size_t i = 0; own->table.columns && i < own->table.width; i++)
        ws_column_free(&own->table.columns[i].values);
    ws_column_free(&own->table.lines);
    free(own->table.columns), free(own->text.items);
    *own = (scratch){0};
    return 0;
}

static scratch *push_scratch(lua_State *L) {
    scratch *own = ws_new_object(L, "ws.csv_scratch", sizeof *own);
    lua_toclose(L, -1);
    return own;
}

static bool add_record(void *user, const ws_csv_record *record) {
    scratch *own = user;
    lua_State *L = own->L;
    lua_createtable(L, (int)record->cells.count, 4);
    ws_set_integer(L, "line", record->line);
    ws_set_integer(L, "number", (lua_Integer)lua_rawlen(L, -2) + 1);
    ws_set_integer(L, "filled", (lua_Integer)record->filled);
    ws_set_boolean(L, "unclosed", record->unclosed);
    ws_set_boolean(L, "continued", record->continued);
    lua_newtable(L);
    for (size_t i = 0; i < record->cells.count; i++) {
        const ws_csv_cell cell = record->cells.items[i];
        lua_pushlstring(L, record->text.items + cell.start, cell.length),
            lua_rawseti(L, -3, (lua_Integer)i + 1);
        if (cell.quoted) lua_pushboolean(L, true), lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "quoted");
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    return --own->wanted;
}

/* records(text, separator, most or nil, line end or nil): a list of ws.CsvRecord */
static int records(lua_State *L) {
    size_t bytes;
    const char *text = luaL_checklstring(L, 1, &bytes), *line_end = luaL_optstring(L, 4, "\n");
    const lua_Integer wanted = luaL_optinteger(L, 3, LUA_MAXINTEGER);
    const char separator = *luaL_checkstring(L, 2);
    scratch *own = push_scratch(L);
    own->L = L, own->wanted = wanted;
    own->splitter = ws_csv_splitter_new((ws_csv_format){separator, line_end, add_record, own});
    lua_newtable(L);
    if (!own->splitter || ws_csv_split(own->splitter, text, bytes, true, &bytes) == WS_CSV_NO_MEMORY)
        return ws_raisef(L, "not enough memory");
    return 1;
}

static void move_column(lua_State *L, ws_column *from) {
    ws_column *column = ws_push_column(L);
    *column = *from, *from = (ws_column){0};
    ws_column_filled(L, column, true);
}

/* read(path, text or nil, separator, line end, {skipped, width, least_width, as_text}): the columns,
 * whether each is marked as text by quotes, and each row's line */
static int read_table(lua_State *L) {
    ws_csv_table *table = &push_scratch(L)->table;
    *table = (ws_csv_table){luaL_checkstring(L, 1),
                            .format = {*luaL_checkstring(L, 3), .line_end = luaL_checkstring(L, 4)},
                            WS_GET(5, skipped, 0), WS_GET(5, width, 0), WS_GET(5, least_width, 0)};
    table->text = lua_tolstring(L, 2, &table->bytes);
    if (!(table->columns = calloc(table->width + 1, sizeof *table->columns)))
        return ws_raisef(L, "%s: not enough memory", table->path);
    for (size_t i = 0; i < table->width; i++)
        table->columns[i].as_text = ws_get_boolean(L, 5, "as_text");
    ws_error err;
    if (!ws_csv_read(table, ws_session_host_run(), &err)) return ws_raise(L, &err);
    lua_newtable(L), lua_newtable(L);
    for (size_t i = 0; i < table->width; i++) {
        move_column(L, &table->columns[i].values), lua_rawseti(L, -3, (lua_Integer)i + 1);
        lua_pushboolean(L, !table->columns[i].has_bare && table->columns[i].has_marked);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    move_column(L, &table->lines);
    return 3;
}

/* parse(column of text, decimal mark or nil, unit or nil): a column or nil, how many cells hold a value, and
 * the first row that is refused, if any */
static int parse(lua_State *L) {
    const ws_column *cells = ws_check_column(L, 1);
    const ws_number_style style = {*luaL_optstring(L, 2, ""), luaL_optstring(L, 3, NULL)};
    luaL_argcheck(L, !cells->count || cells->store->type == WS_TEXT, 1, "not text");
    ws_parsed parsed = {.values = ws_push_column(L)};
    ws_column_filled(L, parsed.values, ws_parse_column(cells, style, &parsed));
    if (parsed.refused_row || !parsed.accepted) lua_pushnil(L);
    lua_pushinteger(L, (lua_Integer)parsed.accepted);
    parsed.refused_row ? lua_pushinteger(L, (lua_Integer)parsed.refused_row) : lua_pushnil(L);
    return 3;
}

/* kind(text): "missing", "number" or "total", for the label of a row of totals; or nothing */
static int kind(lua_State *L) {
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    lua_pushstring(L, ws_is_missing(text, length)                    ? "missing"
                      : ws_read_number(text, length, &(ws_value){0}) ? "number"
                      : ws_is_total_label(text, length)              ? "total"
                                                                     : NULL);
    return 1;
}

/* unprotect(column of text) */
static int unprotect(lua_State *L) {
    ws_column *out = ws_push_column(L);
    ws_column_filled(L, out, ws_csv_unprotect(out, ws_check_column(L, 1)));
    return 1;
}

static int needs_marking(lua_State *L) {
    lua_pushboolean(L, ws_csv_needs_marking(ws_check_column(L, 1)));
    return 1;
}

/* encode(columns, whether each is marked, first row): about a MiB of lines, and the row after them */
static int encode(lua_State *L) {
    int width;
    size_t row = (size_t)luaL_checkinteger(L, 3) - 1;
    const ws_column *columns = ws_check_columns(L, 1, &width);
    bool *marked = lua_newuserdatauv(L, (size_t)width, 0);
    for (int i = 0; i < width; i++, lua_pop(L, 1))
        marked[i] = (lua_geti(L, 2, i + 1), lua_toboolean(L, -1));
    ws_csv_text *text = &push_scratch(L)->text;
    for (; width && row < columns->count && text->count < 1 << 20; row++)
        for (int i = 0; i < width; i++)
            if (!ws_csv_write_cell(text, ws_column_get(&columns[i], row), marked[i],
                                   i + 1 < width ? ',' : '\n'))
                return ws_raisef(L, "not enough memory");
    lua_pushlstring(L, text->items, text->count);
    lua_pushinteger(L, (lua_Integer)row + 1);
    return 2;
}

int ws_bind_csv(lua_State *L) {
    ws_define_type(L, "ws.csv_scratch", release, WS_WHEN_COLLECTED | WS_AT_SCOPE_END);
    return WS_LIBRARY(L, {"records", records}, {"read", read_table}, {"parse", parse}, {"kind", kind},
                      {"unprotect", unprotect}, {"needs_marking", needs_marking}, {"encode", encode});
}
