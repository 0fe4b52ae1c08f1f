/* Fold-mode PSRFITS: its keys and columns, which lua/ws/archive interprets, and sums and fits of its
 * profiles. */
#include <string.h>

#include "bind/array.h"
#include "common/shared.h"
#include "formats/fits.h"
#include "formats/reader.h"
#include "timing/toa.h"

#define ARCHIVE_FILE "ws.archive_file"

typedef struct {
    fitsfile *fits;
    ws_infile *file;
    LONGLONG rows; /* of the current table */
} archive_file;

static int close_file(lua_State *L) {
    archive_file *self = lua_touserdata(L, 1);
    if (self->fits) fits_close_file(self->fits, &(int){0});
    ws_infile_close(self->file);
    *self = (archive_file){0};
    return 0;
}

static archive_file *check_file(lua_State *L) {
    archive_file *self = luaL_checkudata(L, 1, ARCHIVE_FILE);
    luaL_argcheck(L, self->fits, 1, "a closed file");
    return self;
}

static void check_status(lua_State *L, const archive_file *self, int status, const char *doing) {
    ws_error err;
    if (status && !ws_fits_fail(ws_infile_path(self->file), doing, status, &err)) ws_raise(L, &err);
}

/* open(path) returns a file that is at its primary header, and is to be closed */
static int open_file(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    archive_file *self = ws_new_object(L, ARCHIVE_FILE, sizeof *self);
    char magic[10] = "";
    ws_error err;
    if (!(self->file = ws_infile_open(path, &err)) ||
        !ws_infile_read(self->file, 0, magic, WS_MIN(ws_infile_size(self->file), 9), &err))
        return ws_raise(L, &err);
    if (strcmp(magic, "SIMPLE  =") != 0)
        return ws_raisef(L, "%s is not PSRFITS; PSRCHIVE's psrconv converts other archives", path);
    if (!ws_fits_check_primary(self->file, &err)) return ws_raise(L, &err);
    int status = 0;
    fits_open_diskfile(&self->fits, ws_infile_real_path(self->file), READONLY, &status);
    check_status(L, self, status, "read its FITS header");
    return 1;
}

/* find(file, name) moves to that table and returns its number of rows; or nil and why */
static int find(lua_State *L) {
    archive_file *self = check_file(L);
    const int64_t size = ws_infile_size(self->file);
    ws_error err;
    int status = 0;
    self->rows = 0;
    fits_movabs_hdu(self->fits, 1, NULL, &status);
    if (!ws_fits_find_table(self->fits, self->file, luaL_checkstring(L, 2), &err)) {
        lua_pushnil(L), lua_pushstring(L, err.message);
        return 2;
    }
    const FITSfile *table = self->fits->Fptr;
    const double end = (double)table->datastart + (double)table->numrows * fmax(1, (double)table->rowlength);
    check_status(L, self, end > (double)size || table->numrows > INT32_MAX ? END_OF_FILE : status,
                 "read its tables");
    if (!ws_infile_hash(self->file, table->datastart, (int64_t)end, NULL, &err)) return ws_raise(L, &err);
    lua_pushinteger(L, self->rows = table->numrows);
    return 1;
}

/* key(file, name) returns its text, and its number if it is one */
static int key(lua_State *L) {
    char text[FLEN_VALUE];
    ws_fits_text(check_file(L)->fits, luaL_checkstring(L, 2), text, sizeof text);
    const double number = ws_fits_number(check_file(L)->fits, lua_tostring(L, 2));
    lua_pushstring(L, text);
    isnan(number) ? lua_pushnil(L) : lua_pushnumber(L, number);
    return 2;
}

static void push_texts(lua_State *L, const archive_file *self, const ws_fits_column *column) {
    char *text = lua_newuserdatauv(L, column->bytes, 0);
    ws_error err;
    lua_newtable(L);
    for (int64_t row = 0; row < self->rows; row++) {
        const int64_t at = column->first_byte + row * column->row_bytes + column->offset;
        if (!ws_infile_read(self->file, at, text, column->bytes, &err)) ws_raise(L, &err);
        size_t length = strnlen(text, column->bytes);
        while (length && text[length - 1] == ' ')
            length--;
        lua_pushlstring(L, text, length);
        lua_rawseti(L, -2, row + 1);
    }
}

