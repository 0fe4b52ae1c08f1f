#include <endian.h>
#include <string.h>

#include "common/simulate.h"
#include "cpu/kernels.h"

enum { TILE = 1024 }; /* samples */

static void draw_tile(const ws_noise_job *job, int64_t first, float *restrict values) {
    const uint64_t seed = job->seed;
    const float mean = job->mean, sigma = job->sigma;
    for (int group = 0; group < TILE / 4; group++) {
        const ws_normals normals = ws_noise_group(seed, first / 4 + group);
        WS_UNROLL
        for (int i = 0; i < 4; i++)
            values[4 * group + i] = mean + sigma * normals.value[i];
    }
}

WS_SHARED void pack_tile(const float *restrict values, int nbits, uint8_t *restrict bytes) {
    for (int byte = 0; byte < TILE * nbits / 8; byte++) {
        int packed = 0;
        WS_UNROLL
        for (int i = 0; i < 8 / nbits; i++)
            packed |= ws_noise_code(values[byte * (8 / nbits) + i], nbits) << i * nbits;
        bytes[byte] = (uint8_t)packed;
    }
}

static const void *encode_tile(const float *restrict values, int nbits, uint16_t *restrict codes) {
    switch (nbits) {
    case 1: pack_tile(values, 1, (uint8_t *)codes); return codes;
    case 2: pack_tile(values, 2, (uint8_t *)codes); return codes;
    case 4: pack_tile(values, 4, (uint8_t *)codes); return codes;
    case 8: pack_tile(values, 8, (uint8_t *)codes); return codes;
    case 16:
        for (int i = 0; i < TILE; i++)
            codes[i] = htole16((uint16_t)ws_noise_code(values[i], 16));
        return codes;
    default: return values;
    }
}

static void noise(ws_device *device, ws_queue queue, const ws_noise_job *job) {
    const int64_t end = job->first + job->count;
#pragma omp parallel for num_threads(device->threads) schedule(dynamic, 64) if (job->count > 64 * TILE)
    for (int64_t tile = job->first / TILE * TILE; tile < end; tile += TILE) {
        float values[TILE];
        uint16_t codes[TILE];
        const int64_t from = WS_MAX(tile, job->first), to = WS_MIN(tile + TILE, end);
        draw_tile(job, tile, values);
        const uint8_t *encoded = encode_tile(values, job->nbits, codes);
        memcpy(job->bytes + (from - job->first) * job->nbits / 8, encoded + (from - tile) * job->nbits / 8,
               (to - from) * job->nbits / 8);
    }
}

static void inject(ws_device *device, ws_queue queue, const ws_inject_job *job) {
#pragma omp parallel for num_threads(device->threads) schedule(dynamic)
    for (int start = 0; start < job->count; start += WS_INJECT_RUN) {
        const ws_inject_job own = *job; /* which stores to bytes cannot change */
        for (int c = 0; c < own.raw.format.nchan; c++)
            ws_inject_run(&own, start, c);
    }
}

const ws_simulate_kernels WS_SIMD(ws_cpu_simulate_kernels) = {.noise = noise, .inject = inject};
