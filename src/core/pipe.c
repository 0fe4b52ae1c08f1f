#include "core/pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/shared.h"

enum { HEAD_BYTES = 2 << 20, READ_BYTES = 1 << 20, POLL_MS = 100 };

struct ws_pipe {
    int fd;
    const char *name;
    volatile sig_atomic_t *interrupted;
    char *ring;       /* byte i is at i mod capacity */
    int64_t capacity; /* whole chunks, so that none is hashed in two parts */
    int64_t first_byte, spectrum_bits;
    bool warned;
    _Atomic int64_t first, end; /* of the bytes in the ring */
    atomic_bool ended, stopped;
    pthread_mutex_t filling; /* over the descriptor and the hash */
    ws_hash hash;            /* of whole chunks */
};

static bool fail_spent(const ws_pipe *self, ws_error *err) {
    return ws_fail(err, "%s: is a pipe, and cannot be read a second time; save it to a file first",
                   self->name);
}

static void hash_chunk(const ws_pipe *self, int64_t at, int64_t bytes, ws_hash *hash) {
    ws_hash_add(hash, at / WS_CHUNK_BYTES, self->ring + at % self->capacity, bytes);
}

/* The wait is short, since Ctrl-C may be delivered to another thread. */
static bool receive(ws_pipe *self, int64_t end, ws_error *err) {
    if (self->stopped) return fail_spent(self, err);
    if (self->interrupted && *self->interrupted) return ws_fail(err, "interrupted");
    if (poll(&(struct pollfd){self->fd, .events = POLLIN}, 1, POLL_MS) <= 0) return true;
    const int64_t at = self->end % self->capacity;
    const int64_t room = WS_MIN(WS_MIN(self->capacity - at, end - self->end), READ_BYTES);
    self->first = WS_MAX(self->first, self->end + room - self->capacity);
    const ssize_t got = read(self->fd, self->ring + at, room);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN ||
               ws_fail(err, "%s: cannot read: %s", self->name, strerror(errno));
    for (int64_t chunk = self->end / WS_CHUNK_BYTES; chunk < (self->end + got) / WS_CHUNK_BYTES; chunk++)
        hash_chunk(self, chunk * WS_CHUNK_BYTES, WS_CHUNK_BYTES, &self->hash);
    self->end += got;
    self->ended = got == 0;
    return true;
}

static bool fill(ws_pipe *self, int64_t end, ws_error *err) {
    bool ok = true;
    while (ok && self->end < end && !self->ended) {
        pthread_mutex_lock(&self->filling);
        ok = self->end >= end || self->ended || receive(self, end, err);
        pthread_mutex_unlock(&self->filling);
    }
    return ok;
}

ws_pipe *ws_pipe_open(int fd, const char *name, const ws_run *run, ws_error *err) {
    ws_pipe *self = malloc(sizeof *self);
    if (!self) {
        close(fd);
        return ws_fail_null(err, "%s: out of memory", name);
    }
    *self = (ws_pipe){
        fd, name, run->interrupted, malloc(HEAD_BYTES), HEAD_BYTES, .filling = PTHREAD_MUTEX_INITIALIZER};
    fcntl(fd, F_SETPIPE_SZ, READ_BYTES); /* fewer system calls, where that is allowed */
    if (self->ring ? fill(self, HEAD_BYTES, err) : ws_fail_memory(err)) return self;
    ws_pipe_close(self);
    return NULL;
}

void ws_pipe_close(ws_pipe *self) {
    ws_pipe_finish(self);
    free(self);
}

const char *ws_pipe_name(const ws_pipe *self) {
    return self->name;
}

int64_t ws_pipe_bytes(ws_pipe *self, ws_hash *hash) {
    const int64_t rest = self->end % WS_CHUNK_BYTES;
    if (hash) *hash = self->hash;
    if (hash && rest && self->ring) hash_chunk(self, self->end - rest, rest, hash);
    return self->end;
}

bool ws_pipe_read(ws_pipe *self, int64_t offset, void *dst, size_t bytes, ws_error *err) {
    if (offset < 0 || offset + (int64_t)bytes > self->end)
        return ws_fail(err, "%s: the pipe has not reached byte %lld", self->name, (long long)offset);
    if (offset < self->first) return fail_spent(self, err);
    const size_t at = offset % self->capacity, before_wrap = WS_MIN(bytes, self->capacity - at);
    memcpy(dst, self->ring + at, before_wrap);
    memcpy((char *)dst + before_wrap, self->ring, bytes - before_wrap);
    return offset >= self->first || fail_spent(self, err); /* another thread may have written over them */
}

void ws_pipe_describe(ws_pipe *self, int64_t first_byte, int64_t spectrum_bits) {
    self->first_byte = first_byte, self->spectrum_bits = spectrum_bits;
}

size_t ws_pipe_hold(ws_pipe *self, int64_t count, const ws_run *run, ws_error *err) {
    if (self->stopped) return fail_spent(self, err);
    const size_t bytes = (count * self->spectrum_bits / 8 / WS_CHUNK_BYTES + 2) * WS_CHUNK_BYTES;
    if (self->ended || self->first || (int64_t)bytes <= self->capacity) return self->capacity;
    const size_t allowed = ws_run_host_memory(run);
    char *ring = bytes <= allowed ? realloc(self->ring, bytes) : NULL;
    if (!ring)
        return ws_fail(err,
                       "%s: is a pipe, of which the latest %zu MiB must stay in memory, and %zu MiB is "
                       "available: raise --memory, or try a lower DM or width",
                       self->name, (bytes >> 20) + 1, allowed >> 20);
    self->ring = ring, self->capacity = (int64_t)bytes;
    return bytes;
}

bool ws_pipe_await(ws_pipe *self, int64_t count, ws_error *err) {
    const int64_t end = self->first_byte + (count * self->spectrum_bits + 7) / 8;
    return fill(self, end, err) &&
           (end <= self->end || ws_fail(err, "%s: ends at byte %lld", self->name, (long long)self->end));
}

int64_t ws_pipe_length(ws_pipe *self, const ws_run *run) {
    if (!self->ended) return -1;
    const int64_t bits = 8 * (self->end - self->first_byte), count = bits / self->spectrum_bits;
    const int64_t spare_bytes = bits % self->spectrum_bits / 8;
    if (spare_bytes && !self->warned)
        ws_run_warn(
            run,
            "%s: ends %lld bytes into a spectrum, so its writer may have died; reading the %lld whole ones",
            self->name, (long long)spare_bytes, (long long)count);
    self->warned = true;
    return count;
}

void ws_pipe_stop(ws_pipe *self) {
    if (self) self->stopped = true;
}

void ws_pipe_finish(ws_pipe *self) {
    if (!self || self->fd < 0) return;
    ws_pipe_bytes(self, &self->hash);
    close(self->fd);
    free(self->ring);
    self->fd = -1, self->ring = NULL;
    self->first = self->end;
    self->stopped = true;
}
