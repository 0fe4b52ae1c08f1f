/* PRESTO's time series: floats in NAME.dat, described by the text in NAME.inf. */
#pragma once
#include <limits.h>
#include <stdio.h>

#include "core/header.h"

/* Spectra that no file holds. */
typedef struct {
    int64_t first, count;
} ws_gap;

enum { WS_PRESTO_MOST_BREAKS = 37 }; /* PRESTO refuses 40 on/off pairs */

bool ws_has_extension(const char *path, const char *extension); /* in either case */

/* The other file's name, for one that ends in .dat or .inf: the existing one in either case, if any. */
void ws_presto_sibling(const char *path, char sibling[static PATH_MAX]);

/* What to add to an .inf's epoch for times that refer to the header's ref_freq_mhz. PRESTO refers a series to
 * its own highest channel or, once it is barycentred, to infinite frequency. */
double ws_presto_epoch_lag_s(const ws_header *header);

/* The .inf for a series saved at `path`, with padding in `gaps`, which are in order and do not touch. */
void ws_presto_write_inf(FILE *out, const char *path, const ws_header *header, const ws_gap *gaps,
                         size_t ngaps);
