#include "core/outfile.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/infile.h"
#include "core/io_log.h"
#include "core/paths.h"

#define MAX_BYTES (1LL << 46)
#define DAY_S 86400
#define HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"

struct ws_outfile {
    int fd;
    int64_t appended;
    const char *partial;      /* while it is being opened, the tag of a partial output */
    bool kept;                /* if it is not committed */
    ws_digest *digest;        /* NULL if nothing is recorded */
    char path[PATH_MAX];      /* as given, for messages */
    ws_place place;           /* through any link, so that the link survives */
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

static bool may_replace(const ws_outfile *out, const struct stat *status, ws_error *err) {
    const char *path = out->path;
    if (!S_ISREG(status->st_mode))
        return ws_fail(err, "%s: cannot write: it is %s", path,
                       S_ISDIR(status->st_mode) ? "a folder" : "a pipe or device");
    if (ws_is_input(out->place.actual))
        return ws_fail(err, "%s: is open as an input and will not be replaced; choose another name", path);
    if (ws_io_log_protects(out->place.real))
        return ws_fail(
            err, "%s: is an input of this run and will not be replaced; choose another name, or remove it",
            path);
    return access(out->place.actual, W_OK) == 0 || fail_writing(path, err);
}

/* Removes the files beside `path` that are named `start` and then `pattern`, unless a writer has locked them.
 * Where a lock might not show, they must also have lain unchanged for a day. */
static void remove_abandoned(const char *path, const char *start, const char *pattern, bool elsewhere) {
    char name[PATH_MAX + 1];
    snprintf(name, sizeof name, "%.*s.", folder_length(path), path);
    DIR *folder = opendir(name);
    if (!folder) return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, start, strlen(start)) != 0 ||
            fnmatch(pattern, entry->d_name + strlen(start), 0) != 0)
            continue;
        const int fd = openat(dirfd(folder), entry->d_name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0) continue;
        const bool locked = flock(fd, LOCK_EX | LOCK_NB) == 0;
        struct stat status;
        if ((locked || errno != EWOULDBLOCK) && fstat(fd, &status) == 0 &&
            ((locked && !elsewhere) || time(NULL) - status.st_mtime >= DAY_S))
            unlinkat(dirfd(folder), entry->d_name, 0);
        close(fd);
    }
    closedir(folder);
}

/* The lock lasts until the writer closes the file or dies. Another run may remove the file just before that.
 */
static void open_locked(ws_outfile *out, int flags) {
    struct stat status;
    while ((out->fd = open(out->temporary, O_RDWR | O_CREAT | O_CLOEXEC | flags, 0666)) >= 0 &&
           flock(out->fd, LOCK_SH) == 0 && fstat(out->fd, &status) == 0 && status.st_nlink == 0)
        close(out->fd);
}

/* Not mkstemp, whose private mode would ignore the umask and a shared folder's default permissions. The name
 * starts with the node's, since some file systems show a lock only on the node that took it. */
static bool create_temporary(ws_outfile *out, ws_error *err) {
    static ws_paths cleared;
    char host[HOST_NAME_MAX + 1] = "", start[32];
    gethostname(host, HOST_NAME_MAX);
    snprintf(start, sizeof start, ".whistler-%08x", XXH32(host, strlen(host), 0));
    const int length =
        snprintf(out->temporary, PATH_MAX, "%.*s", folder_length(out->place.actual), out->place.actual);
    if (!ws_paths_have(&cleared, out->temporary) && ws_paths_add(&cleared, out->temporary)) {
        remove_abandoned(out->temporary, start, HEX4 HEX4 HEX4 HEX4 ".part", false);
        remove_abandoned(out->temporary, ".whistler-", HEX4 HEX4 "*.part", true);
    }
    unsigned long long tag;
    errno = ENAMETOOLONG;
    if (getrandom(&tag, sizeof tag, 0) == sizeof tag &&
        snprintf(out->temporary + length, PATH_MAX - length, "%s%016llx.part", start, tag) <
            PATH_MAX - length)
        open_locked(out, O_EXCL);
    if (out->fd >= 0) return true;
    out->temporary[0] = '\0';
    return fail_writing(out->path, err);
}

static bool open_partial(ws_outfile *out, ws_error *err) {
    out->kept = true;
    errno = ENAMETOOLONG;
    if (snprintf(out->temporary, PATH_MAX, "%s.%08x.part", out->place.actual,
                 XXH32(out->partial, strlen(out->partial), 0)) < PATH_MAX)
        open_locked(out, O_NOFOLLOW);
    return out->fd >= 0 || fail_writing(out->path, err);
}

static bool start(ws_outfile *out, const char *path, ws_error *err) {
    if (!path[0]) return ws_fail(err, "cannot write a file with an empty name");
    snprintf(out->path, PATH_MAX, "%s", path);
    if (!ws_place_find(path, WS_TO_WRITE, &out->place, err)) return false;
    struct stat status;
    bool exists = stat(out->place.actual, &status) == 0;
    if (!exists && errno != ENOENT) return fail_writing(path, err);
    if (exists && !may_replace(out, &status, err)) return false;
    if (path[strlen(path) - 1] == '/')
        return ws_fail(err, "%s: cannot write: its folder does not exist", path);
    if (ws_io_log_level_now() == WS_IO_LOG_HASHING && !(out->digest = ws_digest_new(MAX_BYTES)))
        return ws_fail_memory(err);
    if (!(out->partial ? open_partial(out, err) : create_temporary(out, err))) return false;
    if (exists) fchmod(out->fd, status.st_mode & 0777); /* some file systems have no modes */
    return true;
}

