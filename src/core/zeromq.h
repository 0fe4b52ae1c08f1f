/* ZeroMQ's sockets, and the signatures on Jupyter's messages. The plugin's table, for one thread. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "core/error.h"

#define WS_ZEROMQ_VERSION 1
#define WS_ZEROMQ_MOST_POLLED 8
#define WS_SIGNATURE_CHARS 64

/* A socket, or if that is NULL a file descriptor. */
typedef struct {
    void *socket;
    int fd;
    bool ready;
} ws_polled;

typedef struct {
    int version;
    /* A ROUTER socket, or a PUB one. With a secret key (Z85), it speaks only CurveZMQ. NULL on failure. */
    void *(*bind)(const char *endpoint, bool publishes, const char *curve_secret, ws_error *err);
    /* Closes them all, after a moment for what is yet to be sent. */
    void (*close_all)(void);
    /* Never blocks: a frame that nobody can take is dropped. */
    void (*send)(void *socket, const void *frame, size_t bytes, bool more);
    /* The next frame, which lasts until the next call; NULL if there is none. */
    const void *(*receive)(void *socket, size_t *bytes, bool *more);
    /* Sets `ready` on those that can be read or have ended. A signal cuts the wait short. */
    void (*poll)(ws_polled *items, int count, long timeout_ms);
    /* HMAC-SHA256 (RFC 2104), in hexadecimal. */
    void (*sign)(const void *key, size_t key_bytes, const void *text, size_t bytes,
                 char signature[WS_SIGNATURE_CHARS + 1]);
    /* Takes the same time wherever they differ. */
    bool (*equal)(const void *a, const void *b, size_t bytes);
} ws_zeromq;
