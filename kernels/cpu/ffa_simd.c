/* The fast folding algorithm: baselines, running sums at every resolution, and the folds of those. */
#include <omp.h>

#include "common/ffa.h"
#include "cpu/ffa.h"
#include "cpu/vector.h"

/* Adds in the order that a GPU's warp does. */
static float block_mean(const float *samples, int count) {
    float sums[WS_FFA_LANES] = {0};
    const float origin = ws_ffa_or_zero(samples[0]);
    for (int t = 0; t < count; t += WS_FFA_LANES) {
        const int lanes = WS_MIN(count - t, WS_FFA_LANES);
        for (int lane = 0; lane < lanes; lane++)
            sums[lane] += ws_ffa_or_zero(samples[t + lane] - origin);
    }
    WS_UNROLL
    for (int half = WS_FFA_LANES / 2; half; half /= 2)
        for (int lane = 0; lane < half; lane++)
            sums[lane] += sums[lane + half];
    return ws_ffa_or_zero(origin + sums[0] / (float)count);
}

static void count_levels(const ws_ffa_job *job, int series) {
    const float *samples = job->samples + series * job->stride;
    uint32_t *histogram = job->histogram + (size_t)series * WS_FFA_LEVELS;
    for (int64_t t = 0; t < job->length;)
        for (const ws_ffa_piece piece = ws_ffa_piece_at(job, series, (int)t); t < piece.end;
             t += job->counted)
            histogram[ws_ffa_level(ws_ffa_residual(piece, (int)t, samples[t]))]++;
}

static void detrend(ws_device *device, const ws_ffa_job *job) {
#pragma omp parallel num_threads(device->threads)
    {
#pragma omp for collapse(2)
        for (int series = 0; series < job->nseries; series++)
            for (int64_t b = 0; b < job->nblocks; b++)
                job->means[series * job->nblocks + b] =
                    block_mean(job->samples + series * job->stride + b * job->block, job->block);
#pragma omp for collapse(2)
        for (int series = 0; series < job->nseries; series++)
            for (int64_t b = 0; b < job->nblocks; b++)
                job->baseline[series * job->nblocks + b] =
                    ws_ffa_median(job->means + series * job->nblocks, job->nblocks, b);
#pragma omp for
        for (int series = 0; series < job->nseries; series++)
            count_levels(job, series);
    }
}

/* A chunk's samples as integers, which are 0 past the series' end. Returns their sum. */
static uint32_t quantise(const ws_ffa_job *job, int series, int first, uint32_t *restrict units) {
    const float *samples = job->samples + series * job->stride, gain = job->gains[series];
    const int end = (int)WS_MIN(first + WS_FFA_CHUNK, job->length);
    uint32_t total = 0;
    for (int from = first, to; from < end; from = to) {
        const ws_ffa_piece piece = ws_ffa_piece_at(job, series, from);
        to = WS_MIN(piece.end, end);
        for (int t = from; t < to; t++)
            total += units[t - first] = ws_ffa_quantise(ws_ffa_residual(piece, t, samples[t]), gain);
    }
    for (int t = end - first; t < WS_FFA_CHUNK; t++)
        units[t] = 0;
    return total;
}

static void write_edges(const ws_ffa_job *job, int series, int first, uint32_t before) {
    uint32_t sums[WS_FFA_CHUNK + 1];
    quantise(job, series, first, sums + 1);
    sums[0] = before;
    for (int t = 1; t <= WS_FFA_CHUNK; t++)
        sums[t] = before += sums[t];
    for (int i = 0; i < job->nscales; i++) {
        const ws_ffa_scale scale = job->scales[i];
        uint32_t *edges = job->edges + series * job->nedges + scale.first_edge;
        const int64_t end = ws_ffa_first_edge(scale, first + WS_FFA_CHUNK);
        for (int64_t k = ws_ffa_first_edge(scale, first); k < end; k++)
            edges[k] = ws_ffa_edge(sums, first, k * scale.step);
    }
}

static void totals_to_sums_before(uint32_t *totals, int count) {
    uint32_t sum = 0;
    for (int i = 0; i < count; i++) {
        sum += totals[i];
        totals[i] = sum - totals[i];
    }
}

static void integrate(ws_device *device, const ws_ffa_job *job) {
    const int nchunks = (int)(job->length / WS_FFA_CHUNK) + 1;
#pragma omp parallel num_threads(device->threads)
    {
        uint32_t units[WS_FFA_CHUNK];
#pragma omp for collapse(2)
        for (int series = 0; series < job->nseries; series++)
            for (int chunk = 0; chunk < nchunks; chunk++)
                job->totals[(size_t)series * nchunks + chunk] =
                    quantise(job, series, chunk * WS_FFA_CHUNK, units);
#pragma omp for
        for (int series = 0; series < job->nseries; series++)
            totals_to_sums_before(job->totals + (size_t)series * nchunks, nchunks);
#pragma omp for collapse(2)
        for (int series = 0; series < job->nseries; series++)
            for (int chunk = 0; chunk < nchunks; chunk++)
                write_edges(job, series, chunk * WS_FFA_CHUNK, job->totals[(size_t)series * nchunks + chunk]);
    }
}

/* ---- Folding ---- */

static bool fit_16_bits(const uint64_t *cells, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (cells[i] >> 32 >= WS_FFA_NEAR_WRAPPING) return false;
    return true;
}

/* Returns whether 16 bits would do, as a guess for the next fold. */
static bool run_fold(ws_device *device, const ws_ffa_job *job, int series, const ws_ffa_fold *fold,
                     bool try_narrow) {
    const uint32_t *edges = job->edges + series * job->nedges + fold->first_edge;
    uint64_t *cells = job->cells + series * job->ncells + fold->first_cell;
    const size_t ncells = ws_ffa_count_cells(fold);
    void *buffer = (char *)job->work + omp_get_thread_num() * job->buffer_bytes;
    if (try_narrow && fold->trials >= WS_FFA_FEWEST_NARROW_TRIALS) {
        if (WS_SIMD(ws_cpu_ffa_narrow)(fold, edges, buffer, cells) && fit_16_bits(cells, ncells)) return true;
        memset(cells, 0, ncells * sizeof *cells);
    }
    return WS_SIMD(ws_cpu_ffa_wide)(fold, edges, buffer, cells) && fit_16_bits(cells, ncells);
}

static void fold(ws_device *device, const ws_ffa_job *job) {
    /* Plain C keeps to 32 bits, as the standard that tests hold the others to. */
    const bool has_vectors = VECTOR > 16;
    bool fitted = true;
#pragma omp parallel for num_threads(WS_MIN(device->threads, job->nbuffers)) collapse(2) schedule(dynamic)   \
    firstprivate(fitted)
    for (int series = 0; series < job->nseries; series++)
        for (int i = 0; i < job->nfolds; i++)
            if (!job->interrupted || !*job->interrupted)
                fitted = run_fold(device, job, series, job->folds + i, fitted && has_vectors);
}

const ws_ffa_kernels WS_SIMD(ws_cpu_ffa_kernels) = {.detrend = detrend, .integrate = integrate, .fold = fold};
