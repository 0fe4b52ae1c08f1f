#include "cpu/fourier.h"

#include <pthread.h>

#include "common/whitening.h"

static fftwf_plan forward, backward;
static pthread_once_t planned = PTHREAD_ONCE_INIT;

static void plan_subbands(void) {
    forward = ws_cpu_lasting_plan(WS_SUBBAND, FFTW_FORWARD);
    backward = ws_cpu_lasting_plan(WS_SUBBAND, FFTW_BACKWARD);
}

static void widen(int threads, const uint8_t *bytes, int64_t count, float *series) {
#pragma omp parallel for simd num_threads(threads)
    for (int64_t i = 0; i < count; i++)
        series[i] = (float)(bytes[i] - WS_BYTE_ZERO);
}

static void expand(ws_device *device, const ws_expand_job *job) {
    const int64_t before_wrap = WS_MIN(job->count, job->ring_length - job->first);
    widen(device->threads, job->ring + job->first, before_wrap, job->series);
    widen(device->threads, job->ring, job->count - before_wrap, job->series + before_wrap);
    memset(job->series + job->count, 0, (job->length - job->count) * sizeof(float));
}

static void resample(ws_device *device, const ws_resample_job *job) {
    WS_PICK_SIMD(device, ws_cpu_resample)(device->threads, job);
}

static void whiten(ws_device *device, const ws_whiten_job *job) {
    WS_PICK_SIMD(device, ws_cpu_whiten)(device->threads, job);
}

static void zap(ws_device *device, const ws_zap_job *job) {
    for (int64_t s = 0; s < job->spectra.nseries; s++) {
        float *values = job->spectra.values + 2 * s * job->spectra.stride;
        for (int r = 0; r < job->nranges; r++) {
            const float *x = values + 2L * job->ranges[r].first;
            float most = 0;
            for (int k = 0; k < job->ranges[r].count; k++, x += 2)
                most = fmaxf(most, x[0] * x[0] + x[1] * x[1]);
            job->reaches[r] = ws_sidelobe_reach(most);
        }
        for (int r = 0; r < job->nranges; r++) {
            const ws_bins range = job->ranges[r];
            const int64_t first = WS_MAX(range.first - job->reaches[r], 0),
                          end = WS_MIN(range.first + range.count + job->reaches[r], job->spectra.nbins);
            memset(values + 2 * first, 0, (end - first) * sizeof(fftwf_complex));
        }
    }
}

static void split(ws_device *device, const ws_spectra *spectra, const ws_subbands *subbands) {
    pthread_once(&planned, plan_subbands);
#pragma omp parallel for num_threads(device->threads) collapse(2)
    for (int64_t s = 0; s < spectra->nseries; s++)
        for (int64_t b = 0; b < subbands->count; b++) {
            _Alignas(64) fftwf_complex bins[WS_SUBBAND] = {0};
            const int64_t origin = b * subbands->step - subbands->margin, first = WS_MAX(origin, 0),
                          end = WS_MIN(origin + WS_SUBBAND, spectra->nbins);
            memcpy(bins + (first - origin), spectra->values + 2 * (s * spectra->stride + first),
                   (end - first) * sizeof *bins);
            fftwf_execute_dft(backward, bins,
                              (fftwf_complex *)subbands->values + (s * subbands->count + b) * WS_SUBBAND);
        }
}

static void powers(ws_device *device, const ws_powers_job *job) {
    pthread_once(&planned, plan_subbands);
    WS_PICK_SIMD(device, ws_cpu_powers)(device->threads, job, forward);
}

static void sum_harmonics(ws_device *device, const ws_harmonics_job *job) {
    WS_PICK_SIMD(device, ws_cpu_sum_harmonics)(device->threads, job);
}

static void harvest(ws_device *device, const ws_harvest_job *job) {
    ws_hit hit;
    for (int64_t entry = job->first; entry < job->end; entry++)
        if (job->sums.best[entry] && ws_find_hit(&job->sums, entry, &hit) && (*job->count)++ < job->capacity)
            job->hits[*job->count - 1] = hit;
}

const ws_fourier_kernels ws_cpu_fourier_kernels = {
    .expand = expand,
    .resample = resample,
    .whiten = whiten,
    .zap = zap,
    .split = split,
    .powers = powers,
    .sum_harmonics = sum_harmonics,
    .harvest = harvest,
};
