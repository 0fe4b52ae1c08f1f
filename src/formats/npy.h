/* NumPy's .npy files. */
#pragma once
#include "core/infile.h"

#define WS_NPY_MAX_DIMS 32
#define WS_NPY_HEADER_BYTES 1024

typedef struct {
    char kind;      /* 'b' boolean, 'i' signed, 'u' unsigned, 'f' float or 'c' complex */
    int item_bytes; /* of both parts, if complex */
    bool big_endian;
    bool fortran_order;
    int ndim; /* may be 0 */
    int64_t shape[WS_NPY_MAX_DIMS];
    int64_t count; /* of elements; may be 0 */
    int64_t first_byte;
} ws_npy;

/* Reads the header, and checks that the file holds every element. */
bool ws_npy_describe(const ws_infile *file, ws_npy *npy, ws_error *err);

/* Converts every element to a float or a double (two of them, if complex), with the last axis fastest. */
bool ws_npy_read(const ws_infile *file, const ws_npy *npy, bool as_double, void *dst, ws_error *err);

/* The header for elements of type `descr`, such as "<f4", with the last axis fastest. Returns its length. */
size_t ws_npy_header(char header[WS_NPY_HEADER_BYTES], const char *descr, int ndim, const int64_t *shape);
