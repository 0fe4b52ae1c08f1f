/* Runs the system's C compiler. */
#include <dirent.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cpu/kernels.h"

#ifdef __x86_64__
#define WIDEST_VECTORS " -mprefer-vector-width=512"
#else
#define WIDEST_VECTORS ""
#endif
#define FLAGS                                                                                                \
    "-std=gnu11 -O3 -march=native" WIDEST_VECTORS " -fno-math-errno -fno-trapping-math -fopenmp-simd "       \
    "-fstack-clash-protection -Werror=implicit-function-declaration -Werror=implicit-int "                   \
    "-Werror=incompatible-pointer-types -Werror=int-conversion -Werror=return-type -shared -fPIC "           \
    "-fgnu89-inline -fvisibility=hidden -Wl,-z,defs"
#define EXACT_FLAGS "-ffp-contract=off"
/* Not -ffast-math, under which no value is ever NaN. */
#define FAST_FLAGS "-ffp-contract=fast -fassociative-math -freciprocal-math -fno-signed-zeros"
#define NOT_FOUND 127

static const char *compiler(void) {
    const char *chosen = getenv("WHISTLER_CC");
    return chosen && *chosen ? chosen : "cc";
}

/* Nodes of several kinds may share a cache, and -march=native means something else on each. */
bool ws_cpu_target(ws_device *device, char target[WS_TARGET_BYTES], ws_error *err) {
    static const char *const keys[] = {"model", "flags", "Features", "CPU part", "cpu\t"};
    FILE *info = fopen("/proc/cpuinfo", "re");
    if (!info) return ws_fail(err, "cannot tell which processor this is: /proc/cpuinfo: %m");
    snprintf(target, WS_TARGET_BYTES, "%s %s %s %s %s\n", compiler(), FLAGS, EXACT_FLAGS, FAST_FLAGS,
             gnu_get_libc_version());
    for (char line[WS_TARGET_BYTES]; fgets(line, sizeof line, info) && line[0] != '\n';)
        for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
            if (strncmp(line, keys[i], strlen(keys[i])) == 0)
                strncat(target, line, WS_TARGET_BYTES - 1 - strlen(target));
    fclose(info);
    return true;
}

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, mode);
}

static bool put(const char *folder, const char *name, const char *text, ws_error *err) {
    FILE *file = open_in(folder, name, "we");
    bool ok = file && fputs(text, file) >= 0;
    return (file && fclose(file) == 0 && ok) || ws_fail(err, "cannot write %s/%s: %m", folder, name);
}

static bool take(const char *folder, const char *name, ws_bytes *out, ws_error *err) {
    struct stat status;
    FILE *file = open_in(folder, name, "re");
    if (!file) return ws_fail(err, "the C compiler left no %s/%s", folder, name);
    out->bytes = fstat(fileno(file), &status) == 0 ? calloc((size_t)status.st_size + 1, 1) : NULL;
    if (out->bytes) out->size = fread(out->bytes, 1, (size_t)status.st_size, file);
    fclose(file);
    return out->bytes || ws_fail_memory(err);
}

/* The shell splits the compiler's name, which may carry flags of its own. */
static bool run_compiler(const char *folder, bool fast, ws_bytes *log, ws_error *err) {
    char *const words[] = {"sh",
                           "-c",
                           "LC_ALL=C exec $1 $2 \"$0/kernel.c\" -o \"$0/kernel.so\" -lm >\"$0/log\" 2>&1",
                           (char *)folder,
                           (char *)compiler(),
                           fast ? FLAGS " " FAST_FLAGS : FLAGS " " EXACT_FLAGS,
                           NULL};
    pid_t child;
    int status = 0;
    errno = posix_spawn(&child, "/bin/sh", NULL, NULL, words, environ);
    if (errno) return ws_fail(err, "cannot start the C compiler: %m");
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    if (WIFSIGNALED(status))
        return ws_fail(err, "the C compiler was stopped: %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) == NOT_FOUND)
        return ws_fail(
            err, "kernels need a C compiler, and there is no '%s': install gcc, or name one in WHISTLER_CC",
            compiler());
    return status == 0 || (take(folder, "log", log, err) && ws_fail(err, "it does not compile"));
}

static void remove_folder(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return;
    for (struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(path);
}

bool ws_cpu_compile(const char *target, const char *source, bool fast, ws_bytes *binary, ws_bytes *log,
                    ws_error *err) {
    char folder[PATH_MAX];
    const char *scratch = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/whistler-XXXXXX", scratch && *scratch ? scratch : "/tmp");
    if (!mkdtemp(folder)) return ws_fail(err, "cannot make the folder %s to compile in: %m", folder);
    bool ok = put(folder, "kernel.c", source, err) && run_compiler(folder, fast, log, err) &&
              take(folder, "kernel.so", binary, err);
    remove_folder(folder);
    return ok;
}
