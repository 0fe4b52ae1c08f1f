/* Sinks that pull a whole stream, in blocks, with progress. */
#pragma once
#include "stages/stream.h"

/* Takes spectra [first, first + count), which it may overwrite. */
typedef bool ws_block_visitor(void *user, int64_t first, int64_t count, float *block, ws_error *err);

/* Passes every spectrum to `visit` once: in order if the stream is serial, otherwise from many threads at
 * once. Gaps and masked channels read as `absent`. `task` names the work in progress reports. */
bool ws_stream_visit(const ws_stream *stream, const ws_run *run, const char *task, float absent,
                     ws_block_visitor *visit, void *user, ws_error *err);

/* Fills dst[nsamp][ws_floats_per_time]. */
bool ws_stream_read_all(const ws_stream *stream, const ws_run *run, float *dst, ws_error *err);

typedef struct {
    int nbits; /* 0 keeps the stream's if its values fit, else 32; values that do not fit others are scaled */
} ws_save_options;

/* Writes .fil, .fits, .tim, .dat, .dada or .npy, by the path's extension: whole or not at all, and never over
 * an input. */
bool ws_stream_save(const ws_stream *stream, const char *path, const ws_save_options *options,
                    const ws_run *run, ws_error *err);

/* A filterbank or PSRFITS file that is saved in pieces, in any order and by any processes that give the same
 * `tag`. Fewer than 32 bits are always scaled. */
typedef struct ws_draft ws_draft;

/* NULL on failure. */
ws_draft *ws_draft_open(ws_stream *stream, const char *path, int nbits, const char *tag, const ws_run *run,
                        ws_error *err);
/* Computes some times and flushes them to the disk. */
bool ws_draft_write(ws_draft *draft, int64_t first, int64_t count, int64_t *clipped, ws_error *err);
/* Of what the file now holds for those times. */
bool ws_draft_hash(const ws_draft *draft, int64_t first, int64_t count, uint64_t *hash, ws_error *err);
/* Gives the file its name. `clipped` is the sum over all pieces. */
bool ws_draft_commit(ws_draft *draft, int64_t clipped, ws_error *err);
void ws_draft_close(ws_draft *draft); /* accepts NULL */
