/* S/N against DM and time, from a cut-out, by sums of sub-bands. */
#pragma once
#include "sinks/dynspec.h"

typedef struct {
    double first_dm, dm_step;
    int trials;
    int first_row, end_row;    /* of the cut-out */
    int first_column, columns; /* of the cut-out: the times that the plane covers */
    int pool;                  /* columns a pixel, which holds the highest of them */
    int min_width, max_width;  /* boxcars in columns, doubling, each centred on its column */
} ws_dm_time_request;

static inline int ws_dm_time_pixels(const ws_dm_time_request *request) {
    return (request->columns + request->pool - 1) / request->pool;
}

/* Fills plane[trial][pixel]. Where a sweep runs off the data, S/N is that of the rows that remain, or NAN. */
bool ws_dm_time(const ws_dynspec *cut, const ws_dm_time_request *request, const ws_run *run, float *plane,
                ws_error *err);
