/* Runs a kernel on every back end and requires the bits of the first, the portable CPU on one thread. Tests
 * then hold that one result to a reference. A test goes on after a fault, so that one run shows them all. */
#pragma once
#include "support.h"

#include <math.h>
#include <string.h>

#include "backend/devices.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define UNWRITTEN 0xa5

typedef struct {
    ws_device *device;
    char name[64];
} back_end;

static struct {
    back_end back_ends[7];
    int count;
    ws_error why_no_gpu;
    const back_end *current;
    char case_name[256];
    int faults, case_faults;
    uint64_t seed;
    void *on_host[256], *on_device[64];
    int host_blocks, device_blocks;
} suite;

/* ---- Faults ---- */

__attribute__((format(printf, 1, 2))) static inline void fault(const char *format, ...) {
    if (suite.case_faults++ >= 2 || suite.faults++ >= 24) return;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_message("# %s; %s: %s\n", suite.current->name, suite.case_name, text);
}

/* The arguments after the tolerance name the element, as printf's do. */
#define expect_near(got, expected, tolerance, element, ...)                                                  \
    do {                                                                                                     \
        const double got_ = (got), expected_ = (expected), tolerance_ = (tolerance);                         \
        if (!(fabs(got_ - expected_) <= tolerance_))                                                         \
            fault(element " is %.12g, not %.12g within %g", ##__VA_ARGS__, got_, expected_, tolerance_);     \
    } while (0)

/* ---- Cases, which own their memory and draw the same numbers in every run ---- */

static inline void *host_array(size_t count, size_t size) {
    assert_true(suite.host_blocks < COUNT(suite.on_host));
    void *memory = calloc(count + !count, size);
    assert_non_null(memory);
    return suite.on_host[suite.host_blocks++] = memory;
}

static inline void free_host_arrays(void) {
    while (suite.host_blocks)
        free(suite.on_host[--suite.host_blocks]);
}

__attribute__((format(printf, 1, 2))) static inline void begin_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(suite.case_name, sizeof suite.case_name, format, arguments);
    va_end(arguments);
    free_host_arrays();
    suite.current = suite.back_ends;
    suite.case_faults = 0;
    suite.seed = 1;
    for (const char *letter = suite.case_name; *letter; letter++)
        suite.seed = suite.seed * 131 + *letter;
}

static inline void end_test(void) {
    const int faults = suite.faults;
    suite.faults = 0;
    if (faults) fail_msg("the first faults of each case are listed above");
}

/* In (0, 1), from Knuth's 64-bit congruential generator. */
static inline double uniform(void) {
    suite.seed = suite.seed * 6364136223846793005u + 1442695040888963407u;
    return ((double)(suite.seed >> 12) + 0.5) / 0x1p52;
}

static inline int below(int limit) {
    return (int)(uniform() * limit);
}

static inline double gaussian(void) {
    const double radius = sqrt(-2 * log(uniform()));
    return radius * cos(2 * M_PI * uniform());
}

/* ---- The current back end's memory, in blocks of the exact size so that a sanitizer sees overruns ---- */

/* A copy of `src`, or UNWRITTEN bytes if that is NULL. */
static inline void *to_device(const void *src, size_t bytes) {
    ws_device *device = suite.current->device;
    assert_true(suite.device_blocks < COUNT(suite.on_device));
    void *memory = suite.on_device[suite.device_blocks++] = device->backend->alloc(device, bytes);
    if (!memory) fail_msg("%s; %s: no room for %zu bytes", suite.current->name, suite.case_name, bytes);
    if (src)
        device->backend->upload(device, WS_QUEUE_MAIN, memory, src, bytes);
    else
        device->backend->fill(device, WS_QUEUE_MAIN, memory, UNWRITTEN, bytes);
    return memory;
}

static inline void *from_device(const void *src, size_t bytes) {
    ws_device *device = suite.current->device;
    void *copy = host_array(bytes, 1);
    ws_error err;
    if (!device->backend->download(device, WS_QUEUE_MAIN, copy, src, bytes, &err)) fault("%s", err.message);
    return copy;
}

#define run_kernel(kernel, job)                                                                              \
    suite.current->device->backend->search->kernel(suite.current->device, WS_QUEUE_MAIN, job)

/* For kernels that take several jobs: cuts one into runs of one and two tiles. */
#define run_in_parts(kernel, job)                                                                            \
    do {                                                                                                     \
        __typeof__((void)0, *(job)) parts[(job)->ntiles + 1];                                                \
        int nparts = 0;                                                                                      \
        for (int done = 0; done < (job)->ntiles; done += parts[nparts++].ntiles) {                           \
            parts[nparts] = *(job);                                                                          \
            parts[nparts].first_tile += done;                                                                \
            parts[nparts].ntiles = nparts % 2 && done + 1 < (job)->ntiles ? 2 : 1;                           \
        }                                                                                                    \
        suite.current->device->backend->search->kernel(suite.current->device, WS_QUEUE_MAIN, parts, nparts); \
    } while (0)

