/* Files that a recorder is still writing: one that grows, or consecutive ones. To the pipeline they are a
 * pipe whose spectra stay on disk. */
#pragma once
#include "formats/voltages/tracks.h"

typedef struct ws_follower ws_follower;

/* Waits until `where`, a file, a folder or a pattern, has a sample, and opens that file as `first`. From then
 * on, `timeline` has the latest files, as has `tracks` if they hold voltages. Those three must outlive the
 * result. NULL on failure. */
ws_follower *ws_follow(const char *where, const ws_open_options *options, const ws_run *run, ws_part *first,
                       const ws_reader **reader, ws_timeline *timeline, ws_tracks *tracks, ws_error *err);
void ws_follower_close(ws_follower *follower); /* accepts NULL */

ws_pipe *ws_follower_pipe(const ws_follower *follower);

/* Around any use of the timeline, the tracks or their parts. Both accept NULL. */
void ws_follower_lock(ws_follower *follower);
void ws_follower_unlock(ws_follower *follower);
