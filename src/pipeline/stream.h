/* A stream is an immutable, counted description: a source and the stages after it. Making one reads no
 * samples. A cursor computes any range of it, as float total intensity in [time][channel] order,
 * or as voltages in [time][polarisation][channel][re, im] order, where `absent` fills both parts. */
#pragma once
#include "formats/source.h"

typedef struct ws_stream ws_stream;
typedef struct ws_cursor ws_cursor;

typedef struct {
    const char *name;
    /* The stage computes on the device or keeps large state, so a sink should use one cursor, on the thread
     * that owns the run. Otherwise each of many threads may have its own. */
    bool serial;
    bool takes_voltages;                            /* otherwise ws_stream_derive refuses such an input */
    bool (*open)(ws_cursor *cursor, ws_error *err); /* optional: sets cursor->state */
    bool (*read)(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err);
    void (*close)(ws_cursor *cursor); /* optional; also called after a failed open */
    void (*free)(ws_stream *stream);  /* optional: releases what `settings` points to, but not itself */
} ws_stage;

struct ws_stream {
    const ws_stage *stage;
    ws_stream *input; /* NULL for a source */
    ws_header header;
    void *settings; /* the stage's own; freed with the stream */
    int references;
    int depth; /* stages before this one */
};

#define WS_MAX_STAGES 1000

struct ws_cursor {
    const ws_stream *stream;
    const ws_run *run;
    ws_cursor *input;
    float absent; /* what gaps and masked channels read as: 0 for users, NAN for stages that must know */
    bool absent_chosen; /* by the stage that reads this cursor, so later stages cannot change it */
    void *state;
};

extern const ws_stage ws_source_stage;   /* settings: ws_source_settings */
extern const ws_stage ws_voltages_stage; /* the same, for a source of voltages */
extern const ws_stage ws_slice_stage;    /* settings: ws_slice_settings */
extern const ws_stage ws_mask_stage;     /* settings: uint8_t[nchan], non-zero where masked */

typedef struct {
    ws_source *source;
} ws_source_settings;

typedef struct {
    int64_t first; /* sample of the input */
    int first_channel;
} ws_slice_settings;

/* For stages: a stream that retains `input` and starts from its header, with zeroed settings. */
ws_stream *ws_stream_derive(const ws_stage *stage, ws_stream *input, size_t settings_bytes, ws_error *err);
ws_stream *ws_stream_retain(ws_stream *stream);
void ws_stream_release(ws_stream *stream); /* accepts NULL */

/* Each returns a new reference, or NULL on failure. */
ws_stream *ws_stream_open(const char *const *paths, int npaths, const ws_open_options *options,
                          const ws_run *run, ws_error *err);
ws_stream *ws_stream_slice(ws_stream *input, int64_t first, int64_t count, int first_channel, int nchan,
                           ws_error *err);
ws_stream *ws_stream_mask(ws_stream *input, const uint8_t *masked, ws_error *err);
/* Means of `time` samples by `channels` channels, leaving out absent ones. A remainder is dropped. */
ws_stream *ws_stream_downsample(ws_stream *input, int time, int channels, ws_error *err);

void ws_blank_masked(float *spectrum, const uint8_t *masked, int nchan, float absent);

/* Its first stage. */
const ws_stream *ws_stream_root(const ws_stream *stream);
/* Steps down through slices, and returns the stream below them, with where the given one starts in it. */
const ws_stream *ws_peel_slices(const ws_stream *stream, ws_slice_settings *start);
/* Steps down through time slices and masks, adding them to `offset` and `masked` (which may be NULL, to stop
 * at a mask), and returns the stream below them. */
const ws_stream *ws_peel(const ws_stream *stream, int64_t *offset, uint8_t *masked);

/* The observation that the stream starts from, or NULL if its first stage reads no files. */
const ws_source *ws_stream_source(const ws_stream *stream);

/* If the stream is recorded voltages, sliced or not: their source, and where in it the stream starts.
 * Otherwise NULL. */
const ws_source *ws_stream_recording(const ws_stream *stream, ws_slice_settings *start);

/* Fails, saying how to get intensities, if the stream holds voltages. */
bool ws_need_intensities(const ws_header *header, ws_error *err);

/* Whether any stage of the stream is serial. */
bool ws_stream_is_serial(const ws_stream *stream);

/* How many of the stream's spectra one thread should read at a time, within the run's memory. */
int64_t ws_stream_block_length(const ws_stream *stream, const ws_run *run);

/* Opens cursors on the stream and on all its inputs, before calling each stage's `open`, which may change
 * `cursor->input`'s absent value with ws_cursor_set_absent. NULL on failure. */
ws_cursor *ws_cursor_open(const ws_stream *stream, const ws_run *run, float absent, ws_error *err);
/* Sets `absent` on the cursor and on the inputs that shared its value. */
void ws_cursor_set_absent(ws_cursor *cursor, float absent);
/* [first, first + count) must lie within the stream. */
bool ws_cursor_read(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err);
void ws_cursor_close(ws_cursor *cursor); /* accepts NULL */
