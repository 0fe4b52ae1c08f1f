/* What a stage implements, and how it reads its input. A stage knows nothing of its neighbours: it is handed
 * a block to fill, and asks its input for whatever samples that needs. docs/architecture.md has an example.
 */
#pragma once
#include "backend/backend.h"
#include "core/pool.h"
#include "pipeline/block.h"
#include "pipeline/stream.h"

/* Seconds, added over workers. */
typedef struct {
    double device_s[WS_MAX_TIMERS], deciding_s;
} ws_rfi_costs;

/* Where one chain of cursors runs. Several workers may compute different blocks of a stream at once. */
typedef struct {
    const ws_run *run;
    ws_device *device;
    ws_queue queue;
    ws_pool *pool;        /* for work on the host that comes in pieces */
    int64_t block_floats; /* the size that suits a buffer of floats, given the device and the memory */
    bool bare;            /* injections are left out, while the noise beneath them is measured */
    ws_rfi_costs costs;
    /* Optional: told the time, from the observation's start, that a source has reached. */
    void (*progress)(void *user, double time_s);
    void *user;
} ws_worker;

/* One stage of one worker's chain. */
typedef struct ws_cursor ws_cursor;
struct ws_cursor {
    const ws_stage *stage;
    const ws_stream *stream;
    ws_worker *worker;
    ws_cursor *input;
    void *state; /* of the stage's `state_bytes`, zeroed */

    /* What its reader asks for: */
    bool products; /* every polarisation product, rather than total intensity */
    bool stokes;   /* and those as I, Q, U and V, rather than as recorded */
    float absent;  /* NAN, unless its samples go to the user unchanged */
    /* A stage that takes out a baseline should spare signals as slow as this, within so many bytes. */
    double slowest_s, most_window_bytes;
    double longest_window_s; /* if not 0, the reader cannot wait for more, whatever else is asked */
    int length;              /* the most spectra in a block */
    int64_t until;           /* it will read on to this sample */

    /* What it gives. The planner assumes floats, or the input's encoding if the stage works in place: */
    ws_encoding encoding;
    int64_t grain, lead; /* work is best divided where sample + lead is a multiple of grain */
    int64_t reach; /* how far, both ways together, it may read beyond the samples that it is asked for */

    ws_block block; /* for ws_cursor_at */
    ws_range held;
};

typedef struct {
    ws_arena device, host;
} ws_memory;

/* A stage that works in place passes its block to its input, and then changes it. */
typedef enum {
    WS_OWN_BLOCKS, /* not in place: it decodes its input, or is a source */
    WS_ANY_BLOCK,
    WS_UNWEIGHTED, /* for this and the next, the planner decodes the input first if need be */
    WS_FLOATS
} ws_takes;

struct ws_stage {
    const char *name;
    ws_takes takes;
    bool heavy;          /* worth starting a GPU for. Otherwise a sink on the host runs it on every core */
    bool serial;         /* its cursors share state, so only the run's own thread may use them */
    bool skips_input;    /* it gets its samples elsewhere */
    bool takes_voltages; /* otherwise ws_stream_derive refuses such an input */
    bool keeps_products; /* suits AA, BB, CR and CI too. Every stage takes I, Q, U and V */
    size_t state_bytes;

    /* Only `read` is needed. In the order of their calling: */
    void (*ask)(ws_cursor *cursor);  /* changes what cursor->input is asked for */
    void (*plan)(ws_cursor *cursor); /* corrects cursor->encoding */
    /* Takes its buffers. Called first with empty arenas, to learn their size. False if memory runs out. */
    bool (*lay_out)(ws_cursor *cursor, ws_memory *memory);
    bool (*start)(ws_cursor *cursor, ws_error *err);
    /* Fills the block's range, which it may put on the worker's queue and not wait for. */
    bool (*read)(ws_cursor *cursor, ws_block *block, ws_error *err);
    void (*close)(ws_cursor *cursor); /* also if it never started */
    void (*free)(ws_stream *stream);  /* releases what `settings` points to, but not itself */
};

/* Fills a block that was laid out for this cursor, or for a later one that works in place. With weights, it
 * gives the whole window that holds `first`. */
bool ws_cursor_read(ws_cursor *cursor, int64_t first, int count, ws_block *block, ws_error *err);

/* The cursor's own block, which then holds sample `first` and as many of those before `end` as it can: see
 * cursor->held. NULL on failure. */
const ws_block *ws_cursor_at(ws_cursor *cursor, int64_t first, int64_t end, ws_error *err);

/* Any range, as floats on the worker's device. */
bool ws_cursor_decode(ws_cursor *cursor, int64_t first, int64_t count, ws_floats to, ws_error *err);

/* A range that slides forward, for a stage with a halo: what overlaps the last is not computed again. */
typedef struct {
    ws_floats floats; /* [product][time][column] */
    ws_range held;
} ws_sliding;

ws_sliding ws_sliding_lay_out(const ws_cursor *input, int64_t length, ws_arena *device_memory);
bool ws_cursor_slide(ws_cursor *cursor, ws_sliding *buffer, int64_t first, int64_t count, ws_error *err);

/* On the worker's queue. */
void ws_upload(const ws_worker *worker, const void *dst, const void *src, size_t bytes);
bool ws_download(const ws_worker *worker, void *dst, const void *src, size_t bytes, ws_error *err);
void ws_upload_alive(const ws_worker *worker, const ws_block *block);
void ws_upload_common(const ws_worker *worker, const ws_block *block);
void ws_upload_levels(const ws_worker *worker, ws_block *block);
void ws_upload_rows(const ws_worker *worker, const ws_window *to, const ws_rows *rows);
bool ws_download_rows(const ws_worker *worker, const ws_rows *rows, const ws_window *from, ws_error *err);

/* Unpacks its input to floats, from the stream's `offset` and `first_channel`. */
bool ws_read_decoded(ws_cursor *cursor, ws_block *block, ws_error *err);
