/* Runs the fast folding algorithm's kernels on batches of series. */
#include "periodic/ffa.h"

#include <string.h>

#include "backend/backend.h"
#include "backend/budget.h"
#include "common/ffa.h"
#include "core/arena.h"
#include "periodic/ffa_level.h"
#include "periodic/ffa_peaks.h"

#define MOST_LENGTH ((int64_t)2000000000)
#define LEAST_MEDIAN_S 4.0
#define MEDIAN_PER_PERIOD 0.4 /* twice the widest boxcar */
#define MOST_COUNTED (1 << 18)
/* More than these would not go faster. */
#define CPU_BATCH_BYTES ((size_t)16 << 20)
#define GPU_BATCH_BYTES ((size_t)1 << 30)
#define GPU_WORK_BYTES ((size_t)512 << 20)
#define MOST_BATCH 256

struct ws_ffa {
    const ws_run *run;
    double floor_snr;
    ws_ffa_plan plan;
    ws_ffa_job job; /* for the largest batch */
    void *device_memory;
    /* On the host */
    float *white_medians;
    uint32_t *histogram;
    uint64_t *cells;
    int waiting; /* series whose edges are ready */
    float sigmas[MOST_BATCH];
    ws_line origins[MOST_BATCH];
};

static ws_ffa_job describe_job(const ws_ffa_plan *plan) {
    const double median_s = fmax(LEAST_MEDIAN_S, MEDIAN_PER_PERIOD * plan->max_period_s);
    const double block = median_s / plan->tsamp_s / (2 * WS_FFA_MEDIAN_REACH + 1);
    ws_ffa_job job = {.nseries = 1,
                      .length = plan->length,
                      .block = (int)fmax(fmin(block, (double)plan->length), 1),
                      .counted = plan->length / MOST_COUNTED | 1,
                      .nscales = (int)plan->scales.count,
                      .nedges = plan->nedges,
                      .host_folds = plan->folds.items,
                      .nfolds = (int)plan->folds.count,
                      .ncells = plan->ncells,
                      .nbuffers = 1,
                      .buffer_bytes =
                          ((size_t)plan->largest_fold * 8 + 255) / 256 * 256 + WS_FFA_SCRATCH_BYTES};
    job.nblocks = plan->length / job.block;
    return job;
}

static size_t lay_out(ws_ffa_job *job, void *base) {
    ws_arena memory = {base, 0};
    const size_t n = (size_t)job->nseries;
    job->means = ws_arena_take(&memory, n * job->nblocks * sizeof *job->means);
    job->baseline = ws_arena_take(&memory, n * job->nblocks * sizeof *job->baseline);
    job->histogram = ws_arena_take(&memory, n * WS_FFA_LEVELS * sizeof *job->histogram);
    job->gains = ws_arena_take(&memory, n * sizeof *job->gains);
    job->totals = ws_arena_take(&memory, n * (job->length / WS_FFA_CHUNK + 1) * sizeof *job->totals);
    job->scales = ws_arena_take(&memory, job->nscales * sizeof *job->scales);
    job->edges =
        ws_arena_take(&memory, n * job->nedges * sizeof *job->edges + 256); /* vectors read past a row */
    job->folds = ws_arena_take(&memory, job->nfolds * sizeof *job->folds);
    job->cells = ws_arena_take(&memory, n * job->ncells * sizeof *job->cells);
    job->wrapped = ws_arena_take(&memory, n * job->nfolds);
    job->work = ws_arena_take(&memory, job->nbuffers * job->buffer_bytes);
    return memory.used;
}

size_t ws_ffa_least_memory(const ws_ffa_options *options, int64_t length, double tsamp_s) {
    ws_ffa_plan plan;
    ws_ffa_plan_make(&plan, options, WS_MIN(length, MOST_LENGTH), tsamp_s);
    ws_ffa_job job = describe_job(&plan);
    ws_ffa_plan_free(&plan);
    return lay_out(&job, NULL);
}

