/* A regular file that is being read. While it is open, ws_outfile refuses to replace it. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include "core/error.h"

typedef struct ws_infile ws_infile;

/* Any number may be open: past a share of the process's descriptors, each read reopens its file. */
ws_infile *ws_infile_open(const char *path, ws_error *err);
void ws_infile_close(ws_infile *file); /* accepts NULL */

const char *ws_infile_path(const ws_infile *file);      /* as it was given */
const char *ws_infile_real_path(const ws_infile *file); /* absolute, without links */
int64_t ws_infile_size(const ws_infile *file);          /* when it was opened */

/* These read everything asked for or fail, and are safe from many threads. `pieces` is used up. */
bool ws_infile_read(const ws_infile *file, int64_t offset, void *dst, size_t bytes, ws_error *err);
bool ws_infile_scatter(const ws_infile *file, int64_t offset, struct iovec *pieces, int npieces,
                       ws_error *err);

/* Whether `path` names, by any link, a file that is open as an input. */
bool ws_is_input(const char *path);
