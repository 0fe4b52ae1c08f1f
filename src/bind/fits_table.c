/* Tables in FITS files, which cfitsio reads and builds in memory. A column is {name, unit, form, has_nulls,
 * values}. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bind/column.h"
#include "formats/fits.h"
#include "formats/reader.h"

enum { MAX_BYTES = 1 << 30, MAX_SPREAD = 256, BATCH_ROWS = 1024 };

typedef struct {
    fitsfile *fits;
    ws_infile *file;
    void *bytes;
    size_t size;
    int status;
} memory_file;

static int close_memory(lua_State *L) {
    memory_file *memory = lua_touserdata(L, 1);
    if (memory->fits) fits_close_file(memory->fits, &(int){0});
    ws_infile_close(memory->file);
    free(memory->bytes);
    *memory = (memory_file){0};
    return 0;
}

static memory_file *push_memory(lua_State *L) {
    memory_file *memory = ws_new_object(L, "ws.fits_memory", sizeof *memory);
    lua_toclose(L, -1);
    return memory;
}

static void check_status(lua_State *L, const memory_file *memory, const char *path, const char *doing) {
    ws_error err;
    if (memory->status && !ws_fits_fail(path, doing, memory->status, &err)) ws_raise(L, &err);
}

/* The string stays valid as long as the table on top of the stack holds it. */
static char *get_text(lua_State *L, const char *key) {
    lua_getfield(L, -1, key);
    char *text = (char *)lua_tostring(L, -1);
    lua_pop(L, 1);
    return text;
}

static void add_column(lua_State *L, memory_file *memory, int number) {
    char key[FLEN_KEYWORD], *unit = get_text(L, "unit");
    fits_insert_col(memory->fits, number, get_text(L, "name"), get_text(L, "form"), &memory->status);
    fits_make_keyn("TUNIT", number, key, &memory->status);
    if (unit) fits_write_key_str(memory->fits, key, unit, NULL, &memory->status);
    fits_make_keyn("TNULL", number, key, &memory->status);
    if (ws_get_boolean(L, lua_gettop(L), "has_nulls"))
        fits_write_key_lng(memory->fits, key, INT64_MIN, NULL, &memory->status);
}

static void write_values(lua_State *L, memory_file *memory, int number) {
    const char *form = get_text(L, "form");
    const char kind = form[strlen(form) - 1];
    lua_getfield(L, -1, "values");
    const ws_column *column = ws_check_column(L, -1);
    char *text = lua_newuserdatauv(L, strtoul(form, NULL, 10) + 1, 0);
    for (size_t first = 0, count; first < column->count; first += count) {
        count = kind == 'A' || kind == 'L'           ? 1
                : column->count - first < BATCH_ROWS ? column->count - first
                                                     : BATCH_ROWS;
        const ws_value value = ws_column_get(column, first);
        ws_cell cells[BATCH_ROWS];
        for (size_t i = 0; i < count; i++) {
            const ws_value each = ws_column_get(column, first + i);
            cells[i] = kind == 'D'             ? (ws_cell){.real = ws_column_number(column, first + i)}
                       : each.type == WS_FLOAT ? (ws_cell){.whole = INT64_MIN}
                                               : each.cell;
        }
        if (kind == 'A') *(char *)mempcpy(text, value.text, value.cell.length) = '\0';
        const int type = kind == 'A' ? TSTRING : kind == 'L' ? TLOGICAL : kind == 'K' ? TLONGLONG : TDOUBLE;
        fits_write_col(memory->fits, type, number, (LONGLONG)first + 1, 1, (LONGLONG)count,
                       kind == 'A' ? (void *)&text : cells, &memory->status);
    }
    lua_pop(L, 2);
}

/* encode(path, columns, rows): the file's bytes */
static int encode(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    const int ncolumns = (int)luaL_len(L, 2);
    const lua_Integer count = luaL_checkinteger(L, 3);
    LONGLONG end = 0;
    memory_file *memory = push_memory(L);
    fits_create_memfile(&memory->fits, &memory->bytes, &memory->size, 1 << 20, realloc, &memory->status);
    check_status(L, memory, path, "make a FITS table");
    fits_create_tbl(memory->fits, BINARY_TBL, 0, 0, NULL, NULL, NULL, "TABLE", &memory->status);
    for (int number = 1; number <= ncolumns; number++, lua_pop(L, 1))
        lua_rawgeti(L, 2, number), add_column(L, memory, number);
    fits_insert_rows(memory->fits, 0, count, &memory->status);
    for (int number = 1; number <= ncolumns && !memory->status; number++, lua_pop(L, 1))
        lua_rawgeti(L, 2, number), write_values(L, memory, number);
    fits_flush_file(memory->fits, &memory->status);
    fits_get_hduaddrll(memory->fits, NULL, NULL, &end, &memory->status);
    check_status(L, memory, path, "make a FITS table");
    lua_pushlstring(L, memory->bytes, (size_t)end);
    return 1;
}

