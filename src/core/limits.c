#include "core/limits.h"

#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define NO_LIMIT_BYTES 0x1p60 /* version 1 has no word for it */
#define MIB 0x1p20

typedef struct {
    double cores, memory_left;
} allowance;

static FILE *open_in(const char *folder, const char *name) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* The number after `key` at the start of a line, and the one after that. NaN where there is none. */
static double number_in(const char *folder, const char *name, const char *key, double *second) {
    double first = NAN;
    FILE *file = open_in(folder, name);
    for (char line[128], *end; file && isnan(first) && fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0) continue;
        const double value = strtod(line + strlen(key), &end);
        if (end > line + strlen(key) && value >= 0) first = value;
        if (second) *second = strtod(end, NULL);
    }
    if (file) fclose(file);
    return first;
}

/* fmin and fmax pass over a NaN, so a file that is absent limits nothing. */
static void apply_group(allowance *allowed, const char *folder) {
    double period = NAN;
    double quota = number_in(folder, "cpu.max", "", &period);
    allowed->cores = fmin(allowed->cores, quota / period);
    quota = number_in(folder, "cpu.cfs_quota_us", "", NULL);
    if (quota > 0)
        allowed->cores = fmin(allowed->cores, quota / number_in(folder, "cpu.cfs_period_us", "", NULL));
    const double limit =
        fmin(number_in(folder, "memory.max", "", NULL), number_in(folder, "memory.limit_in_bytes", "", NULL));
    if (!(limit < NO_LIMIT_BYTES)) return;
    const double used = fmax(number_in(folder, "memory.stat", "anon ", NULL),
                             number_in(folder, "memory.stat", "total_rss ", NULL));
    allowed->memory_left = fmin(allowed->memory_left, limit - fmax(0, used));
}

/* A line of /proc/self/cgroup is "id:controllers:path". Any group above ours may hold the limit. */
static void apply_hierarchy(allowance *allowed, const char *root, char *line) {
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":"), *path = strsep(&line, "\n");
    if (!path || (controllers[0] && !strstr(controllers, "cpu") && !strstr(controllers, "memory"))) return;
    char folder[PATH_MAX];
    const size_t top = (size_t)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root, controllers);
    if (top + strlen(path) >= sizeof folder) return;
    snprintf(folder + top, sizeof folder - top, "%s/", strcmp(path, "/") ? path : "");
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        apply_group(allowed, folder);
    }
}

static double variable(const char *name) {
    const char *text = getenv(name);
    const double value = text ? strtod(text, NULL) : 0;
    return value > 0 ? value : NAN;
}

/* Not every site has Slurm enforce what it granted. */
static void apply_slurm(allowance *allowed) {
    const double on_node = variable("SLURM_CPUS_ON_NODE");
    allowed->cores = fmin(allowed->cores, fmin(on_node, variable("SLURM_CPUS_PER_TASK")));
    const double mebibytes = fmin(variable("SLURM_MEM_PER_NODE"), variable("SLURM_MEM_PER_CPU") * on_node);
    allowed->memory_left = fmin(allowed->memory_left, mebibytes * MIB);
}

ws_limits ws_read_limits(const char *root) {
    allowance allowed = {INT_MAX, NO_LIMIT_BYTES};
    apply_slurm(&allowed);
    FILE *groups = open_in(root, "proc/self/cgroup");
    for (char line[PATH_MAX]; groups && fgets(line, sizeof line, groups);)
        apply_hierarchy(&allowed, root, line);
    if (groups) fclose(groups);
    const bool limited = allowed.memory_left < NO_LIMIT_BYTES;
    return (ws_limits){(int)fmax(1, ceil(allowed.cores)),
                       limited ? (size_t)fmax(0, allowed.memory_left) : SIZE_MAX};
}

/* sysconf's free pages leave out the page cache, which is most of memory after reading an observation. */
static size_t machine_memory_available(void) {
    const double kib = number_in("/proc", "meminfo", "MemAvailable:", NULL);
    return isnan(kib) ? (size_t)sysconf(_SC_AVPHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) : (size_t)kib << 10;
}

/* What `ulimit -v` or `ulimit -d` leaves, given the pages that count against it. */
static size_t left_under(int resource, size_t pages) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
    const size_t used = pages * (size_t)sysconf(_SC_PAGESIZE);
    return limit.rlim_cur > used ? limit.rlim_cur - used : 0;
}

void ws_spare_address_space(void) {
    if (left_under(RLIMIT_AS, 0) != SIZE_MAX) mallopt(M_ARENA_MAX, 1);
}

static size_t address_space_left(void) {
    enum { ALL, DATA = 5, FIELDS };
    size_t pages[FIELDS] = {0};
    char line[128] = "", *next = line;
    FILE *sizes = fopen("/proc/self/statm", "re");
    if (!sizes) return SIZE_MAX;
    if (fgets(line, sizeof line, sizes))
        for (int i = 0; i < FIELDS; i++)
            pages[i] = strtoull(next, &next, 10);
    fclose(sizes);
    const size_t all = left_under(RLIMIT_AS, pages[ALL]), data = left_under(RLIMIT_DATA, pages[DATA]);
    return all < data ? all : data;
}

size_t ws_host_memory_available(void) {
    const size_t limits[] = {ws_read_limits("").memory_left, address_space_left()};
    size_t bytes = machine_memory_available();
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (limits[i] < bytes) bytes = limits[i];
    return bytes;
}

void ws_prefer_huge_pages(void *memory, size_t bytes) {
    const size_t skipped = -(uintptr_t)memory % WS_HUGE_PAGE;
    if (bytes >= skipped + WS_HUGE_PAGE) madvise((char *)memory + skipped, bytes - skipped, MADV_HUGEPAGE);
}

void *ws_large_zeros(size_t count, size_t item_bytes) {
    void *items = calloc(count, item_bytes);
    if (items) ws_prefer_huge_pages(items, count * item_bytes);
    return items;
}