/* column(file, name, in single precision) returns a list of texts, an array [row, element], or nil */
static int column(lua_State *L) {
    const archive_file *self = check_file(L);
    const char *name = luaL_checkstring(L, 2);
    const bool single = lua_toboolean(L, 3);
    ws_fits_column found;
    ws_error err;
    if (!ws_fits_find_column(self->fits, ws_infile_path(self->file), name, &found, &err))
        return ws_raise(L, &err);
    if (!found.count || !self->rows || found.type == TBIT) return 0;
    if (found.type == TSTRING) return push_texts(L, self, &found), 1;
    const ws_array *array =
        ws_push_array(L, single ? WS_FLOAT32 : WS_FLOAT64, 2, (int64_t[]){self->rows, found.count});
    int number = 0, status = 0;
    fits_get_colnum(self->fits, CASEINSEN, (char *)name, &number, &status);
    fits_read_col(self->fits, single ? TFLOAT : TDOUBLE, number, 1, 1, self->rows * found.count, NULL,
                  array->data, NULL, &status);
    check_status(L, self, status, lua_pushfstring(L, "read its column %s", name));
    lua_pop(L, 1);
    return 1;
}

static int intensity_products(lua_State *L) {
    lua_pushinteger(L, ws_intensity_products(luaL_checkstring(L, 1)));
    return 1;
}

static const double *check_cells(lua_State *L, int index, const ws_profiles *from) {
    const ws_array *array = ws_check_packed(L, index, WS_FLOAT64);
    luaL_argcheck(L, array->ndim == 2 && array->shape[0] == from->nsubint && array->shape[1] == from->nchan,
                  index, "not [subint, channel]");
    return array->data;
}

/* scrunch(profiles, weights, freqs_mhz, turns, {nproducts, nrows, nbands}) returns a ws_scrunched's arrays */
static int scrunch(lua_State *L) {
    const ws_array *cube = ws_check_packed(L, 1, WS_FLOAT32);
    luaL_argcheck(L, cube->ndim == 4, 1, "not [subint, product, channel, bin]");
    ws_profiles from = {(int)cube->shape[0], (int)cube->shape[1],     (int)cube->shape[2],
                        (int)cube->shape[3], WS_GET(5, nproducts, 1), cube->data};
    from.weights = check_cells(L, 2, &from), from.freqs_mhz = check_cells(L, 3, &from);
    from.turns = check_cells(L, 4, &from);
    ws_scrunched to = {WS_GET(5, nrows, 1), WS_GET(5, nbands, 1)};
    luaL_argcheck(L, from.nproducts <= from.npol, 5, "too many products");
    const int64_t shape[] = {to.nrows, to.nbands, from.nbin};
    to.profiles = ws_push_array(L, WS_FLOAT32, 3, shape)->data;
    to.weights = ws_push_array(L, WS_FLOAT64, 2, shape)->data;
    to.freqs_mhz = ws_push_array(L, WS_FLOAT64, 2, shape)->data;
    ws_error err;
    return ws_scrunch(&from, &to, &err) ? 3 : ws_raise(L, &err);
}

/* match(profiles [count, bin], template, smooth) returns a list of ws_shift's fields, and the noise's share
 */
static int match(lua_State *L) {
    const ws_array *profiles = ws_check_packed(L, 1, WS_FLOAT32),
                   *standard = ws_check_packed(L, 2, WS_FLOAT32);
    luaL_argcheck(
        L, profiles->ndim == 2 && profiles->shape[1] >= 4 && standard->ndim == 1 && standard->shape[0] >= 4,
        1, "too few bins");
    const ws_template template = {standard->data, (int)standard->shape[0], lua_toboolean(L, 3)};
    const int count = (int)profiles->shape[0];
    ws_shift *shifts = lua_newuserdatauv(L, count * sizeof *shifts, 0);
    double noise_share;
    ws_error err;
    if (!ws_match_template(&template, profiles->data, count, (int)profiles->shape[1], shifts, &noise_share,
                           &err))
        return ws_raise(L, &err);
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_newtable(L);
        WS_SET(shifts + i, turns);
        WS_SET(shifts + i, error);
        WS_SET(shifts + i, snr);
        lua_rawseti(L, -2, i + 1);
    }
    lua_pushnumber(L, noise_share);
    return 2;
}

int ws_bind_archive(lua_State *L) {
    ws_define_type(L, ARCHIVE_FILE, close_file, WS_WHEN_COLLECTED | WS_AT_SCOPE_END);
    return WS_LIBRARY(L, {"open", open_file}, {"find", find}, {"key", key}, {"column", column},
                      {"intensity_products", intensity_products}, {"scrunch", scrunch}, {"match", match});
}