/* Spare memory goes first to a work buffer for each thread, and then to more series at once. */
static void widen(ws_ffa_job *job, size_t memory, const ws_device *device) {
    const bool on_cpu = device->backend->host_memory;
    const size_t least = lay_out(job, NULL), per_series = least - job->buffer_bytes, spare = memory - least;
    const size_t more_buffers = on_cpu ? (size_t)device->threads - 1 : GPU_WORK_BYTES / job->buffer_bytes;
    job->nbuffers += (int)WS_MIN(more_buffers, (on_cpu ? spare : spare / 2) / job->buffer_bytes);
    const size_t room = WS_MIN(memory - lay_out(job, NULL), on_cpu ? CPU_BATCH_BYTES : GPU_BATCH_BYTES);
    job->nseries += (int)WS_MIN(room / per_series, MOST_BATCH - 1);
    if (!on_cpu && job->nseries > 1) job->nseries -= job->nseries % 2; /* it folds them in pairs */
}

static bool prepare(ws_ffa *ffa, size_t memory, ws_error *err) {
    ws_device *device = ffa->run->device;
    ws_ffa_job *job = &ffa->job;
    *job = describe_job(&ffa->plan);
    job->interrupted = ffa->run->interrupted;
    if (!job->nfolds) return true;
    if (lay_out(job, NULL) > memory)
        return ws_fail(
            err,
            "fast folding needs %zu MiB of %s memory, which is not there: raise --memory or min_period_s",
            (lay_out(job, NULL) >> 20) + 1, ws_memory_name(device));
    widen(job, memory, device);
    ffa->device_memory = ws_device_alloc(device, "fast folding", lay_out(job, NULL), err);
    if (!ffa->device_memory) return false;
    lay_out(job, ffa->device_memory);
    ws_device_upload(device, job->scales, ffa->plan.scales.items, job->nscales * sizeof *job->scales);
    ws_device_upload(device, job->folds, job->host_folds, job->nfolds * sizeof *job->folds);
    ffa->white_medians = ws_ffa_white_medians(&ffa->plan);
    ffa->histogram = calloc((size_t)job->nseries * WS_FFA_LEVELS, sizeof *ffa->histogram);
    ffa->cells = calloc((size_t)job->nseries * job->ncells, sizeof *ffa->cells);
    return (ffa->white_medians && ffa->histogram && ffa->cells) || ws_fail_memory(err);
}

ws_ffa *ws_ffa_open(const ws_ffa_options *options, int64_t length, double tsamp_s, size_t memory,
                    const ws_run *run, ws_error *err) {
    if (length > MOST_LENGTH)
        return ws_fail_null(err, "fast folding takes up to %lld samples, not %lld: use :downsample or :slice",
                            (long long)MOST_LENGTH, (long long)length);
    ws_ffa *ffa = malloc(sizeof *ffa);
    if (ffa) *ffa = (ws_ffa){.run = run, .floor_snr = options->floor_snr};
    if (ffa && ws_ffa_plan_make(&ffa->plan, options, length, tsamp_s) ? prepare(ffa, memory, err)
                                                                      : ws_fail_memory(err))
        return ffa;
    ws_ffa_close(ffa);
    return NULL;
}

void ws_ffa_close(ws_ffa *ffa) {
    if (!ffa) return;
    ffa->run->device->backend->release(ffa->run->device, ffa->device_memory);
    ws_ffa_plan_free(&ffa->plan);
    free(ffa->white_medians);
    free(ffa->histogram);
    free(ffa->cells);
    free(ffa);
}

size_t ws_ffa_memory(const ws_ffa *ffa) {
    ws_ffa_job job = ffa->job;
    return job.nfolds ? lay_out(&job, NULL) : 0;
}

void ws_ffa_periods(const ws_ffa *ffa, double *min_s, double *max_s) {
    *min_s = ffa->plan.min_period_s;
    *max_s = ffa->plan.max_period_s;
}

