#include "core/infile.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/io_log.h"
#include "core/plugin.h"
#include "core/psrdada.h"

#define RING_PREFIX "dada:"
enum { CACHED_BYTES = 1 << 20 }; /* what is still in a core's cache after it has been read */

struct ws_infile {
    int64_t blank_bytes; /* at its end, which are yet to be written */
    LIST_ENTRY(ws_infile) link;
    struct stat status;
    int fd;            /* -1 if each read reopens the file */
    ws_digest *digest; /* the I/O log's; NULL if nothing is recorded */
    ws_pipe *pipe;     /* in place of all those */
    char *real_path;
    char path[];
};

static LIST_HEAD(, ws_infile) inputs;
static pthread_mutex_t inputs_lock = PTHREAD_MUTEX_INITIALIZER;

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Descriptors are handed out lowest first, so a high one means that most of those below it are taken. */
static bool may_keep(int fd) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 2;
}

/* O_NONBLOCK keeps a named pipe from hanging the call, and means nothing to a regular file. */
static int open_regular(const char *path, const char *name, struct stat *status, ws_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, status) != 0)
        ws_fail(err, "%s: %s", name, strerror(errno));
    else if (!S_ISREG(status->st_mode))
        ws_fail(err, "%s: is %s, not a file", name,
                S_ISDIR(status->st_mode) ? "a folder" : "a pipe or device");
    else
        return fd;
    if (fd >= 0) close(fd);
    return -1;
}

static bool enter_in_io_log(ws_infile *file, const ws_place *place) {
    const struct timespec modified = file->status.st_mtim;
    const ws_io_log_input *input = ws_io_log_input_for(place->real, file->status.st_size,
                                                       modified.tv_sec * 1000000000LL + modified.tv_nsec);
    file->digest = input && ws_io_log_level_now() == WS_IO_LOG_HASHING ? input->digest : NULL;
    return input && ws_io_log_note(place, input, input->bytes, (ws_hash){0});
}

static ws_infile *open_file(const char *path, bool recorded, ws_error *err) {
    ws_place place;
    struct stat status;
    int fd =
        ws_place_find(path, WS_TO_READ, &place, err) ? open_regular(place.actual, path, &status, err) : -1;
    if (fd < 0) return NULL;
    size_t path_bytes = strlen(path) + 1;
    ws_infile *file = malloc(sizeof *file + path_bytes);
    if (file)
        *file =
            (ws_infile){.status = status, .fd = may_keep(fd) ? fd : -1, .real_path = strdup(place.actual)};
    if (!file || !file->real_path || (recorded && !enter_in_io_log(file, &place))) {
        ws_fail_memory(err);
        if (file) free(file->real_path);
        free(file);
        close(fd);
        return NULL;
    }
    memcpy(file->path, path, path_bytes);
    if (file->fd < 0) close(fd);
    pthread_mutex_lock(&inputs_lock);
    LIST_INSERT_HEAD(&inputs, file, link);
    pthread_mutex_unlock(&inputs_lock);
    return file;
}

ws_infile *ws_infile_open(const char *path, ws_error *err) {
    return open_file(path, ws_io_log_level_now() != WS_IO_LOG_OFF, err);
}

ws_infile *ws_infile_open_unrecorded(const char *path, ws_error *err) {
    return open_file(path, false, err);
}

static ws_infile *open_pipe(int fd, const char *name, const ws_run *run, ws_error *err) {
    if (fd < 0) return ws_fail_null(err, "%s: %s", name, strerror(errno));
    ws_infile *file = calloc(1, sizeof *file + strlen(name) + 1);
    if (!file) close(fd), ws_fail_memory(err);
    if (file && (file->pipe = ws_pipe_open(fd, file->real_path = strcpy(file->path, name), run, err)))
        return file;
    free(file);
    return NULL;
}

