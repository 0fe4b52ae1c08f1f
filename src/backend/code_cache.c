#include "backend/code_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/place.h"

#define ENTRY_PATH_BYTES (PATH_MAX + 64)

static bool name_folder(char folder[PATH_MAX]) {
    static const char *const homes[][2] = {{"WHISTLER_CACHE", "kernels"},
                                           {"XDG_CACHE_HOME", "whistler/kernels"},
                                           {"HOME", ".cache/whistler/kernels"}};
    for (size_t i = 0; i < sizeof homes / sizeof *homes; i++) {
        const char *home = getenv(homes[i][0]);
        if (home && *home) return snprintf(folder, PATH_MAX, "%s/%s/", home, homes[i][1]) < PATH_MAX;
    }
    return false;
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* -1 if there can be no such file. */
static int open_entry(XXH128_hash_t key, char path[ENTRY_PATH_BYTES]) {
    char folder[PATH_MAX];
    if (!name_folder(folder)) return -1;
    snprintf(path, ENTRY_PATH_BYTES, "%s%016" PRIx64 "%016" PRIx64, folder, key.high64, key.low64);
    make_folders(folder);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 ? fd : open(path, O_RDONLY | O_CLOEXEC);
}

/* An entry is the code and then its hash, so a reader needs no lock to tell whether it is whole. */
static bool read_entry(int fd, uint64_t seed, ws_bytes *binary) {
    struct stat status;
    uint64_t hash;
    if (fstat(fd, &status) != 0 || status.st_size <= (off_t)sizeof hash) return false;
    size_t size = (size_t)status.st_size - sizeof hash;
    char *bytes = malloc(size);
    bool whole = bytes && pread(fd, bytes, size, 0) == (ssize_t)size &&
                 pread(fd, &hash, sizeof hash, (off_t)size) == sizeof hash &&
                 hash == XXH3_64bits_withSeed(bytes, size, seed);
    if (whole)
        *binary = (ws_bytes){bytes, size};
    else
        free(bytes);
    return whole;
}

static bool write_entry(int fd, uint64_t seed, const ws_bytes *binary) {
    uint64_t hash = XXH3_64bits_withSeed(binary->bytes, binary->size, seed);
    return ftruncate(fd, 0) == 0 && pwrite(fd, binary->bytes, binary->size, 0) == (ssize_t)binary->size &&
           pwrite(fd, &hash, sizeof hash, (off_t)binary->size) == sizeof hash;
}

bool ws_compile_cached(const ws_user_kernels *kernels, const char *target, const char *source, bool fast,
                       ws_bytes *binary, ws_bytes *log, ws_error *err) {
    if (!ws_sandbox_check_kernels(err)) return false;
    XXH128_hash_t key =
        XXH3_128bits_withSeed(source, strlen(source), XXH3_64bits_withSeed(target, strlen(target), fast));
    char path[ENTRY_PATH_BYTES];
    int fd = open_entry(key, path);
    if (fd < 0) return kernels->compile(target, source, fast, binary, log, err);
    bool ok =
        read_entry(fd, key.low64, binary) || (flock(fd, LOCK_EX) == 0 && read_entry(fd, key.low64, binary));
    if (!ok) {
        ok = kernels->compile(target, source, fast, binary, log, err);
        if (!ok || !write_entry(fd, key.low64, binary))
            unlink(path); /* a full disk costs only the next run's time */
    }
    close(fd);
    return ok;
}
