/* Standard input or a named pipe: bytes that come once, and whose number is known only at the end. The latest
 * stay in a ring, so that several threads can read them out of order, and again. */
#pragma once
#include "core/digest.h"
#include "core/run.h"

typedef struct ws_pipe ws_pipe;

/* Takes over `fd`, and waits for enough bytes to hold a header. `name` must outlive it. NULL on failure. */
ws_pipe *ws_pipe_open(int fd, const char *name, const ws_run *run, ws_error *err);
void ws_pipe_close(ws_pipe *pipe); /* accepts NULL */

const char *ws_pipe_name(const ws_pipe *pipe);
/* The bytes that have come so far, and their hash, which is that of a file of them. `hash` may be NULL. */
int64_t ws_pipe_bytes(ws_pipe *pipe, ws_hash *hash);

/* Bytes that have come. Fails if they have left the ring. Safe from many threads. */
bool ws_pipe_read(ws_pipe *pipe, int64_t offset, void *dst, size_t bytes, ws_error *err);

/* ---- In spectra, once the header has said where they lie ---- */

void ws_pipe_describe(ws_pipe *pipe, int64_t first_byte, int64_t spectrum_bits);

/* Before a sink reads: makes the ring long enough for `count` spectra. Returns its bytes, or 0 on failure. */
size_t ws_pipe_hold(ws_pipe *pipe, int64_t count, const ws_run *run, ws_error *err);

/* Waits for the first `count` spectra, and fails if the pipe ends sooner. Safe from many threads. */
bool ws_pipe_await(ws_pipe *pipe, int64_t count, ws_error *err);

/* The whole spectra in a pipe that has ended, or else -1. Warns once if the last was cut. */
int64_t ws_pipe_length(ws_pipe *pipe, const ws_run *run);

/* After a sink, in this order; both accept NULL. The first wakes any thread that waits. Once none is reading,
 * the second frees the ring and lets the writer go; only the name, bytes and hash remain. */
void ws_pipe_stop(ws_pipe *pipe);
void ws_pipe_finish(ws_pipe *pipe);
