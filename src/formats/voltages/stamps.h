/* Files of equal frames, each stamped with its thread, its second and its number within that second. */
#pragma once
#include "formats/voltages/frames.h"

enum { WS_MAX_THREADS = 1024, WS_STAMP_WORDS = 8 };

typedef struct {
    int thread;
    int64_t second; /* counted from any fixed moment */
    int64_t number;
} ws_stamp;

/* Frames that follow one another in time and are evenly spaced in the file. */
typedef struct {
    ws_stamp stamp; /* of the first */
    int64_t count, byte, step;
    bool ends_second; /* its thread's next frame is from early in the next second */
} ws_series;

/* The reader sets the first group. Free `series.items` afterwards. */
typedef struct {
    int64_t frame_bytes, header_bytes;
    uint32_t model[WS_STAMP_WORDS]; /* the start of a good frame */
    int sync_word;                  /* the index of a word that is the same in every header */
    /* False if the frame that starts with `words` is invalid, or is not like the model. */
    bool (*stamp)(const uint32_t *model, const uint32_t *words, ws_stamp *stamp);

    WS_LIST(ws_series) series;
    int nthreads;
    int track[WS_MAX_THREADS];             /* of each thread, by rising id; -1 if it has none */
    int64_t second;                        /* the model's */
    int64_t per_second;                    /* the fewest frames a second that the frame numbers allow */
    int64_t seconds_counted;               /* how many seconds are seen to end after that many frames */
    int64_t invalid_before, invalid_after; /* frames, around all the valid ones */
} ws_stamps;

/* Sets `model` from the first place in the file's first MiB where `starts_frame` holds.
 * It gets the bytes from there on. */
bool ws_stamps_find(ws_stamps *stamps, const ws_infile *file,
                    bool (*starts_frame)(const uint8_t *bytes, int64_t size, bool at_start));
void ws_load_words(uint32_t words[static WS_STAMP_WORDS], const uint8_t *bytes);

/* Reads every frame's header. */
bool ws_stamps_scan(ws_stamps *stamps, const ws_part *part, const ws_run *run, ws_error *err);

/* Adds the frames to a part that has its shape and sample time, and sets its start. `mjd` and `seconds` are
 * the moment of `second`. Frames with impossible times are removed from `series`. */
bool ws_stamps_place(ws_stamps *stamps, ws_part *part, double mjd, double seconds, const ws_run *run,
                     ws_error *err);
