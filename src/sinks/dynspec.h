/* A dynamic spectrum: a cut-out of a stream, dedispersed and averaged in time, small enough to draw or fit.
 *
 * Every channel is shifted by its own delay before anything is averaged, so a burst lands at its time at
 * ref_freq_mhz however the rows are grouped later. */
#pragma once
#include "pipeline/stream.h"

#define WS_DYNSPEC_MAX_ROWS 16384 /* more channels are averaged in neighbouring groups first */
#define WS_DYNSPEC_MAX_CELLS ((int64_t)1 << 26)

typedef struct {
    int64_t first; /* the sample at ref_freq_mhz that starts column 0; columns may lie outside the stream */
    int64_t bin;   /* samples a column */
    int64_t take;  /* samples read of each column; with fewer than `bin`, delays are rounded to columns */
    int columns;
    double dm, dispersion_constant;
    int skip_first, skip_end; /* columns left out of the noise estimate, because a burst is there */
    int stretch; /* above 1, so many columns take their samples back to back, which saves seeking */
    bool stokes; /* `values` has a plane for each of I, Q, U and V, which are left in their own units */
} ws_dynspec_request;

typedef struct {
    double freq_mhz;
    double sweep; /* delay per unit DM, in columns */
    double lag;   /* the delay that whole-sample shifts left in the row, in columns */
    double level; /* the mean that was subtracted; NAN if the row has no data */
    double absent_share;
} ws_dynspec_row;

typedef struct {
    int rows, columns;
    int64_t bin;
    double first_s, step_s; /* the start of column 0, from the observation's start, and a column's length */
    double dm, row_width_mhz;
    ws_dynspec_row *row;
    float *values;      /* [row][column], each row in units of its noise; NAN where masked, dead or missing */
    uint8_t *saturated; /* likewise, or NULL: how many of 255 samples had the digitiser's highest code */
} ws_dynspec;

/* Free with ws_dynspec_free, which a failed call also allows. */
bool ws_dynspec_read(ws_dynspec *cut, ws_stream *stream, const ws_dynspec_request *request, const ws_run *run,
                     ws_error *err);
void ws_dynspec_free(ws_dynspec *cut);

/* The steps of that. The first takes the memory, and gives each row's delay in samples, which the caller
 * frees even if it fails. The second sets each cell to the mean of its samples, or to NAN if it lacks more
 * than half of them. */
bool ws_dynspec_start(ws_dynspec *cut, const ws_header *header, const ws_dynspec_request *request,
                      int64_t **shifts, ws_error *err);
bool ws_dynspec_fill(ws_dynspec *cut, const ws_stream *stream, const ws_dynspec_request *request,
                     const int64_t *shifts, const ws_run *run, ws_error *err);
bool ws_dynspec_normalise(ws_dynspec *cut, const ws_dynspec_request *request, int threads, ws_error *err);

static inline float *ws_dynspec_values(const ws_dynspec *cut, int row) {
    return cut->values + (int64_t)row * cut->columns;
}

/* Blanks the rows that vary far more than the others over `width` columns, outside [skip_first, skip_end). */
bool ws_dynspec_drop_unsteady(ws_dynspec *cut, int width, int skip_first, int skip_end, ws_error *err);

/* Adds a row's columns [first, first + count) to `sum`, and 1 for each to `live` (optional), where it has
 * data. */
void ws_dynspec_add_row(const ws_dynspec *cut, int row, int64_t first, int count, float *sum, float *live);

/* dst[columns]: the sum of rows [first, end) in units of its noise, or NAN where none has data. */
bool ws_dynspec_sum(const ws_dynspec *cut, int first, int end, float *dst, ws_error *err);
