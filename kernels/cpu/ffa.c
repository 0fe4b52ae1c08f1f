#include "cpu/ffa.h"

#include <omp.h>
#include <string.h>

#include "common/shared.h"

enum { FEWEST_NARROW_TRIALS = 32, NEAR_WRAPPING = 3 << 13 };

static void detrend(ws_device *device, const ws_ffa_job *job) {
    WS_PICK_SIMD(device, ws_cpu_ffa_detrend)(device->threads, job);
}

static void integrate(ws_device *device, const ws_ffa_job *job) {
    WS_PICK_SIMD(device, ws_cpu_ffa_integrate)(device->threads, job);
}

static bool fit_16_bits(const uint64_t *cells, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (cells[i] >> 32 >= NEAR_WRAPPING) return false;
    return true;
}

/* Sums of 16 bits are twice as fast, and exact unless they wrap. If no one row is large, a sum that wraps has
 * grown from trial to trial, and so shows as one near the limit: then the fold is done again in 32 bits.
 * Returns whether 16 would do, as a guess for the next fold. */
static bool run_fold(ws_device *device, const ws_ffa_job *job, int series, const ws_ffa_fold *fold,
                     bool try_narrow) {
    const uint32_t *edges = job->edges + series * job->nedges + fold->first_edge;
    uint64_t *cells = job->cells + series * job->ncells + fold->first_cell;
    const size_t ncells = (size_t)((fold->trials - 1) / fold->bins + 1) * fold->nwidths;
    void *slot = (char *)job->work + omp_get_thread_num() * job->slot_bytes;
    if (try_narrow && fold->trials >= FEWEST_NARROW_TRIALS) {
        if (WS_PICK_SIMD(device, ws_cpu_ffa_narrow)(fold, edges, slot, cells) && fit_16_bits(cells, ncells))
            return true;
        memset(cells, 0, ncells * sizeof *cells);
    }
    return WS_PICK_SIMD(device, ws_cpu_ffa_wide)(fold, edges, slot, cells) && fit_16_bits(cells, ncells);
}

static void fold(ws_device *device, const ws_ffa_job *job) {
    /* Plain C keeps to 32 bits, as the standard that tests hold the others to. */
    const bool has_vectors = ((const ws_cpu_device *)device)->isa != WS_ISA_PORTABLE;
    bool calm = true;
#pragma omp parallel for num_threads(WS_MIN(device->threads, job->nslots)) collapse(2) schedule(dynamic)     \
    firstprivate(calm)
    for (int series = 0; series < job->nseries; series++)
        for (int i = 0; i < job->nfolds; i++)
            if (!job->interrupted || !*job->interrupted)
                calm = run_fold(device, job, series, job->folds + i, calm && has_vectors);
}

const ws_ffa_kernels ws_cpu_ffa_kernels = {.detrend = detrend, .integrate = integrate, .fold = fold};
