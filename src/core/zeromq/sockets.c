#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <zmq.h>

#include "core/zeromq.h"

#define MOST_SOCKETS 8
#define MOST_FRAME_BYTES (64 << 20)
#define LINGER_MS 500
/* ZeroMQ's own 1000 would drop the end of a cell's output while a slow browser catches up. */
#define MOST_UNSENT 100000

static void *context, *sockets[MOST_SOCKETS];
static int nsockets;

static bool set(void *socket, int option, int value) {
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

static void *bind_socket(const char *endpoint, bool publishes, const char *curve_secret, ws_error *err) {
    if (nsockets == MOST_SOCKETS) return ws_fail_null(err, "more than %d sockets", MOST_SOCKETS);
    if (!context) context = zmq_ctx_new();
    void *socket = zmq_socket(context, publishes ? ZMQ_PUB : ZMQ_ROUTER);
    if (socket) sockets[nsockets++] = socket;
    const int64_t most_bytes = MOST_FRAME_BYTES;
    bool ok = socket && set(socket, ZMQ_LINGER, LINGER_MS) && set(socket, ZMQ_SNDHWM, MOST_UNSENT) &&
              set(socket, ZMQ_IPV6, strstr(endpoint, "://[") != NULL) &&
              (publishes || set(socket, ZMQ_ROUTER_HANDOVER, true)) && /* to a client that reconnects */
              zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &most_bytes, sizeof most_bytes) == 0;
    if (ok && curve_secret)
        ok = set(socket, ZMQ_CURVE_SERVER, true) &&
             zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, curve_secret, strlen(curve_secret) + 1) == 0;
    if (ok && zmq_bind(socket, endpoint) == 0) return socket;
    return ws_fail_null(err, "cannot listen on %s: %s", endpoint, zmq_strerror(errno));
}

static void close_all(void) {
    while (nsockets)
        zmq_close(sockets[--nsockets]);
    if (context) zmq_ctx_term(context);
    context = NULL;
}

static void send_frame(void *socket, const void *frame, size_t bytes, bool more) {
    while (zmq_send(socket, frame, bytes, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0)) < 0 && errno == EINTR)
        continue;
}

static const void *receive_frame(void *socket, size_t *bytes, bool *more) {
    static zmq_msg_t frame;
    static bool started;
    if (!started) started = zmq_msg_init(&frame) == 0;
    while (zmq_msg_recv(&frame, socket, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR) return NULL;
    *bytes = zmq_msg_size(&frame);
    *more = zmq_msg_more(&frame);
    return *bytes ? zmq_msg_data(&frame) : "";
}

static void poll_items(ws_polled *items, int count, long timeout_ms) {
    zmq_pollitem_t polled[WS_ZEROMQ_MOST_POLLED];
    for (int i = 0; i < count; i++)
        polled[i] = (zmq_pollitem_t){.socket = items[i].socket, .fd = items[i].fd, .events = ZMQ_POLLIN};
    const bool any = zmq_poll(polled, count, timeout_ms) > 0;
    for (int i = 0; i < count; i++)
        items[i].ready = any && polled[i].revents;
}

static void sign(const void *key, size_t key_bytes, const void *text, size_t bytes,
                 char signature[WS_SIGNATURE_CHARS + 1]) {
    crypto_auth_hmacsha256_state state;
    unsigned char digest[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_init(&state, key, key_bytes);
    crypto_auth_hmacsha256_update(&state, text, bytes);
    crypto_auth_hmacsha256_final(&state, digest);
    sodium_bin2hex(signature, WS_SIGNATURE_CHARS + 1, digest, sizeof digest);
}

static bool equal(const void *a, const void *b, size_t bytes) {
    return sodium_memcmp(a, b, bytes) == 0;
}

const ws_zeromq ws_zeromq_plugin = {
    WS_ZEROMQ_VERSION, bind_socket, close_all, send_frame, receive_frame, poll_items, sign, equal,
};
