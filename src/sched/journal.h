/* A journal: an SQLite file of entries, each a list of byte strings under a map's number and a task's. What
 * is committed survives the death of the process; a crash of the machine may lose the latest commits, but
 * nothing else. One process holds it at a time, if the file system has locks. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "core/error.h"

typedef struct ws_journal ws_journal;

typedef struct {
    int64_t map, task;
    int part;
} ws_journal_key;

/* Makes the file if there is none. Refuses any other kind of file, a newer version, and one that another run
 * holds, which alone sets `*busy`. */
ws_journal *ws_journal_open(const char *path, bool *busy, ws_error *err);
/* Commits, or else removes the file. Accepts NULL. */
void ws_journal_close(ws_journal *journal, bool keep);

/* Part 1 starts an entry, and removes any earlier one of that task. */
bool ws_journal_put(ws_journal *journal, ws_journal_key key, const void *data, size_t bytes, ws_error *err);
bool ws_journal_commit(ws_journal *journal, ws_error *err);
bool ws_journal_clear(ws_journal *journal, int64_t first_map, int64_t last_map, ws_error *err);

/* Sets `*task` to the map's next entry after it, or to INT64_MAX. */
bool ws_journal_next(ws_journal *journal, int64_t map, int64_t *task, ws_error *err);
/* Sets `*bytes` to a part's size, or to -1 if there is none. */
bool ws_journal_size(ws_journal *journal, ws_journal_key key, int64_t *bytes, ws_error *err);
/* Fails unless the part has that size, and the contents that were put. */
bool ws_journal_get(ws_journal *journal, ws_journal_key key, void *data, size_t bytes, ws_error *err);
