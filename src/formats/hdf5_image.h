/* HDF5 files, built in memory by a plugin, since the library is large and seldom needed. */
#pragma once
#include <stddef.h>

#include "core/error.h"

#define WS_HDF5_VERSION 1

typedef struct {
    const char *name;
    const char *text; /* NULL for a number */
    double number;
    bool whole;
} ws_hdf5_attribute;

typedef struct {
    const char *name;
    const float *values;
    size_t rows, columns;
} ws_hdf5_picture;

typedef struct {
    int version;
    /* A file's bytes, to be freed, or NULL. Equal contents give equal bytes. */
    void *(*encode)(const ws_hdf5_picture *pictures, int npictures, const ws_hdf5_attribute *attributes,
                    int nattributes, size_t *bytes);
} ws_hdf5;
