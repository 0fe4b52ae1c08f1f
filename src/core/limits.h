/* What this process may use, which is often less than the machine has. */
#pragma once
#include <stddef.h>

typedef struct {
    int cores;          /* INT_MAX if there is no limit */
    size_t memory_left; /* SIZE_MAX if there is none. The page cache counts as free */
} ws_limits;

/* From Slurm's environment, and from the control groups of versions 1 and 2. `root` is "", except in tests.
 */
ws_limits ws_read_limits(const char *root);

/* malloc reserves 64 MiB of addresses for each thread, which `ulimit -v` counts as used. Under that limit,
 * threads share one heap. Call it before any starts. */
void ws_spare_address_space(void);

/* What the machine has available, within those limits and `ulimit`'s. */
size_t ws_host_memory_available(void);

#define WS_HUGE_PAGE ((size_t)2 << 20)

/* For memory that is not yet touched, and all of which will be. It then takes fewer faults, and fewer entries
 * of the TLB. */
void ws_prefer_huge_pages(void *memory, size_t bytes);
/* calloc, and then that. */
void *ws_large_zeros(size_t count, size_t item_bytes);