/* Only the padding of the last block may be missing. `lasthdu` means that it reaches the memory's end. */
static void check_table_is_whole(memory_file *memory) {
    const FITSfile *table = memory->fits->Fptr;
    const double row_bytes = fmax(1, (double)table->rowlength);
    const double end =
        (double)table->datastart + (double)table->numrows * row_bytes + (double)table->heapsize;
    if (end > (double)ws_infile_size(memory->file) || table->lasthdu) memory->status = END_OF_FILE;
}

static void open_table(lua_State *L, memory_file *memory, const char *path, const char *extension) {
    ws_error err;
    char kind[FLEN_VALUE];
    if (!(memory->file = ws_infile_open(path, &err))) ws_raise(L, &err);
    const size_t size = (size_t)ws_infile_size(memory->file);
    if (size > MAX_BYTES)
        ws_raisef(L, "%s is over 1 GiB, the limit for a table; for an observation, use ws.open", path);
    /* cfitsio forgets the faults of a table that reaches the end of the memory, and believes its length.
     * No whole table gets this far, though cfitsio counts a gap before the heap twice. */
    memory->size = 2 * size + WS_FITS_BLOCK;
    if (!(memory->bytes = calloc(memory->size, 1))) ws_raisef(L, "%s: out of memory", path);
    if (!ws_infile_read(memory->file, 0, memory->bytes, size, &err)) ws_raise(L, &err);
    if (strncmp(memory->bytes, "SIMPLE  =", 9) != 0) ws_raisef(L, "%s is not a FITS file", path);
    if (!ws_fits_check_primary(memory->file, &err)) ws_raise(L, &err);
    fits_open_memfile(&memory->fits, "table", READONLY, &memory->bytes, &memory->size, 0, NULL,
                      &memory->status);
    check_status(L, memory, path, "read its FITS header");
    ws_fits_text(memory->fits, "FITSTYPE", kind, sizeof kind);
    if (!extension && strcmp(kind, "PSRFITS") == 0)
        ws_raisef(L, "%s is PSRFITS: use ws.open, or name one of its tables with `extension`", path);
    if (!ws_fits_find_table(memory->fits, memory->file, extension, &err)) ws_raise(L, &err);
    check_table_is_whole(memory);
    check_status(L, memory, path, "read its table");
}

typedef struct {
    int number, type;
    LONGLONG repeat;
    char *text;            /* room for one cell */
    char null[FLEN_VALUE]; /* of numbers in an ASCII table; else empty */
    long start;            /* of those in a row */
    LONGLONG width;
} stored_column;

static void find_ascii_null(memory_file *memory, stored_column *column) {
    int kind = 0;
    fits_get_hdu_type(memory->fits, &kind, &memory->status);
    if (kind != ASCII_TBL || column->type == TSTRING) return;
    char key[FLEN_KEYWORD];
    snprintf(key, sizeof key, "TNULL%d", column->number);
    ws_fits_text(memory->fits, key, column->null, sizeof column->null);
    fits_get_acolparms(memory->fits, column->number, NULL, &column->start, NULL, NULL, NULL, NULL, NULL, NULL,
                       &memory->status);
}

/* cfitsio knows a null only at the left of its field, and astropy writes it at the right. */
static bool is_ascii_null(memory_file *memory, const stored_column *column, LONGLONG row) {
    if (!column->null[0]) return false;
    char trimmed[FLEN_VALUE];
    fits_read_tblbytes(memory->fits, row, column->start, column->width, (unsigned char *)column->text,
                       &memory->status);
    column->text[memory->status ? 0 : column->width] = '\0';
    ws_copy_label(trimmed, sizeof trimmed, column->text);
    return strcmp(trimmed, column->null) == 0;
}

