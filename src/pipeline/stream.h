/* A stream is an immutable, counted description: a source and the stages after it. Making one reads no
 * samples. executor.h computes it. */
#pragma once
#include "formats/source.h"

#define WS_MAX_STAGES 1000

typedef struct ws_stage ws_stage;
typedef struct ws_stream ws_stream;

struct ws_stream {
    const ws_stage *stage;
    ws_stream *input; /* NULL for a source */
    ws_header header;
    void *settings; /* the stage's own; freed with the stream */

    /* ws_stream_derive sets the rest, and a stage corrects what it changes. */
    int64_t offset, factor;  /* sample t starts at the input's sample offset + t * factor */
    int first_channel;       /* of the input */
    int nproducts;           /* polarisation products that it can give, besides total intensity alone */
    const ws_source *source; /* NULL if it is simulated */
    ws_stream *unweighted;   /* if its blocks carry weights: the stream whose samples those apply to */
    bool stored;             /* its samples are still packed as they were recorded */
    bool heavy, serial;      /* as in ws_stage, of any stage so far */
    bool excerpt;            /* of what a pipe's ring holds, so that sinks may treat it as a file */
    int depth;               /* stages before this one */
    int references;

    void *noise; /* what injections into it have measured, or NULL */
    void (*free_noise)(void *noise);
};

/* For stages: a stream that retains `input` and starts from its header, with zeroed settings. This, and every
 * function that makes a stream, returns a new reference, or NULL on failure. */
ws_stream *ws_stream_derive(const ws_stage *stage, ws_stream *input, size_t settings_bytes, ws_error *err);
ws_stream *ws_stream_retain(ws_stream *stream);
void ws_stream_release(ws_stream *stream); /* accepts NULL */

/* Its first stage. */
const ws_stream *ws_stream_root(const ws_stream *stream);

/* The pipe that it comes from, or NULL. Its length is then only an upper limit, and a sink reads on until
 * that fails. Whatever was computed by then did not touch the end, and so is what a file would have given. */
ws_pipe *ws_stream_pipe(const ws_stream *stream);

/* Fails, naming the pipe, if it comes from one. */
bool ws_need_file(const ws_stream *stream, ws_error *err);

/* After such a failure, while no worker runs: if the pipe has ended, gives the stream and its inputs their
 * true lengths, and the sink may carry on. If not, `err` stands. */
bool ws_stream_find_end(const ws_stream *stream, const ws_run *run, ws_error *err);

/* For a stage that must know now whether a pipe has `count` samples: waits for them, or finds its end. It
 * does neither if they start so late that the ring could not keep all before them. */
bool ws_stream_peek(const ws_stream *stream, int64_t count, const ws_run *run, ws_error *err);

/* Fails, saying how to get intensities, if the stream holds voltages. */
bool ws_need_intensities(const ws_header *header, ws_error *err);
