#include "cpu/search.h"

#include "common/shared.h"

static void examine(ws_device *device, ws_queue queue, const ws_examine_job *job) {
    WS_PICK_SIMD(device, ws_cpu_examine)(device->threads, job);
}

static void sum_bands(ws_device *device, ws_queue queue, const ws_bands_job *job) {
    WS_PICK_SIMD(device, ws_cpu_sum_bands)(device->threads, job);
}

static void transpose(ws_device *device, ws_queue queue, const ws_transpose_job *job) {
    WS_PICK_SIMD(device, ws_cpu_transpose)(device->threads, job);
}

static void sum_rows(ws_device *device, ws_queue queue, const ws_sum_job *jobs, int count) {
    WS_PICK_SIMD(device, ws_cpu_sum_rows)(device->threads, jobs, count);
}

static void estimate_noise(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count) {
    WS_PICK_SIMD(device, ws_cpu_estimate_noise)(device->threads, jobs, count);
}

static void search(ws_device *device, ws_queue queue, const ws_search_job *jobs, int count) {
    WS_PICK_SIMD(device, ws_cpu_search)(device->threads, jobs, count);
}

/* Short runs of times keep the spectra that they touch in the cache from one channel to the next. */
#define DIRECT_RUN 16

static void direct_sum(ws_device *device, ws_queue queue, const ws_direct_job *job) {
#pragma omp parallel for num_threads(device->threads) collapse(2) schedule(dynamic, 16)
    for (int start = 0; start < job->nsums; start += DIRECT_RUN)
        for (int dm = 0; dm < job->ndms; dm++) {
            const int32_t *delays = job->delays + (size_t)dm * job->nchan;
            const int run = WS_MIN(DIRECT_RUN, job->nsums - start);
            const int64_t time = job->first + start;
            if (time + delays[0] >= job->count || time + run + delays[job->nchan - 1] <= 0) continue;
            float *out = job->sums + (size_t)start * job->ndms + dm, sums[DIRECT_RUN];
            for (int i = 0; i < run; i++)
                sums[i] = out[(size_t)i * job->ndms];
            for (int place = 0; place < job->nchan; place++) {
                const int64_t from = time + delays[place], end = WS_MIN(run, job->count - from);
                for (int64_t i = WS_MAX(-from, 0); i < end; i++) {
                    float x = job->spectra[(from + i) * job->nchan + job->order[place]];
                    sums[i] += isnan(x) ? 0 : x;
                }
            }
            for (int i = 0; i < run; i++)
                out[(size_t)i * job->ndms] = sums[i];
        }
}

const ws_search_kernels ws_cpu_search_kernels = {
    .examine = examine,
    .sum_bands = sum_bands,
    .transpose = transpose,
    .sum_rows = sum_rows,
    .estimate_noise = estimate_noise,
    .search = search,
    .direct_sum = direct_sum,
};
