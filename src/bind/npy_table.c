/* The rows of a NumPy structured array, to and from columns. A field is {kind, size, big_endian}, with
 * NumPy's letter for its kind and its size in bytes. lua/ws/table/npy.lua deals with the header. */
#include <iconv.h>
#include <string.h>

#include "bind/column.h"

typedef struct {
    char kind;
    size_t size;
    bool big_endian;
} field;

static field get_field(lua_State *L, int index) {
    lua_getfield(L, index, "kind");
    return (field){*luaL_checkstring(L, -1), WS_GET(index, size, 0), ws_get_boolean(L, index, "big_endian")};
}

/* Returns the length of the result, or SIZE_MAX for what is not text. */
static size_t convert(iconv_t converter, const char *from, size_t bytes, char *to, size_t room) {
    const char *start = to;
    return iconv(converter, (char **)&from, &bytes, &to, &room) == SIZE_MAX ? SIZE_MAX : (size_t)(to - start);
}

static iconv_t open_converter(lua_State *L, const char *to, const char *from) {
    iconv_t converter = iconv_open(to, from);
    if ((intptr_t)converter == -1) ws_raisef(L, "this system cannot convert text from %s to %s", from, to);
    return converter;
}

/* characters(column): the most in any of its text */
static int characters(lua_State *L) {
    const ws_column *column = ws_check_column(L, 1);
    lua_Integer most = 0;
    for (size_t row = 0; row < column->count; row++) {
        const ws_value value = ws_column_get(column, row);
        lua_Integer count = 0;
        for (size_t i = 0; value.text && i < value.cell.length; i++)
            count += (value.text[i] & 0xc0) != 0x80;
        if (count > most) most = count;
    }
    lua_pushinteger(L, most);
    return 1;
}

/* encode(columns, fields, bytes in a row, first row, last row): their bytes; or nil, and text that is not
 * UTF-8 */
static int encode(lua_State *L) {
    const size_t stride = (size_t)luaL_checkinteger(L, 3), first = (size_t)luaL_checkinteger(L, 4) - 1;
    const size_t count = (size_t)luaL_checkinteger(L, 5) - first;
    int width;
    const ws_column *columns = ws_check_columns(L, 1, &width);
    char *rows = memset(lua_newuserdatauv(L, count * stride, 0), 0, count * stride), *start = rows;
    for (int i = 0; i < width; i++, lua_pop(L, 2)) {
        lua_geti(L, 2, i + 1);
        const field f = get_field(L, lua_gettop(L));
        iconv_t converter = f.kind == 'U' ? open_converter(L, "UCS-4LE", "UTF-8") : NULL;
        for (size_t row = 0; row < count; row++) {
            ws_value value = ws_column_get(&columns[i], first + row);
            if (f.kind == 'f') value.cell.real = ws_column_number(&columns[i], first + row);
            if (!converter)
                memcpy(start + row * stride, &value.cell, f.size);
            else if (convert(converter, value.text, value.cell.length, start + row * stride, f.size) ==
                     SIZE_MAX)
                return iconv_close(converter), lua_pushnil(L),
                       lua_pushlstring(L, value.text, value.cell.length), 2;
        }
        if (converter) iconv_close(converter);
        start += f.size;
    }
    lua_pushlstring(L, rows, count * stride);
    return 1;
}

static ws_value number_at(const char *bytes, field f) {
    uint64_t bits = 0;
    f.size == 8 ? memcpy(&bits, bytes, 8) : memcpy(&bits, bytes, f.size);
    const int unused = 64 - 8 * (int)f.size;
    if (f.big_endian) bits = __builtin_bswap64(bits) >> unused;
    const union {
        uint64_t bits;
        double real;
        float single;
    } as = {bits};
    switch (f.kind) {
    case 'b': return ws_boolean_value(bits);
    case 'f': return ws_float_value(f.size == 4 ? as.single : as.real);
    case 'i': return ws_integer_value((int64_t)(bits << unused) >> unused);
    default: return bits > INT64_MAX ? ws_float_value((double)bits) : ws_integer_value((int64_t)bits);
    }
}

/* decode(bytes, field, offset of its first cell, bytes in a row, rows): a column, or nothing if its text is
 * bad */
static int decode(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    const size_t offset = (size_t)luaL_checkinteger(L, 3), stride = (size_t)luaL_checkinteger(L, 4);
    const size_t count = (size_t)luaL_checkinteger(L, 5);
    const field f = get_field(L, 2);
    luaL_argcheck(L, !count || offset + (count - 1) * stride + f.size <= size, 1, "too short");
    const size_t unit = f.kind == 'U' ? 4 : f.kind == 'S';
    char *room = lua_newuserdatauv(L, count ? 2 * f.size : 0, 0);
    ws_column *column = ws_push_column(L);
    iconv_t converter =
        f.kind == 'U' ? open_converter(L, "UTF-8", f.big_endian ? "UCS-4BE" : "UCS-4LE") : NULL;
    bool ok = ws_column_reserve(column, WS_FLOAT, count);
    for (size_t row = 0; ok && row < count; row++) {
        const char *cell = bytes + offset + row * stride;
        size_t length = f.size;
        while (unit && length && !cell[length - 1])
            length--;
        if (converter) length = convert(converter, cell, (length + 3) / 4 * 4, room, 2 * f.size);
        if (length == SIZE_MAX) return iconv_close(converter), 0;
        ok = ws_column_push(column,
                            unit ? ws_text_value(converter ? room : cell, length) : number_at(cell, f));
    }
    if (converter) iconv_close(converter);
    ws_column_filled(L, column, ok);
    return 1;
}

int ws_bind_npy_table(lua_State *L) {
    return WS_LIBRARY(L, {"characters", characters}, {"encode", encode}, {"decode", decode});
}
