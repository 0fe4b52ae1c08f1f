/* HDF5 files, built in memory by a plugin, since the library is large and seldom needed. */
#pragma once
#include <stddef.h>

#include "core/error.h"

#define WS_HDF5_VERSION 2

typedef struct {
    const char *name;
    const char *text; /* NULL for a number */
    double number;
    bool whole;
} ws_hdf5_attribute;

typedef struct {
    const char *name;
    const void *values;
    bool doubles;         /* otherwise floats */
    size_t rows, columns; /* no columns if it has one axis */
} ws_hdf5_array;

typedef struct {
    int version;
    /* A file's bytes, to be freed, or NULL. Equal contents give equal bytes. */
    void *(*encode)(const ws_hdf5_array *arrays, int narrays, const ws_hdf5_attribute *attributes,
                    int nattributes, size_t *bytes);
} ws_hdf5;
