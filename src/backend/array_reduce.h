/* Reductions of an array. Sums are in double precision, in an order that depends only on the shape. */
#pragma once
#include "backend/array.h"

#define WS_ALL_AXES (-1)

typedef enum {
    WS_REDUCE_SUM,
    WS_REDUCE_MEAN,
    WS_REDUCE_STD,
    WS_REDUCE_MIN,
    WS_REDUCE_MAX,
    WS_REDUCE_ARGMIN,
    WS_REDUCE_ARGMAX,
    WS_REDUCE_MEDIAN,
    WS_REDUCTIONS
} ws_reduction;

extern const char *const ws_reduction_names[WS_REDUCTIONS + 1]; /* ends with NULL */

typedef struct {
    int axis;       /* or WS_ALL_AXES */
    bool keep_axis; /* leave it in the result, with length 1 */
    bool skip_nan;  /* otherwise a NaN makes the result NaN */
    double ddof;    /* WS_REDUCE_STD divides by the count less this */
} ws_reduce_options;

/* Positions count from 1. A result with no axes keeps double precision. */
bool ws_array_reduce(ws_array *out, const ws_array *array, ws_reduction reduction,
                     const ws_reduce_options *options, ws_error *err);