/* Releases this back end's memory and moves on. After the last, it returns to the first and says false. */
static inline bool next_back_end(void) {
    ws_device *device = suite.current->device;
    while (suite.device_blocks)
        device->backend->release(device, suite.on_device[--suite.device_blocks]);
    suite.case_faults = 0;
    if (++suite.current == suite.back_ends + suite.count) suite.current = suite.back_ends;
    return suite.current != suite.back_ends;
}

#define FOR_EACH_BACK_END for (bool more_ = true; more_; more_ = next_back_end())

/* Downloads an array of [rows][columns] elements. The first back end's is kept in *first, and the rest must
 * equal it. */
#define same_bits(first, src, rows, columns)                                                                 \
    (*(first) = compare_bits(#src, *(first), src, rows, columns, sizeof *(src)))

static inline void *compare_bits(const char *name, void *first, const void *src, size_t rows, size_t columns,
                                 size_t size) {
    const size_t bytes = rows * columns * size, word = size % 4 ? 1 : 4;
    uint8_t *got = from_device(src, bytes), *expected = first;
    if (!first) return got;
    if (memcmp(got, expected, bytes) == 0) return first;
    size_t at = 0, differing = 0;
    for (size_t i = bytes; i > 0; i -= word)
        if (memcmp(got + i - word, expected + i - word, word) != 0) at = i - word, differing++;
    union {
        uint32_t bits;
        float real;
    } ours = {0}, theirs = {0};
    memcpy(&ours, got + at, word);
    memcpy(&theirs, expected + at, word);
    fault("%s[%zu][%zu], byte %zu, is %#x (%.9g); the portable CPU has %#x (%.9g); %zu of %zu differ", name,
          at / size / columns, at / size % columns, at % size, ours.bits, ours.real, theirs.bits, theirs.real,
          differing, bytes / word);
    return first;
}

/* ---- Rings ---- */

/* Places a ring at the end of an arena of *bytes. */
static inline ws_ring add_ring(size_t *bytes, int tiles) {
    const ws_ring ring = {(uint32_t)(*bytes / WS_RING_UNIT), (uint32_t)tiles * WS_TILE};
    *bytes += ring.length + WS_RING_EXTRA;
    return ring;
}

static inline size_t ring_index(ws_ring ring, int64_t bin) {
    const int64_t length = ring.length;
    return (size_t)ring.offset * WS_RING_UNIT + (size_t)((bin % length + length) % length);
}

/* Sets a bin, and its repeat if it has one. */
static inline void set_bin(uint8_t *arena, ws_ring ring, int64_t bin, int byte) {
    const size_t index = ring_index(ring, bin);
    arena[index] = (uint8_t)byte;
    if (index - (size_t)ring.offset * WS_RING_UNIT < WS_TILE) arena[index + ring.length] = (uint8_t)byte;
}

static inline double saturated(double byte) {
    return fmin(fmax(byte, 0), 255);
}

/* Compares a ring's bins and their repeats, but not its padding. */
static inline void expect_ring(const uint8_t *got, const uint8_t *expected, ws_ring ring, const char *name,
                               int index) {
    const size_t start = ring_index(ring, 0);
    for (size_t place = 0; place < ring.length + WS_TILE; place++)
        expect_near(got[start + place], expected[start + place], 0, "%s %d, place %zu of %u", name, index,
                    place, ring.length);
}

/* ---- The group ---- */

static inline int open_back_ends(void **state) {
    static const char *const isas[] = {"portable", "avx2", "avx512"};
    ws_error err;
    for (int isa = 0; isa < COUNT(isas); isa++) {
        ws_device_info info;
        setenv("WHISTLER_ISA", isas[isa], 1);
        if (!ws_cpu_backend()->describe(0, &info, &err)) return -1;
        for (int threads = 1; threads <= 3 && strcmp(info.name, isas[isa]) == 0; threads += 2) {
            back_end *cpu = suite.back_ends + suite.count++;
            snprintf(cpu->name, sizeof cpu->name, "cpu %s x%d", isas[isa], threads);
            cpu->device = ws_device_open("cpu", threads, &err);
            if (!cpu->device) return -1;
        }
    }
    ws_device *gpu = ws_device_open("gpu", 1, &suite.why_no_gpu);
    if (gpu) suite.back_ends[suite.count++] = (back_end){gpu, "gpu"};
    return suite.count ? 0 : -1;
}

static inline int close_back_ends(void **state) {
    free_host_arrays();
    while (suite.count)
        ws_device_close(suite.back_ends[--suite.count].device);
    return 0;
}

/* Last in each group, to show whether the others ran on a GPU. */
static inline void the_gpu_took_part(void **state) {
    ws_device *last = suite.back_ends[suite.count - 1].device;
    ws_error err;
    if (last->backend->host_memory) skip_because(suite.why_no_gpu.message);
    if (!last->backend->wait(last, WS_QUEUE_MAIN, &err)) fail_msg("%s", err.message);
}
