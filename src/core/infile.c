#include "core/infile.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

struct ws_infile {
    LIST_ENTRY(ws_infile) link;
    struct stat status;
    int fd; /* -1 if each read reopens the file */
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

ws_infile *ws_infile_open(const char *path, ws_error *err) {
    struct stat status;
    int fd = open_regular(path, path, &status, err);
    if (fd < 0) return NULL;
    size_t path_bytes = strlen(path) + 1;
    ws_infile *file = malloc(sizeof *file + path_bytes);
    char *real_path = file ? realpath(path, NULL) : NULL;
    if (!real_path) {
        ws_fail(err, "%s: %s", path, strerror(errno));
        free(file);
        close(fd);
        return NULL;
    }
    *file = (ws_infile){.status = status, .fd = may_keep(fd) ? fd : -1, .real_path = real_path};
    memcpy(file->path, path, path_bytes);
    if (file->fd < 0) close(fd);
    pthread_mutex_lock(&inputs_lock);
    LIST_INSERT_HEAD(&inputs, file, link);
    pthread_mutex_unlock(&inputs_lock);
    return file;
}

void ws_infile_close(ws_infile *file) {
    if (!file) return;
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
    return file->status.st_size;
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

bool ws_infile_scatter(const ws_infile *file, int64_t offset, struct iovec *pieces, int npieces,
                       ws_error *err) {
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

bool ws_infile_read(const ws_infile *file, int64_t offset, void *dst, size_t bytes, ws_error *err) {
    return ws_infile_scatter(file, offset, &(struct iovec){dst, bytes}, 1, err);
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
