/* The CPU's array kernels: how their work is shared among threads, and the median. */
#include "cpu/array.h"

#include "common/array_ops.h"

/* Less than this is done before a sleeping thread wakes. */
#define PARALLEL_ELEMENTS (1 << 17)
#define MAP_PIECE (1 << 14)
#define FOLD_PIECE (1 << 9)

static void map(ws_device *device, const ws_map_job *job) {
    const ws_array_loops *loops = WS_PICK_SIMD(device, ws_array_loops);
#pragma omp parallel for num_threads(device->threads) if (job->size > PARALLEL_ELEMENTS)
    for (int64_t first = 0; first < job->size; first += MAP_PIECE)
        loops->map(job, first, job->size - first < MAP_PIECE ? job->size : first + MAP_PIECE);
}

static void fold(ws_device *device, const ws_fold_job *job) {
    const ws_array_loops *loops = WS_PICK_SIMD(device, ws_array_loops);
    int64_t size = job->outer * job->parts * job->inner, read = job->outer * job->length * job->inner;
#pragma omp parallel for num_threads(device->threads) if (read > PARALLEL_ELEMENTS)
    for (int64_t first = 0; first < size; first += FOLD_PIECE)
        loops->fold(job, first, size - first < FOLD_PIECE ? size : first + FOLD_PIECE);
}

WS_SHARED void swap(void *row, ws_type type, int64_t i, int64_t j) {
    double kept = ws_load(row, type, i);
    ws_store(row, type, i, ws_load(row, type, j), 0);
    ws_store(row, type, j, kept, 0);
}

/* Moves the elements of [first, end) that are below the pivot, or also equal to it, to the front, and returns
 * where they end. It always swaps, because a branch on noise is mispredicted half the time. */
WS_SHARED int64_t partition(void *row, ws_type type, int64_t first, int64_t end, double pivot,
                            bool or_equal) {
    for (int64_t i = first; i < end; i++) {
        double x = ws_load(row, type, i);
        swap(row, type, i, first);
        first += or_equal ? x <= pivot : x < pivot;
    }
    return first;
}

/* Quickselect, which leaves nothing greater before `rank`. Pseudo-random pivots keep ordered data linear. */
WS_SHARED double select_rank(void *row, ws_type type, int64_t end, int64_t rank) {
    for (uint64_t first = 0, random = 1;;) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        double pivot = ws_load(row, type, (int64_t)(first + (random >> 16) % ((uint64_t)end - first)));
        int64_t below = partition(row, type, (int64_t)first, end, pivot, false);
        if (rank < below) {
            end = below;
        } else if (below > (int64_t)first) {
            first = (uint64_t)below;
        } else {
            first = (uint64_t)partition(row, type, below, end, pivot, true);
            if (rank < (int64_t)first) return pivot;
        }
    }
}

WS_SHARED double median_of(void *row, ws_type type, int64_t length, bool skip_nan) {
    int64_t count = partition(row, type, 0, length, INFINITY, true);
    if (count == 0 || (count < length && !skip_nan)) return NAN;
    double high = select_rank(row, type, count, count / 2), low = -INFINITY;
    if (count % 2) return high;
    for (int64_t i = 0; i < count / 2; i++)
        low = ws_real_op(WS_OP_MAXIMUM, low, ws_load(row, type, i), 0);
    return ws_midpoint(low, high);
}

static void median(ws_device *device, const ws_median_job *job) {
    int64_t length = job->length;
#pragma omp parallel for num_threads(device->threads) if (job->rows * length > PARALLEL_ELEMENTS)
    for (int64_t row = 0; row < job->rows; row++)
        job->out[row] = job->type == WS_FLOAT32
                            ? median_of((float *)job->in + row * length, WS_FLOAT32, length, job->skip_nan)
                            : median_of((double *)job->in + row * length, WS_FLOAT64, length, job->skip_nan);
}

const ws_array_kernels ws_cpu_array_kernels = {
    .map = map,
    .fold = fold,
    .median = median,
    .fft_plan = ws_cpu_fft_plan,
    .fft_run = ws_cpu_fft_run,
    .fft_free = ws_cpu_fft_free,
};
