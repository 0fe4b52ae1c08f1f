/* A regular file that is being read. While it is open, ws_outfile refuses to replace it. What is read is
 * hashed on the way, for the run's record. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "core/pipe.h"

typedef struct ws_infile ws_infile;

/* Any number may be open: past a share of the process's descriptors, each read reopens its file. */
ws_infile *ws_infile_open(const char *path, ws_error *err);
/* For checking a file, where it is no input of the run. */
ws_infile *ws_infile_open_unrecorded(const char *path, ws_error *err);
/* For a reader that can go forward: also a named pipe, or "-" for standard input. Its size is what has come.
 */
ws_infile *ws_infile_open_any(const char *path, const ws_run *run, ws_error *err);
ws_pipe *ws_infile_pipe(const ws_infile *file); /* NULL for a regular file */
void ws_infile_close(ws_infile *file);          /* accepts NULL */

const char *ws_infile_path(const ws_infile *file);      /* as it was given */
const char *ws_infile_real_path(const ws_infile *file); /* absolute, for the system */
int64_t ws_infile_size(const ws_infile *file);          /* when it was opened */

/* A recorder may give a file its whole size first. If it ends in 64 KiB of zeros, its size becomes what lies
 * before those. Only for an unrecorded file. */
bool ws_infile_drop_blank_end(ws_infile *file, ws_error *err);
int64_t ws_infile_blank_bytes(const ws_infile *file); /* that were dropped */

/* Reads everything asked for or fails. Safe from many threads. */
bool ws_infile_read(const ws_infile *file, int64_t offset, void *dst, size_t bytes, ws_error *err);

/* Adds the chunks of [from, to) that a digest lacks. NULL means the record's: that is for bytes that a
 * library has read by the file's path. */
bool ws_infile_hash(const ws_infile *file, int64_t from, int64_t to, ws_digest *digest, ws_error *err);

/* Whether `path` names, by any link, a file that is open as an input. */
bool ws_is_input(const char *path);
