#include "core/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/infile.h"

struct ws_outfile {
    int fd;
    int64_t appended;
    char path[PATH_MAX];      /* as given, for messages */
    char target[PATH_MAX];    /* through any link, so that the link survives */
    char temporary[PATH_MAX]; /* empty when there is nothing to remove */
};

static bool fail_writing(const char *path, ws_error *err) {
    return ws_fail(err, "%s: cannot write: %s", path, strerror(errno));
}

/* The length of the folder part, with its final slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static bool may_replace(const char *path, const struct stat *status, ws_error *err) {
    if (!S_ISREG(status->st_mode))
        return ws_fail(err, "%s: cannot write: it is %s", path,
                       S_ISDIR(status->st_mode) ? "a folder" : "a pipe or device");
    if (ws_is_input(path))
        return ws_fail(err, "%s: is open as an input and will not be replaced; choose another name", path);
    return access(path, W_OK) == 0 || fail_writing(path, err);
}

/* Not mkstemp, whose private mode would ignore the umask and a shared folder's default permissions. */
static bool create_temporary(ws_outfile *out, ws_error *err) {
    unsigned long long tag;
    if (getrandom(&tag, sizeof tag, 0) != sizeof tag) return fail_writing(out->path, err);
    errno = ENAMETOOLONG;
    if (snprintf(out->temporary, PATH_MAX, "%.*s.whistler-%016llx.part", folder_length(out->target),
                 out->target, tag) < PATH_MAX)
        out->fd = open(out->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (out->fd >= 0) return true;
    out->temporary[0] = '\0';
    if (errno == ENOENT) return ws_fail(err, "%s: cannot write: its folder does not exist", out->path);
    return fail_writing(out->path, err);
}

static bool start(ws_outfile *out, const char *path, ws_error *err) {
    if (!path[0]) return ws_fail(err, "cannot write a file with an empty name");
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno != ENOENT) return fail_writing(path, err);
    if (exists && !may_replace(path, &status, err)) return false;
    snprintf(out->path, PATH_MAX, "%s", path);
    if (!realpath(path, out->target)) snprintf(out->target, PATH_MAX, "%s", path);
    if (!create_temporary(out, err)) return false;
    if (exists) fchmod(out->fd, status.st_mode & 0777); /* some file systems have no modes */
    return true;
}

ws_outfile *ws_outfile_open(const char *path, ws_error *err) {
    ws_outfile *out = calloc(1, sizeof *out);
    if (!out) {
        ws_fail_memory(err);
        return NULL;
    }
    out->fd = -1;
    if (start(out, path, err)) return out;
    ws_outfile_close(out);
    return NULL;
}

bool ws_outfile_write_at(const ws_outfile *out, int64_t offset, const void *data, size_t bytes,
                         ws_error *err) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = pwrite(out->fd, (const char *)data + done, bytes - done, offset + (int64_t)done);
        if (written < 0 && errno != EINTR) return fail_writing(out->path, err);
        if (written > 0) done += (size_t)written;
    }
    return true;
}

bool ws_outfile_write(ws_outfile *out, const void *data, size_t bytes, ws_error *err) {
    if (!ws_outfile_write_at(out, out->appended, data, bytes, err)) return false;
    out->appended += (int64_t)bytes;
    return true;
}

/* Makes the rename durable where it can be: a folder need not be readable, nor support fsync. */
static void sync_folder(const char *path) {
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return;
    fsync(fd);
    close(fd);
}

bool ws_outfile_flush(const ws_outfile *out, ws_error *err) {
    return fsync(out->fd) == 0 || fail_writing(out->path, err);
}

bool ws_outfile_commit(ws_outfile *out, ws_error *err) {
    if (!ws_outfile_flush(out, err)) return false;
    int closed = close(out->fd);
    out->fd = -1;
    if (closed != 0 || rename(out->temporary, out->target) != 0) return fail_writing(out->path, err);
    out->temporary[0] = '\0';
    sync_folder(out->target);
    return true;
}

void ws_outfile_close(ws_outfile *out) {
    if (!out) return;
    if (out->fd >= 0) close(out->fd);
    if (out->temporary[0]) unlink(out->temporary);
    free(out);
}

bool ws_write_file(const char *path, const void *data, size_t bytes, ws_error *err) {
    ws_outfile *out = ws_outfile_open(path, err);
    bool ok = out && ws_outfile_write(out, data, bytes, err) && ws_outfile_commit(out, err);
    ws_outfile_close(out);
    return ok;
}
