/* What joins a process to one of its workers: a queue of bytes each way in shared memory, and a socket that
 * wakes the other side and closes when it dies. The memory has no name, so it goes with the last process.
 * No call blocks. */
#pragma once
#include <stddef.h>

#include "core/error.h"

typedef struct {
    struct ws_queues *queues; /* NULL once closed */
    int bell;                 /* the doorbell: readable when the other side has written, made room or gone */
    int side;
} ws_channel;

/* The parent's end. The caller hands `peer_fds` to the worker, and closes them. */
bool ws_channel_open(ws_channel *channel, int peer_fds[2], ws_error *err);
/* The worker's end. It takes over the descriptors. */
bool ws_channel_attach(ws_channel *channel, const int fds[2], ws_error *err);
void ws_channel_close(ws_channel *channel);

/* These return how many bytes they moved. */
size_t ws_channel_write(ws_channel *channel, const void *data, size_t bytes);
size_t ws_channel_read(ws_channel *channel, void *data, size_t bytes);
size_t ws_channel_readable(const ws_channel *channel);

/* Tells the other side to look at the queues. Calls are free until it has answered. */
void ws_channel_ring(ws_channel *channel);
/* To call when the bell is readable, before looking at the queues. False if the other side has gone. */
bool ws_channel_answer(ws_channel *channel);