double ws_ffa_chances(const ws_ffa *ffa) {
    return ffa->plan.chances;
}

static bool choose_units(const ws_ffa *ffa, const ws_ffa_job *job, float *sigmas, ws_error *err) {
    ws_device *device = ffa->run->device;
    const ws_backend *backend = device->backend;
    const size_t bytes = (size_t)job->nseries * WS_FFA_LEVELS * sizeof *job->histogram;
    backend->fill(device, WS_QUEUE_MAIN, job->histogram, 0, bytes);
    backend->ffa->detrend(device, job);
    if (!backend->download(device, WS_QUEUE_MAIN, ffa->histogram, job->histogram, bytes, err)) return false;
    float gains[MOST_BATCH];
    for (int i = 0; i < job->nseries; i++) {
        const ws_ffa_units units =
            ws_ffa_choose_units(ffa->histogram + (size_t)i * WS_FFA_LEVELS, job->counted);
        gains[i] = units.gain;
        sigmas[i] = units.sigma;
    }
    ws_device_upload(device, job->gains, gains, job->nseries * sizeof *gains);
    return true;
}

static bool fold(const ws_ffa *ffa, const ws_ffa_job *job, ws_error *err) {
    ws_device *device = ffa->run->device;
    const ws_backend *backend = device->backend;
    const size_t bytes = (size_t)job->nseries * job->ncells * sizeof *job->cells;
    backend->fill(device, WS_QUEUE_MAIN, job->cells, 0, bytes);
    backend->ffa->fold(device, job);
    return backend->download(device, WS_QUEUE_MAIN, ffa->cells, job->cells, bytes, err) &&
           (!ws_run_interrupted(ffa->run) || ws_fail(err, "interrupted"));
}

static bool append_peaks(const ws_ffa *ffa, int count, ws_lines *lines) {
    ws_lines found[MOST_BATCH] = {{0}};
    bool ok = true;
#pragma omp parallel for num_threads(ffa->run->threads) schedule(dynamic) reduction(&& : ok) if (count > 1)
    for (int i = 0; i < count; i++) {
        const ws_ffa_periodogram gram = {
            &ffa->plan,     ffa->white_medians, ffa->cells + i * ffa->plan.ncells,
            ffa->sigmas[i], ffa->floor_snr,     ffa->origins + i};
        ok = ws_ffa_find_peaks(&gram, found + i) && ok;
    }
    for (int i = 0; i < count; i++) {
        for (size_t j = 0; ok && j < found[i].count; j++)
            ok = WS_APPEND(lines, found[i].items[j]);
        free(found[i].items);
    }
    return ok;
}

bool ws_ffa_finish(ws_ffa *ffa, ws_lines *lines, ws_error *err) {
    ws_ffa_job job = ffa->job;
    job.nseries = ffa->waiting, ffa->waiting = 0;
    return !job.nseries ||
           (fold(ffa, &job, err) && (append_peaks(ffa, job.nseries, lines) || ws_fail_memory(err)));
}

bool ws_ffa_add(ws_ffa *ffa, const ws_series_group *group, const ws_line *origins, ws_lines *lines,
                ws_error *err) {
    ws_device *device = ffa->run->device;
    ws_ffa_job job = ffa->job;
    job.stride = group->stride;
    for (int first = 0; job.nfolds && first < group->count; first += job.nseries) {
        job.nseries = WS_MIN(ffa->job.nseries - ffa->waiting, group->count - first);
        job.samples = group->samples + first * group->stride;
        job.edges = ffa->job.edges + ffa->waiting * job.nedges;
        if (!choose_units(ffa, &job, ffa->sigmas + ffa->waiting, err)) return false;
        device->backend->ffa->integrate(device, &job);
        memcpy(ffa->origins + ffa->waiting, origins + first, job.nseries * sizeof *origins);
        ffa->waiting += job.nseries;
        if (ffa->waiting == ffa->job.nseries && !ws_ffa_finish(ffa, lines, err)) return false;
    }
    return true;
}