static ws_infile *open_ring(const char *name, const ws_run *run, ws_error *err) {
    const char *digits = name + strlen(RING_PREFIX);
    const size_t count = strspn(digits, "0123456789abcdefABCDEF");
    if (!count || count > 8 || digits[count])
        return ws_fail_null(err, "%s: a ring's key is up to 8 hexadecimal digits, as in dada:dada", name);
    if (ws_sandboxed()) return ws_fail_null(err, "%s: the sandbox cannot read a ring", name);
    ws_error why;
    const ws_psrdada *plugin = ws_plugin_table("psrdada", "ws_psrdada_plugin", WS_PSRDADA_VERSION, &why);
    if (!plugin)
        return ws_fail_null(err,
                            "%s: %s. Install PSRDADA with its shared library, libpsrdada.so, and then build "
                            "whistler with make PSRDADA=FOLDER, the folder that has its include and lib",
                            name, why.message);
    ws_feed feed;
    ws_infile *file = calloc(1, sizeof *file + strlen(name) + 1);
    if (!file) return ws_fail_memory(err), NULL;
    file->real_path = strcpy(file->path, name);
    if (plugin->open((unsigned)strtoul(digits, NULL, 16), file->path, &feed, err) &&
        (file->pipe = ws_pipe_open_feed(feed, file->path, run, err)))
        return file;
    free(file);
    return NULL;
}

ws_infile *ws_infile_open_any(const char *path, const ws_run *run, ws_error *err) {
    ws_place place;
    struct stat status;
    if (strcmp(path, "-") == 0)
        return isatty(STDIN_FILENO)
                   ? ws_fail_null(err, "standard input: is a terminal; pipe the data in, or name a file")
                   : open_pipe(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), "standard input", run, err);
    if (strncmp(path, RING_PREFIX, strlen(RING_PREFIX)) == 0 && !ws_place_exists(path))
        return open_ring(path, run, err);
    /* The name of a shell's <(command) is a link to no path, so only a sandbox follows it. */
    const char *actual = !ws_sandboxed()                                ? path
                         : ws_place_find(path, WS_TO_READ, &place, err) ? place.actual
                                                                        : "";
    if (stat(actual, &status) != 0 || !S_ISFIFO(status.st_mode)) return ws_infile_open(path, err);
    return open_pipe(open(actual, O_RDONLY | O_CLOEXEC | O_NONBLOCK), path, run, err);
}

ws_pipe *ws_infile_pipe(const ws_infile *file) {
    return file->pipe;
}

void ws_infile_close(ws_infile *file) {
    if (!file) return;
    if (file->pipe) {
        ws_pipe_close(file->pipe);
        free(file);
        return;
    }
    pthread_mutex_lock(&inputs_lock);
    LIST_REMOVE(file, link);
    pthread_mutex_unlock(&inputs_lock);
    if (file->fd >= 0) close(file->fd);
    free(file->real_path);
    free(file);
}

const char *ws_infile_path(const ws_infile *file) {
    return file->path;
}

const char *ws_infile_real_path(const ws_infile *file) {
    return file->real_path;
}

int64_t ws_infile_size(const ws_infile *file) {
    return file->pipe ? ws_pipe_bytes(file->pipe, NULL) : file->status.st_size - file->blank_bytes;
}

static bool read_fully(const ws_infile *file, int fd, int64_t offset, struct iovec *pieces, int npieces,
                       ws_error *err) {
    for (size_t done = 0;;) {
        for (; npieces > 0 && done >= pieces->iov_len; pieces++, npieces--)
            done -= pieces->iov_len;
        if (npieces == 0) return true;
        pieces->iov_base = (char *)pieces->iov_base + done;
        pieces->iov_len -= done;
        ssize_t got = preadv(fd, pieces, npieces, offset);
        if (got < 0 && errno != EINTR)
            return ws_fail(err, "%s: cannot read: %s", file->path, strerror(errno));
        if (got == 0)
            return ws_fail(err, "%s: the file has shrunk since it was opened: byte %lld of %lld is gone",
                           file->path, (long long)offset, (long long)file->status.st_size);
        done = got < 0 ? 0 : (size_t)got;
        offset += (int64_t)done;
    }
}

