#include "sched/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define QUEUE_BYTES ((size_t)2 << 20)
#define LINE_BYTES 64

typedef struct {
    alignas(LINE_BYTES) _Atomic size_t written;
    alignas(LINE_BYTES) _Atomic size_t read;
    alignas(LINE_BYTES) atomic_bool rung; /* this queue's reader has yet to answer */
    alignas(LINE_BYTES) char bytes[QUEUE_BYTES];
} queue;

struct ws_queues {
    queue to[2];
};

static bool map_queues(ws_channel *channel, int memory) {
    void *at = mmap(NULL, sizeof *channel->queues, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    channel->queues = at == MAP_FAILED ? NULL : at;
    return channel->queues != NULL;
}

bool ws_channel_open(ws_channel *channel, int peer_fds[2], ws_error *err) {
    int bells[2], memory = memfd_create("whistler-queues", MFD_CLOEXEC);
    *channel = (ws_channel){0};
    if (memory >= 0 && ftruncate(memory, sizeof *channel->queues) == 0 && map_queues(channel, memory) &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, bells) == 0) {
        channel->bell = bells[0];
        peer_fds[0] = bells[1];
        peer_fds[1] = memory;
        return true;
    }
    ws_fail(err, "cannot make a worker's queue: %m");
    if (channel->queues) munmap(channel->queues, sizeof *channel->queues);
    if (memory >= 0) close(memory);
    channel->queues = NULL;
    return false;
}

bool ws_channel_attach(ws_channel *channel, const int fds[2], ws_error *err) {
    *channel = (ws_channel){.bell = fds[0], .side = 1};
    if (lseek(fds[1], 0, SEEK_END) != sizeof *channel->queues || !map_queues(channel, fds[1]))
        return ws_fail(err, "workers are started by whistler itself, not by hand");
    close(fds[1]);
    fcntl(channel->bell, F_SETFD, FD_CLOEXEC); /* or a task's own children would hide its death */
    return true;
}

void ws_channel_close(ws_channel *channel) {
    if (!channel->queues) return;
    munmap(channel->queues, sizeof *channel->queues);
    close(channel->bell);
    channel->queues = NULL;
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

size_t ws_channel_write(ws_channel *channel, const void *data, size_t bytes) {
    queue *out = &channel->queues->to[!channel->side];
    const size_t written = out->written, at = written % QUEUE_BYTES;
    bytes = least(bytes, QUEUE_BYTES - (written - out->read));
    const size_t to_end = least(bytes, QUEUE_BYTES - at);
    memcpy(out->bytes + at, data, to_end);
    memcpy(out->bytes, (const char *)data + to_end, bytes - to_end);
    out->written = written + bytes;
    return bytes;
}

size_t ws_channel_readable(const ws_channel *channel) {
    const queue *in = &channel->queues->to[channel->side];
    return in->written - in->read;
}

size_t ws_channel_read(ws_channel *channel, void *data, size_t bytes) {
    queue *in = &channel->queues->to[channel->side];
    const size_t read = in->read, at = read % QUEUE_BYTES;
    bytes = least(bytes, in->written - read);
    const size_t to_end = least(bytes, QUEUE_BYTES - at);
    memcpy(data, in->bytes + at, to_end);
    memcpy((char *)data + to_end, in->bytes, bytes - to_end);
    in->read = read + bytes;
    if (bytes && in->written - read == QUEUE_BYTES)
        ws_channel_ring(channel); /* the writer may wait for room */
    return bytes;
}

void ws_channel_ring(ws_channel *channel) {
    if (!atomic_exchange(&channel->queues->to[!channel->side].rung, true))
        send(channel->bell, "", 1, MSG_NOSIGNAL);
}

bool ws_channel_answer(ws_channel *channel) {
    char rings[16];
    const ssize_t got = recv(channel->bell, rings, sizeof rings, 0);
    channel->queues->to[channel->side].rung = false;
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}
