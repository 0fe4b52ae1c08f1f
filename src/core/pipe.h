/* Standard input or a named pipe: bytes that come once, and whose number is known only at the end. The latest
 * stay in a ring, so that several threads can read them out of order, and again. */
#pragma once
#include "core/digest.h"
#include "core/run.h"

typedef struct ws_pipe ws_pipe;

/* For an input other than a descriptor. One thread at a time calls it. */
typedef struct {
    void *state;
    /* Waits briefly for up to `room` bytes, and returns how many came, or one of the values below. If it sets
     * `note`, that is a warning. Bytes before `oldest` will not be asked for again. */
    int64_t (*receive)(void *state, char *dst, int64_t room, int64_t oldest, ws_error *note);
    void (*close)(void *state);
    bool elsewhere; /* the data stay in files: it only counts them, and `room` is no limit */
} ws_feed;

enum { WS_FEED_ENDED = -1, WS_FEED_FAILED = -2 };

/* These take over `fd` or the feed, and wait for enough bytes to hold a header. `name` must outlive the pipe.
 * NULL on failure. */
ws_pipe *ws_pipe_open(int fd, const char *name, const ws_run *run, ws_error *err);
ws_pipe *ws_pipe_open_feed(ws_feed feed, const char *name, const ws_run *run, ws_error *err);
void ws_pipe_close(ws_pipe *pipe); /* accepts NULL */

const char *ws_pipe_name(const ws_pipe *pipe);
/* The bytes that have come so far, and their hash, which is that of a file of them. `hash` may be NULL. */
int64_t ws_pipe_bytes(ws_pipe *pipe, ws_hash *hash);

/* Fails if the byte has left the ring. */
bool ws_pipe_keeps(ws_pipe *pipe, int64_t offset, ws_error *err);

/* Bytes that have come. Fails if they have left the ring. Safe from many threads. */
bool ws_pipe_read(ws_pipe *pipe, int64_t offset, void *dst, size_t bytes, ws_error *err);

/* The same bytes where they lie, or NULL if they are not together in the ring. Only for a live search's,
 * which the writer cannot reach. */
const void *ws_pipe_view(ws_pipe *pipe, int64_t offset, size_t bytes);

/* ---- In spectra, once the header has said where they lie ---- */

/* A sample of voltages counts as a spectrum, once all the `frame` that are packed together have come. `mark`
 * is a static text that only a header would hold, or NULL. */
void ws_pipe_describe(ws_pipe *pipe, int64_t first_byte, int64_t spectrum_bits, int64_t frame,
                      const char *mark);
int64_t ws_pipe_count(ws_pipe *pipe); /* that have come */

/* Before a sink reads: makes the ring long enough for `count` spectra. Returns its bytes, or 0 on failure. */
size_t ws_pipe_hold(ws_pipe *pipe, int64_t count, const ws_run *run, ws_error *err);

/* For a live search: from now on a thread takes what the writer sends, up to `ahead` spectra more than have
 * been awaited, which the ring must also hold. The caller's thread warns of stalls. A fault then ends the
 * data. */
bool ws_pipe_listen(ws_pipe *pipe, int64_t ahead, const ws_run *run, ws_error *err);
int64_t ws_pipe_backlog(ws_pipe *pipe);    /* spectra that have come and not been awaited */
double ws_pipe_take_idle_s(ws_pipe *pipe); /* that the caller has waited, since it last asked */
const char *ws_pipe_fault(ws_pipe *pipe);  /* what ended the data early, or NULL */

/* Waits for the first `count` spectra, and fails if the pipe ends sooner. Safe from many threads. */
bool ws_pipe_await(ws_pipe *pipe, int64_t count, ws_error *err);

/* The whole spectra in a pipe that has ended, or else -1. Warns once if the last was cut. */
int64_t ws_pipe_length(ws_pipe *pipe, const ws_run *run);

/* After a sink, in this order; both accept NULL. The first wakes any thread that waits. Once none is reading,
 * the second frees the ring and lets the writer go; only the name, bytes and hash remain. */
void ws_pipe_stop(ws_pipe *pipe);
void ws_pipe_finish(ws_pipe *pipe);
