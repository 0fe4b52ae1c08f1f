/* Output that appears whole or not at all: it is written under a temporary name beside its destination.
 * It is hashed on the way, for the run's record. A process's first output in a folder clears what killed
 * runs left there.
 *
 *     ws_outfile *out = ws_outfile_open(path, err);
 *     bool ok = out && ws_outfile_write(out, data, bytes, err) && ws_outfile_commit(out, err);
 *     ws_outfile_close(out);
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "core/error.h"

typedef struct ws_outfile ws_outfile;

/* Refuses a path that is an input, write-protected, or not a regular file. NULL on failure. */
ws_outfile *ws_outfile_open(const char *path, ws_error *err);

/* The same for a file that several processes write, perhaps over several runs. Those that give one `tag`
 * share the partial output PATH.XXXXXXXX.part, which stays until one of them commits it. */
ws_outfile *ws_outfile_open_partial(const char *path, const char *tag, ws_error *err);
/* Of what some bytes now hold, as far as the file reaches. */
bool ws_outfile_hash(const ws_outfile *out, int64_t offset, int64_t bytes, uint64_t *hash, ws_error *err);

/* Appends to what this function wrote before. Unbuffered. */
bool ws_outfile_write(ws_outfile *out, const void *data, size_t bytes, ws_error *err);
/* Safe from many threads. */
bool ws_outfile_write_at(const ws_outfile *out, int64_t offset, const void *data, size_t bytes,
                         ws_error *err);

/* For files that belong together: shows a full disk before any of them is committed. */
bool ws_outfile_flush(const ws_outfile *out, ws_error *err);
/* Flushes the file to disk and gives it its name. */
bool ws_outfile_commit(ws_outfile *out, ws_error *err);
/* Discards the file unless it was committed. Accepts NULL. */
void ws_outfile_close(ws_outfile *out);

/* All of the above, for contents that are already in memory. */
bool ws_write_file(const char *path, const void *data, size_t bytes, ws_error *err);
