/* A crew of threads that makes numbered items ahead of their use. An item's pieces are made in parallel, and
 * then one thread finishes it at a bench, while the rest go on to the next item's pieces. */
#pragma once
#include <pthread.h>
#include <stdint.h>

#include "core/error.h"

#define WS_CONVEYOR_DEPTH 32

typedef struct {
    /* Set by the owner. `count_pieces` gives at least 1. No two items are at one bench together. */
    void *user;
    int (*count_pieces)(void *user, int64_t item);
    bool (*make_piece)(void *user, int thread, int64_t item, int piece, ws_error *err);
    bool (*finish)(void *user, int bench, int64_t item, ws_error *err);
    int threads;
    int benches; /* with none, an item is done when its pieces are */
    int depth;   /* the most items that are begun and not released */

    bool running;
    pthread_t leader;
    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t has_work, has_news;
    struct {
        int pieces, made;
        bool done;
    } items[WS_CONVEYOR_DEPTH];
    int64_t released, to_finish, to_make;
    int64_t end; /* brought forward to an item that fails */
    int next_piece, making;
    unsigned busy_benches;
    bool stop, failed;
    ws_error failure;
    double making_s, making_since_s; /* while any piece was being made */
} ws_conveyor;

/* Starts on items [first, end). `running` says whether it could. The functions below need that it did. */
void ws_conveyor_start(ws_conveyor *conveyor, int64_t first, int64_t end);

/* Waits for an item, which must be within `depth` of those released. Fails if it or an earlier one did. */
bool ws_conveyor_await(ws_conveyor *conveyor, int64_t item, ws_error *err);

/* The owner has finished with the items before this. */
void ws_conveyor_release(ws_conveyor *conveyor, int64_t item);

/* Waits until the crew can do nothing more before a release. */
void ws_conveyor_await_idle(ws_conveyor *conveyor);

void ws_conveyor_stop(ws_conveyor *conveyor);
