/* Saving a stream to a file. */
#pragma once
#include "pipeline/stream.h"

/* Writes .fil, .fits, .tim, .dat, .dada or .npy, by the path's extension: whole or not at all, and never over
 * an input. An `nbits` of 0 keeps the stream's if its values fit, and else is 32; values that do not fit
 * any other are scaled. */
bool ws_stream_save(const ws_stream *stream, const char *path, int nbits, const ws_run *run, ws_error *err);

/* A filterbank or PSRFITS file that is saved in pieces, in any order and by any processes that give the same
 * `tag`. Fewer than 32 bits are always scaled. */
typedef struct ws_partial ws_partial;

/* NULL on failure. */
ws_partial *ws_partial_open(ws_stream *stream, const char *path, int nbits, const char *tag,
                            const ws_run *run, ws_error *err);
/* Computes some times and flushes them to the disk. */
bool ws_partial_write(ws_partial *partial, int64_t first, int64_t count, int64_t *clipped, ws_error *err);
/* Of what the file now holds for those times. */
bool ws_partial_hash(const ws_partial *partial, int64_t first, int64_t count, uint64_t *hash, ws_error *err);
/* Gives the file its name. `clipped` is the sum over all pieces. */
bool ws_partial_commit(ws_partial *partial, int64_t clipped, ws_error *err);
void ws_partial_close(ws_partial *partial); /* accepts NULL */