ws_outfile *ws_outfile_open_partial(const char *path, const char *tag, ws_error *err) {
    ws_outfile *out = calloc(1, sizeof *out);
    if (!out) {
        ws_fail_memory(err);
        return NULL;
    }
    out->fd = -1;
    out->partial = tag;
    if (start(out, path, err)) return out;
    ws_outfile_close(out);
    return NULL;
}

ws_outfile *ws_outfile_open(const char *path, ws_error *err) {
    return ws_outfile_open_partial(path, NULL, err);
}

bool ws_outfile_hash(const ws_outfile *out, int64_t offset, int64_t bytes, uint64_t *hash, ws_error *err) {
    char buffer[1 << 16];
    *hash = 0;
    for (const int64_t end = offset + bytes; offset < end;) {
        const int64_t room = (int64_t)sizeof buffer - offset % WS_CHUNK_BYTES;
        const size_t wanted = (size_t)(end - offset < room ? end - offset : room);
        const ssize_t got = pread(out->fd, buffer, wanted, offset);
        if (got < 0) return fail_writing(out->path, err);
        if (got == 0) break;
        *hash = XXH3_64bits_withSeed(buffer, (size_t)got, *hash);
        /* Other processes wrote a partial output, and this spares the record reading it again. */
        if (out->digest && !ws_digest_add(out->digest, offset, buffer, (size_t)got, -1))
            return ws_fail_memory(err);
        offset += got;
    }
    return true;
}

bool ws_outfile_write_at(const ws_outfile *out, int64_t offset, const void *data, size_t bytes,
                         ws_error *err) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = pwrite(out->fd, (const char *)data + done, bytes - done, offset + (int64_t)done);
        if (written < 0 && errno != EINTR) return fail_writing(out->path, err);
        if (written > 0) done += (size_t)written;
    }
    /* Starts the disk on it now, so that little is left to wait for when the file is committed. */
    if (bytes >= 1 << 18) sync_file_range(out->fd, offset, (off64_t)bytes, SYNC_FILE_RANGE_WRITE);
    if (!out->digest) return true;
    ws_digest_spoil(out->digest, offset, bytes);
    return ws_digest_add(out->digest, offset, data, bytes, -1) || ws_fail_memory(err);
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

/* Only the chunks that no one write filled are read back. */
static bool complete_digest(const ws_outfile *out, int64_t *size, ws_error *err) {
    *size = lseek(out->fd, 0, SEEK_END);
    ws_digest_drop_spoilt(out->digest);
    for (int64_t at = 0; at < *size; at += WS_CHUNK_BYTES) {
        if (ws_digest_has(out->digest, at)) continue;
        char chunk[WS_CHUNK_BYTES];
        const int64_t bytes = *size - at < WS_CHUNK_BYTES ? *size - at : WS_CHUNK_BYTES;
        if (pread(out->fd, chunk, bytes, at) != bytes) return fail_writing(out->path, err);
        if (!ws_digest_add(out->digest, at, chunk, bytes, *size)) return ws_fail_memory(err);
    }
    return true;
}

bool ws_outfile_commit(ws_outfile *out, ws_error *err) {
    int64_t size = 0;
    if (out->digest && !complete_digest(out, &size, err)) return false;
    if (!ws_outfile_flush(out, err)) return false;
    if (rename(out->temporary, out->place.actual) != 0) return fail_writing(out->path, err);
    close(out->fd); /* only now, for its lock */
    out->fd = -1;
    out->temporary[0] = '\0';
    if (out->kept) /* partial outputs that runs with other options left */
        remove_abandoned(out->place.actual, out->place.actual + folder_length(out->place.actual),
                         "." HEX4 HEX4 ".part", false);
    sync_folder(out->place.actual);
    const ws_hash hash = out->digest ? ws_digest_total(out->digest) : (ws_hash){0};
    if (ws_io_log_level_now() != WS_IO_LOG_OFF && !ws_io_log_note(&out->place, NULL, size, hash))
        return ws_fail_memory(err);
    return ws_sandbox_allow(out->place.real, false, err);
}

void ws_outfile_close(ws_outfile *out) {
    if (!out) return;
    if (out->fd >= 0) close(out->fd);
    if (out->temporary[0] && !out->kept) unlink(out->temporary);
    ws_digest_free(out->digest);
    free(out);
}

bool ws_write_file(const char *path, const void *data, size_t bytes, ws_error *err) {
    ws_outfile *out = ws_outfile_open(path, err);
    bool ok = out && ws_outfile_write(out, data, bytes, err) && ws_outfile_commit(out, err);
    ws_outfile_close(out);
    return ok;
}
