/* Arrays in NumPy's .npy files. */
#include "backend/array_math.h"
#include "bind/array.h"
#include "core/outfile.h"
#include "formats/npy.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are written as they lie in memory");

/* The type to keep. Integers of one or two bytes are samples, which float32 holds exactly. */
static ws_type kept_type(const ws_npy *npy) {
    switch (npy->kind) {
    case 'b': return WS_BOOL;
    case 'c': return ws_type_floating(npy->item_bytes <= 8, true);
    case 'f': return ws_type_floating(npy->item_bytes <= 4, false);
    default: return npy->item_bytes <= 2 ? WS_FLOAT32 : WS_INT64;
    }
}

/* The type to read, which is a floating one unless the bytes can be taken as they are. */
static ws_type read_type(const ws_npy *npy) {
    ws_type kept = kept_type(npy);
    if (npy->kind == 'i' && npy->item_bytes == 8 && !npy->big_endian && !npy->fortran_order) return WS_INT64;
    return kept == WS_BOOL ? WS_FLOAT32 : kept == WS_INT64 ? WS_FLOAT64 : kept;
}

static bool read_elements(const ws_infile *file, const ws_npy *npy, const ws_array *array, ws_error *err) {
    if (array->type != WS_INT64)
        return ws_npy_read(file, npy, !ws_type_is_single(array->type), array->data, err);
    return ws_infile_read(file, npy->first_byte, array->data, (size_t)npy->count * sizeof(int64_t), err);
}

static bool read_array(ws_array *out, const ws_infile *file, ws_heap *host, ws_error *err) {
    ws_npy npy;
    ws_array read;
    ws_error why;
    if (!ws_npy_describe(file, &npy, err)) return false;
    if (!ws_array_new(&read, host, read_type(&npy), npy.ndim, npy.shape, &why))
        return ws_fail(err, "%s: %s", ws_infile_path(file), why.message);
    bool ok = read_elements(file, &npy, &read, err) && ws_array_pack(out, &read, kept_type(&npy), host, err);
    ws_array_release(&read);
    return ok;
}

/* load(path) */
static int load(lua_State *L) {
    ws_error err;
    const char *path = luaL_checkstring(L, 1);
    ws_heap *host = ws_host_heap(L);
    ws_array *array = ws_push_result(L);
    ws_infile *file = ws_infile_open(path, &err);
    bool ok = file && read_array(array, file, host, &err);
    ws_infile_close(file);
    return ok ? ws_return_array(L) : ws_raise(L, &err);
}

/* save(array, path) */
static int save(lua_State *L) {
    static const char *const descriptions[WS_TYPES] = {"|b1", "<i8", "<f4", "<f8", "<c8", "<c16"};
    ws_error err;
    const char *path = luaL_checkstring(L, 2);
    const ws_array *array = ws_check_packed(L, 1, ws_check_array(L, 1)->type);
    char header[WS_NPY_HEADER_BYTES];
    size_t header_bytes = ws_npy_header(header, descriptions[array->type], array->ndim, array->shape);
    ws_outfile *out = ws_outfile_open(path, &err);
    bool ok =
        out && ws_outfile_write(out, header, header_bytes, &err) &&
        ws_outfile_write(out, array->data, (size_t)ws_array_size(array) * ws_type_bytes(array->type), &err) &&
        ws_outfile_commit(out, &err);
    ws_outfile_close(out);
    return ok ? 0 : ws_raise(L, &err);
}

int ws_bind_array_files(lua_State *L) {
    return WS_LIBRARY(L, {"load", load}, {"save", save});
}