/* Adds one element of `count` rows. Only plain numbers may come more than one at a time. */
static bool read_cells(memory_file *memory, const stored_column *column, LONGLONG row, LONGLONG element,
                       LONGLONG count, ws_column *out) {
    fitsfile *fits = memory->fits;
    int number = column->number, any_null = 0, *status = &memory->status;
    char nulls[BATCH_ROWS], truth = 0, *text = column->text;
    ws_cell cells[BATCH_ROWS];
    if (is_ascii_null(memory, column, row)) return ws_column_push(out, ws_float_value(NAN));
    if (column->type == TSTRING) {
        fits_read_col_str(fits, number, row, 1, 1, "", &text, &any_null, status);
        return ws_column_push(out, ws_text_value(text, *status || strcmp(text, " ") == 0 ? 0 : strlen(text)));
    }
    if (column->type == TLOGICAL) {
        fits_read_col_log(fits, number, row, element, 1, 0, &truth, &any_null, status);
        return ws_column_push(out, ws_boolean_value(truth));
    }
    const bool is_real = column->type == TFLOAT || column->type == TDOUBLE,
               is_unsigned = column->type == TULONGLONG;
    if (is_real) {
        /* With checks for nulls, cfitsio would take infinities for them too. */
        int kind = 0, stored = 0;
        fits_get_hdu_type(fits, &kind, status);
        fits_get_coltype(fits, number, &stored, NULL, NULL, status);
        bool ieee = kind == BINARY_TBL && (stored == TFLOAT || stored == TDOUBLE);
        fits_read_col_dbl(fits, number, row, element, count, ieee ? 0 : NAN, &cells->real, &any_null, status);
    } else {
        fits_read_colnull(fits, is_unsigned ? TULONGLONG : TLONGLONG, number, row, element, count, cells,
                          nulls, &any_null, status);
    }
    bool ok = true;
    for (LONGLONG i = 0; ok && !*status && i < count; i++)
        ok = ws_column_push(out, is_real    ? ws_float_value(cells[i].real)
                                 : nulls[i] ? ws_float_value(NAN)
                                 : is_unsigned && cells[i].whole < 0
                                     ? ws_float_value((double)(uint64_t)cells[i].whole)
                                     : ws_integer_value(cells[i].whole));
    return ok;
}

static void set_keyed_text(lua_State *L, fitsfile *fits, const char *field, const char *root, int number) {
    char key[FLEN_KEYWORD], text[FLEN_VALUE];
    snprintf(key, sizeof key, "%s%d", root, number);
    ws_fits_text(fits, key, text, sizeof text);
    ws_set_string(L, field, text);
}

/* Pushes {name, unit, values...}: a column for each element of a cell, and none if Lua cannot hold them. */
static void push_column(lua_State *L, memory_file *memory, int number, LONGLONG rows) {
    stored_column column = {.number = number};
    fits_get_eqcoltypell(memory->fits, number, &column.type, &column.repeat, &column.width, &memory->status);
    lua_newtable(L);
    set_keyed_text(L, memory->fits, "name", "TTYPE", number);
    set_keyed_text(L, memory->fits, "unit", "TUNIT", number);
    const bool is_text = column.type == TSTRING;
    if (memory->status || column.type <= TBIT || column.type == TCOMPLEX || column.type == TDBLCOMPLEX ||
        column.repeat > (is_text ? MAX_BYTES : MAX_SPREAD) || column.width > MAX_BYTES)
        return;
    find_ascii_null(memory, &column);
    column.text = lua_newuserdatauv(L, (size_t)(rows ? column.repeat + column.width : 0) + FLEN_VALUE, 0);
    const bool is_plain = !is_text && column.type != TLOGICAL && column.repeat == 1 && !column.null[0];
    const LONGLONG batch = is_plain ? BATCH_ROWS : 1;
    for (LONGLONG element = 1; element <= column.repeat && (element == 1 || !is_text); element++) {
        ws_column *values = ws_push_column(L);
        bool ok = ws_column_reserve(values, WS_FLOAT, (size_t)rows);
        for (LONGLONG row = 1; ok && row <= rows && !memory->status; row += batch)
            ok = read_cells(memory, &column, row, element, batch < rows + 1 - row ? batch : rows + 1 - row,
                            values);
        ws_column_filled(L, values, ok);
        lua_rawseti(L, -3, element);
    }
    lua_pop(L, 1);
}

/* read(path, extension or nil): columns, rows */
static int read_table(lua_State *L) {
    const char *path = luaL_checkstring(L, 1), *extension = luaL_optstring(L, 2, NULL);
    LONGLONG rows = 0;
    int ncolumns = 0;
    memory_file *memory = push_memory(L);
    open_table(L, memory, path, extension);
    fits_get_num_rowsll(memory->fits, &rows, &memory->status);
    fits_get_num_cols(memory->fits, &ncolumns, &memory->status);
    lua_newtable(L);
    for (int number = 1; number <= ncolumns && !memory->status; number++) {
        push_column(L, memory, number, rows);
        lua_rawseti(L, -2, number);
    }
    check_status(L, memory, path, "read its table");
    lua_pushinteger(L, rows);
    return 2;
}

int ws_bind_fits_table(lua_State *L) {
    ws_define_type(L, "ws.fits_memory", close_memory, WS_WHEN_COLLECTED | WS_AT_SCOPE_END);
    WS_LIBRARY(L, {"encode", encode}, {"read", read_table});
    ws_set_integer(L, "MAX_BYTES", MAX_BYTES);
    return 1;
}