static bool scatter(const ws_infile *file, int64_t offset, struct iovec *pieces, int npieces, ws_error *err) {
    if (file->fd >= 0) return read_fully(file, file->fd, offset, pieces, npieces, err);
    struct stat status;
    int fd = open_regular(file->real_path, file->path, &status, err);
    if (fd < 0) return false;
    bool ok = same_file(&status, &file->status)
                  ? read_fully(file, fd, offset, pieces, npieces, err)
                  : ws_fail(err, "%s: the file has been replaced since it was opened", file->path);
    close(fd);
    return ok;
}

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* The one system call also brings the rest of the chunks at either end, unless they are hashed already. */
static bool read_hashing(const ws_infile *file, int64_t offset, char *dst, int64_t bytes, ws_error *err) {
    char head[WS_CHUNK_BYTES], tail[WS_CHUNK_BYTES];
    ws_digest *digest = file->digest;
    const int64_t size = file->status.st_size, end = offset + bytes;
    const int64_t before = ws_digest_has(digest, offset) ? 0 : offset % WS_CHUNK_BYTES;
    const int64_t after =
        ws_digest_has(digest, end - 1) ? 0 : smaller(-end & (WS_CHUNK_BYTES - 1), size - end);
    const int64_t in_head = smaller(bytes, WS_CHUNK_BYTES - before),
                  in_tail = smaller(bytes, end % WS_CHUNK_BYTES);
    const bool one_chunk = before && in_tail == bytes;
    struct iovec pieces[] = {
        {head, before}, {dst, bytes}, {one_chunk ? head + before + bytes : tail + in_tail, after}};
    if (!scatter(file, offset - before, pieces, 3, err)) return false;
    bool ok = ws_digest_add(digest, offset, dst, bytes, size);
    if (before) {
        memcpy(head + before, dst, in_head);
        ok &= ws_digest_add(digest, offset - before, head, before + in_head + (one_chunk ? after : 0), size);
    }
    if (after && !one_chunk) {
        memcpy(tail, dst + bytes - in_tail, in_tail);
        ok &= ws_digest_add(digest, end - in_tail, tail, in_tail + after, size);
    }
    return ok || ws_fail_memory(err);
}

bool ws_infile_read(const ws_infile *file, int64_t offset, void *dst, size_t bytes, ws_error *err) {
    if (file->pipe) return ws_pipe_read(file->pipe, offset, dst, bytes, err);
    if (!file->digest || offset < 0 || (int64_t)bytes > file->status.st_size - offset)
        return scatter(file, offset, &(struct iovec){dst, bytes}, 1, err);
    for (int64_t done = 0, count; done < (int64_t)bytes; done += count) {
        count = smaller((int64_t)bytes - done, CACHED_BYTES);
        if (!read_hashing(file, offset + done, (char *)dst + done, count, err)) return false;
    }
    return true;
}

bool ws_infile_drop_blank_end(ws_infile *file, ws_error *err) {
    enum { PROBE_BYTES = 64 << 10 };
    char probe[PROBE_BYTES];
    int64_t written = 0, blank = ws_infile_size(file) - PROBE_BYTES; /* the end lies between these */
    for (int64_t at = blank; written < blank; at = (written + blank) / 2) {
        if (!ws_infile_read(file, at, probe, PROBE_BYTES, err)) return false;
        int used = PROBE_BYTES;
        while (used && !probe[used - 1])
            used--;
        if (used && at == blank) return true;
        if (used)
            written = at + used;
        else
            blank = at;
    }
    if (file->status.st_size > PROBE_BYTES) file->blank_bytes = file->status.st_size - written;
    return true;
}

int64_t ws_infile_blank_bytes(const ws_infile *file) {
    return file->blank_bytes;
}

bool ws_infile_hash(const ws_infile *file, int64_t from, int64_t to, ws_digest *digest, ws_error *err) {
    if (!digest) digest = file->digest;
    if (!digest) return true;
    const int64_t size = file->status.st_size;
    to = smaller(to, size);
    char *buffer = malloc(CACHED_BYTES);
    bool ok = buffer || ws_fail_memory(err);
    for (int64_t at = from - from % WS_CHUNK_BYTES, end; buffer && ok && at < to; at = end) {
        for (end = at; end < to && end - at < CACHED_BYTES && !ws_digest_has(digest, end);)
            end = smaller(end + WS_CHUNK_BYTES, size);
        if (end == at)
            end += WS_CHUNK_BYTES;
        else
            ok = scatter(file, at, &(struct iovec){buffer, end - at}, 1, err) &&
                 (ws_digest_add(digest, at, buffer, end - at, size) || ws_fail_memory(err));
    }
    free(buffer);
    return ok;
}

bool ws_is_input(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return false;
    pthread_mutex_lock(&inputs_lock);
    const ws_infile *file = LIST_FIRST(&inputs);
    while (file && !same_file(&file->status, &status))
        file = LIST_NEXT(file, link);
    pthread_mutex_unlock(&inputs_lock);
    return file != NULL;
}
