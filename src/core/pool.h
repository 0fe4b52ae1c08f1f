/* Threads that share out work in numbered pieces, for any number of callers at once. The oldest call goes
 * first, so that the block which is needed soonest is read soonest. */
#pragma once
#include <stdint.h>

#include "core/error.h"

typedef struct ws_pool ws_pool;

/* `thread` is below the pool's number of threads, or 0. */
typedef bool ws_piece(void *user, int thread, int64_t piece, ws_error *err);

/* Threads start at the first call that has use for them. With none, callers do their own work. NULL if memory
 * runs out. */
ws_pool *ws_pool_open(int threads);
void ws_pool_close(ws_pool *pool); /* accepts NULL */

/* Returns when every piece is done, or one has failed and the others have stopped. */
bool ws_pool_run(ws_pool *pool, int64_t count, ws_piece *work, void *user, ws_error *err);

/* For how long any call has been in progress. */
double ws_pool_busy_s(ws_pool *pool);
