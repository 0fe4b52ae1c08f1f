/* What this process has read and written, for the run's record and to protect its inputs.
 * ws_infile and ws_outfile keep it. */
#pragma once
#include "core/digest.h"
#include "core/place.h"

/* One state of a file. It lives as long as the process. */
typedef struct ws_io_log_input {
    struct ws_io_log_input *next;
    const char *real;
    int64_t bytes, modified_ns;
    ws_digest *digest;
} ws_io_log_input;

typedef struct ws_io_log_event {
    struct ws_io_log_event *next;
    const ws_io_log_input *input; /* that was opened; NULL if a file was written */
    const char *name, *real;
    int64_t bytes;
    ws_hash hash; /* of what was written */
} ws_io_log_event;

typedef enum { WS_IO_LOG_OFF, WS_IO_LOG_NOTING, WS_IO_LOG_HASHING } ws_io_log_level;

/* It starts off. */
void ws_io_log_switch(ws_io_log_level level);
ws_io_log_level ws_io_log_level_now(void);

/* A file that the run has read, and has never written, is protected under all its names. Noting an event
 * marks its file; this is for what other processes did. False if memory runs out. */
bool ws_io_log_mark(const char *real, bool written);
bool ws_io_log_protects(const char *real);

/* Finds or adds an input. NULL if memory runs out. */
ws_io_log_input *ws_io_log_input_for(const char *real, int64_t bytes, int64_t modified_ns);
/* The latest first. */
ws_io_log_input *ws_io_log_inputs(void);

/* False if memory runs out. */
bool ws_io_log_note(const ws_place *place, const ws_io_log_input *input, int64_t bytes, ws_hash hash);
/* Removes the oldest event, which the caller frees. NULL if there is none. */
ws_io_log_event *ws_io_log_take(void);
